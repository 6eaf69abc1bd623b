"""The report's sentences on what was assumed, and on which saved values the user overrode."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from compat.configs.dotted_keys import SECTIONS
from compat.configs.expressions import brief
from compat.configs.rules import find_rule
from compat.model.acting_settings import SCALING, changes_actions
from compat.model.config_layers import stated
from compat.model.facts import Facts
from compat.model.run import Api, Run
from compat.model.settings import Fact, Origin, Override


def of_run(run: Run) -> Iterator[str]:
    """Yield what was assumed about the whole run, such as its algorithm and its release."""
    snapshot, chosen = run.snapshot, run.hints.algorithm
    yield from run.opened.assumed
    if chosen and not snapshot.algorithm:
        yield f"The algorithm is {chosen}, as given. The checkpoint does not say."
    elif chosen and snapshot.algorithm_inferred and run.algorithm != snapshot.algorithm:
        yield f"The algorithm is {chosen}, as given. The files suggest {snapshot.algorithm}."
    elif run.algorithm and not chosen and (snapshot.algorithm_inferred or not snapshot.algorithm):
        yield f"The algorithm is {run.algorithm}, going by the config and the weights."
    elif not run.algorithm:
        yield "The algorithm is PPO or one of its kin, such as A2C or IMPALA. They all act alike."
    if not snapshot.ray.exact and not run.hints.from_ray:
        yield f"Ray {run.ray} wrote it. The evidence allows {snapshot.ray}; --from-ray names one."
    yield from run.doubts
    for key in stated(run.own):
        if find_rule(key) is None and key not in SECTIONS:
            yield f"The given key {key} is not known, and has no effect on how it acts."


def of_policy(facts: Facts) -> Iterator[str]:
    """Yield what was assumed about one policy, such as defaults that no config confirms."""
    snapshot = facts.run.snapshot
    defaults = [it for it in facts.settings.decisive.values() if it.origin is Origin.DEFAULT]
    lines = [*facts.doubts, *(_default(fact, facts.run) for fact in defaults)]
    has_no_trace = snapshot.config is None and not facts.policy.observation_connectors
    if facts.api is not Api.OLD and has_no_trace and not facts.policy.filter:
        lines.append(
            "Observations go to the network as they are. The files hold no connectors, so if the "
            "run had a filter, this acts differently: use the whole checkpoint."
        )
    yield from (f"{facts.policy.id}: {line}" for line in lines)


def of_others(by_release: Mapping[str, Sequence[Facts]], chosen: str) -> Iterator[str]:
    """Yield what would also be assumed if another possible release had written the checkpoint."""
    said: set[str] = set()
    for ray in (chosen, *reversed(list(by_release))):
        for line in (line for facts in by_release[ray] for line in of_policy(facts)):
            if (gist := line.replace(f"Ray {ray}", "")) not in said and ray != chosen:
                yield f"If Ray {ray} wrote it, {line}"
            said.add(gist)


def _default(fact: Fact, run: Run) -> str:
    key = fact.name.rpartition(".")[2]
    if key.endswith("activation"):
        what = f"The activation is {fact.value} ({fact.name})"
    elif key == "conv_filters":
        what = "The strides are those for images of this size"
    else:
        what = f"{fact.name} is {brief(fact.value)}"
    return f"{what}, the default of Ray {run.ray}. No config sets it, and weights do not show it."


def _decides(facts: Facts, fact: Fact, is_opaque: bool) -> bool:
    """Whether a setting affects the actions.

    An opaque (custom) network may read any model setting.
    """
    if fact.name in facts.settings.decisive:
        return True
    if not is_opaque or fact.name in SCALING or fact.name.endswith("custom_model"):
        return False
    if facts.api is Api.OLD:
        return changes_actions(fact.name)
    return fact.name.startswith("model_config.")


def overrides(facts: Facts, *, is_opaque: bool) -> Iterator[Override]:
    """Yield the saved acting settings that the user replaced.

    A default counts as saved only if the checkpoint has a config, which left it in force.
    """
    is_complete = facts.run.snapshot.config is not None or facts.api is not Api.OLD
    for fact in facts.settings.changed_by_user():
        was_saved = is_complete or (fact.replaced and fact.replaced.origin is Origin.SAVED)
        if was_saved and _decides(facts, fact, is_opaque):
            saved = fact.replaced and fact.replaced.value
            yield Override(facts.policy.id, fact.name, saved, fact.value)


def without_effect(facts: Facts, *, is_opaque: bool) -> Iterator[str]:
    """Yield a sentence for each acting setting that the user changed but this policy ignores."""
    changed = facts.settings.changed_by_user() if facts.run.snapshot.config is not None else []
    read = {fact.name.rpartition(".")[2] for fact in changed if _decides(facts, fact, is_opaque)}
    for fact in changed:
        key = fact.name.rpartition(".")[2]
        if changes_actions(fact.name) and key not in read and key != "custom_model":
            yield f"The given {fact.name} has no effect on how {facts.policy.id} acts."
        elif fact.name == "env_to_module_connector" and fact.value is None:
            yield f"The given {fact.name} has no effect: the saved connectors are rebuilt."
