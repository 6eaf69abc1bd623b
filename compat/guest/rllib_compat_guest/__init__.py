"""The only code that runs inside other stacks: scenarios, probes and grading.

It is written in Python 3.8 syntax and imports nothing from `compat`. Fixtures with custom code
name `rllib_compat_guest.custom` and `rllib_compat_guest.environments`, so what is in those two
modules never moves.
"""
