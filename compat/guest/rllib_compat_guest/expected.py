"""What a restored algorithm must hold: the writing stack's record, less what is gone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, Sequence

import numpy as np

from rllib_compat_guest.digests import bag, digest
from rllib_compat_guest.live.base import Arrays, Optimizer, Statistics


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
    found: Sequence[Statistics], wanted: Sequence[Statistics], *, in_any_order: bool = False
) -> bool:
    """Whether two filters have the same counts, means and variances, however split into leaves."""
    if not (found and wanted):
        return not (found or wanted)
    for part in ("mean", "variance"):
        a, b = (
            np.concatenate([np.ravel(getattr(it, part)) for it in each]) for each in (found, wanted)
        )
        a, b = (np.sort(a), np.sort(b)) if in_any_order else (a, b)
        if a.shape != b.shape or not np.allclose(a, b, rtol=1e-5, atol=1e-8):
            return False
    return max(it.count for it in found) == max(it.count for it in wanted)


@dataclass(frozen=True)
class Expected:
    """A manifest's `state`, and for a migrated checkpoint the migration's report."""

    state: Mapping[str, Any]
    migration: Mapping[str, Any] | None = None

    def _unsaved(self, policy_id: str, what: str) -> list[str]:
        entries = [it for it in self.state["unsaved"] if it["policy"] == policy_id]
        return [name for it in entries if it["what"] == what for name in it["names"]]

    def gone(self, what: str, policy_id: str | None = None) -> bool:
        """Whether the release never saved this, or the migration says that it is lost."""
        lost = (self.migration or {}).get("lost", ())
        return bool(policy_id and self._unsaved(policy_id, what)) or any(
            it["what"] == what and it.get("policy") in (None, policy_id) for it in lost
        )

    def caveats(self) -> list[str]:
        notes = [f"{it['policy']}: never saved: {it['what']}" for it in self.state["unsaved"]]
        for it in (self.migration or {}).get("lost", ()):
            owner = f"{it['policy']}: " if it.get("policy") else ""
            notes.append(f"{owner}lost in migration: {it['what']}")
        return notes

    def _moves(self, policy_id: str, how: Sequence[str], side: str) -> set[str]:
        moves = (self.migration or {}).get("tensors", ())
        return {it[side] for it in moves if it["policy"] == policy_id and it["how"] in how}

    def check_tensors(self, policy_id: str, found: Arrays, buffers: set[str]) -> None:
        """All that was saved is there, and all that is there was saved."""
        recorded = self.state["policies"][policy_id]["tensors"]
        key, fingerprint = ("bag", bag) if self.migration else ("digest", digest)
        has = {name: fingerprint(array) for name, array in found.items()}
        unsaved = set(self._unsaved(policy_id, "tensor"))
        excused = unsaved | self._moves(policy_id, ("dropped", "derived"), "source")
        saved = {
            n: it[key] for n, it in recorded.items() if n not in excused and "buffer" not in it
        }
        missing = [name for name, mark in saved.items() if mark not in has.values()]
        if not self.migration:  # a name that both sides have must hold the same values
            missing += [name for name in saved if has.get(name, saved[name]) != saved[name]]
        require_none(sorted(set(missing)), f"{policy_id} does not hold the saved values of")
        known = {it[key] for it in recorded.values()}
        excused = unsaved | buffers | self._moves(policy_id, ("derived",), "target")
        strangers = [
            name for name, mark in has.items() if mark not in known and name not in excused
        ]
        require_none(strangers, f"{policy_id} has tensors that were not loaded")

    def check_optimizer(self, policy_id: str, found: Optimizer | None) -> None:
        recorded = self.state["policies"][policy_id]["optimizer"]
        if recorded is None or self.gone("optimizer", policy_id):
            return
        require(found, f"{policy_id}: the optimizer's moments were saved, but it starts afresh")
        assert found is not None
        has = {bag(moment) for moment in found.moments.values()}
        moved = self._moves(policy_id, ("dropped", "derived"), "source")
        missing = [
            name
            for name, mark in recorded["moments"].items()
            if mark not in has and name.rpartition(":")[0] not in moved
        ]
        require_none(missing, f"{policy_id}: the optimizer lacks the saved moments of")
        require(
            recorded["step"] in (None, found.step),
            f"{policy_id}: the optimizer is at step {found.step}, not {recorded['step']}",
        )

    def check_filter(self, policy_id: str, found: Sequence[Statistics]) -> None:
        leaves = (self.state["policies"][policy_id]["filter"] or {}).values()
        wanted = [Statistics(**leaf) for leaf in leaves]
        # Migration may reorder a Dict's keys. The probe has shown that the order is right.
        is_same = same_filter(found, wanted, in_any_order=bool(self.migration))
        require(
            self.gone("filter", policy_id) or is_same,
            f"{policy_id}: the filter's statistics are not the saved ones "
            f"(counts {[it.count for it in found]}, saved {[it.count for it in wanted]})",
        )

    def check_counters(self, found: Mapping[str, int]) -> None:
        for name, value in self.state["counters"].items():
            require(
                self.gone("counters") or found[name] == value,
                f"the counter {name} is {found[name]}, but was {value} when saved",
            )
