"""`compat.convert_config`: from an old RLlib config to today's, with every key accounted for.

Start at `interface.convert_config`, and then at `converter.convert_one`. `inputs` reads files.
`intake` checks each key against `rules.toml` and lays it over its release's defaults, which gives a
`draft`. `translate` works out the new settings, and `plan` the method calls that set them.
`builder` makes an AlgorithmConfig of the plan, and is the only module that imports Ray; `script`
makes a Python file of it.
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
