"""Running cells, and what comes of them: results, expectations and reports.

`planning` turns paths into cells, `pool` runs them in warm workers, `running` adds resumption, and
`reports` lays the results out.
"""
