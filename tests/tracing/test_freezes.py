"""Lines that a torch trace would freeze are found, even where no observation takes the branch."""

import pytest
import torch

from rllib_compat_guest.tracing import UntraceableError, torch_freezes, torch_reads

pytestmark = pytest.mark.filterwarnings("ignore")


def frozen_lines(body):
    """The body is compiled as a notebook's cell, which is in no file."""
    names = {"torch": torch}
    source = "def forward(self, x):\n  " + "\n  ".join(body.split("\n")) + "\n  return x * 2"
    exec(compile(source, "<ipython-input-3-abc>", "exec"), names)
    network = type("Network", (torch.nn.Module,), {"forward": names["forward"]})()
    with torch_reads.following_data():
        return torch_freezes.require_none(network, [torch.tensor([[-1.0, 0.5, 0.25]])])


@pytest.mark.parametrize(
    "condition",
    [
        "x.max() > 1e4",
        "x.data.max() > 1e4",
        "[x * 3, x.float()][0].max() > 1e4",
        "x[0, 0].item() == 7",
        "x[0, 0] > 0 and x[0, 1] > 1e4",
        "torch.equal(x, x * 0)",
        "len(torch.nonzero(x)) == 0",
        "x[x > 0].numel() == 0",
        "torch.isnan(torch.softmax(torch.log(x.abs()), 1)).any()",
        "x.numpy().sum() > 1e4",
        "torch.zeros(1, 3).copy_(x).sum() > 1e4",
    ],
)
def test_a_branch_that_is_seldom_taken_is_refused(condition):
    with pytest.raises(UntraceableError, match="<ipython-input-3-abc>, line 2"):
        frozen_lines(f"if {condition}: x = x + 1")


def test_a_branch_on_what_was_written_in_place_is_refused():
    with pytest.raises(UntraceableError, match="line 3"):
        frozen_lines("b = torch.zeros(1, 4); b[:, :2] = x[:, :2]\nif b.sum() > 1e4: x = x + 1")


@pytest.mark.parametrize(
    ("body", "caveats"),
    [
        ("assert x.shape[1] == 3 and len(x) > 0", 0),
        ("if torch.isnan(x.float()).any(): x = x * 0", 0),
        ("x = x[:, torch.tensor([0, 2])]\nif x.shape[1] == 2: x = x + 1", 0),
        ("assert x.max() < 9 and x.min() > -9", 1),
        ("if x.sum() > 9: print(x.tolist())", 1),
        ("self.seen = x.numpy()", 1),
    ],
)
def test_a_line_that_only_guards_or_logs_is_let_through(body, caveats):
    assert len(frozen_lines(body)) == caveats
    assert "item" not in vars(torch.Tensor)
