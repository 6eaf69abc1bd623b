"""Working out what a saved policy computes, from a snapshot and the user's options.

The result is a policy model (`policy_model`, `network`): the input steps, layers and action
distribution as typed data that names no framework. A fact is anything that the actions depend on,
such as a space or an activation, together with where it came from.

Start at `resolution.resolve`. It has `run` and `facts` gather the facts, `contradictions` refuse
sources that disagree, and `decoding` build the model. Nothing here imports Ray or torch, unless it
must make an env of the user's.
"""

from compat.model.resolution import Resolved, resolve
from compat.model.sources import choose_policy

__all__ = ["Resolved", "choose_policy", "resolve"]
