"""Where each tensor of a policy model goes in the installed Ray's networks. No Ray is imported.

`modules` draws a `Blueprint` for the new API and `models` one for the old. `blueprint.fill` checks
it against the network that Ray really builds. Each raises `NotExactError` if an output would differ.
"""
