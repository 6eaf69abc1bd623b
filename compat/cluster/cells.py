"""Grading cells on a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from compat.cluster import parcels
from compat.cluster.dispatch import Cluster, Work, node_pool
from compat.cluster.parcels import Parcel
from compat.matrix.cells import Cell, CellSource
from compat.matrix.results import NOT_RUN, CellResult, result_of
from compat.scratch import scratch_folder

Payload = tuple[Cell, Parcel]


def _pack(cell: Cell) -> tuple[Payload, int]:
    assert cell.source is not None
    source = cell.source
    parcel = parcels.of_source(source.address or source.path, is_fixture=source.is_fixture)
    if "given" in cell.arguments:
        cell = replace(cell, arguments={"given": parcels.pack_options(cell.arguments["given"])})
    return (cell, parcel), len(parcel.data)


def _grade(cell: Cell, parcel: Parcel) -> CellResult:
    assert cell.source is not None
    with scratch_folder() as scratch:
        if parcel.data:
            path = parcel.fetch(scratch / "source")
            cell = replace(cell, source=CellSource(path, cell.source.is_fixture))
        if "given" in cell.arguments:
            given = parcels.unpack_options(cell.arguments["given"], scratch)
            cell = replace(cell, arguments={"given": given})
        (result,) = node_pool().run([cell])
    return result


def _run(payloads: list[Payload]) -> list[CellResult]:
    return [_grade(*payload) for payload in payloads]


def _give_up(cell: Cell, why: str) -> CellResult:
    return result_of(cell, {"status": NOT_RUN, "reason": why})


def _finish(cell: Cell, result: CellResult) -> CellResult:
    """The result with the user's own paths, in place of the node's."""
    assert cell.source is not None
    return replace(result, path=cell.source.path, given=cell.arguments.get("given", {}))


def grade_on(cluster: Cluster, cells: Sequence[Cell]) -> Iterator[CellResult]:
    """One result for each checkpoint cell, as they finish."""
    return cluster.map(Work(_pack, _run, _finish, _give_up), cells)
