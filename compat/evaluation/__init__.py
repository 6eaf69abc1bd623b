"""What an agent earns: seeded, greedy episodes in the user's env.

`agent` opens a path as policies and an env, `episodes` plays them, `writing_stack` has the Ray
that wrote a checkpoint do the same, and `results` holds the figures and their comparison.
"""

from compat.evaluation.evaluator import evaluate, find_agents, planned_episodes
from compat.evaluation.request import EvaluationRequest
from compat.evaluation.results import EvaluationResult
from compat.evaluation.table import summary

__all__ = [
    "EvaluationRequest",
    "EvaluationResult",
    "evaluate",
    "find_agents",
    "planned_episodes",
    "summary",
]
