"""The `evaluate` command: an agent's mean return over seeded, greedy episodes.

Start at `evaluator.evaluate`. `agent` loads a path's policies, `environment` makes its env, and
`episodes` plays. With `--trust`, `writing_stack` also plays in the Ray that wrote the checkpoint.
`results` compares the returns, and `table` prints them.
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
