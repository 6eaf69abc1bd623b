"""Following a script without running it, to learn what each name in it stands for.

`interpreter` walks the statements and `expressions` evaluates what is in them, to the `values`
that matter here. `library` knows Python's own functions, and `ray_api` knows Ray's. `handlers`
reads `except` clauses. What they see of Ray goes into a `Trace`. Nothing here judges it.
"""
