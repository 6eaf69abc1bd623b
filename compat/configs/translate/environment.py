"""The environment: its name, its time limit, and the wrappers that old RLlib put around it."""

from __future__ import annotations

import re
from typing import Any

import gymnasium

from compat.configs.draft import Draft
from compat.configs.expressions import Call, Expression, Helper, Named, brief
from compat.configs.trust import NotAllowed, load, name_of, reference
from compat.errors import InputError
from compat.releases.quirks import Quirk

_GAMES = (
    "Adventure AirRaid Alien Amidar Assault Asterix Asteroids Atlantis BankHeist BattleZone "
    "BeamRider Berzerk Bowling Boxing Breakout Carnival Centipede ChopperCommand CrazyClimber "
    "Defender DemonAttack DoubleDunk ElevatorAction Enduro FishingDerby Freeway Frostbite Gopher "
    "Gravitar Hero IceHockey Jamesbond JourneyEscape Kangaroo Krull KungFuMaster MontezumaRevenge "
    "MsPacman NameThisGame Phoenix Pitfall Pong Pooyan PrivateEye Qbert Riverraid RoadRunner "
    "Robotank Seaquest Skiing Solaris SpaceInvaders StarGunner Tennis TimePilot Tutankham UpNDown "
    "Venture VideoPinball WizardOfWor YarsRevenge Zaxxon"
).replace(" ", "|")
_ATARI = re.compile(
    rf"(ale_py:)?(?P<id>ALE/\w+-v5|([A-Z]\w+(NoFrameskip|Deterministic)|{_GAMES})-v[04])"
)
_ID = re.compile(r"(?P<name>[\w/-]+?)-v(?P<version>\d+)")
#: Episodes of these end only at a time limit.
_ENDLESS = re.compile(r"(Pendulum|HalfCheetah|Swimmer|Reacher|Pusher|HumanoidStandup)-v\d+")
#: The packages whose environment classes may be imported unasked, by their old and new names.
_OWN_PACKAGES = {
    "ray.rllib.examples.env.": "ray.rllib.examples.envs.classes.",
    "ray.rllib.examples.envs.classes.": "ray.rllib.examples.envs.classes.",
    "gym.envs.": "gymnasium.envs.",
    "gymnasium.envs.": "gymnasium.envs.",
}
_ATARI_KEYS = "preprocessor_pref model.dim model.framestack model.num_framestacks"


def is_atari(draft: Draft) -> bool:
    """Whether the old run played an Atari game, which old RLlib treated specially."""
    env = draft.get("env")
    by_name = isinstance(env, str) and bool(_ATARI.fullmatch(env))
    return by_name and draft.request.source_api != "new" and draft.get("is_atari") is not False


def is_gymnasiums(env: Any) -> bool:
    """Whether this is the id of one of Gymnasium's own environments, in working order."""
    spec = gymnasium.registry.get(env) if isinstance(env, str) else None
    return spec is not None and str(spec.entry_point).startswith("gymnasium.envs.")


def successor_id(env: str) -> str | None:
    """The next version of a retired id that Gymnasium can still make."""
    found = _ID.fullmatch(env)
    if not found or is_gymnasiums(env):
        return None
    later = (f"{found['name']}-v{int(found['version']) + step}" for step in range(1, 6))
    return next(filter(is_gymnasiums, later), None)


def _own_class(value: Any) -> Named | None:
    """One of Ray's or Gymnasium's environment classes, where it lives today."""
    named = reference(value)
    for old, new in _OWN_PACKAGES.items():
        if named and named.module.startswith(old) and named.name.isidentifier():
            moved = Named(new + named.module.removeprefix(old), named.name)
            try:
                found = load(moved)
            except (InputError, AttributeError):
                return None
            return moved if isinstance(found, type) and issubclass(found, gymnasium.Env) else None
    return None


