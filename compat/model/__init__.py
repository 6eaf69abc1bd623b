"""From a snapshot and the user's options to facts, and from those to a policy model."""
