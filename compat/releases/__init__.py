"""What each Ray release did: its measured defaults, its quirks and its algorithms."""
