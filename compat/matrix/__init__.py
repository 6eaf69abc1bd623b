"""Running cells, and what comes of them: results, expectations and reports.

`planning` turns paths into cells, `pool` runs them in warm workers, and `running` adds resumption.
`reports` writes the results out, as the `tables` of a terminal or of Markdown, and as the `page`.
"""
