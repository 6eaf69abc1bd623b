"""What to tell a user whose custom network has no trace."""

from __future__ import annotations

from compat.model.sources import Opened


def way_to_a_trace(opened: Opened, policy_id: str) -> str:
    """Say why tracing a policy failed or, if it was not tried, how to try it."""
    if policy_id in opened.untraced:
        return f"It could not be traced: {str(opened.untraced[policy_id]).rstrip('.')}."
    if policy_id in opened.traces:
        return (
            "Its trace is of the network as it was saved, so leave out the options that change it."
        )
    if opened.snapshot.kind != "algorithm":
        return "To trace it, use the whole checkpoint that `Algorithm.save` wrote, with --trust."
    return (
        "`rllib-compat export --trust` traces it in the Ray that wrote it, and so does `record`. "
        "Add --import for your modules, and --with for their packages."
    )
