"""The only code that runs inside other stacks, beside any Ray from 0.8 on.

Its programs are `make` (train a scenario), `record` (probe a user's checkpoint), `evaluate`,
`defaults` and `worker` (grade cells, with `grader`). They see every release's Algorithm through one
interface, `live.view`. `probe` and `replay` record and compare what an agent answers, and `tracing`
turns a custom network into ONNX.

It is written in Python 3.8 syntax and imports nothing from `compat`. Fixtures name the modules
`environments`, `two_agents`, `lambdas`, `drawn_env` and `custom*`, so those never move.
"""
