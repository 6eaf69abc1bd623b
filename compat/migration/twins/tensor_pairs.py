"""Pairing a twin's tensors with the saved ones: by the user's map, by name, then by shape."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from compat.errors import InputError, RefusedError
from compat.migration.networks.blueprint import Blueprint
from compat.migration.twins.comparison import side_by_side
from compat.migration.twins.layouts import Place, TwinLayer, layers_of
from compat.migration.twins.weight_map import DROP, NEW, read_weight_map
from compat.model.decoding.tensorflow import copies
from compat.model.facts import Facts
from compat.model.tensors import Tensor, Tensors, is_constant, is_under, listing, saved

BY_MAP, BY_NAME, BY_SHAPE = "by the weight map", "by name", "by shape"
BY_ORDER = "by order, among several of this shape"
_TARGET = re.compile(r"^(_old_|_?target_|\w+_target\b)")
_KERAS_LEAVES = {"kernel": "weight", "gamma": "weight", "embeddings": "weight", "beta": "bias"}
_HOW_TO_MAP = "a line `TWIN_LAYER: SAVED_LAYER` in a file that you name with --weight-map"


def _torch_name(name: str) -> str:
    """`policy/fc_1/kernel` as `fc_1.weight`."""
    *homes, leaf = name.removesuffix(":0").split("/")
    return ".".join([*homes[-1:], _KERAS_LEAVES.get(leaf, leaf)])


class _Pairs:
    """The pairs between some of a twin's layers and some saved tensors, as they are found."""

    def __init__(self, layers: list[TwinLayer], tensors: Tensors) -> None:
        self.layers, self.tensors = layers, tensors
        self.free = dict(tensors)
        self.found: dict[Place, tuple[Tensor, str] | None] = {}  #: None keeps the random start

    def open_places(self, layer: TwinLayer) -> list[Place]:
        return [place for place in layer.places if place not in self.found]

    def _take(self, places: Iterable[Place], names: Iterable[str], how: str) -> None:
        for place, name in zip(places, names, strict=True):
            self.found[place] = self.tensors[name], how
            self.free.pop(name, None)

    def _saved_under(self, prefixes: list[str]) -> list[str]:
        names = []
        for prefix in prefixes:
            own = [
                it for it in self.tensors if is_under(*(n.replace("/", ".") for n in (it, prefix)))
            ]
            if not own:
                raise InputError(
                    f"The weight map names {prefix!r}, but the checkpoint has "
                    f"{listing(self.tensors, 40)}."
                )
            names += own
        return names

    def by_map(self, entries: Mapping[str, list[str]]) -> None:
        every = [place for layer in self.layers for place in layer.places]
        for name, sources in entries.items():
            places = [place for place in every if is_under(place.name, name)]
            if name == DROP and not places:
                for source in self._saved_under(sources):
                    self.free.pop(source, None)
            elif not places:
                known = listing((layer.name for layer in self.layers), 40)
                raise InputError(f"The weight map names {name!r}, but the twin has {known}.")
            elif sources == [NEW]:
                self.found |= dict.fromkeys(places)
            else:
                names = self._saved_under(sources)
                given = [self.tensors[it].value.shape for it in names]
                if given != (wanted := [place.saved_shape for place in places]):
                    raise InputError(
                        f"The weight map gives {name} tensors of the shapes {given}, but it takes "
                        f"saved ones of {wanted}."
                    )
                self._take(places, names, BY_MAP)

    def by_name(self) -> None:
        counts = Counter(map(_torch_name, self.free))
        known = {_torch_name(it): it for it in self.free if counts[_torch_name(it)] == 1}
        for layer in self.layers:
            places = self.open_places(layer)
            names = [known.get(place.name, "") for place in places]
            if self._fit(places, names):
                self._take(places, names, BY_NAME)

    def _fit(self, places: list[Place], names: list[str]) -> bool:
        shapes = [self.free[name].value.shape for name in names if name in self.free]
        return shapes == [place.saved_shape for place in places]

    def by_shape(self) -> None:
        """Pair by shape, whole layers first, since a bias alone fits in many places."""
        layers = [self.open_places(layer) for layer in self.layers]
        self._by_runs([places for places in layers if places])
        self._by_runs([[place] for layer in self.layers for place in self.open_places(layer)])

    def _by_runs(self, groups: list[list[Place]]) -> None:
        """Give each group of places the first free tensors in a row that have its shapes."""
        alike: dict[object, list[list[Place]]] = {}
        for places in sorted(groups, key=lambda it: (it[0].is_buffer, -len(it))):
            alike.setdefault(tuple(place.saved_shape for place in places), []).append(places)
        order = list(self.tensors)
        for takers in alike.values():
            runs = [order[at : at + len(takers[0])] for at in range(len(order))]
            runs = [run for run in runs if self._fit(takers[0], run)]
            how = BY_SHAPE if len(runs) == len(takers) == 1 else BY_ORDER
            for places in takers:
                if run := next((it for it in runs if self._fit(places, it)), None):
                    self._take(places, run, how)

    def placed(self) -> Tensors:
        result = {}
        for place, pair in self.found.items():
            if pair is None:
                continue
            source, how = pair
            for name, make in place.makers.items():
                tensor = make(source)
                result[name] = replace(tensor, why="; ".join(filter(None, [how, tensor.why])))
        return result


