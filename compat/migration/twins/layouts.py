"""A twin's layers, and the form in which the old framework saved the tensors of each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from torch import nn

from compat.model.tensors import Tensor, derived

Shape = tuple[int, ...]
_WHY = "TensorFlow's layout"


@dataclass(frozen=True, eq=False)
class Place:
    """A slot for one saved tensor, which may fill several of the twin's tensors."""

    saved_shape: Shape
    #: By each of the twin's names, how to make that tensor from the saved one.
    makers: dict[str, Callable[[Tensor], Tensor]]
    is_buffer: bool = False

    @property
    def name(self) -> str:
        return next(iter(self.makers))


@dataclass(frozen=True, eq=False)
class TwinLayer:
    """The tensors that one submodule holds itself, in the order in which they were saved."""

    name: str
    places: list[Place]


def _as_it_is(tensor: Tensor) -> Tensor:
    return tensor


def _moved(move: Callable[[np.ndarray], np.ndarray]) -> Callable[[Tensor], Tensor]:
    return lambda tensor: tensor.moved(move, _WHY)


def _kernel(name: str, shape: Shape) -> Place:
    """Return the place of a kernel: (..., inputs, outputs) in TensorFlow, the reverse in torch."""
    axes = (len(shape) - 1, len(shape) - 2, *range(len(shape) - 2))
    return Place((*shape[2:], shape[1], shape[0]), {name: _moved(lambda it: it.transpose(axes))})


def _gru_gates(array: np.ndarray) -> np.ndarray:
    """Swap a GRU's first two gates, since Keras has update before reset."""
    update, reset, new = np.split(array, 3, axis=-1)
    return np.concatenate([reset, update, new], axis=-1)


def _recurrent(module: nn.Module, name: str, shape: Shape) -> Iterator[Place]:
    is_gru, other = isinstance(module, nn.GRU | nn.GRUCell), name.replace("bias_ih", "bias_hh")
    if len(shape) == 2 and is_gru:
        yield Place(shape[::-1], {name: _moved(lambda it: _gru_gates(it).T)})
    elif len(shape) == 2:
        yield _kernel(name, shape)
    elif other != name and is_gru:
        first, second = _moved(lambda it: _gru_gates(it[0])), _moved(lambda it: _gru_gates(it[1]))
        yield Place((2, *shape), {name: first, other: second})
    elif other != name:
        zeros = derived(np.zeros(shape), [], "Keras has one bias where torch adds two")
        yield Place(shape, {name: _as_it_is, other: lambda _: zeros})


def _places(module: nn.Module, prefix: str, *, from_tensorflow: bool) -> Iterator[Place]:
    has_kernel = isinstance(module, nn.Linear | nn.modules.conv._ConvNd)
    parameters = dict(module.named_parameters(recurse=False))
    for leaf, tensor in module.state_dict().items():
        name, shape = prefix + leaf, tuple(tensor.shape)
        if "." in leaf or (from_tensorflow and leaf == "num_batches_tracked"):
            continue
        if from_tensorflow and isinstance(module, nn.RNNBase | nn.RNNCellBase):
            yield from _recurrent(module, name, shape)
        elif from_tensorflow and has_kernel and len(shape) > 1:
            yield _kernel(name, shape)
        else:
            yield Place(shape, {name: _as_it_is}, is_buffer=leaf not in parameters)


def layers_of(twin: nn.Module, *, from_tensorflow: bool) -> list[TwinLayer]:
    """List a twin's layers in the order in which it made them. A shared one is listed once."""
    layers = []
    for name, module in twin.named_modules():
        places = list(_places(module, name and f"{name}.", from_tensorflow=from_tensorflow))
        if isinstance(next(module.children(), None), nn.Module):  # Its own are no layer together.
            layers += [TwinLayer(place.name, [place]) for place in places]
        elif places:
            layers.append(TwinLayer(name, places))
    return layers
