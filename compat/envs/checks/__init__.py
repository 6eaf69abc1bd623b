"""The checks that run an env briefly and list its faults.

Start at `examination.examine`, which calls the others. `diagnose` reports what it found, and
`adapt` chooses an adapter from it.
"""
