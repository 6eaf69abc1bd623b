"""From an old RLlib config to today's, with every key accounted for.

`files` reads, `intake` checks each key against `rules.toml` and lays it over its release's
defaults, and `translate` makes a `ConfigPlan` of that. `building` turns the plan into an
AlgorithmConfig and `script` into a Python file. Only `building` imports Ray.
"""

from compat.configs.default_configs import default_dicts, release_defaults
from compat.configs.draft import Observations
from compat.configs.inputs.files import read_config_file, read_experiments
from compat.configs.interface import convert_config
from compat.configs.report import Key
from compat.configs.result import BlockedError, Conversion
from compat.configs.rules import Fate

__all__ = [
    "BlockedError",
    "Conversion",
    "Fate",
    "Key",
    "Observations",
    "convert_config",
    "default_dicts",
    "read_config_file",
    "read_experiments",
    "release_defaults",
]
