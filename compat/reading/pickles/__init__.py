"""Reading pickles without running them.

`machine` interprets the opcodes and records each call instead of making it. `unpickler` turns
those records into plain values, and `bytecode` names the functions that were saved by value.
"""
