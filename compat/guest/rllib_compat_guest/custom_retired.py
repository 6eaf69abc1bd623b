"""A user's module from the days of Ray 1, which no later Ray can import."""

from __future__ import annotations

from ray.rllib.models import ModelCatalog
from ray.rllib.utils.torch_ops import FLOAT_MIN

from rllib_compat_guest.custom_torch import masked_model


def register_masked() -> str:
    ModelCatalog.register_custom_model("masked", masked_model(FLOAT_MIN))
    return "masked"
