"""Users' source: what in it will break, the fixes, and the configs that scripts hold.

Nothing here imports or runs that source. `flow` follows a script and notes what it does with Ray,
`checks` holds that against the target release, and `rewriter` makes the fixes. What each release
has is in `compat/releases/names.json`, which `survey` makes.
"""
