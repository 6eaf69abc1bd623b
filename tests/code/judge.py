"""What today's Ray does with the names in a script, found by asking Ray itself.

This is the judge of `check-code`, and shares no code or table with it. It takes the plainest forms
out of a script, without following any variable, and tries each name alone on a live object. The
script is never run, and none of Ray's examples is imported.
"""

import ast
import importlib
import inspect
import re
from functools import cache
from pathlib import Path

import numpy as np
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.util import debug

RAY = Path(ray.__file__).parent
ALGORITHMS = ("PPO", "APPO", "DQN", "SAC", "IMPALA", "CQL", "MARWIL", "BC")
EPISODES = SingleAgentEpisode(), MultiAgentEpisode()
#: In a script that has one of these, what fails only on the new API may be no fault.
MAY_BE_OLD_API = re.compile(r"(?i)old_?api|new_?api|new_stack|enable_rl_module|enable_env_runner")


def flat_keys(result, prefix=""):
    for key, value in result.items():
        yield prefix + str(key)
        if isinstance(value, dict) and key != "config":
            yield from flat_keys(value, f"{prefix}{key}/")


@cache
def imports_fine(module, name):
    if module.startswith("ray.rllib.examples"):
        path = RAY.joinpath(*module.split(".")[1:])
        return path.is_dir() or path.with_suffix(".py").is_file()
    try:
        exec(f"from {module} import {name}" if name else f"import {module}", {})
    except ImportError as error:
        return error.name != module and not (error.name or "").startswith("ray")  # an extra
    except Exception:
        return False
    return True


def config_class(name):
    algorithm = name.removesuffix("Config").upper()
    if name.endswith("Config") and algorithm in ALGORITHMS:
        module = importlib.import_module(f"ray.rllib.algorithms.{algorithm.lower()}")
        return getattr(module, f"{algorithm}Config")
    return None


@cache
def call_raises(kind, method, keyword):
    """Whether a config's method refuses to be called, or refuses this keyword by its name."""
    debug._logged.clear()  # Ray raises some errors only the first time
    try:
        getattr(kind(), method)(**({keyword: 1} if keyword else {}))
    except Exception as error:
        return bool(re.search(f"deprecated|unexpected keyword|no attribute '{method}'", str(error)))
    return False


@cache
def key_is_lost(key):
    """Whether a dict's key raises, or ends up as an attribute that no algorithm has a use for."""
    for kind in (config_class(f"{name}Config") for name in ALGORITHMS):
        debug._logged.clear()
        before, config = vars(kind()), kind()
        try:
            config.update_from_dict({key: 7})
        except Exception as error:
            if re.search("deprecated|unexpected keyword", str(error)):
                continue
            return False
        changed = [name for name, it in vars(config).items() if isinstance(it, int) and it == 7]
        if any(before.get(name, -1) != -1 for name in changed) or key == "simple_optimizer":
            return False
    return True


@cache
def signature_refuses(path, keyword):
    module, _, name = path.rpartition(".")
    parameters = inspect.signature(getattr(importlib.import_module(module), name)).parameters
    return keyword not in parameters


class Judge:
    """`old_results` are the keys of a real result of an old release. Needs a running Ray."""

    def __init__(self, old_results):
        config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
        config.training(train_batch_size=256, num_epochs=1)
        self.algorithm = config.build_algo()
        today = set(flat_keys(self.algorithm.train()))
        # Only a name with two words in it is surely a result's wherever it stands.
        self.lost_results = {it for it in set(old_results) - today if "_" in it and "/" not in it}
        self.lost_results |= {it for it in set(old_results) - today if it.startswith("sampler_r")}

    @cache  # noqa: B019
    def method_raises(self, name):
        debug._logged.clear()
        try:
            found = getattr(self.algorithm, name)
            if name.startswith(("compute_single", "get_policy")):
                found(*[np.zeros(4)][: name != "get_policy"])
        except (AttributeError, ValueError):
            return True
        return False

    def faults(self, file):
        """Each name that fails, as (kind, line, name)."""
        text = file.read_text(encoding="utf-8")
        tree = ast.parse(text)
        tried = {
            id(it) for node in ast.walk(tree) if isinstance(node, ast.Try) for it in ast.walk(node)
        }
        nodes = [it for it in ast.walk(tree) if id(it) not in tried]
        found = {*self._imports(nodes), *self._chains(nodes), *self._tune(nodes)}
        if "ray.rllib" in text or re.search(r'"(PPO|DQN|SAC|IMPALA|APPO)"', text):
            found |= set(self._dicts(nodes))
            if not MAY_BE_OLD_API.search(text):
                found |= {*self._results(nodes), *self._methods(nodes)}
        return found

    def _imports(self, nodes):
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                for alias in node.names:
                    module, name = getattr(node, "module", alias.name), alias.name
                    if not re.match(r"gym\b|ray\.(rllib|tune|air)\b", module):
                        continue
                    if not imports_fine(module, None):
                        yield "import", node.lineno, module
                    elif module != name and not imports_fine(module, name):
                        yield "import", alias.lineno, name

    def _chains(self, nodes):
        for call in (it for it in nodes if isinstance(it, ast.Call)):
            root = call
            while isinstance(getattr(root.func, "value", None), ast.Call):
                root = root.func.value
            kind = config_class(ast.unparse(root.func).rpartition(".")[2])
            if kind and root is not call and call.func.attr not in ("build", "build_algo"):
                method = call.func.attr
                if call_raises(kind, method, None):
                    yield "config method", call.func.end_lineno, method
                    continue
                for it in call.keywords:
                    if it.arg and call_raises(kind, method, it.arg):
                        yield "config keyword", it.lineno, it.arg

    def _dicts(self, nodes):
        for node in nodes:
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else None
            name = node.arg if isinstance(node, ast.keyword) else name
            if name in ("config", "param_space") and isinstance(node.value, ast.Dict):
                keys = [it for it in node.value.keys if isinstance(it, ast.Constant)]
                if {"env", "framework", "num_workers"} & {it.value for it in keys}:
                    yield from (
                        ("dict key", it.lineno, it.value) for it in keys if key_is_lost(it.value)
                    )

    def _tune(self, nodes):
        paths = {"tune.run": "ray.tune.run", "air.RunConfig": "ray.air.RunConfig"}
        for call in (it for it in nodes if isinstance(it, ast.Call)):
            if path := paths.get(ast.unparse(call.func)):
                for it in call.keywords:
                    if it.arg and signature_refuses(path, it.arg):
                        yield "Tune argument", it.lineno, it.arg

    def _results(self, nodes):
        for node in nodes:
            keys = []
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
                keys = [node.slice] * ast.unparse(node.value).endswith(("result", "results"))
            elif isinstance(node, ast.Assign | ast.keyword) and isinstance(node.value, ast.Dict):
                name = node.arg if isinstance(node, ast.keyword) else ast.unparse(node.targets[0])
                keys = node.value.keys * (name == "stop")
            for key in keys:
                if isinstance(key, ast.Constant) and key.value in self.lost_results:
                    yield "result key", key.lineno, key.value

    def _methods(self, nodes):
        for node in nodes:
            if not isinstance(node, ast.Attribute) or not isinstance(node.value, ast.Name):
                continue
            if node.value.id in ("algo", "algorithm", "trainer") and isinstance(node.ctx, ast.Load):
                if self.method_raises(node.attr):
                    yield "algorithm method", node.end_lineno, node.attr
            elif node.value.id == "episode" and not any(hasattr(it, node.attr) for it in EPISODES):
                yield "episode method", node.end_lineno, node.attr
