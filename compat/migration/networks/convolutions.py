"""The geometry of a convolutional network, which its weights do not show."""

from __future__ import annotations

from typing import Any

import numpy as np

from compat.errors import RefusedError
from compat.migration.networks.tensors import Tensor

#: RLlib's default strides by image size, for a config that gives no `conv_filters`.
_DEFAULT_STRIDES: dict[tuple[int, ...], list[Any]] = {
    (480, 640): [[14, 18], 4, 1],
    (240, 320): [[7, 9], 4, 1],
    (96, 96): [4, 2, 2],
    (84, 84): [4, 2, 1],
    (64, 64): [2, 2, 2, 2],
    (42, 42): [2, 2, 1],
    (10, 10): [2, 2],
}


def conv_filters(stack: list[Tensor], given: Any, shape: tuple[int, ...]) -> list[list[Any]]:
    """Each layer's `[channels, kernel, stride]`, and its padding if the config gave one."""
    kernels = [tensor.value.shape for tensor in stack if tensor.value.ndim == 4]
    strides = _DEFAULT_STRIDES.get(shape[:2]) or _DEFAULT_STRIDES.get(shape[1:], [])
    rests = [list(layer[2:]) for layer in given] if given else [[stride] for stride in strides]
    if len(rests) != len(kernels):
        raise RefusedError(
            f"The checkpoint has {len(kernels)} convolutions, but the config describes "
            f"{len(rests)}, and weights do not show strides. Give the run's config with --config."
        )
    return [
        [channels, list(kernel), *rest]
        for (channels, _, *kernel), rest in zip(kernels, rests, strict=True)
    ]


def channels_first(stack: list[Tensor], given: Any, shape: tuple[int, ...]) -> np.ndarray:
    """For each flattened output in torch's order, its place in TensorFlow's."""
    *padded, (channels, kernel, stride, *_) = conv_filters(stack, given, shape)
    size = np.array(shape[:2])
    for layer in padded:
        size = -(-size // np.array(layer[2]))
    pixels = int(np.prod(np.maximum((size - kernel) // np.array(stride) + 1, 1)))
    return np.arange(pixels * channels).reshape(pixels, channels).T.ravel()
