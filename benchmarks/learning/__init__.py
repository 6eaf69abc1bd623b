"""Does a migrated agent still learn? `python -m benchmarks.learning`."""
