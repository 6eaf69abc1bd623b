"""`compat.load_policy`: loading a checkpoint or an exported file as a policy that acts."""

from __future__ import annotations

import logging
import os
import warnings
from typing import TYPE_CHECKING, Any

from compat.errors import CompatError, InputError, RefusedError
from compat.policy import OnnxPolicy, Policy
from compat.policy.exported_file import ExportedFile, is_exported

if TYPE_CHECKING:
    from compat.model.hints import Hints
    from compat.model.sources import Opened


def load_policy(path: str | os.PathLike[str], policy_id: str | None = None, **given: Any) -> Policy:
    """Load one policy of a checkpoint, ready to act. It needs no env and starts no Ray.

    What had to be assumed is in the policy's `assumed`, and is logged as a warning of the logger
    `compat`. An option that overrides a saved value, so that the policy acts differently, gives a
    `UserWarning`.

    Args:
        path: A checkpoint, a fixture, a folder whose latest checkpoint is taken, or an .onnx file
            from `export`.
        policy_id: None means the only policy, else `default_policy`.
        **given: What the checkpoint does not tell, as for `migrate`: `algorithm`, `from_ray`,
            `env`, `spaces`, `config`, `imports`, `replacements`, `drop` and `dict_order`. An
            exported file takes none.

    Returns:
        The policy. Call its `act` with each observation, and its `reset` between episodes.

    Raises:
        InputError: The path or an option is wrong, or a fact is missing.
        RefusedError: The policy cannot be made to act as it did.
    """
    if is_exported(path):
        policy, overrides = _from_exported(path, policy_id, given)
    else:
        policy, overrides = _from_checkpoint(path, policy_id, given)
    if given.get("explore"):  # It passes as a config key.
        warnings.warn("explore has no effect here. Pass it to policy.act.", stacklevel=2)
    for override in overrides:
        warnings.warn(override, stacklevel=2)
    for line in policy.assumed:
        if line not in overrides:
            logging.getLogger("compat").warning("Assumed: %s", line)
    return policy


def _from_exported(
    path: str | os.PathLike[str], policy_id: str | None, given: dict[str, Any]
) -> tuple[Policy, list[str]]:
    file = ExportedFile.read(path)
    if options := [name for name, value in given.items() if value is not None]:
        raise InputError(
            f"{path} is an exported policy, in which all is settled, so it takes no "
            f"{' or '.join(options)}. To change that, export the checkpoint again."
        )
    if policy_id not in (None, file.metadata["policy_id"]):
        raise InputError(
            f"{path} has no policy {policy_id!r}. It holds only {file.metadata['policy_id']!r}."
        )
    return OnnxPolicy.from_file(file, str(path)), list(map(str, file.metadata["overridden"]))


def _from_checkpoint(
    path: str | os.PathLike[str], policy_id: str | None, given: dict[str, Any]
) -> tuple[Policy, list[str]]:
    from compat.agents.untraced import way_to_a_trace
    from compat.model import choose_policy, resolve, sources
    from compat.model.errors import NeedsCodeError
    from compat.model.hints import Hints

    hints = Hints.of(**given)
    with sources.opened(sources.latest_job(path)) as opened:
        chosen = choose_policy(opened.snapshot, policy_id)
        try:
            resolved = resolve(opened, hints, chosen)
        except NeedsCodeError:
            try:
                return _through_ray(opened, hints, chosen)
            except CompatError as error:
                error.args = (f"{error}\n{way_to_a_trace(opened, chosen)}",)
                raise
    assumed = (*resolved.assumed, *(resolved.trace.caveats if resolved.trace else ()))
    policy = OnnxPolicy.of(resolved.model, resolved.policy_id, assumed)
    return policy, list(map(str, resolved.overrides))


def _through_ray(opened: Opened, hints: Hints, policy_id: str) -> tuple[Policy, list[str]]:
    """Build the policy in the installed Ray, for a network or connector of the user's own."""
    from compat.migration import supported_ray
    from compat.migration.errors import explained
    from compat.migration.plan import make_plan

    with explained(opened.snapshot.path, advice=""):
        plan = make_plan(opened, hints, only=policy_id)
        supported_ray.require_supported_ray(supported_ray.OWN_CODE)
        from compat.migration.ray_policy import ray_policy

        policy = ray_policy(plan)
        if any(it.blueprint.is_twin and it.blueprint.has_probe for it in plan.policies.values()):
            _require_probes_answers(policy, opened)
        return policy, list(map(str, plan.overrides))


def _require_probes_answers(policy: Policy, opened: Opened) -> None:
    """Refuse a twin that disagrees with the probe, since its weights may have been mispaired."""
    from compat.policy.replay import disagreements

    for recorded in opened.probes.values():
        if recorded.policy == policy.policy_id and (problems := disagreements(policy, recorded)):
            raise RefusedError(
                f"The class that was given does not answer the probe: {'; '.join(problems)}. "
                "`rllib-compat migrate` shows which saved tensor went where."
            )
