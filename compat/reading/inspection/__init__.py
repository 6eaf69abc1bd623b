"""What `inspect` reports about a snapshot.

`summary` builds the JSON, and `blockers` finds what would stop the installed Ray from restoring it.
"""
