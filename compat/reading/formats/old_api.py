"""Readers for checkpoints built around Policy objects.

Up to Ray 2.0 (formats 0 and 0.1) one file holds everything, with the worker's state as a pickle in
a pickle. From 2.1 (formats 1.0 to 1.2) each policy has a folder, and 1.2 adds `learner/`.
ES and ARS have no worker, and in every format save only one flat vector and a filter.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from compat.reading import arrays, file_contents
from compat.reading.connectors import OLD_PIPELINES
from compat.reading.discovery import INFO, Found, state_file
from compat.reading.formats import filters, new_api, progress, tensors
from compat.reading.formats.base import CheckpointFiles, Contents, as_class, as_dict, config_dict
from compat.reading.limits import Damaged
from compat.reading.snapshot import SavedPolicy
from compat.reading.spaces import space_of, unwrapped
from compat.reading.storage.nodes import Node, naming
from compat.reading.values import Instance

SPEC_FIELDS = ("policy_class", "observation_space", "action_space", "config")
_EXTRAS = {
    "current_kl_coeff": "kl_coeff",
    "current_entropy_coeff": "entropy_coeff",
    "current_lr": "lr",
    "global_timestep": "global_timestep",
    "num_grad_updates": "num_grad_updates",
}
_MODULE_SWITCHES = ("_enable_rl_module_api", "_enable_new_api_stack")


def is_evolution(state: dict[Any, Any]) -> bool:
    """Whether ES or ARS saved this state. Nothing in it tells the two apart."""
    return {"weights", "filter"} <= state.keys() and not {"worker", "evaluator"} & state.keys()


def read_evolution(source: CheckpointFiles, found: Found) -> Contents:
    """Read a checkpoint of ES or ARS, which holds neither a config nor spaces."""
    state = source.state(found.state)
    weights, layout = tensors.weights_of(state["weights"])
    if layout != "flat":
        raise Damaged("it holds weights and a filter, but not the one vector of ES and ARS")
    contents = Contents("algorithm", state=state)
    contents.counters["episodes_total"] = state.get("episodes_so_far")
    policy = SavedPolicy(
        "default_policy", weights, layout, filter=filters.from_object(state["filter"])
    )
    contents.policies[policy.id] = policy
    return contents


def read_single(source: CheckpointFiles, found: Found) -> Contents:
    """Read a checkpoint that is one file."""
    assert found.state is not None
    if file_contents.is_torch(found.state.head()):
        raise Damaged("it is a bare torch file, not an RLlib checkpoint")
    state = source.state(found.state)
    if "policy_spec" in state:
        return read_policy(source, found)
    if is_evolution(state):
        return read_evolution(source, found)
    worker = state.get("worker", state.get("evaluator"))
    if not isinstance(worker, dict) or not as_dict(worker.get("state")):
        keys = ", ".join(repr(key)[:30] for key in list(state)[:5]) or "none"
        raise Damaged(f"it holds no RLlib worker state, so it is foreign (its keys: {keys})")
    contents = Contents("algorithm", state=state, worker=worker)
    contents.config = config_dict(worker.get("policy_config"))
    contents.config_source = found.state.label if contents.config else None
    for name, saved in worker["state"].items():
        contents.policies[str(name)] = _policy(name, saved, contents)
    return contents


def read_policy(source: CheckpointFiles, found: Found) -> Contents:
    """Read the checkpoint of one Policy. Its id is saved only as its folder's name."""
    assert found.state is not None
    state, outer = source.state(found.state), found.folder.parent
    if "weights" not in state:
        raise Damaged("it holds no weights, so it is not a Policy's state")
    if not state.keys() & {"global_timestep", "policy_spec"}:
        raise Damaged("it holds weights but nothing else of a Policy's, so it is foreign")
    name = found.folder.name if outer and outer.name == "policies" else "default_policy"
    contents = Contents("policy", state=state)
    policy = contents.policies[name] = _policy(name, state, contents)
    contents.config, contents.config_source = policy.config or None, found.state.label
    _note_modules(contents)
    return contents


def _note_modules(contents: Contents) -> None:
    """Mark the checkpoint as hybrid if a Policy's config says that its network is an RLModule."""
    configs = [policy.config for policy in contents.policies.values()]
    if any(config.get(switch) is True for config in configs for switch in _MODULE_SWITCHES):
        contents.api, contents.hybrid = "new", True


def read_algorithm(source: CheckpointFiles, found: Found) -> Contents:
    """Read an algorithm's folder in format 1.x."""
    assert found.state is not None
    state = source.state(found.state)
    contents = Contents("algorithm", state=state, worker=as_dict(state.get("worker")))
    contents.config, contents.config_source = config_dict(state.get("config")), found.state.label
    contents.algorithm_class = as_class(state.get("algorithm_class"))
    for name, saved in as_dict(contents.worker.get("policy_states")).items():
        contents.policies[str(name)] = _policy(name, saved, contents)
    for name, file in _policy_files(source, found.folder, contents):
        with naming(file):
            contents.policies[name] = _policy(name, source.state(file), contents)
    _note_modules(contents)
    if learner := found.folder.at("learner"):
        _add_learner(source, learner, contents)
    if not contents.policies:
        lacking = ", ".join(source.missing[:3]) or "policies/*/policy_state.pkl"
        raise Damaged(f"it comes without {lacking}, so the checkpoint is incomplete: no weights")
    return contents


