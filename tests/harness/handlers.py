"""Cells that misbehave on purpose. Workers import this module by name."""

import ctypes
import importlib
import os
import random
import subprocess
import sys
import time

from rllib_compat_guest import grader


def grade_but(trouble, at, enter, **arguments):
    """Grade a real fixture, and crash or hang as one stage begins."""

    def entering(stage):
        enter(stage)
        if stage == at and trouble == "crash":
            ctypes.string_at(0)
        elif stage == at:
            time.sleep(3600)

    return grader.grade(enter=entering, **arguments)


def pollute(scratch, enter, module_folder):
    import gymnasium
    from ray import tune

    enter("load")
    tune.register_env("left-over", lambda config: gymnasium.make("CartPole-v1"))
    gymnasium.register("LeftOver-v0", "gymnasium.envs.classic_control:CartPoleEnv")
    os.environ["LEFT_OVER"] = "1"
    sys.path.append(module_folder)
    importlib.import_module("registers_on_import")
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"])
    os.chdir(scratch)
    return observe(scratch, enter)


def observe(scratch, enter):
    """Report what this process knows, in the only free-form field of a result."""
    import gymnasium
    import numpy as np
    import torch
    from ray.tune.registry import ENV_CREATOR, _global_registry

    enter("load")
    facts = {
        "tune": _global_registry.contains(ENV_CREATOR, "left-over"),
        "gymnasium": "LeftOver-v0" in gymnasium.registry,
        "on import": "OnImport-v0" in gymnasium.registry,
        "variable": "LEFT_OVER" in os.environ,
        "folder": os.getcwd(),
        "draws": [random.random(), float(np.random.rand()), float(torch.rand(1))],
        "pid": os.getpid(),
        "home": os.environ["HOME"],
    }
    return {"status": "passed", "passed": ["load"], "caveats": [facts]}
