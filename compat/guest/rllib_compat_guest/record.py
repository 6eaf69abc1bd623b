"""`python -m rllib_compat_guest.record FOLDER` records a user's checkpoint in its own stack.

It reads FOLDER/job.json, and writes `probe.npz`, `record.json` and any traces there. Or else it
writes `error`, or `misfit` if the user's observations are at fault.
"""

from __future__ import annotations

import copy
import importlib
import json
import os
import sys
import traceback
import types
from functools import partial
from pathlib import Path
from typing import Any, Mapping

from rllib_compat_guest import (
    capture,
    given_observations,
    live,
    loaders,
    probe,
    questions,
    registrations,
    replay,
    rollouts,
    save_restore,
    stand_ins,
    user_lines,
)
from rllib_compat_guest.digests import digest
from rllib_compat_guest.live.modules import ModuleView
from rllib_compat_guest.releases import algorithm_class, since
from rllib_compat_guest.runtime import private_ray
from rllib_compat_guest.tagged import revive
from rllib_compat_guest.tracing.tracer import trace_policies

#: A run on many machines is loaded in one process. None of these changes what a policy answers.
_ALONE = {
    **dict.fromkeys(("num_workers", "num_rollout_workers", "num_env_runners"), 0),
    **dict.fromkeys(("num_envs_per_worker", "num_envs_per_env_runner"), 1),
    **dict.fromkeys(("num_gpus", "num_gpus_per_worker", "num_gpus_per_env_runner"), 0),
    **dict.fromkeys(("num_learners", "num_learner_workers", "num_aggregation_workers"), 0),
    **dict.fromkeys(("num_gpus_per_learner", "num_gpus_per_learner_worker"), 0),
    **dict.fromkeys(("evaluation_num_workers", "evaluation_num_env_runners"), 0),
    "num_aggregator_actors_per_learner": 0,
    "evaluation_interval": None,
    "evaluation_parallel_to_training": False,
    "create_local_env_runner": True,
    "output": None,
    "seed": None,
}
_ONE_WORKER = {"num_workers": 1, "num_rollout_workers": 1}
#: What an algorithm needs in spite of `_ALONE`. It is set even where a dict left it to a default.
_NEEDS: dict[str, dict[str, Any]] = {
    "A3C": _ONE_WORKER,
    "APEX": {"num_workers": 2, "num_rollout_workers": 2, "num_gpus": 0},
    "ES": {**_ONE_WORKER, "noise_size": 1000},  # the default table takes a gigabyte
    "ARS": {**_ONE_WORKER, "noise_size": 1000},
}


def _absent(cause: ImportError, name: str) -> None:
    """Raise why a module is missing, unless only the env class is wanted from it."""
    raise AttributeError(name) if name.startswith("__") else cause


def _allow_absent(reference: str) -> None:
    """Let a pickle name an env class whose module is not here."""
    module, _, name = reference.partition(":")
    try:
        importlib.import_module(module)
    except ImportError as error:
        parts = module.split(".")
        for prefix in (".".join(parts[: size + 1]) for size in range(len(parts))):
            sys.modules.setdefault(prefix, types.ModuleType(prefix))
        vars(sys.modules[module])["__getattr__"] = partial(_absent, error)
    if name not in vars(sys.modules[module]):
        setattr(sys.modules[module], name, type(name, (), {"__module__": module}))


def _saved_config(checkpoint: Path, job: Mapping[str, Any]) -> tuple[Any, Any]:
    """The algorithm's class, and its config as a dict or an AlgorithmConfig."""
    from ray import cloudpickle

    if (checkpoint / "class_and_ctor_args.pkl").is_file():
        saved = cloudpickle.loads((checkpoint / "class_and_ctor_args.pkl").read_bytes())
        arguments, keywords = saved["ctor_args_and_kwargs"]
        return saved["class"], keywords.get("config") or arguments[0]
    if (checkpoint / "algorithm_state.pkl").is_file():
        saved = cloudpickle.loads((checkpoint / "algorithm_state.pkl").read_bytes())
        if "config" in saved:
            return saved["algorithm_class"], saved["config"]
    config = revive(job["config"]) if job["config"] else loaders.tune_config(checkpoint)
    return algorithm_class(job["algorithm"]), config


def _changed(config: Any, changes: Mapping[str, Any]) -> Any:
    """A copy with those of the changes that this release has a key for."""
    if isinstance(config, dict):
        keys = config = copy.copy(config)
        if "policy_mapping_fn" in changes and "multiagent" in config:
            config["multiagent"] = {
                **config["multiagent"],
                "policy_mapping_fn": changes["policy_mapping_fn"],
            }
    else:
        config = config.copy(copy_frozen=False)
        keys = vars(config)
    keys.update({key: value for key, value in changes.items() if key in keys or key == "env"})
    return config


def _fitted(config: Any, algorithm: str) -> Any:
    """A copy with what the algorithm needs in order to be built, and with no data to read."""
    needs = _NEEDS.get(algorithm, {})
    if isinstance(config, dict):  # releases before 2.2 know only the first name
        config = {**{k: v for k, v in needs.items() if k != "num_rollout_workers"}, **config}
    source = stand_ins.no_data if algorithm == "CQL" and not since("2.0") else "sampler"
    return _changed(config, {**needs, "input": source, "input_": source, "_is_online": True})


