"""TensorFlow's named variables, gathered into the Keras layers that owned them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from compat.errors import RefusedError
from compat.model.tensors import Tensor, Tensors, derived, listing

#: The names that RLlib gives its layers. Keras numbers each further layer of one name.
_NUMBERED = re.compile(
    r"(conv\d+|(?:fc|fc_value|conv_value|post_fcnet|action|\w*hidden|\w+_net|LayerNorm)_\d+?"
    r"|[A-Za-z_]+?)(?:_\d+)?"
)
#: A noisy layer's variables carry the layer's name, and then one of these.
_NOISY = {"fc_w": "kernel", "fc_b": "bias", "sigma_w": "sigma_w", "sigma_b": "sigma_b"}
_TORCH_LEAVES = {"kernel": "weight", "gamma": "weight", "beta": "bias"}
_LSTM_LEAVES = {"kernel": "weight_ih_l0", "recurrent_kernel": "weight_hh_l0", "bias": "bias_ih_l0"}
_LAYOUT = "TensorFlow's layout"


@dataclass
class KerasLayer:
    """The saved variables of one Keras layer."""

    #: Without its scope, and without the number that Keras adds to a repeated name.
    name: str
    variables: Tensors = field(default_factory=dict)

    def is_named(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, self.name))

    def as_torch(self, home: str) -> Tensors:
        """Return the variables under the names and layout of the torch submodule `home`."""
        if self.name == "lstm":
            return self._lstm(home)
        return {
            f"{home}.{_TORCH_LEAVES.get(leaf, leaf)}": kernel(it) if leaf == "kernel" else it
            for leaf, it in self.variables.items()
        }

    def _lstm(self, home: str) -> Tensors:
        """Convert an LSTM.

        Keras and torch order the four gates alike, but torch has a second bias.
        """
        if set(self.variables) != set(_LSTM_LEAVES):
            raise unknown([self])
        result = {
            f"{home}.{_LSTM_LEAVES[leaf]}": it if leaf == "bias" else kernel(it)
            for leaf, it in self.variables.items()
        }
        zeros = np.zeros_like(self.variables["bias"].value)
        why = "Keras has one LSTM bias, so the second is zero"
        return result | {f"{home}.bias_hh_l0": derived(zeros, [], why)}


def kernel(tensor: Tensor) -> Tensor:
    """Transpose a dense or convolutional kernel to torch's layout."""
    return tensor.moved(lambda it: it.transpose(3, 2, 0, 1) if it.ndim == 4 else it.T, _LAYOUT)


def keras_layers(tensors: Tensors) -> list[KerasLayer]:
    """Group variables into layers, in their saved order. A whole GTrXL is one layer, `gtrxl`."""
    found: dict[str, KerasLayer] = {}
    for name, tensor in tensors.items():
        path, leaf = _split(name.removesuffix(":0"))
        layer = path.rpartition("/")[2]
        if match := _NUMBERED.fullmatch(layer):
            layer = match[1]
        found.setdefault(path, KerasLayer(layer)).variables[leaf] = tensor
    return list(found.values())


def _split(name: str) -> tuple[str, str]:
    """Split a variable's name into its layer's path and its name within the layer."""
    scope, _, leaf = name.rpartition("/")
    if re.search(r"(^|/)((mha|pos_wise_mlp)_\d+(_\d+)?/|Variable(_\d+)?$)", name):
        return "gtrxl", name
    if re.fullmatch(r"log_(std|alpha)(_\d+)?", leaf):
        return name, "value"
    if noisy := re.fullmatch(rf"(\w+)_({'|'.join(_NOISY)})(_\d+)?", leaf):
        return f"{scope}/{noisy[1]}", _NOISY[noisy[2]]
    return re.sub(r"/lstm_cell(_\d+)?$", "", scope), leaf


def unknown(layers: Iterable[KerasLayer]) -> RefusedError:
    """Return the error for layers that belong to none of RLlib's networks."""
    names = [name for it in layers for tensor in it.variables.values() for name in tensor.sources]
    return RefusedError(
        f"The TensorFlow variables {listing(names)} are not those of any of RLlib's own networks, "
        "so it is not known what they compute."
    )
