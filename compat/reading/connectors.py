"""Telling Ray's default connectors from those that a run added.

A connector goes by the module of its class. The old API saved only a registered name, and there
the whole name must be one of Ray's.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping

from compat.reading.values import Code, Ref

FLATTEN, FILTER = "FlattenObservations", "MeanStdFilter"
OLD_PIPELINES = ("AgentConnectorPipeline", "ActionConnectorPipeline")
_PACKAGE = "ray.rllib.connectors"
#: What Ray puts into a pipeline unasked, going by the config. Today's Ray does the same.
_AUTOMATIC = (
    # The old API.
    "ClipRewardAgentConnector ObsPreprocessorConnector MeanStdObservationFilterAgentConnector "
    "ConcurrentMeanStdObservationFilterAgentConnector StateBufferConnector "
    "ViewRequirementAgentConnector ConvertToNumpyConnector NormalizeActionsConnector "
    "ClipActionsConnector ImmutableActionsConnector "
    # The new API, from env to module.
    "AddObservationsFromEpisodesToBatch AddTimeDimToBatchAndZeroPad AddStatesFromEpisodesToBatch "
    "AgentToModuleMapping BatchIndividualItems NumpyToTensor WriteObservationsToEpisodes "
    # The new API, from module to env.
    "GetActions TensorToNumpy UnBatchToIndividualItems ModuleToAgentUnmapping "
    "RemoveSingleTsTimeRankFromBatch NormalizeAndClipActions ListifyDataForVectorEnv"
).split()


def _is_rays(module: str) -> bool:
    return f"{module}.".startswith(f"{_PACKAGE}.")


def _class_name(kind: Ref | Code) -> str:
    return kind.name.rpartition(".")[2]


def _module(kind: Ref | Code) -> str:
    """Return a class's module. One saved by value is never Ray's, whatever module it claims."""
    if isinstance(kind, Code) and (kind.module is None or _is_rays(kind.module)):
        return "__main__"
    return str(kind.module)


def names_of(classes: Iterable[Ref | Code]) -> tuple[str, ...]:
    """The bare names of these classes, in order."""
    return tuple(map(_class_name, classes))


def modules_of(classes: Iterable[Ref | Code]) -> dict[str, str]:
    """Map each class's bare name to its module. Of two namesakes, the one outside Ray wins."""
    rays_first = sorted(classes, key=lambda kind: not _is_rays(_module(kind)))
    return {_class_name(kind): _module(kind) for kind in rays_first}


def chosen_steps(names: Iterable[str], modules: Mapping[str, str]) -> list[str]:
    """Return the connectors that Ray did not add by itself.

    Only custom ones have a module prefix.

    So `FLATTEN` and `FILTER`, which a saved state describes in full, match only Ray's classes.
    """
    chosen = []
    for name in names:
        if name in modules and not _is_rays(modules[name]):
            chosen.append(f"{modules[name]}.{name}")
        elif name not in _AUTOMATIC:
            chosen.append(name)
    return chosen


def steps_made_by(factory: object) -> list[str]:
    """Like `chosen_steps`, but read off the config's factory, where no pipeline was saved.

    A function that does not show its steps stands for them, under its own name.
    """
    if factory is None:
        return []
    if not isinstance(factory, Code):
        return [str(factory)]
    outside = dict(factory.outside)
    modules = [it.module for it in outside.values() if isinstance(it, Ref) and not it.name]
    imports_ray = any(name.partition(".")[0] == "ray" for name in (*modules, *factory.names))
    steps = []
    for name in dict.fromkeys([*factory.names, *outside]):
        if name in outside:
            steps += _steps_behind(outside[name])
        elif re.match(r"_*[A-Z]", name):  # an attribute, or an import inside the function
            steps += chosen_steps([name], {} if imports_ray else {name: str(factory)})
        elif "." in name and not name.startswith("ray."):
            steps.append(name)
    return steps or [str(factory)]


def _steps_behind(value: Ref | Code) -> list[str]:
    package = _module(value).partition(".")[0]
    if isinstance(value, Ref) and (package in sys.stdlib_module_names or package == "numpy"):
        return [str(value)] if package == "functools" else []
    if not value.name:  # a module, whose attributes are among the function's names
        return [] if package == "ray" else [str(value)]
    return chosen_steps(names_of([value]), modules_of([value]))
