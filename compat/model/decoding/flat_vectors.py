"""Splitting the single vector in which ES and ARS saved their weights into a network's tensors.

The vector shows nothing but its size, so the config and the spaces give every shape.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from compat.errors import RefusedError
from compat.model.decoding.keras_lists import dense_towers, image_towers, keras_order
from compat.model.errors import MisfitError
from compat.model.tensors import Tensor, Tensors
from compat.releases.quirks import Quirk
from compat.spaces import leaves

if TYPE_CHECKING:
    from compat.model.facts import Facts

#: A weight's shape in torch's layout: outputs, inputs, and a convolution's kernel.
Shape = tuple[int, ...]
#: RLlib's `conv_filters` by image size, less their strides, for a config that gives none.
_DEFAULT_FILTERS: dict[Shape, list[list[Any]]] = {
    (84, 84): [[16, 8], [32, 4], [256, 11]],
    (42, 42): [[16, 4], [32, 4], [256, 11]],
}


def split(vector: Tensor, facts: Facts) -> Tensors:
    """Cut the vector into tensors, with the names and layout of the framework that saved it."""
    for key in ("use_lstm", "use_attention", "free_log_std", "no_final_linear"):
        if facts.settings.get(f"model.{key}"):
            raise RefusedError(f"How {facts.run.algorithm} saved a model with {key} is not known.")
    shape = tuple(facts.observation_space.shape or ())
    is_image = len(shape) == 3
    policy, critic = _image_shapes(facts, shape) if is_image else _dense_shapes(facts)
    framework = facts.flat_vector_framework
    if framework == "torch":
        shapes = _torch_shapes(policy, critic, is_shared=_is_shared(facts))
    else:
        shapes = _tensorflow_shapes(facts, policy, critic, is_eager=framework != "tf")
    size = sum(map(math.prod, shapes.values()))
    if size != vector.value.size:
        raise MisfitError(
            f"{facts.run.algorithm} saved one vector of {vector.value.size} weights, but the "
            f"network that the config and the spaces describe has {size}. Give the run's own with "
            "--config and --spaces."
        )
    tensors, start = {}, 0
    for name, part in shapes.items():
        tensors[name] = vector.moved(partial(_cut, start, part), "cut from the one saved vector")
        start += math.prod(part)
    return dict(sorted(tensors.items(), key=_layer_order)) if framework == "torch" else tensors


def _cut(start: int, shape: Shape, vector: np.ndarray) -> np.ndarray:
    return vector[start : start + math.prod(shape)].reshape(shape)


def _is_shared(facts: Facts) -> bool:
    return bool(facts.settings.get("model.vf_share_layers", True))


def _outputs(facts: Facts) -> int:
    """Count the network's outputs. Only a Box inside a Dict or Tuple also has log deviations."""
    total = 0
    for place, leaf in leaves(facts.action_space).items():
        size = spaces.flatdim(leaf)
        if not isinstance(leaf, spaces.Box):
            total += size
        elif np.dtype(leaf.dtype).name.startswith("int") and facts.has(Quirk.CHOOSES_INTEGERS):
            total += size * (int(leaf.high.max()) - int(leaf.low.min()) + 1)
        else:
            total += 2 * size if place else size
    return total


def _hiddens(facts: Facts, key: str) -> list[int]:
    """Return the layer sizes in a model setting, or [] in a release that lacks the setting."""
    name = f"model.{key}"
    return list(facts.settings.decide(name) or ()) if name in facts.settings else []


def _chain(widths: list[int]) -> list[Shape]:
    return list(zip(widths[1:], widths, strict=False))


def _dense_shapes(facts: Facts) -> tuple[list[Shape], list[Shape]]:
    """Return the weight shapes of the policy, and those of a separate value branch."""
    inputs = 0
    for leaf in leaves(facts.observation_space).values():
        is_raw = isinstance(leaf, spaces.MultiDiscrete) and facts.has(Quirk.DISCRETE_AS_NUMBERS)
        inputs += math.prod(leaf.shape or ()) if is_raw else spaces.flatdim(leaf)
    widths = [inputs, *_hiddens(facts, "fcnet_hiddens"), *_hiddens(facts, "post_fcnet_hiddens")]
    return _chain([*widths, _outputs(facts)]), _chain([*widths, 1])


def _image_shapes(facts: Facts, image: Shape) -> tuple[list[Shape], list[Shape]]:
    filters = facts.settings.decide("model.conv_filters") or _DEFAULT_FILTERS.get(image[:2])
    if not filters:
        raise MisfitError(
            f"No conv_filters are known for images of {image}. Give the run's config with --config."
        )
    if facts.settings.get("model.post_fcnet_hiddens"):
        raise RefusedError(
            f"How {facts.run.algorithm} saved post_fcnet_hiddens after convolutions is not known."
        )
    stack: list[Shape] = []
    channels = image[2]
    for outputs, kernel, *_ in filters:
        stack.append((outputs, channels, *map(int, np.broadcast_to(kernel, 2))))
        channels = outputs
    return [*stack, (_outputs(facts), channels, 1, 1)], [*stack, (1, channels, 1, 1)]


def _torch_shapes(policy: list[Shape], critic: list[Shape], *, is_shared: bool) -> dict[str, Shape]:
    """Return the shapes in torch's vector, which holds the whole state dict sorted by key."""
    is_image = len(policy[0]) == 4
    home = "_convs" if is_image else "_hidden_layers"
    weights = {f"{home}.{index}": shape for index, shape in enumerate(policy[:-1])}
    weights["_logits"] = policy[-1]
    separate = [] if is_shared else critic if is_image else critic[:-1]
    weights |= {f"_value_branch_separate.{index}": shape for index, shape in enumerate(separate)}
    if is_shared or not is_image:
        weights["_value_branch"] = critic[-1][:2]
    shapes: dict[str, Shape] = {}
    for name, shape in weights.items():
        shapes |= {f"{name}._model.0.weight": shape, f"{name}._model.0.bias": shape[:1]}
    return dict(sorted(shapes.items()))


def _layer_order(item: tuple[str, Tensor]) -> tuple[str, int, bool]:
    """The sort key of a state dict: by layer number, with a weight before its bias."""
    home, number, *_, leaf = item[0].split(".")
    return home, int(number) if number.isdigit() else 0, leaf == "bias"


def _tensorflow_shapes(
    facts: Facts, policy: list[Shape], critic: list[Shape], *, is_eager: bool
) -> dict[str, Shape]:
    """Return the shapes in TensorFlow's vector. Only eager mode saved the value layers too."""
    depth, is_image = len(policy) - 1, len(policy[0]) == 4
    names, values = image_towers(depth, 0, "linear") if is_image else dense_towers(depth, "linear")
    weights = dict(zip([*names, *values], [*policy, *critic], strict=False))
    weights["value_out"] = critic[-1][:2]
    shapes: dict[str, Shape] = {}
    for name in keras_order(names, values, _is_shared(facts)) if is_eager else names:
        outputs, inputs, *kernel = weights[name]
        shapes |= {f"{name}/kernel": (*kernel, inputs, outputs), f"{name}/bias": (outputs,)}
    return shapes
