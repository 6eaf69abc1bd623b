"""A policy model's convolutions as the installed Ray's `conv_filters`."""

from __future__ import annotations

from typing import Any

from compat.migration.errors import NotExactError
from compat.model.decoding.convolutions import NO_PADDING, output_size, same_padding
from compat.model.network import Convolution, ImageEncoder


def conv_filters(encoder: ImageEncoder) -> list[list[Any]]:
    """Return each layer's `[channels, kernel, stride]`, plus "valid" if it is not padded."""
    size, filters = encoder.shape[:2], []
    for layer in encoder.convolutions:
        if not isinstance(layer, Convolution):
            raise NotExactError("Ray's default networks do not normalize between convolutions")
        channels, _, *kernel = layer.weight.value.shape
        stride = layer.stride[0] if layer.stride[0] == layer.stride[1] else list(layer.stride)
        filters.append([channels, kernel, stride])
        if layer.padding != same_padding(size, tuple(kernel), layer.stride):
            if layer.padding != NO_PADDING:
                raise NotExactError("torch pads its images otherwise")
            filters[-1].append("valid")
        size = output_size(size, layer)
    return filters
