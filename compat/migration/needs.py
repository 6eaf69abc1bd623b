"""Finding everything that a migration needs from the user, so that one error can list it all."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from compat.configs import BlockedError
from compat.configs.algorithms import REMOVED
from compat.configs.dotted_keys import flatten
from compat.configs.rules import setting_name
from compat.configs.trust import CodeNotAtHand, NotAllowed, Trust, name_of, reference
from compat.migration.run_config import Converter, bears_on_acting
from compat.model import Resolved
from compat.model.connectors import INWARD, OUTWARD
from compat.model.decoding.modules import own_classes
from compat.model.environment import Environment
from compat.model.errors import (
    MissingFactsError,
    MissingOptionsError,
    Need,
    NeedsCodeError,
    NeedsError,
)
from compat.model.run import Run
from compat.reading import Installed

_ALGORITHM = Need("the algorithm to train on with", ("--algorithm NAME",))
_MAPPING = "policy_mapping_fn"
#: Settings that may name what the user's script registered with Ray, and their kind there.
_REGISTERED = {"model.custom_model": "rllib_model", "model.custom_action_dist": "rllib_action_dist"}


def with_successor(run: Run) -> Run:
    """Return the run as if `--algorithm` named the nearest successor of its removed algorithm."""
    if run.algorithm not in REMOVED or run.hints.algorithm in REMOVED[run.algorithm].successors:
        return run
    given = run.hints.algorithm
    if given and given.upper() != run.algorithm.upper():
        return run
    return replace(run, hints=replace(run.hints, algorithm=REMOVED[run.algorithm].successors[0]))


def all_needs(
    run: Run, converter: Converter, resolved: Sequence[Resolved], missing: NeedsError | None
) -> NeedsError | None:
    """Return one error for all that `run` lacks, including what `missing` lists, or None.

    `converter` is of the same run `with_successor`. Raises BlockedError for a setting of the
    network that no option can bring back.
    """
    found = [*(missing.needs if missing else ()), *_code(converter), *_keys(converter)]
    found += _connectors(converter, resolved)
    if not converter.acting:
        found = [*_algorithm(run, converter), *found]
    if not converter.alone:
        found += _agents(converter, found)
    if not found:
        return None
    lacks_facts = isinstance(missing, MissingFactsError) or _ALGORITHM in found
    kind = MissingFactsError if lacks_facts else MissingOptionsError
    return kind(run.snapshot.path, list(dict.fromkeys(found)), missing.evidence if missing else "")


def _algorithm(run: Run, converter: Converter) -> Iterator[Need]:
    if run.algorithm is None:
        yield _ALGORITHM
    elif converter.run is not run:
        removed = REMOVED[run.algorithm]
        what = f"a successor, since {run.algorithm} was removed from RLlib ({removed.difference})"
        yield Need(what, tuple(f"--algorithm {name}" for name in removed.successors))


def _not_at_hand(run: Run, key: str, value: Any) -> Iterator[CodeNotAtHand]:
    """Yield the reasons why the code that a config value names cannot be imported."""
    trust = Trust(run.hints.imports)
    for check in (trust.code, trust.data):
        try:
            check(value, key)
        except CodeNotAtHand as error:
            named = reference(value)
            if named and named.module.startswith("ray.") and not Installed().has(named.module):
                error.options = error.options[1:]  # One of Ray's examples, which is gone.
            yield error
        except NotAllowed:
            continue


def _is_registered(run: Run, key: str, name: str) -> bool:
    registry = sys.modules.get("ray.tune.registry") if run.may_have_registrations else None
    return bool(registry and registry._global_registry.contains(_REGISTERED[key], name))


def _code(converter: Converter) -> Iterator[Need]:
    """Yield a need for each custom network class that the config's conversion does not ask for."""
    run = converter.run
    for policy in converter.policies:
        for key, kind in own_classes(policy).items():
            absent = next(_not_at_hand(run, key, kind), None)
            has_twin = key == "module_class" and policy.id in converter.twins
            if absent and key not in run.hints.replacements and not has_twin:
                yield Need(f"the saved {key} ({absent.cause})", absent.options)
        settings = run.settings_of(policy)
        for key in _REGISTERED:
            name = settings.get(key)
            is_word = (
                name and isinstance(name, str) and name_of(name) == name and not reference(name)
            )
            has_twin = key == "model.custom_model" and policy.id in converter.twins
            if is_word and not has_twin and not _is_registered(run, key, str(name)):
                what = f"the class that was registered as {name!r}"
                yield Need(what, (f"--set {key}=MODULE:NAME", "--import MODULE"))


def _keys(converter: Converter) -> Iterator[Need]:
    values = flatten(converter.old)
    for key in converter.blockers(converter.survey):
        if setting_name(key.key) in (INWARD, OUTWARD):
            continue  # The saved connectors tell whether their function is needed.
        causes = _not_at_hand(converter.run, key.key, values.get(key.key))
        absent = next((it for it in causes if it.cause in key.note), None)
        options = absent.options if absent else ()
        if not (bears_on_acting(key) or key.key.endswith(_MAPPING)):
            options += (shlex.join(["--drop", key.key]),)
        if not options:
            raise BlockedError(replace(converter.survey, keys=(key,)))
        yield Need(f"the config key {key.key} ({absent.cause if absent else key.note})", options)


def _connectors(converter: Converter, resolved: Sequence[Resolved]) -> Iterator[Need]:
    """Yield a need for the function that made each custom connector."""
    run = converter.run
    for obstacle in (it for policy in resolved for it in policy.obstacles):
        key = obstacle.key if isinstance(obstacle, NeedsCodeError) else None
        if key and converter.survey.settings.get(key) is None:
            absent = next(_not_at_hand(run, key, run.settings.get(key)), None)
            options = absent.options if absent else (f"--set {key}=MODULE:NAME",)
            yield Need(f"the function for {key} ({obstacle})", options)


def _agents(converter: Converter, so_far: list[Need]) -> Iterator[Need]:
    """Yield what is needed to tell which agent uses which policy."""
    run, snapshot = converter.run, converter.run.snapshot
    if list(snapshot.policies) == ["default_policy"]:
        return
    is_asked = any(_MAPPING in need.what for need in so_far)
    if converter.survey.settings.get(_MAPPING) is None and not is_asked:
        what = "the function that says which agent uses which policy"
        yield Need(what, (f"--set {_MAPPING}=MODULE:NAME",))
    has_filters = any(policy.filter for policy in snapshot.policies.values())
    is_new_api = converter.survey.algorithm == "DQN"  # today's Ray has it on no other
    if has_filters and is_new_api and not (snapshot.agent_filters or Environment(run).seen.spaces):
        what = "the env's agents, since the new API keeps a filter for each"
        yield Need(what, ("--env MODULE:FACTORY",))
