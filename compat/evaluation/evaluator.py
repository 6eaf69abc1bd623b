"""Evaluating each agent below the user's paths. One that fails does not stop the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from compat.envs.layers import close_quietly
from compat.errors import CompatError, RefusedError
from compat.evaluation import episodes
from compat.evaluation.agent import Agent
from compat.evaluation.environment import EnvSource
from compat.evaluation.request import MAX_STEPS, EvaluationRequest
from compat.evaluation.results import Episode, EvaluationResult, compare
from compat.model.sources import Job, find_jobs
from compat.policy import is_exported
from rllib_compat_guest import user_lines

#: Is called after each episode with the agent's path, where it played, and the episode.
Progress = Callable[[str, str, Episode], None]


def find_agents(paths: Sequence[str]) -> list[Job]:
    """Every checkpoint, fixture and exported file that the paths name or hold."""
    jobs = []
    for path in paths:
        jobs += [Job(path)] if is_exported(path) else find_jobs(path)
    return jobs


def planned_episodes(jobs: Sequence[Job], request: EvaluationRequest) -> int:
    """Count the episodes that `evaluate` will play if nothing fails."""
    stacks = sum(request.trust and not is_exported(job.path) for job in jobs)
    return (len(jobs) + stacks) * request.episodes


def evaluate(
    jobs: Sequence[Job], request: EvaluationRequest, progress: Progress
) -> list[EvaluationResult]:
    """A result for each job, in their order."""
    results = [EvaluationResult(job.path) for job in jobs]
    first_env = None
    # Checkpoints go first, since an exported file names no env and takes that of the first.
    in_order = sorted(zip(jobs, results, strict=True), key=lambda it: is_exported(it[0].path))
    for job, result in in_order:
        try:
            with closing(Agent(job, request, result.notes)) as agent:
                source = agent.env_source(first_env)
                first_env = first_env or source
                _evaluate(agent, source, request, result, partial(progress, job.path))
        except CompatError as error:
            result.here.error = error
        result.notes = list(dict.fromkeys(result.notes))
    compare(results)
    return results


def _evaluate(
    agent: Agent,
    source: EnvSource,
    request: EvaluationRequest,
    result: EvaluationResult,
    progress: Callable[[str, Episode], None],
) -> None:
    limit = request.max_steps or source.horizon or MAX_STEPS
    result.here.env, result.env_key = source.name, source.key
    result.notes += source.notes
    if agent.writing_stack:
        result.there = agent.writing_stack.play(limit, progress)
        result.written_by = agent.writing_stack.ray
    played: list[Episode] = []
    env = source.open(result.notes)
    try:
        for episode in episodes.play(agent, env, request.seeds, limit):
            played.append(episode)
            progress(source.name, episode)
    except CompatError:
        raise
    except Exception as error:
        raise RefusedError(
            f"The episode with the seed {request.seeds[len(played)]} failed in {source.name}: "
            f"{user_lines.summary(error).rstrip('.')}. `rllib-compat check-env` tries an env alone."
        ) from error
    finally:
        close_quietly(env)
    result.here.played = played
    if cut := sum(episode.is_cut for episode in played):
        cause = "the config's horizon" if limit == source.horizon else "--max-steps"
        result.notes.append(f"{cut} of the episodes were cut at {limit} steps, by {cause}.")
