"""Readers for checkpoints built around RLModules.

From format 2.0 each component has a folder, with its state and its constructor's arguments. In 1.2
a Learner's folder has torch files and JSON instead.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from compat.reading import connectors, file_contents
from compat.reading.discovery import CONSTRUCTOR, MODULE_METADATA, Found, state_file
from compat.reading.formats import filters, progress, tensors
from compat.reading.formats.base import CheckpointFiles, Contents, as_class, as_dict, config_dict
from compat.reading.limits import Damaged
from compat.reading.snapshot import Optimizer, SavedPolicy
from compat.reading.spaces import space_of
from compat.reading.storage.nodes import Node, naming
from compat.reading.values import Code, Instance, Ref, Space

_MODULE_ARGUMENTS = ("observation_space", "action_space")
#: A pipeline's steps, and the observation space that enters it.
Pipeline = tuple[tuple[Ref | Code, ...], Space | None]


def read_algorithm(source: CheckpointFiles, found: Found) -> Contents:
    """Read an algorithm's folder in format 2.x."""
    folder = found.folder
    contents = Contents("algorithm", api="new", state=source.state(found.state))
    contents.algorithm_class, args, keywords = _constructor(source, folder)
    contents.config = config_dict(args[0] if args else keywords.get("config"))
    if contents.config:
        contents.config_source = f"{folder.label}/{CONSTRUCTOR}"
    else:
        source.missing.append(CONSTRUCTOR)
    learner = folder.at("learner_group", "learner")
    modules = read_learner(source, learner, contents) if learner else {}
    if not modules:
        raise Damaged(
            "it comes without learner_group/learner/rl_module/*/module_state.pkl, "
            "so the checkpoint is incomplete: no weights"
        )
    runner = folder.at("env_runner") or folder
    inward, outward = runner.at("env_to_module_connector"), runner.at("module_to_env_connector")
    contents.counters.update(source.state(state_file(runner, "state")))
    _add_filters(source, inward, contents)
    pipeline = _pipeline(source, inward)
    if inward is None and (contents.config or {}).get("_env_to_module_connector"):
        source.missing.append("env_runner/env_to_module_connector")
    elif connectors.FILTER in _chosen(pipeline[0]) and not contents.agent_filters:
        source.missing.append("the state of env_to_module_connector/MeanStdFilter")
    to_env = _pipeline(source, outward)[0]
    for name, module in modules.items():
        policy = with_env_side(module, contents, pipeline, alone=len(modules) == 1)
        contents.policies[name] = replace(
            policy,
            action_connectors=connectors.names_of(to_env),
            connector_modules=connectors.modules_of([*pipeline[0], *to_env]),
        )
    contents.agent_filters.pop(None, None)
    return contents


def read_module(source: CheckpointFiles, found: Found) -> Contents:
    """Read the checkpoint of one RLModule, or of a MultiRLModule."""
    contents = Contents("module", api="new")
    contents.format = "1.2" if found.folder.file(MODULE_METADATA) else None
    contents.policies = _modules(source, found.folder, contents)
    if not contents.policies:
        outer = found.folder.parent
        is_part = outer is not None and outer.file(CONSTRUCTOR, MODULE_METADATA)
        name = found.folder.name if is_part else "default_policy"
        module = _module(source, found.folder, name, contents)
        if not module.weights:
            raise Damaged("it holds no weights and no module's folder, so it is incomplete")
        contents.policies = {name: module}
    return contents


def read_learner(
    source: CheckpointFiles, folder: Node, contents: Contents
) -> dict[str, SavedPolicy]:
    """Read a Learner's modules, each with its optimizers."""
    state = source.state(state_file(folder, "state"))
    inner = folder.at("rl_module") or folder.at("module_state")
    modules = _modules(source, inner, contents) if inner else {}
    saved = dict(as_dict(state.get("optimizer")))
    if files := folder.at("optimizer_state"):
        saved |= {f.name[:-3]: source.state(f) for f in files.walk(1) if f.name.endswith(".pt")}
    optimizers: dict[str, list[Optimizer]] = {name: [] for name in modules}
    for name, entry in saved.items():
        fitting = [module for module in modules if str(name).startswith(f"{module}_")]
        wrapped = isinstance(entry, dict) and "module_id" in entry
        owner = str(entry["module_id"]) if wrapped else max(fitting, key=len, default="")
        if owner in modules and isinstance(entry, dict):
            optimizers[owner].append(
                tensors.torch_optimizer(str(name), entry["state"] if wrapped else entry)
            )
    return {
        name: replace(
            module, optimizers=tuple(optimizers[name]), extra=_extra(name, state, contents)
        )
        for name, module in modules.items()
    }


def _extra(name: str, learner: dict[str, Any], contents: Contents) -> dict[str, Any]:
    logged = progress.logged(contents.state, "learners", name) | progress.logged(learner, name)
    extra = {"metrics": logged} if logged else {}
    # This one is logged after its update, so it is what training would go on with.
    return extra | ({"kl_coeff": logged["curr_kl_coeff"]} if "curr_kl_coeff" in logged else {})


