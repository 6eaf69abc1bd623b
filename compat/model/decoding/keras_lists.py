"""Names for the bare lists of arrays that eager TensorFlow (tf2) saved.

A list is in the order in which Keras lists a model's layers. Each of RLlib's networks is tried
against the shapes, and the config is asked only where more than one fits.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import gymnasium as gym
import numpy as np

from compat.configs.rules import setting_name
from compat.errors import RefusedError
from compat.model.errors import MisfitError, UnsavedWeightsError
from compat.model.tensors import Tensor, Tensors
from compat.releases.algorithms import Family
from compat.releases.quirks import Quirk
from compat.spaces import leaves

if TYPE_CHECKING:
    from compat.model.facts import Facts

#: How a network ends: in linear outputs, in one more hidden layer, or without a layer of outputs.
Ending = Literal["linear", "hidden", "none"]
#: For each kind of layer, what follows its name in each variable's, and that variable's axes.
_DENSE = {"/kernel": 2, "/bias": 1}
_CONVOLUTION = {"/kernel": 4, "/bias": 1}
_NORM = {"/gamma": 1, "/beta": 1}
_LSTM = {"/kernel": 2, "/recurrent_kernel": 2, "/bias": 1}
_NOISY = {"_sigma_w": 2, "_sigma_b": 1, "_fc_w": 2, "_fc_b": 1}
#: A place in a tower for a layer without weights, such as a flatten.
_WEIGHTLESS = ""


@dataclass(frozen=True)
class _Layer:
    path: str
    variables: Mapping[str, int]
    #: The layer whose outputs it takes. Layers that read the same thing are equally wide.
    reads: str | None = None


@dataclass(frozen=True)
class _Layout:
    """A candidate network: the layers that the list of arrays may begin with."""

    layers: tuple[_Layer, ...] = ()
    #: What the config would say: for some settings, their summed lengths or whether they are on.
    claims: Mapping[tuple[str, ...], int] = field(default_factory=dict)
    #: What the next layer reads.
    output: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(layer.path + leaf for layer in self.layers for leaf in layer.variables)

    def claiming(self, *settings: str, count: int) -> _Layout:
        """Return a copy that is valid only if these settings add up to `count` in the config."""
        return replace(self, claims={**self.claims, settings: count})

    def followed_by(self, names: Iterable[str], variables: Mapping[str, int] = _DENSE) -> _Layout:
        """Return a copy with more layers, each of which reads the one before."""
        layers, output = list(self.layers), self.output
        for name in names:
            kind = _NORM if name == "layer_normalization" else variables
            layers.append(_Layer(f"{len(layers)}/{name}", kind, output))
            output = layers[-1].path
        return replace(self, layers=tuple(layers), output=output)

    def reading(self, output: str | None) -> _Layout:
        """Return a copy whose next layer reads `output`."""
        return replace(self, output=output)


def named(stack: list[Tensor], facts: Facts) -> Tensors:
    """Give a list the names that graph mode would have saved."""
    if facts.settings.get("model.use_attention"):
        raise UnsavedWeightsError(
            "With framework tf2, Ray saved only one of each attention layer's unnamed variables, "
            "so not even that release can restore this policy."
        )
    fitting = {
        it.names: it for it in _Search(facts, stack).layouts() if _is_whole(it, stack, facts)
    }
    found = _as_configured(list(fitting.values()), facts)
    if len(found) != 1:
        how_many = "more than one" if found else "none"
        raise MisfitError(
            f"TensorFlow saved {len(stack)} arrays without names, and {how_many} of RLlib's "
            "networks fits them and the config. Give the run's own config with --config. A custom "
            "TensorFlow model cannot be rebuilt."
        )
    names = found[0].names
    rest = [f"{number}/curiosity/array" for number in range(len(names), len(stack))]
    return dict(zip([*names, *rest], stack, strict=True))


def branches(space: gym.Space[Any], bare_vectors: bool) -> list[str]:
    """Name the sub-networks of a `ComplexInputNetwork`, in the order in which they were saved."""
    kinds: dict[str, list[int]] = {"cnn": [], "one_hot": [], "flatten": []}
    for index, leaf in enumerate(leaves(space, sort=True).values()):
        if len(leaf.shape or ()) == 3:
            kinds["cnn"].append(index)
        elif not bare_vectors:
            discrete = isinstance(leaf, gym.spaces.Discrete | gym.spaces.MultiDiscrete)
            kinds["one_hot" if discrete else "flatten"].append(index)
    return [f"{kind}_{index}" for kind, indexes in kinds.items() for index in indexes]


def _is_whole(layout: _Layout, stack: list[Tensor], facts: Facts) -> bool:
    """Whether a layout explains the whole list, apart from Curiosity's networks at its end."""
    if "Curiosity" in str(facts.settings.get("exploration_config.type")):
        return len(layout.names) < len(stack) and _fits(layout, stack)
    return len(layout.names) == len(stack) and _fits(layout, stack)


