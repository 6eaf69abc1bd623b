"""Comparing a network's tensors with the config settings that should describe it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from compat.configs.expressions import brief, same
from compat.model.acting_settings import shapes_network
from compat.model.facts import Facts
from compat.model.network import Network
from compat.model.run import Api
from compat.model.shapes import tensors_in
from compat.model.tensors import Tensor, widths
from compat.releases.algorithms import Family

#: Value branches, critics, target networks, exploration, what is saved under two names, and bounds.
_FOR_TRAINING = re.compile(
    r"value|q_net\.|q_model\.|^target|log_alpha|curiosity|sigma_|inverse_freq|(cnns|one_hot|flatten)\."
    r"|action_out_squashed|^(low_action|action_range)$"
)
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


def mismatches(facts: Facts) -> Iterator[Mismatch]:
    """Yield the settings that the weights of a built-in old-API model contradict."""
    if facts.api is not Api.OLD or facts.settings.get("model.custom_model"):
        return
    if facts.family in (Family.DETERMINISTIC_ACTOR, Family.EVOLUTION):
        return
    is_sac = facts.family is Family.SOFT_ACTOR
    model, prefix = ("policy_model_config", "action_model.") if is_sac else ("model", "")
    for name, shown in _shown(facts).items():
        if name in facts.settings and not same(facts.settings[name], shown):
            yield Mismatch(name, facts.settings[name], shown)
    if convolutions := facts.layers(f"{prefix}_convs"):
        yield from _convolutions(f"{model}.conv_filters", facts.settings, convolutions)
    elif facts.layers(f"{prefix}_hidden_layers") or facts.layers(f"{prefix}_logits"):
        yield from _dense(facts, model, widths(facts.layers(f"{prefix}_hidden_layers")))


def module_mismatches(facts: Facts) -> Iterator[Mismatch]:
    """Yield the user's settings that contradict those that an RLModule was built with."""
    for fact in facts.settings.changed_by_user():
        if not (fact.replaced and fact.name.startswith("model_config.")):
            continue
        built = fact.replaced.value
        if fact.name.endswith("conv_filters"):
            if _channels_and_kernels(fact.value or ()) != _channels_and_kernels(built or ()):
                yield Mismatch(fact.name, fact.value, built)
        elif shapes_network(fact.name):
            yield Mismatch(fact.name, fact.value, built)


def strange_tensors(facts: Facts, network: Network) -> list[str]:
    """Return the saved tensors that neither the decoded network nor Ray's training uses."""
    used = {name for tensor in tensors_in(network) for name in tensor.sources}
    return [
        name
        for name, tensor in facts.tensors.items()
        if not used.issuperset(tensor.sources) and not _FOR_TRAINING.search(name)
    ]


def _shown(facts: Facts) -> dict[str, Any]:
    """Return the settings whose values can be read off the tensors."""
    names = " ".join(facts.tensors)
    if facts.family is Family.SOFT_ACTOR:
        return {"twin_q": "twin_q_net." in names}
    cell = facts.tensors.get("lstm.weight_hh_l0")
    shown: dict[str, Any] = {
        "model.use_lstm": cell is not None,
        "model.use_attention": bool(re.search(r"\bgtrxl\.", names)),
    }
    if cell is not None:
        shown["model.lstm_cell_size"] = cell.value.shape[1]
    is_dense = facts.layers("_logits") and not facts.layers("_convs")  # No other reads that key.
    if is_dense and facts.family is not Family.Q_LEARNING:
        shown["model.free_log_std"] = "_append_free_log_std" in names
    if facts.family is Family.Q_LEARNING and (head := widths(facts.layers("advantage_module"))):
        shown["hiddens"] = head[:-1]
        shown["dueling"] = bool(facts.layers("value_module"))
        if head[-1] % facts.action_count == 0:
            shown["num_atoms"] = head[-1] // facts.action_count
    return shown


def _dense(facts: Facts, model: str, found: list[int]) -> Iterator[Mismatch]:
    get = facts.settings.get
    hiddens = list(get(f"{model}.fcnet_hiddens") or ())
    wanted = hiddens + list(get(f"{model}.post_fcnet_hiddens") or ())
    fits = found == wanted
    if facts.family is Family.Q_LEARNING:  # Its last layer takes the width of the heads' input.
        last = (_FIRST_DQN_WIDTH, *hiddens[-1:])
        fits = fits or (found[:-1] == wanted[:-1] and any(it in last for it in found[-1:]))
    elif get(f"{model}.no_final_linear"):  # Its last layer is the output.
        fits = found[:-1] == wanted[:-1]
    if not fits:
        yield Mismatch(f"{model}.fcnet_hiddens", wanted, found)


def _convolutions(
    name: str, settings: Mapping[str, Any], stack: list[Tensor]
) -> Iterator[Mismatch]:
    """Compare `conv_filters` with the weights. The last layer's channels may be the outputs."""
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
