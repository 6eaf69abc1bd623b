"""How the sampler calls a policy's network, so that the call can be made again on any tensors."""

from __future__ import annotations

import re
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Callable, Dict, Iterator, Mapping

import numpy as np
import tree

from rllib_compat_guest import replay
from rllib_compat_guest.live import View, frameworks
from rllib_compat_guest.live.base import first_attribute, swapped, to_numpy
from rllib_compat_guest.live.learners import LearnerView
from rllib_compat_guest.live.modules import ModuleView
from rllib_compat_guest.live.runner_sampler import is_multi_agent
from rllib_compat_guest.probe import Probe
from rllib_compat_guest.tracing import UntraceableError

#: A batch by RLlib's names, such as `obs` and `state_in_0`. Each holds an array or a nest of them.
Columns = Dict[str, Any]

#: The distributions that Ray picks by the action space. A policy model has each of them.
_USUAL = re.compile(
    r"(Torch|Tf)?(Categorical|MultiCategorical|DiagGaussian|Multi(Action)?Distribution)"
    r"(Partial|WithTemperature)?"
)
_OFF_POLICY = re.compile(r"(Torch|Tf)?(SquashedGaussian|Beta|Deterministic)")
#: The old API's method that has tensors in and out: in eager TensorFlow, and in torch.
_HELPERS = ("_compute_actions_helper", "_compute_action_helper")


@dataclass(frozen=True)
class Results:
    """The tensors that a network gives. None stands for one that it lacks, or that is not used."""

    dist_inputs: Any
    values: Any
    states: Any
    #: The greedy action before any scaling, only where the distribution is the user's own.
    choices: Any

    def by_name(self) -> dict[str, Any]:
        named = {"dist_inputs": self.dist_inputs, "values": self.values}
        for name, nest in (("state", self.states), ("choice", self.choices)):
            named.update({f"{name}_{at}": it for at, it in enumerate(tree.flatten(nest))})
        return {name: tensor for name, tensor in named.items() if tensor is not None}


@dataclass(frozen=True)
class NetworkCall:
    """A network, and two batches of one that the sampler gave it."""

    run: Callable[[Columns], Results]
    first: Columns  #: at an episode's first step
    example: Columns  #: at a later one
    networks: tuple[Any, ...]  #: the objects that hold its weights
    policy: Any = None  #: on the old API


def plain(nest: Any) -> Any:
    """Convert RLlib's own kinds of mapping in a nest to dicts."""
    if hasattr(nest, "asdict"):
        nest = nest.asdict()
    return {key: plain(nest[key]) for key in nest} if isinstance(nest, Mapping) else nest


def _numbers(batch: Any) -> Columns:
    """A copy of the columns that hold numbers, with the first row of each."""
    columns = {}
    for name in list(batch.asdict() if hasattr(batch, "asdict") else batch.keys()):
        with suppress(TypeError, ValueError, IndexError):  # infos, flags and the like
            arrays = tree.map_structure(lambda it: to_numpy(it)[:1], plain(batch[name]))
            if all(it.dtype.kind in "biuf" for it in tree.flatten(arrays)):
                columns[name] = arrays
    return columns


def has_own_distribution(view: View, distribution: Any) -> bool:
    """Whether a distribution's class is not the one that Ray would have picked."""
    kind = getattr(distribution, "func", distribution)  # some are a functools.partial
    name, home = getattr(kind, "__name__", ""), getattr(kind, "__module__", "")
    is_usual = _USUAL.fullmatch(name) or (view.off_policy and _OFF_POLICY.fullmatch(name))
    return not (is_usual and home.startswith("ray.rllib.") and ".examples." not in home)


