"""The networks of `custom_torch`, in Keras. Fixtures name these, so they never move."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.recurrent_net import RecurrentNetwork
from ray.rllib.models.tf.tf_modelv2 import TFModelV2

from rllib_compat_guest.releases import since

layers = tf.keras.layers


def _hold(model: Any, inputs: Any, outputs: Any) -> None:
    model.net = tf.keras.Model(inputs, outputs)
    if not since("1.2"):
        model.register_variables(model.net.variables)


class Masked(TFModelV2):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        prices = layers.Input((4,))
        towers = [layers.Dense(n)(layers.Dense(12, activation="tanh")(prices)) for n in (4, 1)]
        _hold(self, prices, towers)

    def forward(self, input_dict: Any, state: Any, seq_lens: Any) -> tuple[Any, Any]:
        logits, self._value = self.net(input_dict["obs"]["prices"])
        return logits + tf.maximum(tf.math.log(input_dict["obs"]["stocked"]), -3.4e38), state

    def value_function(self) -> Any:
        return tf.reshape(self._value, [-1])


def register_masked() -> str:
    ModelCatalog.register_custom_model("masked", Masked)
    return "masked"


class Remembering(RecurrentNetwork):
    def __init__(self, obs_space: Any, action_space: Any, *others: Any) -> None:
        TFModelV2.__init__(self, obs_space, action_space, *others)
        seen = layers.Input((None, obs_space.shape[0]))
        state = [layers.Input((6,)), layers.Input((6,))]
        cell = layers.LSTM(6, return_sequences=True, return_state=True)
        features, *after = cell(seen, initial_state=state)
        heads = [layers.Dense(size)(features) for size in (int(action_space.n), 1)]
        _hold(self, [seen, *state], heads + after)

    def get_initial_state(self) -> list[Any]:
        return [np.zeros(6, np.float32), np.full(6, 0.5, np.float32)]

    def forward_rnn(self, inputs: Any, state: Any, seq_lens: Any) -> tuple[Any, Any]:
        logits, self._value, *after = self.net([inputs, *state])
        return logits, after

    def value_function(self) -> Any:
        return tf.reshape(self._value, [-1])
