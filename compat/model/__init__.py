"""From a snapshot and the user's options to facts, and from those to a policy model.

`run` and `facts` settle what a policy's actions depend on, `contradictions` refuses sources that
disagree, and `decoding` makes the typed model of `policy_model` and `network`. `resolution` leads
through these. Nothing here imports Ray or torch, unless it must make an env of the user's.
"""

from compat.model.resolution import Resolved, resolve
from compat.model.sources import choose_policy

__all__ = ["Resolved", "choose_policy", "resolve"]