def _heard(view: View, trial: Probe, owner: Any, method: str, read: Any) -> list[Any]:
    """Let the sampler play, and return what `read` makes of each call of a method."""
    heard, original = [], getattr(owner, method)

    def listen(*arguments: Any, **keywords: Any) -> Any:
        heard.append(read(*arguments, **keywords))
        return original(*arguments, **keywords)

    with swapped(owner, **{method: listen}):
        replay.run(view, {trial.policy: trial})
    if not heard:
        raise UntraceableError(f"its policy's class acts by code of its own, not by {method}")
    return heard


def _module_results(view: View, module: Any, outputs: Any, columns: Columns) -> Results:
    outputs = plain(outputs)
    dist_inputs, choices = outputs.get("action_dist_inputs"), outputs.get("actions")
    q_values = first_attribute(module, "compute_q_values", "_qf")
    if choices is None and has_own_distribution(view, module.get_inference_action_dist_cls()):
        distribution = module.get_inference_action_dist_cls().from_logits(dist_inputs)
        choices = distribution.to_deterministic().sample()
    if dist_inputs is None and q_values is not None:
        dist_inputs = q_values(plain(columns))["qf_preds"]
    return Results(dist_inputs, None, outputs.get("state_out"), choices)


def _of_runner(view: ModuleView, trial: Probe, has_values: bool) -> NetworkCall:
    name, holder = trial.policy, view.runner.module
    module = holder[name] if is_multi_agent(view.runner) else holder
    trained = view.on_module(name, lambda _, module: module)  # only this one has the critic

    def run(columns: Columns) -> Results:
        if module is holder:
            outputs = module.forward_inference(plain(columns))
        else:  # The holder may have layers that its modules share.
            outputs = holder.forward_inference({name: plain(columns)})[name]
        results = _module_results(view, module, outputs, columns)
        compute = first_attribute(trained, "compute_values", "_compute_values")
        with frameworks.evaluating(trained):
            values = compute(plain(columns)) if has_values else None
        return Results(results.dist_inputs, values, results.states, results.choices)

    decisions = replay.run(view, {name: trial})[name].decisions
    first, last = (_numbers(decisions[at].inputs) for at in (0, -1))
    siblings = list(holder._rl_modules.values()) if module is not holder else []
    return NetworkCall(run, first, last, (module, trained, *siblings))


def _of_hybrid(view: View, trial: Probe, has_values: bool) -> NetworkCall:
    module = view.runner.policy_map[trial.policy].model

    def run(columns: Columns) -> Results:
        results = _module_results(view, module, module.forward_inference(plain(columns)), columns)
        values = module.forward_exploration(plain(columns))["vf_preds"] if has_values else None
        return Results(results.dist_inputs, values, results.states, results.choices)

    heard = _heard(view, trial, module, "forward_inference", lambda batch, **_: _numbers(batch))
    return NetworkCall(run, heard[0], heard[-1], (module,))


def _from_arguments(
    obs_batch: Any = None,
    state_batches: Any = None,
    prev_action_batch: Any = None,
    prev_reward_batch: Any = None,
    input_dict: Any = None,
    **others: Any,
) -> Columns:
    batch = {"obs": obs_batch, "prev_actions": prev_action_batch, "prev_rewards": prev_reward_batch}
    batch.update({f"state_in_{at}": state for at, state in enumerate(state_batches or ())})
    batch = {name: np.array(it) if isinstance(it, list) else it for name, it in batch.items()}
    columns = {**_numbers(batch), **_numbers(input_dict or {})}
    columns.pop("seq_lens", None)
    return tree.map_structure(
        lambda it: it.astype(np.float32) if it.dtype == float else it, columns
    )


def states_in(columns: Columns) -> list[Any]:
    count = sum(name.startswith("state_in_") for name in columns)
    return [columns[f"state_in_{at}"] for at in range(count)]


@contextmanager
def _keeping_tensors(policy: Any) -> Iterator[None]:
    """Have a torch policy return its tensors, which it would turn into arrays."""
    with ExitStack() as changes:
        for name in ("torch_policy", "torch_policy_v2", "torch_policy_template", "policy_template"):
            module = sys.modules.get(f"ray.rllib.policy.{name}")
            for convert in ("convert_to_numpy", "convert_to_non_torch_type"):
                if hasattr(module, convert):
                    changes.enter_context(swapped(module, **{convert: lambda it: it}))
        changes.enter_context(swapped(policy, global_timestep=0))
        yield


