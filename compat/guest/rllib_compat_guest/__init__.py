"""The only code that runs inside other stacks: scenarios, probes and grading.

It is written in Python 3.8 syntax and imports nothing from `compat`. Fixtures with custom code
name the modules `environments`, `two_agents` and `custom`, so what is in those three never moves.
"""
