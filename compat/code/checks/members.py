"""Methods and attributes of algorithms, configs, episodes and Tune's results."""

from __future__ import annotations

import ast

from compat.code import replacements
from compat.code.checks.keys import attribute_for, config_standing
from compat.code.checks.review import Review, sentence
from compat.code.edits import Rename
from compat.code.flow.ray_api import EPISODE, RUNNER
from compat.code.flow.trace import MemberUse
from compat.code.flow.values import Function
from compat.code.roles import ALGORITHM, CALLBACKS, role_of
from compat.code.target import Standing
from compat.releases.names import BASE_CONFIG, ITSELF, State, base_of

#: Roles that other classes play on each API: the word for them, the old classes and the new.
_BY_API = {
    EPISODE: ("episode", ("Episode", "EpisodeV2"), ("SingleAgentEpisode", "MultiAgentEpisode")),
    RUNNER: ("env runner", ("RolloutWorker",), ("SingleAgentEnvRunner", "MultiAgentEnvRunner")),
}
#: Ray marks it as the old API's, and yet it works on both.
_ON_BOTH_APIS = ("from_state",)
_STAY = "Or keep the old API with `config.api_stack(False, False)`."


def _check_by_api(review: Review, use: MemberUse) -> None:
    target, api = review.target, review.api(use.config)
    noun, *classes = _BY_API[use.role]
    old, new = (
        [found for it in each if (found := target.name(f"rllib.{it}", use.name))]
        for each in classes
    )
    in_use = {"old": old, "new": new, "either": old + new}[api]
    if not old or any(it.state.works for it in in_use):
        return
    advice = replacements.member_advice(use.role, use.name)
    if api == "old":
        text, since, advice = sentence(f"An {noun}'s `{use.name}`", old[0]), old[0].since, ""
    else:
        text = f"{noun.capitalize()}s have no `{use.name}` {review.on_new_api(use.config)}."
        since = review.new_api_since(use.config)
    otherwise = "Use the env's `info`." if use.role == EPISODE else ""
    review.add("member", use.spot, use.name, text, advice or otherwise, since=since)


def _report_old_only(review: Review, use: MemberUse, role: str) -> None:
    review.add(
        "member",
        use.spot,
        use.name,
        f"`{use.name}` raises {review.on_new_api(use.config)}.",
        replacements.member_advice(role, use.name),
        _STAY,
        since=review.new_api_since(use.config),
    )


def _standing(review: Review, use: MemberUse, role: str) -> Standing | None:
    if role != BASE_CONFIG:
        return review.target.name(role, use.name)
    found = config_standing(review.target, use.config, "", use.name)
    is_called = isinstance(use.spot.parent, ast.Call) and use.spot.parent.func is use.spot.node
    if (
        use.name == "is_multi_agent"
        and is_called
        and review.target.since("is_multi_agent_property")
    ):
        return Standing(State.RAISES, review.target.since("is_multi_agent_property"))
    return found


def _check_member(review: Review, use: MemberUse) -> None:
    target, name, role = review.target, use.name, base_of(use.role) or use.role
    found = _standing(review, use, role)
    if found is None or found.state is State.PRESENT:
        return
    if role == BASE_CONFIG and name in review.trace.own_settings:
        return
    if found.arrives and role == ALGORITHM and not target.has(BASE_CONFIG, ITSELF):
        return  # a Trainer was then put together at run time, from parts that no class shows
    is_new_api = review.api(use.config) == "new"
    if found.state is State.OLD_API:
        if is_new_api and name[0] != "_" and name not in _ON_BOTH_APIS:
            _report_old_only(review, use, role)
        return
    new = replacements.table("members").get(role, {}).get(name)
    successor = target.name(role, new) if new else None
    if not successor or not successor.state.works:
        new = attribute_for(target, use.config, name) if role == BASE_CONFIG else None
    elif successor.state is State.OLD_API and is_new_api:
        new = None
    review.add(
        "member",
        use.spot,
        name,
        sentence(f"`{name}`", found),
        f"Write `{new}`." if new else replacements.member_advice(role, name),
        breaks=not found.state.works,
        since=found.since,
        instead=new,
        edits=[Rename(use.spot, new)] if new and not use.is_guess else (),
    )


def _check_overrides(review: Review) -> None:
    """A method that overrode one of Ray's is never called once Ray has dropped that."""
    mentioned = {getattr(it.spot.node, "attr", "") for it in review.trace.members}
    for kind in review.trace.classes:
        roles = {role_of(it) for it in kind.imported_bases()} & {ALGORITHM, "tune.Trainable"}
        for role in filter(None, roles):
            for name, method in kind.attributes.items():
                found = review.target.name(role, name)
                if not isinstance(method, Function) or not method.spot or name in mentioned:
                    continue
                is_own = f".{name}(" in method.cell.text
                if found and found.state is State.ABSENT and found.since and not is_own:
                    text = sentence(f"`{name}`", found, "is never called")
                    advice = replacements.member_advice(role, name)
                    review.add("member", method.spot, name, text, advice, since=found.since)


def check(review: Review) -> None:
    for use in review.trace.members:
        if use.role in _BY_API:
            _check_by_api(review, use)
        elif use.role != CALLBACKS:  # whose methods are checked where they are defined
            _check_member(review, use)
    for path in review.trace.paths:
        if role_of(path.base) == ALGORITHM:
            _check_member(review, MemberUse(path.spot, ALGORITHM, path.name, None))
    _check_overrides(review)
    if since := review.target.since("save_returns_result"):
        for spot in review.trace.saves_as_paths:
            text = f"`save` gives a result and no path since Ray {since}."
            advice = "Write `.checkpoint.path` after it."
            name = getattr(spot.node, "id", "save")
            review.add("member", spot, name, text, advice, since=since)