def _helped(policy: Any, helper: str, columns: Columns, is_training: Any) -> Any:
    """Call a policy's `_compute_action(s)_helper` greedily: actions, states and extra outputs."""
    batch, states = plain(columns), states_in(columns)
    is_torch, lengths = frameworks.is_torch(policy.model), None
    if states:
        library = sys.modules["torch" if is_torch else "tensorflow"]
        column = library.reshape(states[0], (-1, int(np.prod(states[0].shape[1:]))))[:, 0]
        batch["seq_lens"] = lengths = library.ones_like(column, dtype=library.int32)
    batch = policy._lazy_tensor_dict(batch)
    if hasattr(batch, "set_training"):
        batch.set_training(is_training)
    elif not hasattr(batch, "is_training"):
        batch["is_training"] = is_training
    if not is_torch:
        # With `eager_tracing`, the policy's own attribute is a function that TensorFlow compiled.
        return getattr(type(policy), helper)(policy, batch, states, None, False, 0)
    with _keeping_tensors(policy):
        return getattr(policy, helper)(batch, states, lengths, False, 0)


def _of_policy(view: View, trial: Probe, has_values: bool) -> NetworkCall:
    policy = view.runner.policy_map[trial.policy]
    is_own = has_own_distribution(view, getattr(policy, "dist_class", None))
    if getattr(policy, "dist_class", None) is None and view.off_policy:
        is_own = False  # These pick one of Ray's in a function.
    helper = next((name for name in _HELPERS if hasattr(policy, name)), None)
    is_training = False

    def from_helper(input_dict: Any, state_batches: Any = None, *rest: Any, **more: Any) -> Columns:
        nonlocal is_training  # Many releases set it while they sample.
        is_training = bool(getattr(input_dict, "is_training", False))
        return _from_arguments(state_batches=state_batches, input_dict=input_dict)

    def from_builder(builder: Any, *arguments: Any, **keywords: Any) -> Columns:
        return _from_arguments(*arguments, **keywords)

    def run(columns: Columns) -> Results:
        if helper:
            actions, states, extra = _helped(policy, helper, columns, is_training)[:3]
        elif frameworks.has_session(policy):
            from rllib_compat_guest.tracing.tensorflow_graphs import copy_of_graph

            actions, states, extra = copy_of_graph(
                policy, columns, states_in(columns), with_actions=is_own
            )
        else:  # eager TensorFlow, before it had a helper
            past = columns.get("prev_actions"), columns.get("prev_rewards")
            actions, states, extra = policy.compute_actions(
                columns["obs"], states_in(columns), *past, explore=False, timestep=0
            )
        dist_inputs, values = extra.get("action_dist_inputs"), None
        if has_values:
            values = extra["vf_preds"] if "vf_preds" in extra else policy.model.value_function()
        choices = actions if is_own or dist_inputs is None else None
        return Results(dist_inputs, values, list(states), choices)

    if helper:
        heard = _heard(view, trial, policy, helper, from_helper)
    elif frameworks.has_session(policy):
        heard = _heard(view, trial, policy, "_build_compute_actions", from_builder)
    else:
        heard = _heard(view, trial, policy, "compute_actions", _from_arguments)
    return NetworkCall(run, heard[0], heard[-1], (policy.model,), policy)


def observe(view: View, trial: Probe, *, has_values: bool) -> NetworkCall:
    """Have the sampler play `trial`, which is one episode, and note how it calls the network."""
    if isinstance(view, ModuleView):
        return _of_runner(view, trial, has_values)
    if isinstance(view, LearnerView):
        return _of_hybrid(view, trial, has_values)
    return _of_policy(view, trial, has_values)