def _constructor(
    source: CheckpointFiles, folder: Node
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    file = folder.file(CONSTRUCTOR)
    if file is None:
        return None, (), {}
    with naming(file):
        saved = source.state(file)
        args, keywords = saved["ctor_args_and_kwargs"]
        return as_class(saved["class"]), tuple(args), as_dict(keywords)


def _modules(source: CheckpointFiles, folder: Node, contents: Contents) -> dict[str, SavedPolicy]:
    """The modules of a MultiRLModule."""
    marks = (CONSTRUCTOR, MODULE_METADATA)
    inner = [f for f in folder.folders() if f.file(*marks) or state_file(f, "module_state")]
    modules = {
        part.name: _module(source, part, part.name, contents)
        for part in inner
        if part.name != "module_state_dir"
    }
    for name in as_dict(_constructor(source, folder)[2].get("rl_module_specs")):
        contents.listed_policies.append(str(name))
        if str(name) not in modules:
            source.missing.append(f"{folder.name}/{name}")
    return modules


def _module(source: CheckpointFiles, folder: Node, name: str, contents: Contents) -> SavedPolicy:
    if metadata := folder.file(MODULE_METADATA):
        described = file_contents.load_json(metadata)
        contents.stated_ray = described.get("ray_version")
        spec = as_dict(described.get("module_spec_dict"))
        kind, given = as_class(spec.get("module_class")), as_dict(spec.get("module_config"))
    else:
        kind, args, given = _constructor(source, folder)
        # Up to Ray 2.37, the one argument is an RLModuleConfig.
        given = {**as_dict(args[0] if args else given.get("config")), **given}
    holder = folder.at("module_state_dir") or folder
    file = state_file(holder, "module_state")
    if file is None and not holder.file("module_state.index"):
        raise Damaged(f"{folder.label} has no module_state file, so the checkpoint is incomplete")
    if file is None:
        source.notes.append(
            f"The weights in {holder.label} are in a TensorFlow format, and unread."
        )
    with naming(file or folder):
        weights, layout = tensors.weights_of(source.load(file) if file else None)
    seen, action = (space_of(given.get(key)) for key in _MODULE_ARGUMENTS)
    model = next((given[k] for k in ("model_config", "model_config_dict") if given.get(k)), None)
    return SavedPolicy(
        name,
        weights,
        layout,
        network_observation_space=seen,
        action_space=action,
        module_class=kind,
        catalog_class=as_class(given.get("catalog_class") or given.get("catalog_class_path")),
        model_config=as_dict(model),
    )


def _pipeline(source: CheckpointFiles, folder: Node | None) -> Pipeline:
    if folder is None:
        return (), None
    _, args, keywords = _constructor(source, folder)
    space = space_of(args[0] if args else keywords.get("input_observation_space"))
    steps = [step[0] if type(step) is tuple else step for step in keywords.get("connectors") or ()]
    classes = [step.type if isinstance(step, Instance) else step for step in steps]
    if not all(isinstance(kind, Ref | Code) for kind in classes):
        raise Damaged(f"{folder.label} lists a connector that is not a class")
    return tuple(classes or (_class_in(source, inner) for inner in folder.folders())), space


def _class_in(source: CheckpointFiles, folder: Node) -> Ref | Code:
    """Return the class of the connector in this folder. Without its file, the module is unknown."""
    return _constructor(source, folder)[0] or Ref("unknown", folder.name)


def _chosen(classes: tuple[Ref | Code, ...]) -> list[str]:
    return connectors.chosen_steps(connectors.names_of(classes), connectors.modules_of(classes))


def _add_filters(source: CheckpointFiles, folder: Node | None, contents: Contents) -> None:
    """Collect the filters, whose state is in a connector's own folder or in the pipeline's."""
    if folder is None:
        return
    states = list(source.state(state_file(folder, "state")).values())
    states += [source.state(state_file(inner, "state")) for inner in folder.folders()]
    with naming(folder):
        for state in states:
            for agent, saved in as_dict(state).items():
                if found := filters.from_state(saved):
                    contents.agent_filters[agent] = found


def with_env_side(
    module: SavedPolicy,
    contents: Contents,
    pipeline: Pipeline | None,
    alone: bool = False,
) -> SavedPolicy:
    """Add what stands between the env and a module: its space, the connectors and the filter."""
    config, (classes, space) = contents.config or {}, pipeline or ((), None)
    steps = connectors.names_of(classes)
    policies = config.get("policies") or ["default_policy"]
    by_agent = space is not None and space.kind == "Dict" and list(policies) != ["default_policy"]
    if space is not None and (by_agent or "AgentToModuleMapping" in steps):
        shared = set(space.children.values())
        space = space.children.get(module.id) or (shared.pop() if len(shared) == 1 else None)
    unchanged = not _chosen(classes) and not config.get("_env_to_module_connector")
    if space is None:
        given = space_of(config.get("observation_space"))
        space = module.network_observation_space if unchanged and config else given
    kept = contents.agent_filters
    only = next(iter(kept.values())) if alone and len(kept) == 1 else None
    own = kept.get(None) or kept.get(module.id) or only
    return replace(module, observation_space=space, filter=own, observation_connectors=steps)
