"""`check` and the pytest plugin: grading checkpoints, and reporting the results.

A cell (see `cells`) is one checkpoint, tried in one Ray release (its target) by one route: Ray's
own loader (stock), `migrate` and then that loader (migrated), or `load_policy` (acts).

Start at `planner.plan`, which turns paths into cells, and at `runner.run_cells`, which has
`execution` grade them. `results` holds what came out, `expectations` the known failures, and
`reporting` and `page` present them.
"""
