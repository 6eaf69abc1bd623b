"""One read-only view of files, whether they are on disk, in an archive or behind a URI.

Start at `paths.open_path`, which returns a `nodes.Node`.
"""
