"""What a restored algorithm must hold: all that the writing stack recorded and saved."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from rllib_compat_guest.digests import bag, digest
from rllib_compat_guest.live import View
from rllib_compat_guest.live.base import ALPHA, KL, Moment, Statistics
from rllib_compat_guest.losses import Losses
from rllib_compat_guest.manifest_state import fingerprint, last_step
from rllib_compat_guest.probe import OUTPUTS, Answers, disagreement
from rllib_compat_guest.releases import since

TARGET = "target network"
#: What a migration lists as lost if its Ray will not use the moments that the result holds.
UNRESTORED = "optimizer on restore"
#: What a stock restore loses too, and so says nothing of one cell.
_NO_RESTORE_KEEPS = ("time_total_s", "other counters")
#: A release that does not save a coefficient logs it, at worst one iteration's updates earlier.
#: These are the factors by which it can have moved since.
_ONE_UPDATE = {KL: 2.0, ALPHA: 1.1}
#: From Ray 1.10 on, the filter adds this much more to a deviation before it divides by it.
_EPSILON_GROWTH = 1e-6 - 1e-8


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more


def require(condition: Any, message: str) -> None:
    """Like `assert`, which `python -O` would drop."""
    if not condition:
        raise AssertionError(message)


def require_none(names: Sequence[str], message: str) -> None:
    require(not names, f"{message}: {_some(names)}")


def same_filter(
    found: Sequence[Statistics],
    wanted: Sequence[Statistics],
    *,
    in_any_order: bool = False,
    allowance: float = 0.0,
) -> bool:
    """Whether two filters have the same counts, means and variances, however split into leaves.

    A deviation may also be less than the wanted one by just the `allowance`.
    """
    if not (found and wanted):
        return not (found or wanted)
    for part in ("mean", "variance"):
        a, b = (
            np.concatenate([np.ravel(getattr(it, part)) for it in each]) for each in (found, wanted)
        )
        a, b = (np.sort(a), np.sort(b)) if in_any_order else (a, b)
        if a.shape != b.shape:
            return False
        other = np.maximum(np.sqrt(b) - allowance, 0) ** 2 if part == "variance" else b
        if not np.any([np.isclose(a, it, rtol=1e-5, atol=1e-8) for it in (b, other)], 0).all():
            return False
    return max(it.count for it in found) == max(it.count for it in wanted)


@dataclass(frozen=True)
class Expected:
    """The state to expect: a manifest's `state` and, after a migration, that one's report.

    Format 1 has no `paired` moments, `coefficients`, `target` or `schedule_step`.
    """

    state: Mapping[str, Any]
    migration: Mapping[str, Any] | None = None
    ray: str | None = None  #: that wrote it

    def unsaved(self, policy_id: str, what: str) -> list[str]:
        """The arrays of one kind that the live algorithm held, and its checkpoint does not."""
        entries = [it for it in self.state["unsaved"] if it["policy"] == policy_id]
        return [name for it in entries if it["what"] == what for name in it["names"]]

    def _admitted(self, policy_id: str, what: str) -> bool:
        """Whether the migration lists this as lost."""
        lost = (self.migration or {}).get("lost", ())
        return any(it["what"] == what and it.get("policy") in (None, policy_id) for it in lost)

    @property
    def blames_loader(self) -> bool:
        """Whether the migration says that this Ray restores no checkpoint's optimizer."""
        return any(it["what"] == UNRESTORED for it in (self.migration or {}).get("lost", ()))

    def caveats(self) -> Iterator[str]:
        for entry in self.state["unsaved"]:
            yield f"{entry['policy']}: never saved: {entry['what']}"
        for policy_id, policy in self.state["policies"].items():
            parts = {**policy.get("coefficients", {}), TARGET: policy.get("target")}
            for what, part in parts.items():
                if part and not part["saved"]:
                    yield f"{policy_id}: never saved: {what}"
        for entry in (self.migration or {}).get("lost", ()):
            owner = f"{entry['policy']}: " if entry.get("policy") else ""
            if entry["what"] not in _NO_RESTORE_KEEPS:
                yield f"{owner}lost in migration: {entry['what']}"

    def _losses(self, view: View, policy_id: str) -> Losses | None:
        """Return what may be lost.

        None if nothing may: on the stock route, or in a custom network.
        """
        if not self.migration or view.is_custom(policy_id):
            return None
        return Losses(self.state["policies"][policy_id], view.tensors(policy_id))

    def check_tensors(self, view: View, policy_id: str) -> None:
        """Require that the restored tensors are exactly the saved ones."""
        recorded, found = self.state["policies"][policy_id]["tensors"], view.tensors(policy_id)
        losses, unsaved = self._losses(view, policy_id), self.unsaved(policy_id, "tensor")
        is_transposed = str((self.migration or {}).get("framework")).startswith("tf")
        key, mark_of = ("bag", bag) if losses or is_transposed else ("digest", digest)
        has = {name: mark_of(array) for name, array in found.items()}
        saved = {
            n: it[key] for n, it in recorded.items() if n not in unsaved and "buffer" not in it
        }
        missing = [name for name, mark in saved.items() if mark not in has.values()]
        known, excused = {it[key] for it in recorded.values()}, {*unsaved, *view.buffers(policy_id)}
        strangers = [
            name for name, mark in has.items() if mark not in known and name not in excused
        ]
        if losses:
            missing = [name for name in missing if not losses.may_be_absent(name)]
            strangers = [name for name in strangers if not losses.may_be_new(name, found[name])]
        elif is_transposed:  # A torch LSTM adds two biases, and Keras saved one.
            strangers = [name for name in strangers if "bias_hh" not in name or found[name].any()]
        else:  # a name that both sides have must hold the same values
            missing += [name for name in saved if has.get(name, saved[name]) != saved[name]]
        require_none(sorted(set(missing)), f"{policy_id} does not hold the saved values of")
        require_none(strangers, f"{policy_id} has tensors that were not loaded")

    def may_lose_target(self, view: View, policy_id: str) -> bool:
        """Whether a saved target network may be lost, because this Ray cannot save one."""
        target = view.target(policy_id)
        return self._admitted(policy_id, TARGET) and target is not None and not target.saved

    def check_unsaved_target(self, policy_id: str, found: Answers) -> None:
        """Require that a target network which was never saved starts as the online one."""
        recorded = self.state["policies"][policy_id].get("target")
        if not self.migration or not recorded or recorded["saved"]:
            return
        trained = found.dist_inputs if found.critics is None else found.critics
        problem = disagreement(OUTPUTS["targets"], trained, found.targets)
        require(
            problem is None or self._admitted(policy_id, TARGET),
            f"{policy_id}: its target network should start as a copy of the trained one: {problem}",
        )

    def check_optimizer(self, view: View, policy_id: str, found: Sequence[Moment]) -> None:
        """Require each saved moment on its own parameter, with its values in place and its step."""
        recorded = self.state["policies"][policy_id]["optimizer"]
        if recorded is None or self.unsaved(policy_id, "optimizer"):
            return
        names, losses = list(recorded["moments"]), self._losses(view, policy_id)
        if losses and self._admitted(policy_id, "optimizer"):
            if losses.may_lose_optimizer(view.optimizer_kind(policy_id)):
                return
            names = self._of_kept_parameters(view, policy_id, losses)
        if not names:
            return
        strays = view.stray_moments(policy_id) if self.blames_loader and not found else []
        require(
            found or strays,
            f"{policy_id}: the optimizer's moments were saved, but it starts afresh",
        )
        bags = {*map(bag, strays), *(bag(moment.value) for moment in found)}
        missing = [name for name in names if recorded["moments"][name] not in bags]
        require_none(missing, f"{policy_id}: the optimizer lacks the saved moments of")
        if strays:  # They are in the checkpoint, and `resave` shows whose fault the rest is.
            return
        step = last_step(found)
        require(
            recorded["step"] in (None, step),
            f"{policy_id}: the optimizer is at step {step}, not {recorded['step']}",
        )
        if "paired" in recorded:
            _check_pairs(policy_id, {name: recorded["paired"][name] for name in names}, found)

    def _of_kept_parameters(self, view: View, policy_id: str, losses: Losses) -> list[str]:
        """The recorded moments, less those of parameters that rightly became other ones."""
        policy = self.state["policies"][policy_id]
        bags = set(map(bag, view.tensors(policy_id).values()))
        gone = [
            name
            for name, tensor in policy["tensors"].items()
            if tensor["bag"] not in bags and losses.may_be_absent(name)
        ]
        return [
            name
            for name in policy["optimizer"]["moments"]
            if not any(re.search(rf"(^|/){re.escape(it)}[:/]", name) for it in gone)
        ]

    def check_filter(self, policy_id: str, found: Sequence[Statistics]) -> None:
        leaves = (self.state["policies"][policy_id]["filter"] or {}).values()
        wanted = [Statistics(**leaf) for leaf in leaves]
        # Migration may reorder a Dict's keys. The probe has shown that the order is right.
        is_early = self.migration and self.ray and not since("1.10", self.ray)
        allowance = _EPSILON_GROWTH if is_early else 0.0
        is_same = same_filter(found, wanted, in_any_order=bool(self.migration), allowance=allowance)
        require(
            is_same or self.unsaved(policy_id, "filter"),
            f"{policy_id}: the filter's statistics are not the saved ones "
            f"(counts {[it.count for it in found]}, saved {[it.count for it in wanted]})",
        )

    def check_coefficients(self, view: View, policy_id: str) -> None:
        """Require each coefficient that was saved, or that migration does not list as lost."""
        policy, found = self.state["policies"][policy_id], view.coefficients(policy_id)
        for name, recorded in policy.get("coefficients", {}).items():
            is_claimed = self.migration and not self._admitted(policy_id, name)
            if not policy["trainable"] or recorded["value"] is None:
                continue
            if recorded["saved"] or is_claimed:
                require(name in found, f"{policy_id} has no {name}")
                value, wanted = found[name].value, recorded["value"]
                factor = (1 if recorded["saved"] else _ONE_UPDATE[name]) * (1 + 1e-5)
                lowest, highest = sorted([wanted / factor, wanted * factor])
                require(
                    lowest <= value <= highest,
                    f"{policy_id}: the {name} is {value:.6g}, but was {wanted:.6g} when saved",
                )

    def check_counters(self, found: Mapping[str, int]) -> None:
        for name, value in self.state["counters"].items():
            require(
                found[name] == value,
                f"the counter {name} is {found[name]}, but was {value} when saved",
            )

    def check_schedules(self, view: View, policy_id: str) -> None:
        """Require that schedules go on from the step that they read, or else from the env steps."""
        recorded = self.state["policies"][policy_id].get("schedule_step")
        steps = (recorded, self.state["counters"].get("env_steps"))
        found = view.schedule_step(policy_id)
        require(
            not recorded or found in steps,
            f"{policy_id}: schedules go on from step {found}, but were at {recorded} when saved",
        )


def _check_pairs(policy_id: str, recorded: Mapping[str, Any], found: Sequence[Moment]) -> None:
    steps = {fingerprint(moment): moment.step for moment in found}
    misplaced = [name for name, (mark, _) in recorded.items() if mark not in steps]
    require_none(misplaced, f"{policy_id}: the optimizer has these moments in the wrong place")
    behind = [name for name, (mark, step) in recorded.items() if step not in (None, steps[mark])]
    require_none(behind, f"{policy_id}: the optimizer is at another step than was saved for")
