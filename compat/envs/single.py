"""One old env as a Gymnasium env."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium

from compat.envs.declarations import batch_axis
from compat.envs.layers import Adapter, parameters, peek
from compat.envs.native import Native, as_info, ending, number
from compat.envs.values import describe
from compat.errors import InputError


def render_modes(env: Any) -> dict[str, Any]:
    """The env's metadata, with gym's keys under Gymnasium's names."""
    found = peek(env, "metadata")
    metadata = dict(found) if isinstance(found, Mapping) else {}
    modes = metadata.pop("render.modes", None) or metadata.get("render_modes") or []
    if "video.frames_per_second" in metadata:
        metadata["render_fps"] = metadata.pop("video.frames_per_second")
    return metadata | {"render_modes": list(modes)}


def render(env: Any, mode: str | None) -> Any:
    """Render an env, passing the mode if its `render` takes one, as old envs do."""
    if mode is not None and "mode" in parameters(env.render):
        return env.render(mode=mode)
    return env.render()


class EnvAdapter(Adapter, gymnasium.Env):
    """A Gymnasium env over an old one, which is `native`."""

    def __init__(self, native: Native) -> None:
        self.native = native.env
        self._calls = native
        self._age = 0
        self.observation_space = deepcopy(native.dialect.observation_space)
        self.action_space = deepcopy(native.dialect.action_space)
        self.metadata = render_modes(native.env)
        self.render_mode = peek(native.env, "render_mode")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self._calls.reset(seed, options)
        self._age = 0
        if (batch_axis(observation, self.observation_space) or 1) > 1:
            raise InputError(
                f"reset() gave the batch {describe(observation)}, but this adapter is for one env. "
                "To get a vector env, pass these options= to compat.adapt."
            )
        return self._calls.conformed(observation, self.observation_space), as_info(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._calls.step(action)
        self._age += 1
        limit = self._calls.dialect.max_step
        late = limit is not None and self._age >= limit
        return (
            self._calls.conformed(step.observation, self.observation_space),
            number(step.reward, "reward"),
            *ending(step.done, step.truncated, step.info, late),
            as_info(step.info),
        )

    def render(self) -> Any:
        return render(self.native, self.render_mode)

    def close(self) -> None:
        if callable(close := peek(self.native, "close")):
            close()