def _fits(layout: _Layout, stack: list[Tensor]) -> bool:
    """Whether the list begins with this layout's layers, and their widths connect."""
    shapes = iter(tensor.value.shape for tensor in stack)
    widths: dict[str, int] = {}
    for layer in layout.layers:
        own = [next(shapes, None) for _ in layer.variables]
        found = [shape for shape in own if shape is not None]
        if [len(shape) for shape in found] != list(layer.variables.values()):
            return False
        if not found[0]:
            continue
        inputs, outputs = found[0][-2:][0], found[0][-1]
        if layer.reads and widths.setdefault(layer.reads, inputs) != inputs:
            return False
        is_value = layer.path.endswith(("value_out", "values"))
        if any(shape[-1] != outputs for shape in found) or (is_value and outputs != 1):
            return False
        widths[layer.path] = found[1][0] if layer.variables is _LSTM else outputs
    return True


def _as_configured(layouts: list[_Layout], facts: Facts) -> list[_Layout]:
    """Keep the layouts that agree with the config on each setting in which they differ."""
    for settings in dict.fromkeys(key for it in layouts for key in it.claims):
        if len({it.claims[settings] for it in layouts if settings in it.claims}) > 1:
            values = [facts.settings.decide(name, _inherited(name, facts)) for name in settings]
            stated = sum(len(it) if isinstance(it, Sequence) else bool(it) for it in values)
            layouts = [it for it in layouts if it.claims.get(settings, stated) == stated]
    return layouts


def _inherited(name: str, facts: Facts) -> Any:
    """Return the fallback of a setting: SAC's networks inherit `vf_share_layers` from `model`."""
    return facts.settings.get("model.vf_share_layers") if name.endswith("share_layers") else None


