"""What the weights show of a network, set against the settings that claim to describe it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from compat.configs.expressions import brief, same
from compat.migration.networks.source import Source
from compat.migration.networks.tensors import Tensor, widths

#: The width that early releases gave DQN's last hidden layer, whatever the config said.
_FIRST_DQN_WIDTH = 256
#: With no `conv_filters`, every release began with one of these, whatever the image's size.
_DEFAULT_FIRST_CHANNELS = (16, 32)


@dataclass(frozen=True)
class Mismatch:
    """A setting that the weights contradict."""

    name: str
    stated: Any
    shown: Any

    def __str__(self) -> str:
        return f"{self.name} is {brief(self.stated)}, but the weights have {brief(self.shown)}"


def mismatches(source: Source) -> Iterator[Mismatch]:
    """For one of the old API's built-in models. A custom model's tensors tell nothing."""
    if source.api != "old" or source.settings.get("model.custom_model"):
        return
    is_sac = source.algorithm == "SAC"
    model, prefix = ("policy_model_config", "action_model.") if is_sac else ("model", "")
    for name, shown in _shown(source).items():
        if name in source.settings and not same(source.settings[name], shown):
            yield Mismatch(name, source.settings[name], shown)
    if convolutions := source.layers(f"{prefix}_convs"):
        yield from _convolutions(f"{model}.conv_filters", source.settings, convolutions)
    elif source.layers(f"{prefix}_hidden_layers") or source.layers(f"{prefix}_logits"):
        yield from _dense(source, model, widths(source.layers(f"{prefix}_hidden_layers")))


def module_mismatches(changed: Mapping[str, Any], built: Mapping[str, Any]) -> Iterator[Mismatch]:
    """For an RLModule: the `changed` settings against the model config that its weights `built`."""
    for name, value in changed.items():
        key = name.rpartition(".")[2].replace("post_fcnet", "head_fcnet")
        if key not in built:
            continue
        if key == "conv_filters":
            if not same(_channels_and_kernels(value or ()), _channels_and_kernels(built[key])):
                yield Mismatch(name, value, built[key])
        elif not same(value, built[key]):
            yield Mismatch(name, value, built[key])


def _shown(source: Source) -> dict[str, Any]:
    """The settings whose values can be read off the tensors."""
    names = " ".join(source.tensors)
    if source.algorithm == "SAC":
        return {"twin_q": "twin_q_net." in names}
    cell = source.tensors.get("lstm.weight_hh_l0")
    shown: dict[str, Any] = {
        "model.use_lstm": cell is not None,
        "model.use_attention": bool(re.search(r"\bgtrxl\.", names)),
    }
    if cell is not None:
        shown["model.lstm_cell_size"] = cell.value.shape[1]
    if source.layers("_logits") and source.algorithm != "DQN":
        shown["model.free_log_std"] = "_append_free_log_std" in names
    if source.algorithm == "DQN" and (head := widths(source.layers("advantage_module"))):
        shown["hiddens"] = head[:-1]
        shown["dueling"] = bool(source.layers("value_module"))
        if head[-1] % source.action_count == 0:
            shown["num_atoms"] = head[-1] // source.action_count
    return shown


def _dense(source: Source, model: str, found: list[int]) -> Iterator[Mismatch]:
    get = source.settings.get
    hiddens = list(get(f"{model}.fcnet_hiddens") or ())
    wanted = hiddens + list(get(f"{model}.post_fcnet_hiddens") or ())
    fits = found == wanted
    if source.algorithm == "DQN":  # Its last layer takes the width of the heads' input.
        last = (_FIRST_DQN_WIDTH, *hiddens[-1:])
        fits = fits or (found[:-1] == wanted[:-1] and any(it in last for it in found[-1:]))
    elif get(f"{model}.no_final_linear"):  # Its last layer is the output.
        fits = found[:-1] == wanted[:-1]
    if not fits:
        yield Mismatch(f"{model}.fcnet_hiddens", wanted, found)


def _convolutions(
    name: str, settings: Mapping[str, Any], stack: list[Tensor]
) -> Iterator[Mismatch]:
    """The last one's channels may be the network's outputs, so only its kernel counts."""
    shapes = [tensor.value.shape for tensor in stack if tensor.value.ndim == 4]
    found = [[channels, list(kernel)] for channels, _, *kernel in shapes]
    if not settings.get(name):
        if found[0][0] not in _DEFAULT_FIRST_CHANNELS:
            yield Mismatch(name, None, found)
        return
    wanted = _channels_and_kernels(settings[name])
    if found[:-1] != wanted[:-1] or found[-1][1] != wanted[-1][1]:
        yield Mismatch(name, settings[name], found)


def _channels_and_kernels(filters: Any) -> list[list[Any]]:
    return [
        [channels, [kernel, kernel] if isinstance(kernel, int) else list(kernel)]
        for channels, kernel, *_ in filters
    ]
