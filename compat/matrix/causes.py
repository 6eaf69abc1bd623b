"""Why a cell did not pass, as one of a short list of causes that a person can act on.

To add a cause, add it to `ADVICE` and give it a row in `_RULES`. The first row that matches the
error wins. A failed comparison of the harness has its stage's cause instead.
"""

from __future__ import annotations

import re

CRASHED, TIMED_OUT = "crashed", "timed out"
DAMAGED_FILE, DAMAGED_FIXTURE = "damaged file", "checksum mismatch"
TOO_LARGE, OTHER_PYTHON = "too large", "other Python"
ACTS_DIFFERENTLY, POLICY_FAULT = "acts differently", "policy fault"
MIGRATED_ALREADY = "migrated already"

#: Every cause, with what it means and what to do.
ADVICE = {
    "format dropped": "This Ray does not read that layout of checkpoint. Migrate it.",
    "newer format": "A later Ray wrote it, in a layout that this one does not know. Upgrade Ray.",
    "class moved": "The pickle names a Ray module or class that is not there. Migrate it.",
    "old gym": "The pickle holds objects of another gym or Gymnasium. Migrate it.",
    "other NumPy": "The pickle holds objects of another NumPy. Migrate it.",
    OTHER_PYTHON: "The pickle holds another Python's bytecode. Migrate it, with --set for code.",
    "config key refused": "This Ray rejects a key or value of the saved config. Migrate it.",
    "state changed": "A saved object lacks something that this Ray's code expects. Migrate it.",
    "env retired": "Gymnasium has dropped that version of the env. Migrate it, or give --env.",
    "code missing": "A module or a registered name of yours is not there. Give it with --import.",
    "framework dropped": "This Ray cannot run that TensorFlow setup. Migration converts to torch.",
    "algorithm removed": "This Ray no longer has that algorithm. Use load_policy to act with it.",
    "loader broken": "This Ray cannot restore that algorithm, even its own. Use load_policy.",
    "does not build": "This Ray cannot build that algorithm on that API, even afresh. Migrate it.",
    MIGRATED_ALREADY: "It was migrated, for another Ray or Python. Its migration.json says which.",
    "weights differ": "The restore left a tensor out, or changed one. Do not use the result.",
    ACTS_DIFFERENTLY: "The restored agent answers the probe differently. Do not use it.",
    "state lost": "Training goes on, but without the saved optimizer, filter or counters.",
    "setting ignored": "A config value is accepted and has no effect. Use convert-config.",
    "not flattened": "The new API does not flatten such observations itself. Use convert-config.",
    "signature changed": "Ray calls a function of yours with other arguments. Use convert-config.",
    "env refused": "RLlib cannot run an env of that convention. Use compat.with_env.",
    "wrong episodes": "RLlib runs the env, and reports false returns. Use compat.with_env.",
    "refused": "Migration, conversion or load_policy declined. Its message says what to give it.",
    "never saved": "The writing release left out weights or a filter. Nothing can bring them back.",
    "migration fault": "Migration or conversion broke down. Please report it, with the log.",
    POLICY_FAULT: "load_policy or its policy broke down. Please report it, with the log.",
    DAMAGED_FILE: "A file is cut short or corrupt. Fetch another copy.",
    CRASHED: "The worker process died. The log has its last words.",
    TIMED_OUT: "A stage took longer than --timeout. The log shows where it was.",
    "other error": "None of the known causes. Read the error and the log.",
    # The rest are causes of `not run`, which is never Ray's fault.
    "no probe": "Nothing recorded what the agent did. Make a fixture with `rllib-compat record`.",
    "no TensorFlow": "The target has no TensorFlow, and a variant with it was not available.",
    DAMAGED_FIXTURE: "A fixture's files differ from its manifest. Make or fetch it again.",
    TOO_LARGE: "It asks for GPUs, or more runners than a worker has. The migrated route has none.",
    "could not try": "The harness lacked something that it needs. The reason says what.",
}

