"""From a policy model's network to the config and the tensors of one that today's Ray builds.

`modules` draws a `Blueprint` for the new API and `models` one for the old. Each raises
`NotExactError` if an output would differ. `blueprint.fill` checks a blueprint against the network
that Ray really builds.
"""