@dataclass(frozen=True)
class _Search:
    """Lists the candidate layouts. Each method extends a layout in every way that still fits."""

    facts: Facts
    stack: list[Tensor]

    def layouts(self) -> Iterator[_Layout]:
        family, seen = self.facts.family, self.facts.observation_space
        if family is Family.Q_LEARNING:
            return self._q_network()
        if family is Family.DETERMINISTIC_ACTOR:
            return self._deterministic_actor()
        if family is Family.SOFT_ACTOR:
            return self._soft_actor()
        ending: Ending = "hidden" if self.facts.settings.get("model.no_final_linear") else "linear"
        return self._model(_Layout(), "model", seen, ending)

    @property
    def _depths(self) -> range:
        return range(len(self.stack) // 2 + 1)

    def _fitting(self, layouts: Iterable[_Layout]) -> Iterator[_Layout]:
        return (it for it in layouts if _fits(it, self.stack))

    def _model(
        self, start: _Layout, section: str, seen: gym.Space[Any], ending: Ending
    ) -> Iterator[_Layout]:
        """One ModelV2, bare or inside an LSTM."""
        bare = start.claiming(f"{section}.use_lstm", count=False)
        yield from self._plain(bare, section, seen, ending)
        for layout in self._branched(bare, section, seen):
            with_value = layout.followed_by(["logits"]).reading(layout.output)
            logits = with_value.layers[-1].path
            yield from self._fitting([with_value.followed_by(["value_out"]).reading(logits)])
        wrapped = start.claiming(f"{section}.use_lstm", count=True)
        for layout in (
            *self._plain(wrapped, section, seen, "none"),
            *self._branched(wrapped, section, seen),
        ):
            cell = layout.reading(None).followed_by(["lstm"], _LSTM)
            logits_layout = cell.followed_by(["logits"])
            whole = logits_layout.reading(cell.output).followed_by(["values"])
            yield from self._fitting([whole.reading(logits_layout.output)])

    def _plain(
        self, start: _Layout, section: str, seen: gym.Space[Any], ending: Ending
    ) -> Iterator[_Layout]:
        """A dense or convolutional network."""
        hiddens, post = f"{section}.fcnet_hiddens", f"{section}.post_fcnet_hiddens"
        for shared in (True, False):
            base = start.claiming(f"{section}.vf_share_layers", count=shared)
            for depth in self._depths:
                if len(seen.shape or ()) == 3:
                    for dense in self._depths if depth else ():
                        towers = image_towers(depth, dense, ending)
                        layout = base.claiming(post, count=dense)
                        yield from self._fitting([_with_towers(layout, *towers, shared)])
                    continue
                policy, critic = dense_towers(depth, ending)
                layout = base.claiming(hiddens, post, count=depth)
                yield from self._fitting([_with_towers(layout, policy, critic, shared)])
                if ending != "none":
                    free = layout.reading(None).followed_by(["log_std"], {"": 1})
                    joined = [*policy, _WEIGHTLESS]
                    yield from self._fitting([_with_towers(free, joined, critic, shared)])

    def _branched(self, start: _Layout, section: str, seen: gym.Space[Any]) -> list[_Layout]:
        """A `ComplexInputNetwork`, up to its output layers. Each part has its own value layers."""
        if isinstance(seen, gym.spaces.Box) and len(seen.shape) in (1, 3):
            return []
        layouts = [start]
        for branch in [*branches(seen, self.facts.has(Quirk.BARE_VECTOR_BRANCHES)), "post"]:
            is_image = branch.startswith("cnn")
            key = "post_fcnet_hiddens" if branch == "post" else "fcnet_hiddens"
            setting, longer = f"{section}.{key}", []
            for layout in layouts:
                for depth in self._depths[is_image:]:
                    if is_image:
                        longer.append(_with_towers(layout, *image_towers(depth, 0, "none"), False))
                    elif layout.claims.get((setting,), depth) == depth:
                        claimed = layout.claiming(setting, count=depth)
                        longer.append(_with_towers(claimed, *dense_towers(depth, "none"), False))
            layouts = list(self._fitting(longer))
        return layouts

    def _q_network(self) -> Iterator[_Layout]:
        seen = self.facts.observation_space
        for model in self._model(_Layout(), "model", seen, "linear"):
            yield from _q_heads(model, 0)
        for model in self._model(_Layout(), "model", seen, "hidden"):
            for depth in self._depths[1:]:
                yield from _q_heads(model, depth)

    def _deterministic_actor(self) -> Iterator[_Layout]:
        setting, seen = "use_state_preprocessor", self.facts.observation_space
        preprocessors = self._model(
            _Layout().claiming(setting, count=True), "model", seen, "hidden"
        )
        for model in (_Layout().claiming(setting, count=False), *preprocessors):
            for depth in self._depths:
                plain = [f"actor_hidden_{i}" for i in range(depth)]
                claimed = model.claiming(setting_name("actor_hiddens"), count=depth)
                actors = [
                    claimed.followed_by([*names, *["actor_out"] * bool(depth)])
                    for names in (plain, _normalized(plain))
                ]
                for actor in self._fitting(actors):
                    yield from self._plain_critics(actor, setting_name("critic_hiddens"))

    def _plain_critics(self, start: _Layout, setting: str) -> Iterator[_Layout]:
        for depth in self._depths:
            names = [*(f"q_hidden_{i}" for i in range(depth)), "q_out"]
            one = start.claiming(setting, count=depth).reading(None).followed_by(names)
            yield one.claiming("twin_q", count=False)
            twin = one.reading(None).followed_by(f"twin_{name}" for name in names)
            yield twin.claiming("twin_q", count=True)

    def _soft_actor(self) -> Iterator[_Layout]:
        is_early = self.facts.has(Quirk.SAC_SHARES_ONE_MODEL)
        for layout in self._early_soft_actor() if is_early else self._three_models():
            yield layout.reading(None).followed_by(["log_alpha"], {"": 0})

    def _early_soft_actor(self) -> Iterator[_Layout]:
        seen = self.facts.observation_space
        for model in (
            *self._plain(_Layout(), "model", seen, "none"),
            *self._plain(_Layout(), "model", seen, "linear"),
        ):
            for depth in self._depths:
                names = [*(f"action_{i + 1}" for i in range(depth)), "action_out"]
                actor = model.claiming("policy_model_config.fcnet_hiddens", count=depth)
                for layout in self._fitting([actor.followed_by(names)]):
                    yield from self._plain_critics(layout, "q_model_config.fcnet_hiddens")

    def _three_models(self) -> Iterator[_Layout]:
        seen, acts = self.facts.observation_space, self.facts.action_space
        judged = seen
        if isinstance(acts, gym.spaces.Box) and len(seen.shape or ()) != 1:
            judged = gym.spaces.Tuple([seen, acts])
        for actor in self._model(_Layout(), "policy_model_config", seen, "linear"):
            for one in self._model(actor, "q_model_config", judged, "linear"):
                yield one.claiming("twin_q", count=False)
                for twin in self._model(one, "q_model_config", judged, "linear"):
                    if twin.claims == one.claims:
                        yield twin.claiming("twin_q", count=True)


def _q_heads(model: _Layout, depth: int) -> Iterator[_Layout]:
    """Yield the layouts of DQN's two heads, with plain, normalized or noisy layers."""
    hidden, dense = [f"hidden_{i}" for i in range(depth)], ["dense"] * depth
    last = ["dense"] * bool(depth)
    noisy = [*hidden, "output"]
    model = model.claiming("hiddens", count=depth)
    for advantage, value, variables in (
        ([*hidden, *last], [*dense, "dense"], _DENSE),
        ([*_normalized(dense), *last], [*_normalized(dense), "dense"], _DENSE),
        (noisy, [f"dueling_{name}" for name in noisy], _NOISY),
    ):
        layout = model.claiming("noisy", count=variables is _NOISY)
        layout = layout.followed_by(advantage, variables)
        yield layout.claiming("dueling", count=False)
        layout = layout.reading(model.output).followed_by(value, variables)
        yield layout.claiming("dueling", count=True)


def _normalized(names: list[str]) -> list[str]:
    return [it for name in names for it in (name, "layer_normalization")]


def dense_towers(depth: int, ending: Ending) -> tuple[list[str], list[str]]:
    """Return the layer names of a dense network, and those of its separate value branch."""
    numbers = range(1, depth + 1)
    policy = [f"fc_{it}" for it in (numbers[:-1] if ending == "hidden" else numbers)]
    critic = [*(f"fc_value_{it}" for it in numbers), "value_out"]
    return policy + ["fc_out"] * (ending != "none"), critic


def image_towers(depth: int, dense: int, ending: Ending) -> tuple[list[str], list[str]]:
    """Like `dense_towers`, for `depth` convolutions followed by `dense` dense layers."""
    numbers = range(1, depth + 1)
    policy = [f"conv{it}" for it in (numbers[:-1] if ending == "hidden" else numbers)]
    policy.append(_WEIGHTLESS if ending == "none" else "conv_out")
    policy += [f"post_fcnet_{it + (ending == 'linear')}" for it in range(dense)]
    return policy, [*(f"conv_value_{it}" for it in numbers), "conv_value_out", _WEIGHTLESS]


def keras_order(policy: list[str], critic: list[str], shared: bool) -> list[str]:
    """Order layers as Keras lists them: furthest from an output first, with ties by output."""
    if shared:
        return [*filter(None, policy), "value_out"]
    ranked = [
        (position - len(tower), number, name)
        for number, tower in enumerate((policy, critic))
        for position, name in enumerate(tower)
    ]
    return [name for *_, name in sorted(ranked) if name != _WEIGHTLESS]


def _with_towers(start: _Layout, policy: list[str], critic: list[str], shared: bool) -> _Layout:
    """Append a policy tower and a value tower to a layout.

    A shared value output may read either of the last two layers, so its width is not checked.
    """
    scope = len(start.layers)
    reads: dict[str, str | None] = {}
    output = None
    for tower in ([] if shared else critic, policy):
        output = f"{scope}/inputs"
        for name in tower:
            reads[name], output = output, f"{scope}/{name}" if name else None
    layers = [
        _Layer(f"{scope}/{name}", _CONVOLUTION if "conv" in name else _DENSE, reads.get(name))
        for name in keras_order(policy, critic, shared)
    ]
    return replace(start, layers=(*start.layers, *layers), output=output)


def module_to_torch(tensors: Tensors, settings: Mapping[str, Any]) -> Tensors:
    """Name the arrays of a dense actor-critic RLModule: its encoders, then its two heads."""
    stack = list(tensors.values())
    head = 2 * (len(settings.get("model_config.head_fcnet_hiddens") or ()) + 1)
    shared = settings.get("model_config.vf_share_layers")
    encoders = (
        ["encoder.encoder"] if shared else ["encoder.actor_encoder", "encoder.critic_encoder"]
    )
    sizes = dict.fromkeys(encoders, (len(stack) - 2 * head) // len(encoders))
    sizes |= {"pi": head, "vf": head}
    if [tensor.value.ndim for tensor in stack] != [2, 1] * (sum(sizes.values()) // 2):
        raise RefusedError(
            "Of TensorFlow's RLModules, only the default dense one without free_log_std can be "
            "rebuilt. The saved arrays have no names, and these are not its arrays."
        )
    result = {}
    for prefix, size in sizes.items():
        for index in range(size // 2):
            kernel = stack.pop(0).moved(np.transpose, "TensorFlow's layout")
            result[f"{prefix}.net.{index}.weight"] = kernel
            result[f"{prefix}.net.{index}.bias"] = stack.pop(0)
    return result