def _split(twin: Any, facts: Facts) -> tuple[_Pairs, _Pairs]:
    """Return one pairing for the trained network, and one for its target network."""
    tensors = {n: it for n, it in saved(facts.policy.weights).items() if not is_constant(n)}
    target = {name: it for name, it in tensors.items() if _TARGET.match(name)}
    if facts.is_tensorflow and facts.run.algorithm != "PPO":
        target = next(iter(copies(tensors)[1:]), {})
    trailing = {id(pair[1]) for pair in getattr(twin, "get_target_network_pairs", list)()}
    homes = [name for name, module in twin.named_modules() if id(module) in trailing]
    layers = layers_of(twin, from_tensorflow=facts.is_tensorflow)
    targets = [it for it in layers if any(is_under(it.name, home) for home in homes)]
    if not targets and not facts.is_tensorflow:
        target = {}  # A network may have such names for layers of its own.
    trained = [it for it in layers if it not in targets and not is_constant(it.name)]
    online = {name: it for name, it in tensors.items() if name not in target}
    return _Pairs(trained, online), _Pairs(targets, target)


def _problems(pairs: _Pairs, *, has_probe: bool) -> list[str]:
    problems = []
    places = [place for layer in pairs.layers for place in pairs.open_places(layer)]
    if empty := [place.name for place in places if not place.is_buffer]:
        problems.append(
            f"Nothing that was saved fits the twin's {listing(empty)}. Give that the old layer's "
            f"sizes, or keep its random start with `TWIN_LAYER: {NEW}` in a --weight-map file."
        )
    if has_probe:
        return problems
    if guessed := [it.name for it, pair in pairs.found.items() if pair and pair[1] == BY_ORDER]:
        problems.append(
            f"Several saved tensors fit {listing(guessed)}, and there is no probe to tell which "
            f"is right. Make one with `rllib-compat record`, or give each {_HOW_TO_MAP}."
        )
    used = [pair[0].value for pair in pairs.found.values() if pair]
    left = [n for n, it in pairs.free.items() if not any(np.array_equal(it.value, u) for u in used)]
    if left:
        problems.append(
            f"The twin has no place for {listing(left)}, and there is no probe to show that it "
            f"needs none. Make one with `rllib-compat record`, or list those under `{DROP}:` in a "
            "--weight-map file."
        )
    return problems


def matched(twin: Any, facts: Facts, blueprint: Blueprint) -> Blueprint:
    """Fill a twin's blueprint with its paired tensors. Any other blueprint is returned as it is."""
    if not blueprint.is_twin:
        return blueprint
    trained, target = _split(twin, facts)
    trained.by_map(read_weight_map(facts.run.hints.weight_map, facts.policy.id))
    for pairs in (trained, target):
        pairs.by_name()
        pairs.by_shape()
    placed, state = trained.placed() | target.placed(), twin.state_dict(keep_vars=True)
    first_names = {id(state[name]): name for name in placed}
    placed |= {n: placed[first_names[id(it)]] for n, it in state.items() if id(it) in first_names}
    if problems := _problems(trained, has_probe=blueprint.has_probe):
        shapes = {name: tuple(tensor.shape) for name, tensor in state.items()}
        table = side_by_side(facts.policy.weights, shapes, placed)
        raise RefusedError("\n".join([f"{facts.policy.id}: {' '.join(problems)}", table]))
    trailing = [place.name for layer in target.layers for place in layer.places]
    kept = [name for name in state if name not in placed and name not in trailing]
    parts = {name: [tensor] for name, tensor in placed.items()}
    return replace(blueprint, parts=parts, from_config=tuple(kept))