def _policy_files(
    source: CheckpointFiles, folder: Node, contents: Contents
) -> Iterator[tuple[str, Node]]:
    """Yield each policy's state file.

    An id is looked up among the folders, never used as a path.
    """
    policies = folder.at("policies")
    present = {inner.name: inner for inner in policies.folders()} if policies else {}
    listed = source.description(folder.file(INFO)).get("policy_ids")
    names = [*contents.worker.get("policy_ids", ()), *(listed if type(listed) is list else ())]
    contents.listed_policies += map(str, [*names, *present])
    for name in dict.fromkeys([*map(str, names), *present]):
        if name in present and (file := state_file(present[name], "policy_state")):
            yield name, file
        elif name in map(str, names) and name not in contents.policies:
            source.missing.append(f"policies/{name}/policy_state.pkl")


def _add_learner(source: CheckpointFiles, folder: Node, contents: Contents) -> None:
    """Take the weights and optimizers from the Learner, since a Policy has only a partial copy."""
    had_policies = bool(contents.policies or contents.worker.get("policy_ids"))
    contents.api, contents.hybrid = "new", had_policies
    for name, module in new_api.read_learner(source, folder, contents).items():
        policy = contents.policies.get(name)
        if policy is None:
            contents.policies[name] = new_api.with_env_side(module, contents, None)
            continue
        trained = module if module.weights else policy
        # The Learner adapts a KL coefficient of its own, and the Policy's stays at its start.
        sampled = {key: value for key, value in policy.extra.items() if key != "kl_coeff"}
        contents.policies[name] = replace(
            policy,
            weights=trained.weights,
            layout=trained.layout,
            optimizers=module.optimizers,
            extra={**sampled, **module.extra},
            module_class=module.module_class,
            catalog_class=module.catalog_class,
            model_config=module.model_config,
        )


def _spec(saved: Any) -> dict[str, Any]:
    """Return the fields of a PolicySpec, which has been a named tuple, an object and a dict."""
    if isinstance(saved, Instance) and saved.args:
        saved = saved.args
    return dict(zip(SPEC_FIELDS, saved, strict=False)) if type(saved) is tuple else as_dict(saved)


def _policy(name: Any, saved: Any, contents: Contents) -> SavedPolicy:
    state = _policy_state(saved)
    weights, layout = tensors.weights_of(state["weights"])
    weights, slots = tensors.split_slots(weights)
    targets = {n: w for n, w in weights.items() if n.startswith(("target_model.", "target_mixer."))}
    spec = _spec(state.get("policy_spec") or as_dict(contents.worker.get("policy_specs")).get(name))
    config, seen = as_dict(spec.get("config")), space_of(spec.get("observation_space"))
    connectors = as_dict(state.get("connector_configs"))
    logged = progress.last_logged(contents.state.get("train_exec_impl"), name)
    steps = list(_connectors(connectors.get("agent")))
    in_connector = next(filter(None, (filters.from_state(saved) for _, saved in steps)), None)
    in_worker = as_dict(contents.worker.get("filters")).get(name)
    return SavedPolicy(
        str(name),
        {key: value for key, value in weights.items() if key not in targets},
        layout,
        observation_space=unwrapped(seen),
        network_observation_space=seen,
        action_space=space_of(spec.get("action_space")),
        target_weights=targets,
        filter=in_connector or filters.from_object(in_worker),
        optimizers=tensors.optimizers_of(state.get("_optimizer_variables") or slots, weights),
        extra=_extra(state, weights, logged),
        config=config,
        policy_class=as_class(spec.get("policy_class")),
        model_config=as_dict(config.get("model")),
        observation_connectors=tuple(step for step, _ in steps),
        action_connectors=tuple(step for step, _ in _connectors(connectors.get("action"))),
    )


def _policy_state(saved: Any) -> dict[str, Any]:
    """Normalize a policy's state to the later form, which has the weights under `weights`."""
    if not isinstance(saved, dict):
        return {"weights": saved}
    if "weights" in saved and ("global_timestep" in saved or "policy_spec" in saved):
        return saved
    others = {
        key: saved[key] for key in ("_optimizer_variables", "_exploration_state") if key in saved
    }
    if "_state" in saved:
        return {**_policy_state(saved["_state"]), **others}
    weights = {key: value for key, value in saved.items() if key not in others}
    return {"weights": weights, **others}


def _connectors(saved: Any) -> Iterator[tuple[str, Any]]:
    """The steps of a pipeline, each saved as a name and its parameters."""
    if saved:
        name, parameters = saved
        if str(name) in OLD_PIPELINES:
            for inner in parameters:
                yield from _connectors(inner)
        else:
            yield str(name), parameters


def _extra(
    state: dict[str, Any], weights: dict[str, Any], logged: dict[str, Any]
) -> dict[str, Any]:
    extra: dict[str, Any] = {name: arrays.number(state.get(key)) for key, name in _EXTRAS.items()}
    alphas = (value for name, value in weights.items() if name.split("/")[-1] == "log_alpha")
    extra["log_alpha"] = arrays.number(next(alphas, None))
    extra["exploration"] = as_dict(state.get("_exploration_state")) or None
    extra["metrics"] = logged or None
    return {name: value for name, value in extra.items() if value is not None}
