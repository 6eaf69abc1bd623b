"""Mapping a policy model's network onto one that today's Ray builds: its config and its tensors.

`modules` draws a `Blueprint` for the new API and `models` one for the old. Each raises
`NotExactError` if an output would differ. `blueprint.fill` checks a blueprint against the network
that Ray really builds.
"""
