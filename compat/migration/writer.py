"""One migration from end to end: plan, build, fill, save, reload, check, publish."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from compat.errors import RefusedError
from compat.migration import verification
from compat.migration.errors import naming_config
from compat.migration.output.kept_probe import keep_probe
from compat.migration.plan import MigrationPlan, make_plan
from compat.migration.report import Ledger, Loss, Report
from compat.migration.targets import adapters, new_api, old_api, replay_buffer, sandbox, weights
from compat.migration.training import off_policy, progress
from compat.migration.twins import findings as twins
from compat.model.hints import Hints
from compat.model.run import Api
from compat.model.sources import Opened
from compat.outputs import new_folder
from compat.reading import safe_name
from compat.reading.replay_buffer import Samples
from compat.releases.targets import Trait, target_has

#: What a result is given as its env when the real one has no name that is safe to store.
UNNAMED_ENV = "migrated-env"


def write(source: Opened, out: Path, hints: Hints, tell: Callable[[str], None]) -> Report:
    """Migrate a checkpoint that was read. Nothing reaches `out` until it has passed its checks."""
    ledger = Ledger()
    with sandbox.quiet():
        plan = make_plan(source, hints)
        config, samples = _config(plan, hints, ledger)
    tell(f"Building {plan.algorithm} on the {plan.api.value} API, then reloading and checking it")
    with sandbox.session(), new_folder(out) as folder:
        if plan.overrides:  # The probe holds the answers of another agent than was asked for.
            source = replace(source, probes={})
        with naming_config(plan.run.config_source):
            outcome = _save_and_check(plan, config, samples, source, folder, ledger)
        if plan.overrides:
            outcome = (
                f"the options override {', '.join(plan.overridden)}, so the result does not act "
                "as the saved agent did. Ray reloaded it, and it holds the state above and acts."
            )
        elif source.assumed:
            outcome += " The probe was itself recorded under the first assumptions above."
        report = _report(plan, hints, ledger, out, bool(source.probes), outcome)
        report.save(folder)
    return report


def _config(plan: MigrationPlan, hints: Hints, ledger: Ledger) -> tuple[Any, Samples | None]:
    """Return the config that the result will hold, and the samples for its replay buffer."""
    for name in plan.policies:
        if safe_name(name) != name:
            raise RefusedError(f"Ray saves each policy in a folder, and {name!r} cannot name one.")
    config = plan.conversion.config.copy(copy_frozen=False)
    (new_api if plan.api is Api.NEW else old_api).configure(plan, config, ledger)
    _name_the_env(config, ledger)
    _account_for_machines(config, hints.local, ledger)
    samples = off_policy.configure(plan, config, ledger)
    config.copy(copy_frozen=False).validate()
    config.get_evaluation_config_object()  # Every restore makes it, and the sandbox's has none.
    return config, samples


def _name_the_env(config: Any, ledger: Ledger) -> None:
    if config.env is None:
        config.env = UNNAMED_ENV
        ledger.notes.append(
            f"The result knows its env as {UNNAMED_ENV!r}. Before restoring, call "
            f"ray.tune.register_env({UNNAMED_ENV!r}, your_factory); or migrate again with --env."
        )


def _account_for_machines(config: Any, local: bool, ledger: Ledger) -> None:
    wanted = {key: vars(config)[key] for key in sandbox.ONE_PROCESS if vars(config).get(key)}
    asked = ", ".join(f"{key}={value}" for key, value in wanted.items())
    if wanted and local:
        sandbox.change(config, sandbox.ONE_PROCESS)
        if config.algo_class.__name__ == "PPO":  # It insists that the fragments make one batch.
            config.rollout_fragment_length = "auto"
        ledger.notes.append(f"The config had {asked}. With --local, the result has none of these.")
    elif wanted:
        ledger.notes.append(
            f"The result asks for {asked}. For a smaller machine, migrate with --local."
        )


def _save_and_check(
    plan: MigrationPlan,
    config: Any,
    samples: Samples | None,
    source: Opened,
    folder: Path,
    ledger: Ledger,
) -> str:
    """Build, fill and save the algorithm, reload and verify it, and say how it was verified."""
    api = new_api if plan.api is Api.NEW else old_api
    changes = sandbox.overrides(config, plan.env_spaces)
    with sandbox.running(adapters.build_algorithm(sandbox.changed(config, changes))) as algorithm:
        placed = api.load(plan, algorithm, ledger)
        if samples:
            replay_buffer.fill(algorithm, samples)
        api.save(algorithm, config, folder)
        written = verification.state_of(algorithm)
    if plan.api is Api.NEW and target_has(Trait.LOSES_OPTIMIZER):
        _account_for_restoring(written, ledger)
    twins.account(plan, placed, ledger)
    for name, tensors in placed.items():
        ledger.tensors += weights.placements(name, plan.policies[name].blueprint, tensors)
    with sandbox.running(verification.reload(folder, plan, changes)) as algorithm:
        verification.require_same_state(algorithm, written, placed)
        if samples:
            replay_buffer.require_held(algorithm, samples)
        with twins.showing_pairs(plan, placed):
            outcome = verification.require_same_answers(algorithm, source.probes)
    if source.probes:
        keep_probe(source, plan, written, folder)
    return outcome


def _account_for_restoring(written: dict[str, Any], ledger: Ledger) -> None:
    """Record the optimizer as lost, for a target Ray whose loader discards the saved moments."""
    if any(it["optimizer"] and it["optimizer"]["moments"] for it in written["policies"].values()):
        why = (
            f"Ray {ray.__version__} starts the optimizer afresh whenever it restores a checkpoint "
            "of the new API, its own included. The moments are in the result, and Ray "
            f"{Trait.LOSES_OPTIMIZER.value.until} and later keep them"
        )
        ledger.lost.append(Loss("optimizer on restore", None, why))


def _account_for_policies(plan: MigrationPlan, ledger: Ledger) -> None:
    for name in plan.snapshot.missing_policies:
        ledger.lost.append(Loss("policy", name, "it is listed, but its weights are missing"))
    for name, policy in plan.policies.items():
        inputs, settings = policy.connectors, policy.facts.settings
        if inputs.filter:
            count = max((leaf.count for leaf in inputs.filter.leaves.values()), default=0)
            ledger.carried.append(f"{name}: observation filter, over {count} observations")
        elif inputs.normalise and not plan.filters:
            why = "the run had one, but that release did not save it, so it starts empty"
            ledger.lost.append(Loss("filter", name, why))
        if inputs.flatten:
            ledger.carried.append(f"{name}: flattening of {policy.facts.observation_space}")
        scaling = [key for key in ("normalize_actions", "clip_actions") if settings.get(key)]
        if scaling and plan.snapshot.config and "Box" in str(policy.facts.action_space):
            ledger.carried.append(f"{name}: action scaling ({', '.join(scaling)})")


def _report(
    plan: MigrationPlan, hints: Hints, ledger: Ledger, out: Path, verified: bool, outcome: str
) -> Report:
    snapshot = plan.snapshot
    _account_for_policies(plan, ledger)
    progress.account(plan, ledger)
    return Report(
        source=snapshot.path,
        output=str(out),
        written_by=hints.from_ray or str(snapshot.ray),
        framework=snapshot.framework,
        ray=ray.__version__,
        algorithm=plan.algorithm,
        api="new" if plan.api is Api.NEW else "old",
        api_reason=plan.api_reason,
        given=hints.as_json(),
        verified=verified,
        verification=outcome,
        carried=tuple(ledger.carried),
        assumed=tuple(dict.fromkeys(plan.assumed)),
        lost=tuple(ledger.lost),
        notes=tuple(dict.fromkeys([*snapshot.notes, *plan.notes, *ledger.notes])),
        tensors=tuple(ledger.tensors),
        needs_package=plan.needs_package,
        config_source=plan.run.config_source,
        overridden=plan.overridden,
        counters=progress.starting_point(plan),
    )
