"""Schedules, batch sizes, optimizers and hardware."""

from __future__ import annotations

import math
from typing import Any

from compat.configs.algorithms import REMOVED
from compat.configs.draft import Draft
from compat.configs.expressions import Helper
from compat.releases.quirks import Quirk
from compat.releases.targets import Trait, target_has

_RATES = {"actor_lr": "actor", "critic_lr": "critic", "alpha_lr": "entropy"}


def successor(draft: Draft) -> None:
    """Bring a removed algorithm's successor as close to it as settings can."""
    source = draft.request.source_algorithm
    if source not in REMOVED:
        return
    if draft.algorithm == "PPO":
        for name, value in REMOVED[source].as_ppo.items():
            if name not in draft.changed:
                draft.put(name, value)
    if source == "SimpleQ":
        for name in ("dueling", "double_q"):
            draft.put(name, False)
    if source == "DDPPO":
        runners = draft.get("num_env_runners") or 1
        each = draft.get("rollout_fragment_length") * draft.get("num_envs_per_env_runner")
        draft.put("train_batch_size", each * runners)
        draft.put("minibatch_size", draft.get("minibatch_size") * runners, "minibatch_size")


def _from_zero(points: list[list[Any]]) -> Any:
    """Make a schedule start at step 0. Before its first point, an old one had its last value."""
    (start, _), (_, last) = points[0], points[-1]
    if len(points) == 1:
        return last
    before = [[step, last] for step in sorted({0, start - 1})] if start else []
    return before + points


def schedules(draft: Draft) -> None:
    """Move schedules: the new API takes one in place of the value, and the old one beside it."""
    for name in ("lr", "entropy_coeff"):
        beside, value = f"{name}_schedule", draft.out.get(name)
        if draft.api == "new" and draft.get(beside):
            draft.put(name, _from_zero(draft.get(beside)), beside, name)
            draft.translate(name, name, f"`{beside}` overrides it, as it did.")
        elif draft.api == "old" and isinstance(value, list):
            draft.put(beside, value, name)
            draft.put(name, value[0][1], name)
            draft.translate(name, beside)


def value_clipping(draft: Draft) -> None:
    """Convert PPO's `vf_clip_param`, which once limited a value's move and now caps the loss."""
    if draft.request.source_algorithm != "PPO":
        return
    if draft.request.release.has(Quirk.VF_CLIP_CAPS_LOSS):
        return
    change = (
        "`vf_clip_param` limited how far a value prediction moved. Now it caps the squared error, "
        "and a sample above it teaches the critic nothing."
    )
    if "vf_clip_param" in draft.changed:
        draft.differences.append(f"{change} Infinity comes nearest to the old loss.")
    else:
        draft.put("vf_clip_param", math.inf, "vf_clip_param")
        draft.translate("vf_clip_param", "vf_clip_param", "Infinity, in place of the old default.")
        draft.differences.append(f"{change} So it is infinity.")


def _fit_fragments(draft: Draft) -> None:
    """Set PPO's fragment length to "auto" if its batches would be over a tenth too large."""
    out = draft.today | draft.out
    fragment, batch = out["rollout_fragment_length"], out["train_batch_size"]
    if fragment == "auto":
        return
    each_round = fragment * out["num_envs_per_env_runner"] * max(out["num_env_runners"], 1)
    sampled = math.ceil(batch / each_round) * each_round
    if sampled > 1.1 * batch:
        draft.put("rollout_fragment_length", "auto")
        note = (
            f"Fragments of {fragment} steps give batches of {sampled}, not {batch}. Ray refuses "
            f"that now, so `rollout_fragment_length` is 'auto' and batches have {batch} steps."
        )
        draft.translate("rollout_fragment_length", "rollout_fragment_length", note)
        draft.differences.append(note)


def _learner_batch(draft: Draft) -> None:
    """Keep a default `train_batch_size_per_learner`, as SAC has, from overruling the old size.

    Ray reads it on the old API too, where it then makes several updates of each sample.
    """
    name = "train_batch_size_per_learner"
    was_read = draft.api == draft.request.source_api or name in draft.changed
    if draft.get(name) and was_read:
        draft.put(name, draft.get(name), name)
        draft.keep(name)
    elif draft.today.get(name):
        draft.put(name, None)


def batches(draft: Draft) -> None:
    """Keep the batch the size that it was, in the forms that Ray accepts today."""
    if draft.out.get("minibatch_size") == "auto":
        draft.put("minibatch_size", None)
    if draft.request.source_api == "new":
        if draft.get("train_batch_size_per_learner"):
            draft.ignore("train_batch_size", "`train_batch_size_per_learner` overruled it.")
        return
    _learner_batch(draft)
    if draft.algorithm == "PPO":
        _fit_fragments(draft)
        if draft.api == "old" and draft.out.get("minibatch_size", 0) is None:
            draft.put("minibatch_size", draft.out["train_batch_size"])
    fragment, steps = draft.out.get("rollout_fragment_length"), draft.get("n_step")
    if isinstance(fragment, int) and isinstance(steps, int) and fragment < steps:
        draft.put("rollout_fragment_length", steps, "rollout_fragment_length", "n_step")
        note = "Raised to `n_step`, as old releases did by themselves."
        draft.translate("rollout_fragment_length", "rollout_fragment_length", note)


