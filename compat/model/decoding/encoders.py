"""The old API's dense, convolutional and branched networks, up to their last hidden layer."""

from __future__ import annotations

import re
from dataclasses import dataclass

from compat.model.decoding import inputs
from compat.model.decoding.convolutions import conv_filters, convolutions
from compat.model.decoding.layers import activation, dense_stack, pairs
from compat.model.errors import MisfitError, UnsavedWeightsError
from compat.model.facts import Facts
from compat.model.network import (
    Activation,
    Branch,
    BranchedEncoder,
    Encoder,
    ImageEncoder,
    VectorEncoder,
)
from compat.model.policy_model import Leaf, Place
from compat.model.tensors import Tensor, listing
from compat.releases.quirks import Quirk
from compat.spaces import leaves


@dataclass(frozen=True)
class Model:
    """A view of one ModelV2 of a policy: its tensors, by prefix, and its section of the config."""

    facts: Facts
    leaves: tuple[Leaf, ...]
    prefix: str = ""  #: of its tensors' names
    section: str = "model"  #: the dict that holds its settings

    def layers(self, name: str) -> list[Tensor]:
        return self.facts.layers(self.prefix + name)

    def has(self, name: str) -> bool:
        return any(it.startswith(self.prefix + name) for it in self.facts.tensors)

    def setting(self, key: str) -> object:
        return self.facts.settings.get(f"{self.section}.{key}")

    def activation(self, kind: str) -> Activation:
        default = "tanh" if kind == "fcnet" else "relu"
        return activation(self.facts, f"{self.section}.{kind}_activation", default)

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The shape that the network sees, which is smaller than the env's if Ray resized it."""
        space = self.facts.policy.network_observation_space or self.leaves[0].space
        return tuple(space.shape or ())


def decode_encoder(model: Model) -> Encoder:
    if model.has("post_fc_stack.") or model.has("logits_layer.") or model.has("cnn_"):
        return _branched(model)
    if tensors := model.layers("_convs"):
        return image(model, tensors, model.image_shape, ends_hidden=not model.layers("_logits"))
    return vector(model, model.layers("_hidden_layers"))


def vector(model: Model, tensors: list[Tensor]) -> VectorEncoder:
    """Decode a FullyConnectedNetwork.

    Its `post_fcnet_hiddens` use the earlier layers' activation.
    """
    if not tensors:
        return VectorEncoder(())
    kind = "post_fcnet" if model.setting("fcnet_hiddens") in ([], ()) else "fcnet"
    return VectorEncoder(dense_stack(tensors, model.activation(kind)))


def image(
    model: Model, tensors: list[Tensor], shape: tuple[int, ...], *, ends_hidden: bool = True
) -> ImageEncoder:
    """Decode a VisionNetwork. Its last convolution has no padding, and dense layers may follow."""
    facts = model.facts
    if len(shape) != 3:
        raise MisfitError(f"The weights are of convolutions, but the observations are {shape}.")
    found = pairs(tensors)
    layers = [it for it in found if it[0].value.ndim == 4]
    filters = conv_filters(tensors, facts.settings.decide(f"{model.section}.conv_filters"), shape)
    filters = [layer[:3] for layer in filters]
    filters[-1].append("valid")
    stack = convolutions(
        layers, filters, shape, model.activation("conv"), crops=not facts.is_tensorflow
    )
    rest = [it for layer in found[len(layers) :] for it in layer if it is not None]
    after = model.activation("post_fcnet") if rest else Activation.LINEAR
    # Before its output layer, torch's leaves the last of these without an activation.
    last = None if ends_hidden or facts.is_tensorflow else Activation.LINEAR
    height, width, channels = shape
    return ImageEncoder((height, width, channels), stack, False, dense_stack(rest, after, last))


def _columns(model: Model) -> dict[Place, tuple[int, int]]:
    """Return the input columns that a ComplexInputNetwork reads for each leaf."""
    widths = {leaf.place: leaf.width for leaf in model.leaves}
    is_packed = inputs.preprocesses(model.facts)
    spans, start = {}, 0
    for place in leaves(model.facts.observation_space, sort=not is_packed):
        spans[place] = (start, start + widths[place])
        start += widths[place]
    return spans


def _branched(model: Model) -> BranchedEncoder:
    """Decode a ComplexInputNetwork, which has a branch for each leaf, by sorted keys."""
    spans, branches = _columns(model), []
    for number, (place, space) in enumerate(
        leaves(model.facts.observation_space, sort=True).items()
    ):
        encoder: VectorEncoder | ImageEncoder
        if len(space.shape or ()) == 3:
            encoder = image(model, _branch(model, f"cnn_{number}._convs"), space.shape or ())
        else:
            encoder = _vector_branch(model, number)
        branches.append(Branch(*spans[place], encoder))
    tensors = model.layers("post_fc_stack._hidden_layers")
    after = model.activation("post_fcnet") if tensors else Activation.LINEAR
    return BranchedEncoder(tuple(branches), dense_stack(tensors, after))


def _branch(model: Model, name: str) -> list[Tensor]:
    if tensors := model.layers(name):
        return tensors
    raise _never_saved(model, "its images")


def _vector_branch(model: Model, number: int) -> VectorEncoder:
    for kind in ("one_hot", "flatten"):
        if tensors := model.layers(f"{kind}_{number}._hidden_layers"):
            return VectorEncoder(dense_stack(tensors, model.activation("fcnet")))
    is_bare = model.facts.has(Quirk.BARE_VECTOR_BRANCHES) or not model.setting("fcnet_hiddens")
    if is_bare or any(re.search(r"(one_hot|flatten)[._]\d", it) for it in model.facts.tensors):
        return VectorEncoder(())
    raise _never_saved(model, "its vectors")


def _never_saved(model: Model, what: str) -> UnsavedWeightsError:
    return UnsavedWeightsError(
        f"Ray {model.facts.run.ray} never saved the sub-networks of its ComplexInputNetwork. The "
        f"checkpoint holds {listing(model.facts.tensors)}, and nothing of the layers for {what}, "
        "so not even that release can restore this policy."
    )
