"""Joining a cluster, and keeping it busy with batches. Scheduling and retries are Ray's."""

from __future__ import annotations

import logging
import math
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

from compat.errors import CompatError, InputError
from compat.matrix.execution.pool import Pool

Item = TypeVar("Item")
Answer = TypeVar("Answer")

#: A lost node costs at most one batch for each of its tasks.
_BATCH_ITEMS, _BATCH_BYTES = 16, 64 * 2**20
_RETRIES = 3
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Work(Generic[Item, Answer]):
    """What to do with each item."""

    #: On the driver: an item's payload, and its size in bytes.
    pack: Callable[[Item], tuple[Any, int]]
    #: On a node: one reply for each payload.
    run: Callable[[list[Any]], list[Any]]
    #: On the driver: the answer, from an item and its reply.
    finish: Callable[[Item, Any], Answer]
    #: The answer for an item that could not be sent, or that Ray gave up on.
    give_up: Callable[[Item, str], Answer]


@cache
def node_pool() -> Pool:
    """The pool of the Ray worker that runs this, which stays warm from one batch to the next.

    Its own worker ends when this process does.
    """
    return Pool(jobs=1)


@dataclass(frozen=True)
class Cluster:
    """A cluster that was joined. `jobs` is the most tasks at a time, or None for one a CPU."""

    jobs: int | None

    def _width(self) -> int:
        import ray

        # One more than there is room for, so that an autoscaler sees demand.
        return self.jobs or int(ray.cluster_resources().get("CPU", 0)) + 1

    def map(self, work: Work[Item, Answer], items: Sequence[Item]) -> Iterator[Answer]:
        """One answer for each item, as batches finish. Only running batches are held in memory."""
        import ray

        task = ray.remote(num_cpus=1, max_retries=_RETRIES)(work.run)
        size = min(_BATCH_ITEMS, math.ceil(len(items) / self._width()))
        waiting, running = list(reversed(items)), dict[Any, list[Item]]()
        while waiting or running:
            while waiting and len(running) < self._width():
                batch, payloads, refused = _next_batch(work, waiting, size)
                yield from refused
                if batch:
                    running[task.remote(payloads)] = batch
            for done in ray.wait(list(running), timeout=1)[0]:
                yield from _answers(work, running.pop(done), done)


def _next_batch(
    work: Work[Item, Answer], waiting: list[Item], size: int
) -> tuple[list[Item], list[Any], list[Answer]]:
    batch: list[Item] = []
    payloads, refused, total = [], [], 0
    while waiting and len(batch) < size and total < _BATCH_BYTES:
        item = waiting.pop()
        try:
            payload, weight = work.pack(item)
        except CompatError as error:
            refused.append(work.give_up(item, str(error)))
            continue
        batch.append(item)
        payloads.append(payload)
        total += weight
    return batch, payloads, refused


def _answers(work: Work[Item, Answer], batch: list[Item], done: Any) -> list[Answer]:
    import ray

    try:
        replies = ray.get(done)
    except ray.exceptions.RayError as error:
        words = str(error).strip().splitlines()[-1]
        why = f"The cluster gave no result, and every node needs this rllib-compat. {words}"
        return [work.give_up(item, why) for item in batch]
    return [work.finish(item, reply) for item, reply in zip(batch, replies, strict=True)]


def _require_listener(address: str) -> None:
    """Check that something listens at the address, since Ray would wait many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise InputError(
            f"--ray-address takes HOST:PORT, ray://HOST:PORT or auto, but got {address!r}."
        )
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}.") from error


@contextmanager
def connect(address: str, jobs: int | None = None) -> Iterator[Cluster]:
    """Join the cluster for the block. Leaving it ends our tasks, and leaves the cluster running."""
    if address != "auto":
        _require_listener(address)
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield Cluster(jobs)
    finally:
        ray.shutdown()