def _spare_optimizer_settings() -> None:
    """Ray before 2.3 turns an optimizer's settings into tensors, and so cannot restore its own
    checkpoints where torch 1.12 or later has put a None among them."""

    def converting(convert: Any, value: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(value, dict) and "param_groups" in value:
            return {**value, "state": convert(value["state"], *arguments, **keywords)}
        return convert(value, *arguments, **keywords)

    for name in () if since("2.3") else ("torch_policy", "torch_policy_v2"):
        module: Any = sys.modules.get(f"ray.rllib.policy.{name}")
        if hasattr(module, "convert_to_torch_tensor"):
            module.convert_to_torch_tensor = partial(converting, module.convert_to_torch_tensor)


def _restored(checkpoint: Path, cls: Any, config: Any) -> live.View:
    algorithm = cls(config=copy.deepcopy(config))
    algorithm.restore(save_restore.restore_argument(checkpoint))
    view = live.view(algorithm)
    if isinstance(view, ModuleView):  # it may take its restored count for having the weights
        view.runner._weights_seq_no = 0
        view.sync_runners()
        _act_with_what_was_trained(view)
    return view


def _act_with_what_was_trained(view: ModuleView) -> None:
    """Give the runner the trained network, where Ray built it another that gets no weights."""
    for name, learned in view.fingerprint().items():
        held = view.runner_tensors(view.runner, name).values()
        if not set(map(digest, held)) <= set(learned.values()):
            modules = view.algorithm.learner_group._learner.module
            view.runner.module = modules if hasattr(view.runner.module, "keys") else modules[name]


def _env_problem(config: Any) -> str | None:
    try:
        rollouts.make_env(config["env"], config.get("env_config")).reset()
    except Exception as error:
        return user_lines.summary(error)
    return None


def _prepared(job: Mapping[str, Any], checkpoint: Path) -> tuple[Any, Any, str | None]:
    """The class and config to build, and why the real env is not in it, if it is not."""
    from ray.tune.registry import register_env

    if job["env_class"]:
        _allow_absent(job["env_class"])
    cls, config = _saved_config(checkpoint, job)
    registrations.name_revived_classes()
    changes: dict[str, Any] = dict(_ALONE)
    if since("2.2") and job["algorithm"] == "PPO":  # it must divide the batch among the runners
        changes["rollout_fragment_length"] = "auto"
    if job["env"] and ":" in job["env"]:
        register_env("given-v0", rollouts.env_creator(revive({"$ref": job["env"]})))
    if job["env"]:
        changes["env"] = "given-v0" if ":" in job["env"] else job["env"]
    registrations.require_all(config, job["replacements"])
    config = _fitted(_changed(config, changes), job["algorithm"])
    problem = _env_problem(config)
    if problem and (job["env"] or not job["spaces"]):
        raise RuntimeError(
            f"The environment cannot be made ({problem}). Pass --env or --import for it, --with "
            "for its packages, or --spaces to record without it."
        )
    return cls, _changed(config, stand_ins.settings(job["spaces"])) if problem else config, problem


def _questions(
    view: live.View, given: Path, *, has_env: bool
) -> tuple[dict[str, probe.Probe], dict[str, str]]:
    """The unanswered probes, and for each where its observations came from."""
    world = rollouts.World(view) if has_env else None
    asked = questions.from_env(view, world) if world else {}
    sources = dict.fromkeys(asked, "env")
    for policy_id in view.policy_ids():
        if policy_id not in asked:
            asked[policy_id], sources[policy_id] = questions.from_space(view, policy_id), "space"
    own = given_observations.read(given, view, asked) if given.exists() else {}
    sources.update(dict.fromkeys(own, "file"))
    return questions.with_variety(view, {**asked, **own}, world, keep=own), sources


def _forget_what_was_not_restored(state: dict[str, Any]) -> None:
    """Drop the counters and coefficients that only have their initial values after a restore."""
    state["counters"] = {name: value for name, value in state["counters"].items() if value}
    for policy in state["policies"].values():
        for coefficient in policy["coefficients"].values():
            if not coefficient["saved"]:
                coefficient["value"] = None


def record(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    checkpoint = folder / "files" / job["checkpoint"]
    for module in job["imports"]:
        importlib.import_module(module)
    cls, config, problem = _prepared(job, checkpoint)
    _spare_optimizer_settings()
    view = _restored(checkpoint, cls, config)
    asked, sources = _questions(view, folder / given_observations.FILE, has_env=not problem)
    taken = capture.take(view, asked, job["framework"])
    # What a release did not save, or does not restore, differs from one restore to the next.
    difference = replay.first_difference(_restored(checkpoint, cls, config), taken.probes)
    if difference:
        raise RuntimeError(
            f"Two restores act differently ({difference}), so the checkpoint does not settle its "
            "behaviour and no probe can stand for it."
        )
    _forget_what_was_not_restored(taken.state)
    assumed = job["assumed"] + [
        f"{name}: the env gave Dict observations as the space samples them, keys in that order."
        for name, it in asked.items()
        if (problem or sources[name] == "space")
        and view.api == "old"
        and "Dict(" in str(view.spaces(it.policy)[0])
    ]
    assumed += view.assumptions()
    notes = {"observations": sources, "env_problem": problem, "assumed": assumed}
    notes["caveats"] = list(probe.caveats(taken.probes))
    capture.write(taken, checkpoint, folder, checkpoint=job["checkpoint"], recorded=notes)
    trace_policies(view, taken.probes, folder, has_env=not problem, every=job["traces_all"])


def main(folder: Path, framework: str) -> None:
    try:
        save_restore.prepare_framework(framework)
        with private_ray():
            record(folder)
    except given_observations.ObservationsFileError as error:
        (folder / "misfit").write_text(str(error), encoding="utf-8")
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        (folder / "error").write_text(user_lines.summary(error, most=2000), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
    os._exit(0)  # some releases leave learner threads that would keep the process alive
