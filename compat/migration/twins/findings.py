"""What a migration says of its twins: in the report, and when one does not answer the probe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from compat.errors import RefusedError
from compat.migration.plan import MigrationPlan
from compat.migration.report import Ledger, Loss
from compat.migration.twins.comparison import side_by_side
from compat.migration.twins.tensor_pairs import BY_ORDER
from compat.model.tensors import Tensors, is_constant, listing

_ADVICE = (
    "If a pair below is wrong, give the right one with --weight-map. If all are right, the twin "
    "computes something else: compare its activations, and the order in which it joins or flattens."
)


def account(plan: MigrationPlan, placed: Mapping[str, Tensors], ledger: Ledger) -> None:
    """Add to the ledger which pairs were guessed, and which weights the twins have no place for."""
    for name, policy in plan.policies.items():
        if not policy.blueprint.is_twin:
            continue
        if guessed := [own for own, it in placed[name].items() if it.why.startswith(BY_ORDER)]:
            ledger.notes.append(
                f"{name}: the twin's {listing(guessed)} were paired by their order. The probe "
                "confirms that for the layers that the actions and the value depend on."
            )
        used = {source for tensor in placed[name].values() for source in tensor.sources}
        if left := [
            it for it in policy.facts.policy.weights if not (it in used or is_constant(it))
        ]:
            ledger.lost.append(Loss("weights", name, f"the twin has no place for {listing(left)}"))


@contextmanager
def showing_pairs(plan: MigrationPlan, placed: Mapping[str, Tensors]) -> Iterator[None]:
    """Add each twin's table of paired tensors to a refusal that the block raises."""
    try:
        yield
    except RefusedError as error:
        twins = [name for name, policy in plan.policies.items() if policy.blueprint.is_twin]
        lines = [str(error), _ADVICE] if twins else [str(error)]
        for name in [it for it in twins if repr(it) in str(error)] or twins:
            shapes = {own: tensor.value.shape for own, tensor in placed[name].items()}
            weights = plan.policies[name].facts.policy.weights
            lines += [f"{name}:", side_by_side(weights, shapes, placed[name])]
        error.args = ("\n".join(lines),)
        raise
