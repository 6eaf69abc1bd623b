"""Which algorithm and framework wrote a checkpoint, from the best evidence that it has."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from compat.reading.formats.base import Contents, as_class, as_dict
from compat.reading.formats.old_api import is_evolution
from compat.reading.snapshot import SavedPolicy
from compat.reading.values import Code, Ref

_TUNE_NAMES = (
    "A2C A3C APEX APEX_DDPG APPO ARS AlphaStar AlphaZero BC BanditLinTS BanditLinUCB CQL CRR DDPG "
    "DDPPO DQN DT Dreamer DreamerV3 ES IMPALA IQL LeelaChessZero MADDPG MAML MARWIL MBMPO PG PPO "
    "QMIX R2D2 RNNSAC SAC SimpleQ SlateQ TD3 TQC"
)
_NAMES = {name.lower().replace("_", ""): name for name in _TUNE_NAMES.split()}
_NAMES |= {"apexdqn": "APEX", "vtrace": "IMPALA", "asyncppo": "APPO", "dqnrainbow": "DQN"}
_CLASS = re.compile(
    r"(?:Default)?(\w+?)(?:Torch|TF[12]?|Tf)?"
    r"(?:Policy(?:WithRLModule)?(?:_\w+)?|RLModule|Catalog|Config|Trainer|Agent)?"
)
_TRIAL_FOLDER = re.compile(r"(APEX_DDPG|[A-Za-z0-9]+)_.*\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")

#: Keys that a config with all its defaults has. The first row that fits decides.
_COMPLETE = 50
_KEYS = (
    ("MBMPO", {"dynamics_model"}),
    ("MAML", {"inner_adaptation_steps"}),
    ("AlphaStar", {"league_builder_config"}),
    ("APPO", {"vtrace", "clip_param"}),
    ("IMPALA", {"vtrace"}),
    ("DDPPO", {"clip_param", "keep_local_weights_in_sync"}),
    ("PPO", {"clip_param", "kl_target"}),
    ("CQL", {"min_q_weight"}),
    ("RNNSAC", {"initial_alpha", "zero_init_states"}),
    ("SAC", {"initial_alpha"}),
    ("SAC", {"target_entropy", "optimization"}),
    ("MADDPG", {"use_local_critic"}),
    ("QMIX", {"mixer"}),
    ("R2D2", {"use_h_function"}),
    ("DDPG", {"actor_hiddens", "policy_delay"}),
    ("DQN", {"dueling", "num_atoms"}),
    ("SlateQ", {"slateq_strategy"}),
    ("SimpleQ", {"target_network_update_freq", "adam_epsilon"}),
    ("A2C", {"microbatch_size", "vf_loss_coeff"}),
    ("ARS", {"noise_stdev", "rollouts_used"}),
    ("ES", {"noise_stdev"}),
)
#: Keys that settle it even in a config that has only what the user set.
_TELLING_KEYS = {"sgd_minibatch_size": "PPO", "vf_clip_param": "PPO"}
_TELLING_KEYS |= dict.fromkeys(("num_rollouts", "rollouts_used", "sgd_stepsize"), "ARS")
#: Parts of weights' names that only one family has.
_WEIGHTS = {"advantage_module.": "DQN", "log_alpha": "SAC"}
#: The layers that DQN puts after its model, in torch and in TensorFlow, and the keys that set them.
_Q_HEAD = re.compile(r"advantage_module|action_value|/hidden_\d|/dense")
_Q_HEAD_KEYS = {"hiddens", "dueling"}


def _of_class(kind: Ref | Code | None) -> str | None:
    """Name the algorithm of one of Ray's classes. For a user's class, go by its bases."""
    if kind is None:
        return None
    name = _CLASS.fullmatch(kind.name.rpartition(".")[2][:100])
    if name and (kind.module or "").startswith(("ray.", "abc")) and name[1].lower() in _NAMES:
        return _NAMES[name[1].lower()]
    return _first(map(_of_class, getattr(kind, "bases", ())))


def _first(names: Iterable[str | None]) -> str | None:
    return next(filter(None, names), None)


def _of_keys(config: dict[str, Any]) -> str | None:
    if len(config) < _COMPLETE:
        return None
    name = _first(name for name, keys in _KEYS if keys <= config.keys())
    if name in ("DQN", "DDPG") and "num_replay_buffer_shards" in as_dict(config.get("optimizer")):
        return "APEX" if name == "DQN" else "APEX_DDPG"
    return "TD3" if name == "DDPG" and config.get("twin_q") is True else name


def _named(text: Any) -> str | None:
    return _NAMES.get(text.lower().replace("_", "")) if isinstance(text, str) else None


def _is_simple_q(contents: Contents) -> bool:
    """Whether a run in a DQN folder is SimpleQ, which Ray 0.8 filed there and which has no head."""
    if contents.config is None or _Q_HEAD_KEYS & contents.config.keys():
        return False
    return all(
        policy.layout == "named" and not any(map(_Q_HEAD.search, policy.weights))
        for policy in contents.policies.values()
    )


def algorithm_of(contents: Contents, folders: Iterable[str]) -> tuple[str | None, bool]:
    """Return the algorithm, and whether it is inferred. `folders` names the folders above."""
    config, policies = contents.config or {}, contents.policies.values()
    classes = (
        contents.algorithm_class,
        *(as_class(config.get(k)) for k in ("algo_class", "class")),
    )
    if stated := _first(map(_of_class, classes)):
        return stated, False
    trial = _first(_named(m[1]) for name in folders if (m := _TRIAL_FOLDER.match(name)))
    if trial == "DQN" and contents.api == "old" and _is_simple_q(contents):
        trial = "SimpleQ"
    parts = [kind for p in policies for kind in (p.policy_class, p.module_class, p.catalog_class)]
    names = " ".join(name for policy in policies for name in policy.weights)
    inferred = (
        _of_keys(config)
        or trial
        or _first(map(_of_class, parts))
        or _named(as_dict(config.get("env_config")).get("run"))
        or _first(name for key, name in _TELLING_KEYS.items() if key in config)
        or _first(name for part, name in _WEIGHTS.items() if part in names)
        or ("ES" if is_evolution(contents.state) else None)
    )
    return inferred, inferred is not None


def framework_of(policy: SavedPolicy, contents: Contents) -> str | None:
    """Return the framework. The weights count most, since a params file may be another run's."""
    if policy.config.get("framework") == "torch":  # The policy's own, from inside the checkpoint.
        return "torch"
    if policy.layout == "listed":
        return "tf2"
    if policy.layout == "named" and policy.weights:
        # TensorFlow puts a scope before every name. In torch, a name may hold an observation's key.
        if not all("/" in name or name.endswith(":0") for name in policy.weights):
            return "torch"
        return "tf2" if all(name.endswith(":0") for name in policy.weights) else "tf"
    config = contents.config or {}
    named = config.get("framework", config.get("framework_str"))
    if isinstance(named, str):
        return {"tfe": "tf2"}.get(named, named)
    if config.get("use_pytorch") is True:
        return "torch"
    if is_evolution(contents.state) and len(config) < _COMPLETE:
        return None  # both frameworks save the same kind of vector
    return "tf" if policy.weights else None