def asynchronous(draft: Draft) -> None:
    """Make IMPALA and APPO train once on each batch, and update APPO's target, as they did."""
    if draft.algorithm not in ("IMPALA", "APPO"):
        return
    if draft.request.source_api == "old":
        draft.ignore("minibatch_size", "The old API trains on whole batches.")
    if draft.api == "old" and draft.get("vtrace") is False:
        draft.put("_validate_config", False)
        draft.differences.append(
            "Ray's checks of the config only warn, because one of them refuses `vtrace=False`."
        )
    if draft.api == "new":
        draft.ignore("epsilon", "It is RMSProp's, and the optimizer is Adam.")
    if draft.api == "new" and target_has(Trait.PLACES_ASYNC_LEARNER):
        draft.put("_validate_config", False)
        draft.differences.append(
            "Ray's checks of the config only warn, because one of them insists on the fastest "
            "place for the Learner: remote on a CPU, and local on a GPU."
        )
    if draft.algorithm != "APPO" or draft.api == "old":
        return
    queue = draft.get("learner_queue_size")
    draft.ignore("learner_queue_size", "APPO's learner has a buffer of its own on the new API.")
    if draft.changes_api and queue:
        draft.put("simple_queue_size", queue, "learner_queue_size")
        draft.translate("learner_queue_size", "simple_queue_size")
    if draft.changes_api:
        draft.put("use_circular_buffer", False, "minibatch_buffer_size")
        for name in ("circular_buffer_num_batches", "circular_buffer_iterations_per_batch"):
            draft.put(name, 1, "minibatch_buffer_size")
        if draft.request.source_api == "old":
            draft.ignore("target_network_update_freq", "The old API updates after every batch.")
            draft.put("target_network_update_freq", 1, "minibatch_buffer_size")


def _sac_rates(draft: Draft) -> None:
    source = draft.request
    one_rate = source.source_api != "old" and not source.release.has(Quirk.SAC_HAS_THREE_RATES)
    rate = draft.get("lr")
    draft.ignore("lr", "SAC has a learning rate for each network, and never read this one.")
    for name, part in _RATES.items():
        old = f"optimization.{part}_learning_rate"
        if draft.api == "old":
            draft.put(old, draft.get(old, draft.today[old]), old)
        elif one_rate:
            draft.put(name, rate, "lr")
            draft.translate("lr", ", ".join(_RATES))
        elif draft.changes_api:
            draft.put(name, draft.get(old, draft.today[old]), old)
            draft.translate(old, name)


def optimizers(draft: Draft) -> None:
    """Carry over learning rates and Adam's epsilon, where the new API would ignore them."""
    if draft.algorithm in ("SAC", "CQL"):
        _sac_rates(draft)
    if draft.get("adam_epsilon") in (None, draft.today.get("adam_epsilon")):
        return
    if draft.changes_api:
        draft.put("learner_class", Helper("AdamEpsilonLearner"))
        draft.translate(
            "adam_epsilon", "learner_class", "A small Learner subclass sets it on Adam."
        )
    else:
        draft.ignore("adam_epsilon", "The run was on the new API, which ignores it.")


def hardware(draft: Draft) -> None:
    """Give the new API's learners the GPUs that the old API's one learner had."""
    given = any(entry.name == "num_gpus" and not entry.verdict for entry in draft.entries)
    gpus = draft.get("num_gpus") or 0
    if gpus and not given and "num_gpus" not in draft.changed:
        draft.assumed.append("No GPU, although the old default took one: set `num_gpus` for it.")
        gpus = 0
    if draft.api == "old":
        draft.put("num_gpus", gpus)
    elif draft.changes_api and not (draft.changed & {"num_learners", "num_gpus_per_learner"}):
        learners = math.ceil(gpus) if gpus > 1 else 0
        draft.put("num_learners", learners, "num_gpus")
        draft.put("num_gpus_per_learner", min(gpus, 1), "num_gpus")
        if learners and draft.out.get("minibatch_size"):
            draft.put("minibatch_size", draft.out["minibatch_size"] // learners, "num_gpus")
            draft.translate("minibatch_size", "minibatch_size", f"Shared by {learners} learners.")


def framework(draft: Draft) -> None:
    """Switch to torch. TensorFlow's DQN and SAC clipped each tensor's gradient on its own."""
    name = "torch" if draft.get("use_pytorch") else draft.get("framework")
    if draft.get("use_pytorch") is False:
        name = "tf"
    if name == "torch":
        draft.keep("framework")
        return
    stated = any(entry.name in ("framework", "use_pytorch") for entry in draft.entries)
    if stated or draft.request.release.stated:
        draft.differences.append("The run used TensorFlow, and this config uses torch.")
    if draft.algorithm in ("DQN", "SAC") and draft.changes_api and draft.get("grad_clip"):
        draft.put("grad_clip_by", "norm", "framework")
