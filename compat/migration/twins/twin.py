"""Which class `--set` names as a policy's twin."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from compat.errors import InputError
from compat.model.hints import Hints
from compat.model.run import Api
from compat.user_code import resolve

_KEY = re.compile(
    r"(?:(?:multiagent\.)?policies\.(?P<policy>.+?)\.)?"
    r"(?:(?:model\.)?custom_model|module_class|rl_module_spec\.module_class)"
)
_BASES = {"TorchRLModule": Api.NEW, "TorchModelV2": Api.OLD}


@dataclass(frozen=True)
class Twin:
    """The user's class for a policy's network, and the API that runs it."""

    kind: type
    api: Api  #: the one that runs it


def names_twin(key: str) -> bool:
    """Whether a key of `--set` gives the class of a network."""
    return bool(_KEY.fullmatch(key))


def given_for(hints: Hints) -> dict[str | None, Any]:
    """Return the twin classes that `--set` names, by policy.

    None stands for every custom network.
    """
    found = ((_KEY.fullmatch(key), value) for key, value in hints.replacements.items())
    return {key["policy"]: value for key, value in found if key}


def twin_from(given: Any) -> Twin:
    """Import a twin's class, and tell its API from its base class."""
    kind = resolve(given) if isinstance(given, str) else given
    lineage = [base.__name__ for base in getattr(kind, "__mro__", ())]
    for base, api in _BASES.items():
        if base in lineage:
            return Twin(kind, api)
    raise InputError(
        f"A network to train on with must be a subclass of {' or '.join(_BASES)}, but "
        f"{getattr(kind, '__qualname__', kind)} is not. Write it as one of those, and name that."
    )
