"""Algorithm names: today's, the removed ones with their successors, and which a config is for."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from compat.configs import default_configs
from compat.configs.dotted_keys import is_unset
from compat.configs.trust import is_rays, name_of
from compat.errors import InputError, RefusedError

OFFLINE = ("CQL", "MARWIL", "BC")
CURRENT = (*default_configs.ONLINE, *OFFLINE)
#: These exist only on the new API, whose configs today's Ray reads itself.
_NEVER_OLD = ("DreamerV3", "IQL", "TQC")


@dataclass(frozen=True)
class Removed:
    """An algorithm that RLlib no longer has."""

    successors: tuple[str, ...]  #: the nearest first
    difference: str
    #: What makes PPO, as the successor, come closest.
    as_ppo: Mapping[str, Any] = field(default_factory=dict)
    #: Its keys that mean something else in the successor, with the settings that they are.
    renamed: Mapping[str, str] = field(default_factory=dict)


_ONE_STEP = {
    "num_epochs": 1,
    "minibatch_size": None,
    "use_kl_loss": False,
    "kl_coeff": 0.0,
    "vf_clip_param": float("inf"),
}
_ACTOR_CRITIC = ("PPO", "APPO", "IMPALA")
_STANDARDIZED = "PPO takes one gradient step a batch as it did, but standardizes the advantages."
_STOCHASTIC = "SAC learns a stochastic policy with an entropy bonus, and adds no action noise."
_RATES = {f"{part}_lr": f"optimization.{part}_learning_rate" for part in ("actor", "critic")}
#: In Ray 0.4, which had no such keys for any other algorithm.
_FIRST_KEYS = {"batch_size": "rollout_fragment_length", "use_lstm": "model.use_lstm"}
_OTHER = "It is another method, which shares only the general settings."

REMOVED = {
    "A2C": Removed(_ACTOR_CRITIC, _STANDARDIZED, _ONE_STEP),
    "A3C": Removed(
        _ACTOR_CRITIC, f"Workers no longer send gradients. {_STANDARDIZED}", _ONE_STEP, _FIRST_KEYS
    ),
    "PG": Removed(
        _ACTOR_CRITIC, f"The successor has a critic. {_STANDARDIZED}", _ONE_STEP, _FIRST_KEYS
    ),
    "DDPPO": Removed(("PPO",), "Workers only sample, and `train_batch_size` is their total."),
    "APEX": Removed(("DQN",), "There is one buffer, and workers share one epsilon schedule."),
    "SimpleQ": Removed(("DQN",), "DQN without its extensions is the same method."),
    "R2D2": Removed(("DQN",), "DQN does not rescale values."),
    **dict.fromkeys(("DDPG", "TD3", "APEX_DDPG"), Removed(("SAC",), _STOCHASTIC, renamed=_RATES)),
    **dict.fromkeys(("RNNSAC", "MADDPG", "Dreamer"), Removed(("SAC",), _OTHER)),
    **dict.fromkeys(("QMIX", "SlateQ", "BanditLinTS", "BanditLinUCB"), Removed(("DQN",), _OTHER)),
    **dict.fromkeys(
        ("ES", "ARS", "MAML", "MBMPO", "AlphaZero", "LeelaChessZero"), Removed(("PPO",), _OTHER)
    ),
    "AlphaStar": Removed(("APPO",), "APPO has no league."),
    "CRR": Removed(("CQL", "MARWIL"), _OTHER),
    "DT": Removed(("BC", "MARWIL"), _OTHER),
}
_ALIASES = {"apexdqn": "APEX", "lints": "BanditLinTS", "linucb": "BanditLinUCB"}


def _squeezed(name: str) -> str:
    return re.sub(r"(trainer|agent|config)$", "", re.sub(r"[^a-z0-9]", "", name.lower()))


_NAMES = {_squeezed(name): name for name in (*CURRENT, *REMOVED, *_NEVER_OLD)} | _ALIASES


def known_name(algorithm: Any) -> str | None:
    """Return Tune's name for `ppo`, `PPOTrainer`, the class itself and so on, or None."""
    return _NAMES.get(_squeezed(re.split(r"[./]", name_of(algorithm) or "")[-1]))


def canonical_name(algorithm: Any) -> str:
    """Like `known_name`, but raise an error for a name that is unknown or has no rules."""
    name = known_name(algorithm)
    if name in _NEVER_OLD:
        raise RefusedError(f"There are no rules for {name}, which has only run on the new API.")
    if name is None:
        near = difflib.get_close_matches(_squeezed(str(algorithm)[:80]), _NAMES, n=1)
        hint = f" Did you mean {_NAMES[near[0]]}?" if near else ""
        raise InputError(
            f"Expected an RLlib algorithm such as {', '.join(CURRENT)}, "
            f"but found {str(algorithm)[:80]!r}.{hint}"
        )
    return name


def _key_misfit(given: Mapping[str, Any], algorithm: str) -> float:
    having = default_configs.releases_with(algorithm)
    if default_configs.is_whole(given):
        return min(default_configs.misfit(given, ray, algorithm) for ray in having)
    defaults = [default_configs.flat_defaults(ray, algorithm) for ray in having]
    return sum(
        not any(key in known for known in defaults)
        for key, value in given.items()
        if default_configs.every_default(key) and not is_unset(value)
    )


def infer_algorithm(given: Mapping[str, Any], hint: str = "") -> tuple[str, str]:
    """Infer a flat config's algorithm, and return it with the evidence.

    `hint` is the file's name.
    """
    if is_rays(given.get("algo_class")) and (name := known_name(given["algo_class"])):
        return name, ""
    dumped = {
        name for ray in default_configs.listed() for name in default_configs.algorithms_of(ray)
    }
    scores = {name: _key_misfit(given, name) for name in (*CURRENT, *REMOVED) if name in dumped}
    fitting = [name for name, score in scores.items() if score == min(scores.values())]
    named = {known_name(word) for word in re.split(r"[\W_]+", hint)} & set(fitting)
    online = [name for name in fitting if name in default_configs.ONLINE]
    if len(named) == 1 and len(fitting) > 1:
        return str(named.pop()), "its keys and the name of its file"
    if len(online or fitting) == 1:
        return (online or fitting)[0], "its keys"
    raise InputError(
        f"The config does not name its algorithm, and its keys fit {', '.join(online or fitting)} "
        "alike. Name it with --algorithm."
    )


def successor(source: str, chosen: str | None) -> str:
    """Return the algorithm to convert for. A removed one needs its successor to be `chosen`."""
    if source in CURRENT:
        if chosen not in (None, source):
            raise InputError(f"The config is for {source}, not for {chosen}.")
        return source
    nearest, *others = REMOVED[source].successors
    if chosen in REMOVED[source].successors:
        return chosen
    also = f" ({' or '.join(others)} would also do)" if others else ""
    raise RefusedError(
        f"{source} was removed from RLlib. Its nearest successor is {nearest}{also}. "
        f"{REMOVED[source].difference} To convert for it, pass --algorithm {nearest} "
        f"(in Python, algorithm={nearest!r} and source_algorithm={source!r})."
    )
