"""Replay settings, in each of their spellings, as one `replay_buffer_config`."""

from __future__ import annotations

from compat.configs.draft import Draft
from compat.configs.expressions import Helper
from compat.configs.translate.agents import is_multi_agent
from compat.configs.trust import is_rays, name_of
from compat.releases.quirks import Quirk

_TYPE, _CAPACITY, _ALPHA, _BETA, _FLOOR = (
    f"replay_buffer_config.{key}"
    for key in ("type", "capacity", "alpha", "beta", "prioritized_replay_eps")
)
#: The callback for n-step returns, and its setting. It does nothing where `n_step` is 1.
INIT_HOOK, TO_THE_END = "callbacks_on_algorithm_init", Helper("replay_to_the_end")
_ANNEALING = (
    "final_prioritized_replay_beta prioritized_replay_beta_annealing_timesteps "
    "beta_annealing_fraction"
)
_PLAIN = {
    f"{agents}{order}{unit}ReplayBuffer"
    for agents in ("", "MultiAgent", "Local")
    for order in ("", "Prioritized")
    for unit in ("", "Episode")
}


def _own_buffer(draft: Draft) -> str | None:
    """The class name, if the buffer is one of Ray's uniform or prioritized ones."""
    kind = draft.get(_TYPE) or "ReplayBuffer"
    name = name_of(kind) or ""
    short = name.rpartition(".")[2]
    return short if short in _PLAIN and (short == name or is_rays(kind)) else None


def _annealing(draft: Draft, prioritized: bool) -> None:
    final = "final_prioritized_replay_beta"
    moves = prioritized and draft.get(final, draft.get(_BETA)) != draft.get(_BETA)
    release = draft.request.release
    draft.ignore(_ANNEALING, "Beta did not move in the old run.")
    was_read = not (release.stated and release.has(Quirk.BETA_NEVER_ANNEALED))
    if moves and final in draft.changed and was_read:
        draft.refuse(final, "No buffer anneals beta today. Drop it, or set a constant beta.")


def translate(draft: Draft) -> None:
    """Set a buffer of the same size and kind, for the API in use and the number of policies."""
    if draft.algorithm not in ("DQN", "SAC", "CQL"):
        return
    own = _own_buffer(draft)
    by_type = "Prioritized" in (own or "")
    by_flag = "prioritized_replay" in draft.settings and (
        "prioritized_replay" in draft.changed or _TYPE not in draft.changed
    )
    prioritized = bool(draft.get("prioritized_replay")) if by_flag else by_type
    new = draft.api == "new"
    kind = "EpisodeReplayBuffer" if new else "ReplayBuffer"
    if prioritized:
        kind = f"Prioritized{kind}"
    if is_multi_agent(draft) or not new:
        kind = f"MultiAgent{kind}"
    draft.put(_TYPE, kind, _TYPE, "prioritized_replay")
    draft.put(_CAPACITY, draft.get(_CAPACITY) or draft.today[_CAPACITY], _CAPACITY)
    for name in (_TYPE, "prioritized_replay"):
        draft.translate(name, _TYPE, f"The buffer is Ray's {draft.out[_TYPE]}.")
    draft.keep(_CAPACITY)
    draft.ignore(f"{_ALPHA} {_BETA} {_FLOOR}", "The buffer is not prioritized.")
    if prioritized:
        _priorities(draft)
    _annealing(draft, prioritized)
    _last_steps(draft)
    if own is None:
        standard = draft.out[_TYPE]
        draft.refuse(_TYPE, f"It is none of Ray's plain buffers. Drop it to use {standard}.")
        draft.put(_TYPE, standard)


def _last_steps(draft: Draft) -> None:
    """Go on replaying an episode's last steps, which the new API loses in an n-step return."""
    hook, steps = INIT_HOOK, draft.get("n_step")
    if not (draft.changes_api and isinstance(steps, int) and steps > 1):
        return
    if hook in draft.today and not draft.out.get(hook):
        draft.put(hook, TO_THE_END, "n_step")
        note = "A small callback replays an episode's last steps, which Ray's buffers get wrong."
        draft.translate("n_step", f"n_step, {hook}", note)
    else:
        draft.differences.append(
            f"With n_step={steps}, the buffer loses every step that has fewer than {steps} left in "
            "its episode, and the agent can then unlearn. Set `n_step` to 1, or convert for "
            f"Ray 2.41 or later with `{hook}` unset."
        )


def _priorities(draft: Draft) -> None:
    for name, usual in ((_ALPHA, 0.6), (_BETA, 0.4)):
        old = name.replace(".", ".prioritized_replay_")
        draft.put(name if draft.api == "new" else old, draft.get(name, usual), name)
        draft.keep(name)
    if draft.api == "old":
        draft.put(_FLOOR, draft.get(_FLOOR, 1e-6), _FLOOR)
        draft.keep(_FLOOR)
        return
    note = "Priorities have a floor of 1e-12, in place of the added `prioritized_replay_eps`."
    draft.translate(_FLOOR, "replay_buffer_config", note)
    if _FLOOR in draft.changed:
        draft.differences.append(note)
