"""Small envs of our own, one or more in each old convention. The proofs and the docs run them.

All but the trading and chasing tasks are a countdown, whose true episodes are known. Its
observation is (steps so far, length of the episode, position), and every episode returns 5.
"""
