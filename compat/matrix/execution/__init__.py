"""Running cells in a pool of warm worker processes.

`pool` hands cells to `workers`. Inside a worker, `migrated_route`, `acts_route` or the guest's
`grader` grades the cell. `journal` keeps the results, so that an interrupted run can resume.
"""
