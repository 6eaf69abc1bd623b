"""Seeded random agents, each run by its own release's sampler and by us, and compared.

`agents` draws them, `recording` has each release save and probe its own, `verdicts` holds
`load_policy`, `export` and `migrate` to those probes, and `__main__` leads through these.
"""
