"""Checks that the weights, the config and the env belong together.

`architecture` compares the weights with the settings, `config_fit` detects another run's config,
and `env_fit` compares the spaces. A refusal shows both sides.
"""
