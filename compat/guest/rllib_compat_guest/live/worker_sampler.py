"""The old API's own sampler, run through a script.

A second `SyncSampler` is built around the live policies. It preprocesses, filters, keeps recurrent
state, maps agents and scales actions as the worker's own does. We only listen to what the
policies answer, and afterwards put back what sampling changes.
"""

from __future__ import annotations

import copy
import inspect
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Callable, Iterator, Mapping

import numpy as np

from rllib_compat_guest import scripted
from rllib_compat_guest.live.base import (
    Decision,
    NoCallbacks,
    UntriedError,
    View,
    first_attribute,
    row,
    swapped,
    to_numpy,
)
from rllib_compat_guest.probe import DEFAULT_POLICY
from rllib_compat_guest.releases import since

#: A fragment so long that the sampler never stops to build a batch.
_ENDLESS = 10**9
#: The sampler's step that asks the policies. Ray 1.0 to 1.2 have two, and choose by the config.
_ASKING = ("_do_policy_eval", "_do_policy_eval_w_trajectory_view_api")


def frozen_filter(live: Any) -> Any:
    """A copy of a filter that never updates its statistics."""

    class Frozen(type(live)):  # type: ignore[misc]
        def __call__(self, observation: Any, update: bool = True) -> Any:
            return super().__call__(observation, update=False)

    frozen = copy.copy(live)
    frozen.__class__ = Frozen
    return frozen


def _fresh_connectors(live: Any) -> Any:
    """A copy of a policy's agent connectors with no episode under way, and a frozen filter."""
    pipeline = copy.copy(live)
    pipeline.connectors = [copy.copy(connector) for connector in live.connectors]
    for connector in pipeline.connectors:
        for name, value in vars(connector).items():
            if name == "filter":
                connector.filter = frozen_filter(value)
            elif isinstance(value, defaultdict):  # what it keeps for each env
                setattr(connector, name, defaultdict(value.default_factory))
    return pipeline


@contextmanager
def _greedy(policy: Any) -> Iterator[None]:
    changes = {"config": {**policy.config, "explore": False}}
    if getattr(policy, "agent_connectors", None) is not None:
        changes["agent_connectors"] = _fresh_connectors(policy.agent_connectors)
    # Acting advances the first, which schedules read. Eager TensorFlow goes by the second.
    with swapped(policy, **changes), _kept(policy, "global_timestep"), _kept(policy, "explore"):
        if hasattr(getattr(policy, "explore", None), "assign"):
            policy.explore.assign(False)
        yield


@contextmanager
def _kept(policy: Any, name: str) -> Iterator[None]:
    """Afterwards put back a policy's number or eager variable, if it has one of that name."""
    held: Any = getattr(policy, name, None)
    value = held.numpy() if hasattr(held, "assign") else held
    try:
        yield
    finally:
        if hasattr(held, "assign"):
            held.assign(value)
        elif held is not None:
            setattr(policy, name, value)


def _wrapped(env: Any, view: View) -> Any:
    """Wrap an env to unsquash actions, as the algorithm itself did before Ray 1.5."""
    if since("1.5") or not view.algorithm.config["normalize_actions"]:
        return env
    live = view.runner.env
    while hasattr(live, "env"):
        if type(live).__name__ == "NormalizeActionWrapper":
            return type(live)(env)
        live = live.env
    raise UntriedError("the algorithm has no env in its own process, around which it unsquashes")


def _sampler(worker: Any, env: Any) -> Any:
    """A sampler with the worker's settings, under whichever names this release takes them."""
    from ray.rllib.evaluation.sampler import SyncSampler

    config = first_attribute(worker, "config", "policy_config")
    grouped = config["multiagent"] if isinstance(config, dict) else config
    arguments = {
        "worker": worker,
        "env": env,
        "callbacks": worker.callbacks,
        "rollout_fragment_length": _ENDLESS,
        "clip_rewards": config["clip_rewards"],
        "clip_actions": config["clip_actions"],
        "normalize_actions": config["normalize_actions"],
        "observation_fn": grouped.get("observation_fn"),
        "sample_collector_class": config.get("sample_collector", None),
    }
    known = inspect.signature(SyncSampler.__init__).parameters
    if "policies" in known and known["policies"].default is inspect.Parameter.empty:
        mapping = worker.policy_mapping_fn or grouped["policy_mapping_fn"]
        arguments.update(
            policies=worker.policy_map,
            policy_mapping_fn=mapping or (lambda agent_id: DEFAULT_POLICY),
            preprocessors=worker.preprocessors,
            obs_filters=worker.filters,
            tf_sess=worker.tf_sess,
            _use_trajectory_view_api=config.get("_use_trajectory_view_api", False),
        )
    return SyncSampler(**{name: value for name, value in arguments.items() if name in known})