#: Tune's names and the packages of algorithms that Ray has dropped.
_REMOVED = "a2c|a3c|pg|simple_?q|apex(_dqn|_ddpg)?|r2d2|ddpg|td3|ddppo|es|ars"
_RULES = (
    (DAMAGED_FILE, r"^EOFError|pickle data was truncated|invalid load key|PytorchStreamReader"),
    ("algorithm removed", rf"Unknown trainable: (?i:{_REMOVED})$"),
    ("algorithm removed", rf"No module named 'ray\.rllib\.algorithms\.({_REMOVED})'"),
    ("algorithm removed", r"has been deprecated\. Use `rllib_contrib/"),
    ("loader broken", r"'NoneType' object has no attribute 'sync_weights'"),
    ("format dropped", r"Cannot restore a v0|checkpoint version|module_state\.p"),
    ("format dropped", r"^KeyError: 'config'$"),  # from the one file of Ray 2.0 and before
    ("newer format", r"No `algorithm_class` key was found"),
    ("not flattened", r"No default encoder config"),
    ("signature changed", r"missing \d required (positional|keyword-only) argument"),
    (OTHER_PYTHON, r"code\(\) argument|code expected|unknown opcode|an integer is required"),
    ("other NumPy", r"No module named 'numpy|is not a known BitGenerator|__\w+_ctor\(\)"),
    ("old gym", r"No module named 'gym(nasium)?[.']|on <module 'gym"),
    ("class moved", r"No module named 'ray\.|on <module 'ray\.|cannot import name .* from 'ray"),
    (
        "env retired",
        r"DeprecatedEnv|VersionNotFound|is deprecated\. Please use `\w+-v",
    ),
    ("env retired", r"you provided \('(FrozenLake|Pendulum)-v0'\)"),
    (
        "code missing",
        r"No module named|on <module |Registry value for|not a known gym|^EnvError|^NameNot",
    ),
    ("framework dropped", r"(?i)tensorflow|keras|framework.{0,12}\btf2?\b"),
    ("does not build", r"argument of type 'ABCMeta' is not iterable"),
    ("config key refused", r"has been deprecated|Unknown config|gym_env_vectorize_mode"),
    ("state changed", r"^AttributeError: .* has no attribute|^KeyError"),
    ("state changed", r"in loading state_dict|loaded state dict contains"),
)
#: An error raised in one of these places has that cause, whatever its words.
_PLACES = (("config key refused", r"in (validate|_value_error|update_from_dict)\n"),)
#: Matches a traceback that ends in the guest, where a stage's own comparison has failed.
_OUR_CHECK = re.compile(r'File "[^"]*rllib_compat_guest[^"]*", line(?!.*File ")', re.DOTALL)
_BY_STAGE = {
    "resume": "state lost",
    "resave": "state lost",
    "train": "setting ignored",
    "weights": "weights differ",
    "behaviour": ACTS_DIFFERENTLY,
    "values": "setting ignored",
}
_OF_ENVS = {"build": "env refused", "episodes": "wrong episodes", "trajectory": "wrong episodes"}


def of_failure(kind: str, stage: str, error: str, traceback: str = "") -> str:
    """Classify a failed cell by its stage, error and traceback."""
    if kind == "env":
        return _OF_ENVS.get(stage, "other error")
    if error.startswith("AssertionError") and stage in _BY_STAGE and _OUR_CHECK.search(traceback):
        return _BY_STAGE[stage]
    for cause, pattern in _RULES:
        if re.search(pattern, error):
            return cause
    for cause, pattern in _PLACES:
        if re.search(pattern, traceback):
            return cause
    return "other error"


def after_migration(cause: str, route: str) -> str:
    """Adjust the cause for a checkpoint that is migrated already, so as not to advise that."""
    if "Migrate it" not in ADVICE[cause]:
        return cause
    return "migration fault" if route == "migrated" else MIGRATED_ALREADY


def of_not_run(reason: str) -> str:
    """Classify a cell that neither failed nor finished."""
    if "TensorFlow" in reason:
        return "no TensorFlow"
    return "no probe" if "probe" in reason else "could not try"
