"""A torch network as ONNX, by torch's own tracer."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any

import torch

from rllib_compat_guest.live.base import swapped
from rllib_compat_guest.releases import pick
from rllib_compat_guest.tracing import torch_freezes, torch_reads
from rllib_compat_guest.tracing.calls import NetworkCall
from rllib_compat_guest.tracing.feeds import Feeds

#: The newest operator set that each torch writes, up to that of an exported file.
_OPSETS = (("0", 11), ("1.8", 13), ("1.10", 14), ("1.12", 16), ("1.13", 17))


class _Whole(torch.nn.Module):
    """The call as a module from tensors to tensors, which owns all of the weights."""

    def __init__(self, call: NetworkCall, feeds: Feeds) -> None:
        super().__init__()
        self._call, self._feeds = call, feeds
        self.networks = torch.nn.ModuleList(dict.fromkeys(call.networks))

    def results(self, *tensors: Any) -> dict[str, Any]:
        return self._call.run(self._feeds.columns(tensors, torch.from_numpy)).by_name()

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        # A copy, since an output that is also an input or another output would lose its name.
        return tuple(torch.as_tensor(it).float() * 1 for it in self.results(*tensors).values())


def export(call: NetworkCall, feeds: Feeds, file: Path) -> tuple[dict[str, int], list[str]]:
    """Write the file. Return each output's size, and the lines that were frozen with no effect."""
    whole = _Whole(call, feeds).requires_grad_(False)
    examples = tuple(torch.from_numpy(it.copy()) for it in feeds.examples)
    options: dict[str, Any] = {"training": torch.onnx.TrainingMode.PRESERVE}
    if "dynamo" in inspect.signature(torch.onnx.export).parameters:
        options["dynamo"] = False  # The newer exporter needs the source, which a pickle lacks.
    whole.training = False  # Each network stays in the mode in which the sampler runs it.
    # Told of overrides, attention layers leave out their fused operator, which ONNX lacks.
    unfused = swapped(torch.overrides, has_torch_function=lambda tensors: True)
    with torch.no_grad(), unfused, torch_reads.following_data():
        results = whole.results(*(it.clone() for it in examples))
        sizes = {name: torch.as_tensor(it).numel() for name, it in results.items()}
        harmless = torch_freezes.require_none(whole, examples)
        torch.onnx.export(
            whole,
            examples,
            str(file),
            opset_version=pick(torch.__version__, _OPSETS),
            input_names=feeds.names,
            output_names=list(sizes),
            dynamic_axes={name: {0: "batch"} for name in feeds.names},
            **options,
        )
    return sizes, harmless