def _observation(asked: Any) -> Any:
    """What a policy was given for one agent, as a batch of one."""
    import tree

    if hasattr(asked, "obs"):
        return tree.map_structure(lambda leaf: np.array(leaf)[None], asked.obs)
    return first_attribute(asked.data, "sample_batch", "for_action")["obs"]


def _values(policy: Any, extra: Mapping[str, Any]) -> Any:
    if "vf_preds" in extra:
        return extra["vf_preds"]
    if hasattr(policy.model, "forward_exploration"):  # an RLModule's greedy pass has no values
        return policy.model.last_values
    return policy.model.value_function() if hasattr(policy.model, "state_dict") else None


@contextmanager
def _valuing(module: Any) -> Iterator[None]:
    """Have an RLModule work out the values too, whenever it is asked for greedy actions."""
    greedy = module.forward_inference

    def forward_inference(batch: Any, **keywords: Any) -> Any:
        explored = module.forward_exploration(copy.copy(batch), **keywords)
        module.last_values = explored["vf_preds"] if "vf_preds" in explored else None  # noqa: SIM401
        return greedy(batch, **keywords)

    module.forward_inference = forward_inference
    try:
        yield
    finally:
        for name in ("forward_inference", "last_values"):
            vars(module).pop(name, None)


def _listening(evaluate: Callable[..., Any], view: View, decisions: list[Decision]) -> Any:
    """Wrap the sampler's policy evaluation, to append each answer to `decisions`."""

    def listen(*, to_eval: Any, **keywords: Any) -> Any:
        results = evaluate(to_eval=to_eval, **keywords)
        for policy_id, asked in to_eval.items():
            extra, policy = results[policy_id][2], view.runner.policy_map[policy_id]
            outputs = to_numpy(extra.get("action_dist_inputs", np.zeros((len(asked), 0))))
            values = None if view.off_policy else _values(policy, extra)
            for index, each in enumerate(asked):
                value = None if values is None else float(to_numpy(values).ravel()[index])
                inputs = _observation(each)
                decisions.append(
                    Decision(each.agent_id, policy_id, inputs, row(outputs, index).ravel(), value)
                )
        return results

    return listen


def sample(
    view: View, script: scripted.Script, spaces: Mapping[Any, scripted.Spaces], only: str | None
) -> list[Decision]:
    """See `View.sample`."""
    from ray.rllib.evaluation import sampler as module

    worker = copy.copy(view.runner)
    worker.sampler, worker.callbacks = None, NoCallbacks()
    worker.filters = {name: frozen_filter(each) for name, each in worker.filters.items()}
    worker.policy_mapping_fn = getattr(worker, "policy_mapping_fn", None)
    if only is not None:
        worker.policy_mapping_fn = lambda agent_id, episode=None, worker=None, **kwargs: only
    decisions: list[Decision] = []
    with ExitStack() as changes:
        for policy_id in view.policy_ids():
            policy = worker.policy_map[policy_id]
            changes.enter_context(_greedy(policy))
            if hasattr(policy.model, "forward_exploration"):
                changes.enter_context(_valuing(policy.model))
        sampler = _sampler(worker, _wrapped(scripted.env_class(script, spaces)(), view))
        owner = getattr(sampler, "_env_runner_obj", module)
        steps = [name for name in _ASKING if hasattr(owner, name)]
        listeners = {name: _listening(getattr(owner, name), view, decisions) for name in steps}
        with swapped(owner, **listeners), suppress(scripted.ScriptOver):
            sampler.get_data()
    if scripted.ALONE in spaces:
        return [replace(it, agent=scripted.ALONE) for it in decisions]
    return decisions
