"""The sweep's env: random observations in any spaces. Fixtures name it, so it never moves."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, Mapping

import numpy as np

from rllib_compat_guest.environments import _Toy, gym


def space_of(entry: Mapping[str, Any]) -> Any:
    """A space from its entry in a spaces file. A Dict's `keys` are listed, to keep their order."""
    kind = entry["type"]
    if kind == "Dict":
        # From a list, since Gymnasium 1.0 sorts even an OrderedDict.
        return gym.spaces.Dict(list(zip(entry["keys"], map(space_of, entry["of"]))))
    if kind == "Tuple":
        return gym.spaces.Tuple([space_of(part) for part in entry["of"]])
    if kind == "Discrete":  # The first releases of gym have no `start`.
        start = {"start": entry["start"]} if entry.get("start") else {}
        return gym.spaces.Discrete(entry["n"], **start)
    if kind == "MultiDiscrete":
        return gym.spaces.MultiDiscrete(entry["nvec"])
    if kind == "MultiBinary":
        return gym.spaces.MultiBinary(entry["n"])
    low, high = entry.get("low", -np.inf), entry.get("high", np.inf)
    return gym.spaces.Box(low, high, tuple(entry["shape"]), np.dtype(entry["dtype"]).type)


class Noise(_Toy):
    """Its config has `sees` and `does`, and with `ordered` it gives OrderedDicts."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.observation_space = space_of(config["sees"])
        self.action_space = space_of(config["does"])
        self.mapping = OrderedDict if config["ordered"] else dict

    def begin(self) -> None:
        pass

    def act(self, action: Any) -> float:
        return float(self.random.normal())

    def observe(self) -> Any:
        return self._sample(self.observation_space)

    def _sample(self, space: Any) -> Any:
        if isinstance(space, gym.spaces.Dict):
            return self.mapping((key, self._sample(it)) for key, it in space.spaces.items())
        if isinstance(space, gym.spaces.Tuple):
            return tuple(map(self._sample, space.spaces))
        space.seed(int(self.random.randint(2**31)))
        return space.sample()