def _identify(draft: Draft, env: Any) -> Any:
    """Return the value for `config.env`. An id with a dot or colon imports code, so needs trust."""
    if not isinstance(env, str) or re.search(r"[.:<]", env):
        if own := _own_class(env):
            draft.translate("env", "env", f"The class is {name_of(own)} today.")
            return own
        module, colon, name = env.partition(":") if isinstance(env, str) else ("", "", "")
        if colon and module in draft.request.trust.modules and _ID.fullmatch(name):
            return env
        if colon and module not in draft.request.trust.modules:
            raise NotAllowed(f"Gymnasium would import {module}. Pass --import {module}, or --env.")
        found = draft.request.trust.code(env, "env")
        if not callable(load(found)):
            raise NotAllowed(f"Expected an id or a class, but found {brief(env)}. Pass --env.")
        return found
    if newer := successor_id(env):
        note = f"Gymnasium retired {env}. Its successor {newer} may differ in details."
        draft.translate("env", "env", note)
        draft.differences.append(note)
        return newer
    if not is_gymnasiums(env):
        draft.assumed.append(f"The environment {brief(env)} is registered before the build.")
    return env


def _atari(draft: Draft, name: str) -> Any:
    if draft.get("preprocessor_pref", "deepmind") != "deepmind":
        draft.refuse("preprocessor_pref", "Only the DeepMind wrappers are left. Drop it for those.")
    stacked = draft.get("model.framestack", True) and draft.get("model.num_framestacks") not in (1,)
    options = {"dim": draft.get("model.dim", 84), "framestack": bool(stacked)}
    if draft.request.release.has(Quirk.ATARI_SKIPS_BY_CONFIG):
        options["by_config"] = True
    draft.translate("env", "env", "In the DeepMind wrappers, which old RLlib added by itself.")
    draft.assumed.append("ale-py and OpenCV are installed.")
    if draft.api == "old":
        draft.put("preprocessor_pref", "rllib")
    else:
        draft.differences.append("Reported Atari returns are those of one life, not of a game.")
    return Call(Helper("atari_env"), (name,), options)


def _end_episodes(draft: Draft, env: Any) -> Any:
    horizon = draft.get("horizon")
    endless = isinstance(env, str) and is_gymnasiums(env) and _ENDLESS.fullmatch(env)
    never = bool(draft.get("no_done_at_end"))
    if never and endless:
        draft.ignore("no_done_at_end", "Episodes end at a time limit, which values now look past.")
    elif not never and not draft.request.release.has(Quirk.TIME_LIMITS_BOOTSTRAP):
        draft.differences.append(
            "An episode cut by a time limit counted as ended. Now its last value is bootstrapped."
        )
    options = {"horizon": horizon, "never_terminate": never and not endless}
    if horizon and is_gymnasiums(env):
        limit = {"max_episode_steps": options.pop("horizon")}
        draft.put("env_config", draft.out.get("env_config", {}) | limit, "env_config", "horizon")
        draft.translate("horizon", "env_config.max_episode_steps", "Gymnasium's own time limit.")
    options = {name: value for name, value in options.items() if value}
    is_function = not isinstance(env, str | Call | Expression) and not isinstance(load(env), type)
    return Call(Helper("wrapped_env"), (env,), options) if options or is_function else env


def _without_env(draft: Draft) -> None:
    for name in ("horizon", "no_done_at_end"):
        if draft.get(name):
            draft.refuse(name, "It is a property of the environment now. Name that with --env.")


def translate(draft: Draft) -> None:
    """Name the environment so that today's Ray makes the same one."""
    env, request = draft.out.pop("env", None), draft.request
    if not is_atari(draft):
        draft.ignore(_ATARI_KEYS, "It applies to Atari games only.")
    if request.env_factory is not None:
        draft.translate("env", "env", "Replaced, as asked, through `compat.with_env`.")
        if draft.get("no_done_at_end"):
            draft.refuse("no_done_at_end", "Have the environment truncate, and never terminate.")
        return
    if env is None:
        _without_env(draft)
        return
    try:
        game = _ATARI.fullmatch(env) if is_atari(draft) else None
        env = _atari(draft, game["id"]) if game else _identify(draft, env)
    except NotAllowed as error:
        draft.refuse("env", str(error))
        return
    release = request.release
    if is_gymnasiums(env) and release.stated and not release.has(Quirk.ENV_CONFIG_REACHES_MAKE):
        draft.ignore("env_config", "That release made Gym's own environments without it.")
    draft.put("env", _end_episodes(draft, env), "env")
