"""`rllib-compat evaluate`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from compat.cli import options, terminal
from compat.errors import InputError

if TYPE_CHECKING:
    from compat.evaluation import EvaluationRequest, EvaluationResult
    from compat.evaluation.results import Episode

Paths = Annotated[
    list[str],
    Argument(metavar="PATH...", help="Checkpoints, fixtures, exported files, or folders of them."),
]
Episodes = Annotated[int, Option(metavar="N", min=1, help="The episodes for each agent.")]
Seed = Annotated[int, Option(metavar="S", min=0, help="Episode i is reset with the seed S + i.")]
MinReturn = Annotated[
    float | None, Option(metavar="X", help="Exit with 1 unless every mean return is at least X.")
]
MaxSteps = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Cut an episode here. Default: its horizon, or 100,000."),
]
PolicyId = Annotated[
    str | None, Option("--policy", metavar="ID", help="The policy that acts for every agent.")
]


def run(
    paths: Paths,
    episodes: Episodes = 10,
    seed: Seed = 0,
    min_return: MinReturn = None,
    max_steps: MaxSteps = None,
    policy_id: PolicyId = None,
    trust: options.Trust = False,
    requirements: options.Requirements = None,
    algorithm: options.Algorithm = None,
    env: options.Env = None,
    spaces: options.Spaces = None,
    config: options.Config = None,
    imports: options.Imports = None,
    replacements: options.Replacements = None,
    drop: options.Drops = None,
    dict_order: options.DictOrder = None,
    from_ray: options.FromRay = None,
    as_json: options.Json = False,
) -> None:
    """Play seeded, greedy episodes, and show what each agent earns.

    With --trust, each checkpoint also plays in the Ray that wrote it.
    """
    from compat.evaluation import EvaluationRequest, summary
    from compat.model.hints import Hints

    if requirements and not trust:
        raise InputError("--with adds to the stack that wrote the checkpoint, so it needs --trust.")
    if min_return is not None and not math.isfinite(min_return):
        raise InputError(f"--min-return takes a finite number, but got {min_return}.")
    hints = Hints.of(
        algorithm=algorithm,
        env=env,
        spaces=spaces,
        config=config,
        imports=imports,
        replacements=options.parse_replacements(replacements),
        drop=drop,
        dict_order=dict_order,
        from_ray=from_ray,
    )
    request = EvaluationRequest(
        episodes, seed, max_steps, policy_id, hints, trust, tuple(requirements or ())
    )
    with terminal.guarded_stdout():
        results = _with_progress(paths, request)
    errors = [error for result in results for error in result.errors]
    if errors and len(results) == 1 and not results[0].has_episodes:
        raise results[0].here.error or errors[0]
    passed = None if min_return is None else all(it.reaches(min_return) for it in results)
    if as_json:
        head = {"episodes": episodes, "seed": seed, "min_return": min_return, "passed": passed}
        terminal.emit_json({**head, "results": [result.as_json() for result in results]})
    else:
        print(terminal.plain(summary(results, request.seeds, min_return)))
    raise Exit(max([int(passed is False), *(error.exit_status for error in errors)]))


def _with_progress(paths: list[str], request: EvaluationRequest) -> list[EvaluationResult]:
    from compat.evaluation import evaluate, find_agents, planned_episodes

    jobs = find_agents(paths)
    with terminal.progress("Episodes", planned_episodes(jobs, request)) as advance:

        def show(path: str, place: str, episode: Episode) -> None:
            earned = f"{episode.earned:.5g} in {episode.length} steps"
            advance(f"{path} in {place}, seed {episode.seed}: {earned}")

        return evaluate(jobs, request, show)
