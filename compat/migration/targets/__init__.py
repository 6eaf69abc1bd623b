"""All code that touches the installed Ray's internals: building, filling and saving an Algorithm.

`new_api` and `old_api` each have `configure`, `load` and `save`, which `writer` calls in that order
inside a `sandbox`. Calls that differ between target releases are in `adapters`.
"""
