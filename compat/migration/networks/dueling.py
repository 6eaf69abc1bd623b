"""DQN's two heads as one, for the dueling networks that the installed Ray combines differently.

Dueling computes `value + advantage - mean(advantage over actions)`. That is linear in the heads'
last hidden layers, so one head that runs both side by side gives the same numbers.
"""

from __future__ import annotations

import numpy as np

from compat.model.tensors import Tensor, derived

_WHY = "the advantage and value heads are merged into one that gives the same Q-values"


def merge_heads(advantage: list[Tensor], value: list[Tensor], actions: int) -> list[Tensor]:
    """Merge the advantage and value heads into one.

    Each is a list of weights and biases, in turn.

    They have the same depth, unless the value is one linear layer on top of the advantage's one.
    """
    if len(value) > len(advantage):
        value = _chained(value[:2], value[2:])
    merged = []
    for index, pair in enumerate(zip(advantage, value, strict=True)):
        left, right = (tensor.value.astype(np.float64) for tensor in pair)
        if index >= len(advantage) - 2:
            array = _output(left, right, actions, shared_input=index == 0)
        elif left.ndim == 2 and index > 0:
            array = np.block([[left, _zeros(left, right)], [_zeros(right, left), right]])
        else:
            array = np.concatenate([left, right])
        merged.append(derived(array, pair, _WHY))
    return merged


def _chained(first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
    """Fold two consecutive linear layers into one."""
    (weight, bias), (outer, offset) = ([t.value for t in layer] for layer in (first, second))
    both = [*first, *second]
    return [derived(outer @ weight, both, _WHY), derived(outer @ bias + offset, both, _WHY)]


def _zeros(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.zeros((rows.shape[0], columns.shape[1]))


def _output(
    advantage: np.ndarray, value: np.ndarray, actions: int, *, shared_input: bool
) -> np.ndarray:
    by_action = advantage.reshape(actions, -1, *advantage.shape[1:])
    centred = (by_action - by_action.mean(axis=0)).reshape(advantage.shape)
    # The value head has one output, one for each atom, or one for each of the advantage's.
    repeated = np.tile(value, (len(advantage) // len(value), *[1] * (value.ndim - 1)))
    if advantage.ndim == 1 or shared_input:
        return centred + repeated
    return np.concatenate([centred, repeated], axis=1)
