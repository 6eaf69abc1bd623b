"""The cells that are not checkpoints: old config dicts, and envs in old conventions.

They belong to this repository's own suite, and are graded in the installed Ray.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from compat import stacks
from compat.configs import api_choice, default_configs
from compat.fixtures import Fixture, find_fixtures
from compat.matrix.cells import MIGRATING, Cell
from compat.matrix.execution.interpreters import installed_target
from compat.matrix.planner import CheckRequest, tensorflow_obstacle
from rllib_compat_guest.tagged import ref

#: In place of a Ray release, for a cell that none of them wrote.
ANY = "any"
#: Where a cell that is graded again writes its reports, to spare those of the whole run.
RERUN_FOLDER = "reports/rerun"

_MAPPING = ref("config_cells:to_first_policy")
_SMALL = {
    "env": ref("two_agents:Auction"),
    "framework": "torch",
    "num_workers": 0,
    "train_batch_size": 128,
    "evaluation_interval": 1,
    "evaluation_duration": 1,
    "log_sys_usage": False,
}
#: Dicts of the kind that Ray's own backward-compatibility test once held, each with its algorithm.
CLASSIC: dict[str, tuple[str, dict[str, Any]]] = {
    "classic-evaluation-lr": (
        "PPO",
        {
            **_SMALL,
            "lr": 0.2,
            "evaluation_config": {"lr": 0.1},
            "multiagent": {
                "policies": {"$set": ["first", "second"]},
                "policies_to_train": ["first"],
                "policy_mapping_fn": _MAPPING,
            },
        },
    ),
    "classic-multiagent-dqn": (
        "DQN",
        {
            **_SMALL,
            "lr": 0.001,
            "env_config": {"num_agents": 2},
            "evaluation_num_workers": 1,
            "evaluation_config": {"num_envs_per_worker": 4, "explore": False},
            "num_steps_sampled_before_learning_starts": 32,
            "min_sample_timesteps_per_iteration": 48,
            "multiagent": {
                "policies": {"first": {"$policy_spec": {}}},
                "policies_to_train": ["first"],
                "policy_mapping_fn": _MAPPING,
            },
        },
    ),
}


def _config_cells(stack: str, scenario: str, arguments: Mapping[str, Any]) -> tuple[Cell, Cell]:
    handler = "rllib_compat_guest.config_cells:stock"
    stock = Cell("config", "stock", stack, scenario, installed_target(), handler, arguments)
    arguments = {**arguments, "from_ray": None if stack == ANY else stack}
    handler = "tools.suite_handlers:config"
    return stock, replace(stock, route="migrated", handler=handler, arguments=arguments)


def _of_fixture(fixture: Fixture, request: CheckRequest) -> Iterator[Cell]:
    manifest = fixture.manifest
    tensors = [
        t for each in manifest["state"]["policies"].values() for t in each["tensors"].values()
    ]
    widths = sorted({size for tensor in tensors for size in tensor["shape"]})
    arguments = {"config": manifest["config"], "algorithm": manifest["algorithm"], "widths": widths}
    stock, migrated = _config_cells(fixture.stack, fixture.scenario, arguments)
    obstacle = tensorflow_obstacle(manifest["framework"], stock.target, request)
    stock = replace(stock, framework=manifest["framework"], obstacle=obstacle)
    origin = {"written_by": manifest["versions"], "api": manifest["api"]}
    return (replace(cell, **origin) for cell in (stock, migrated))


def _defaults(stack: str) -> Iterator[Cell]:
    for name in MIGRATING:
        arguments = {"algorithm": name, "from_ray": stack}
        scenario, handler = f"defaults-{name.lower()}", "tools.suite_handlers:defaults"
        is_old = (
            api_choice.source_api({}, name, default_configs.choose_release({}, name, stack))
            == "old"
        )
        cell = Cell("config", "migrated", stack, scenario, installed_target(), handler, arguments)
        yield replace(cell, api="old" if is_old else "new")


def _without_fixture() -> Iterator[Cell]:
    from tools.env_proof.cases import CASES

    for name, (algorithm, config) in CLASSIC.items():
        yield from _config_cells(
            ANY, name, {"config": config, "algorithm": algorithm, "widths": []}
        )
    for name in CASES:
        for route in ("stock", "migrated"):
            arguments, handler = {"name": name, "route": route}, "tools.suite_handlers:env"
            yield Cell("env", route, ANY, name, installed_target(), handler, arguments)


def _command(cell: Cell, fixtures: Sequence[str]) -> str:
    is_pinned = cell.target.ray == stacks.current_stack().ray
    words = ["nox", "-s", "compat_tests" if is_pinned else "compat_latest", "--"]
    words += ["-k", str(cell.key), f"--rllib-output={RERUN_FOLDER}"]
    return shlex.join([*words, *(f"--rllib-fixtures={folder}" for folder in fixtures)])


def other_cells(request: CheckRequest, *, with_unattached: bool) -> list[Cell]:
    """The config cells of the request's fixtures and their stacks, and maybe those of no stack."""
    if request.targets:
        return []
    fixtures = find_fixtures(map(Path, request.paths))
    cells = [
        cell
        for each in fixtures
        if each.manifest.get("config") and each.manifest["algorithm"] in MIGRATING
        if "traces" not in each.manifest  # Such a config is code that only its own stack runs.
        for cell in _of_fixture(each, request)
    ]
    cells += [cell for stack in {each.stack for each in fixtures} for cell in _defaults(stack)]
    cells += _without_fixture() if with_unattached else ()
    given_fixtures = () if with_unattached else request.paths
    return [
        replace(cell, timeout=request.timeout, command=_command(cell, given_fixtures))
        for cell in sorted(cells, key=lambda cell: cell.key.order)
    ]
