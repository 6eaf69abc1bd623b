"""Proving an adapter on one env: its trajectory, the episodes that RLlib reports, and training."""
