"""The `rllib-compat` command: argument parsing and printing, and no other logic.

Start at `main`. Each subcommand is a module with a function `run`. `options` has the options that
several share, and `terminal` prints untrusted text safely.
"""
