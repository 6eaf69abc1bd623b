"""Making fixtures: choosing what to train, and running each stack's share in that stack."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from compat.errors import CompatError, InputError, StackError
from compat.fixtures import guests, privacy
from compat.fixtures.store import MANIFEST, Additions, Fixture, write_fixture
from compat.recording import traces
from compat.stacks import Stack, Venv, all_stacks, build, find_stack
from compat.stacks.cache import short_digest
from compat.stacks.venvs import lock_digest
from rllib_compat_guest import recipe_config, scenarios

#: Seconds that one scenario may take, start-up included.
TIMEOUT = 900
Status = Literal["made", "up to date", "failed"]


@dataclass(frozen=True)
class Order:
    """One fixture to make."""

    stack: Stack
    recipe: scenarios.Recipe
    folder: Path

    @property
    def extra(self) -> str | None:
        return None if self.recipe.framework == "torch" else "tf"

    def digest(self) -> str:
        """Return a digest that changes with the lock, the scenario or its config."""
        recipe, scenario = self.recipe, self.recipe.scenario
        parts = [
            recipe_config.spell(recipe),
            recipe_config.migration_flags(recipe),
            scenarios.REVISION,
        ]
        parts += [scenario.algorithm, scenario.target_return, scenario.through_tune]
        return short_digest(lock_digest(self.stack, self.extra), json.dumps(parts, sort_keys=True))

    def up_to_date(self) -> bool:
        try:
            fixture = Fixture.open(self.folder)
            fixture.verify()
        except InputError:
            return False
        return bool(fixture.manifest.get("recipe") == self.digest())


@dataclass(frozen=True)
class OrderResult:
    """What became of an order."""

    stack: str
    scenario: str
    status: Status
    error: str | None = None


def plan(stacks: Sequence[str], names: Sequence[str], out: Path) -> list[Order]:
    """The orders that the filters select. A scenario's name selects that one fixture name."""
    chosen = dict.fromkeys(map(find_stack, stacks)) or all_stacks()
    orders = [
        Order(stack, recipe, out / stack.name / recipe.name)
        for stack in chosen
        for recipe in scenarios.recipes(stack.ray, tensorflow="tf" in stack.extras)
    ]
    known = sorted({order.recipe.name for order in orders})
    for name in names:
        if name not in known:
            raise InputError(
                f"No selected stack has a scenario {name!r}. Have: {', '.join(known)}."
            )
    if names:
        return [order for order in orders if order.recipe.name in names]
    return [
        order
        for order in orders
        if order.stack.every_scenario or order.recipe in scenarios.core_recipes(order.stack.ray)
    ]


def _required_traces(work: Path, fixture: Path) -> Additions:
    files, fields = traces.checked_traces(work, fixture)
    problems = [*fields.get("untraced", {}).values(), *privacy.leaks(files.items())]
    if problems:
        raise StackError(f"The network has no trace to store: {'; '.join(problems)}.")
    return files, fields


def _publish(order: Order, work: Path) -> None:
    files = (path for path in work.glob("files/**/*") if path.is_file())
    found = privacy.leaks((path.name, path.read_bytes()) for path in files)
    if found:
        advice = "Set RLLIB_COMPAT_CACHE and TMPDIR to folders that name nobody."
        raise StackError(f"The checkpoint is not anonymous: {'; '.join(found)}. {advice}")
    recipe = order.recipe
    fields = {
        "stack": order.stack.ray,
        "scenario": recipe.name,
        "recipe": order.digest(),
        "algorithm": recipe.scenario.algorithm,
        "framework": recipe.framework,
        "env": recipe_config.env_name(recipe).replace(":", "."),
        "config": recipe_config.spell(recipe),
        "migrate": recipe_config.migration_flags(recipe),
    }
    ours = (order.folder / MANIFEST).exists()
    write_fixture(work, order.folder, fields, replace=ours, add=_required_traces)


class _Run:
    def __init__(self, report: Callable[[OrderResult], None], force: bool) -> None:
        self.results: list[OrderResult] = []
        self.interrupted = threading.Event()
        self._report, self._force, self._lock = report, force, threading.Lock()

    def _finish(self, order: Order, status: Status, error: str | None = None) -> None:
        with self._lock:
            self.results.append(OrderResult(order.stack.ray, order.recipe.name, status, error))
            self._report(self.results[-1])

    def group(self, orders: list[Order]) -> None:
        """Make the fixtures that share a process: those of one stack and framework."""
        try:
            for order in [it for it in orders if not self._force and it.up_to_date()]:
                orders.remove(order)
                self._finish(order, "up to date")
            while orders and not self.interrupted.is_set():
                self._in_one_process(build(orders[0].stack, orders[0].extra), orders)
        except (CompatError, OSError) as error:
            for order in orders:
                self._finish(order, "failed", str(error))

    def _in_one_process(self, venv: Venv, orders: list[Order]) -> None:
        """Make the orders in one guest, and remove each from the list. A crash loses only one."""
        names = [order.recipe.name for order in orders]
        if any(order.recipe.scenario.is_traced for order in orders):
            venv = traces.with_tools(venv)
        with (
            guests.work_folder() as work,
            guests.running(venv, "make", [str(work), *names], work) as guest,
        ):
            for name in names:
                mishap = guest.wait_for(work / name / "outcome", TIMEOUT, self.interrupted)
                if self.interrupted.is_set():
                    return
                self._collect(orders[0], work / name, mishap)
                del orders[0]
                if mishap:
                    return

    def _collect(self, order: Order, work: Path, mishap: str | None) -> None:
        error = mishap or (work / "outcome").read_text(encoding="utf-8")
        if not error:
            try:
                _publish(order, work)
            except CompatError as refusal:
                error = str(refusal)
        self._finish(order, "failed" if error else "made", error or None)


def make(
    orders: Sequence[Order],
    report: Callable[[OrderResult], None],
    *,
    force: bool = False,
    jobs: int | None = None,
) -> list[OrderResult]:
    """Make what is not up to date, carrying on past failures, and report each as it ends."""
    groups: dict[tuple[Stack, str], list[Order]] = {}
    for order in orders:
        groups.setdefault((order.stack, order.recipe.framework), []).append(order)
    run = _Run(report, force)
    pool = ThreadPoolExecutor(jobs or min(os.cpu_count() or 1, 4))
    try:
        list(pool.map(run.group, groups.values()))
    finally:
        run.interrupted.set()
        pool.shutdown(cancel_futures=True)
    return run.results
