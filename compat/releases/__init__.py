"""What each Ray release did, as tables that the other packages look things up in.

`measured` has each release's default configs and `names` its modules and classes. `quirks` lists
behaviour that no default shows, `algorithms` the network family of each algorithm, and `targets`
how the releases that we can migrate to differ.
"""
