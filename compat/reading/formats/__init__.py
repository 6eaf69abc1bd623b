"""RLlib's checkpoint formats, each read into the same snapshot.

Start at `assembly.snapshot_of`. It picks a reader from `old_api` or `new_api`, and the other
modules read one part each.
"""
