"""The algorithms whose policies can act, each with the family of its network.

To add one whose network a family already covers, add its row.
"""

from __future__ import annotations

import enum


class Family(enum.Enum):
    """What a policy's network gives, and how that becomes an action."""

    ACTOR_CRITIC = enum.auto()  #: a distribution's inputs, and as a rule a value
    Q_LEARNING = enum.auto()  #: Q-values, from heads that may duel
    PLAIN_Q = enum.auto()  #: Q-values, as the model's own outputs
    SOFT_ACTOR = enum.auto()  #: a squashed Gaussian, beside critics
    DETERMINISTIC_ACTOR = enum.auto()  #: the action itself, beside critics
    EVOLUTION = enum.auto()  #: a distribution's inputs, from one flat vector of weights


FAMILIES = {
    "PPO": Family.ACTOR_CRITIC,
    "DDPPO": Family.ACTOR_CRITIC,
    "APPO": Family.ACTOR_CRITIC,
    "IMPALA": Family.ACTOR_CRITIC,
    "A2C": Family.ACTOR_CRITIC,
    "A3C": Family.ACTOR_CRITIC,
    "PG": Family.ACTOR_CRITIC,
    "MARWIL": Family.ACTOR_CRITIC,
    "BC": Family.ACTOR_CRITIC,
    "DQN": Family.Q_LEARNING,
    "APEX": Family.Q_LEARNING,
    "R2D2": Family.Q_LEARNING,
    "SimpleQ": Family.PLAIN_Q,
    "SAC": Family.SOFT_ACTOR,
    "CQL": Family.SOFT_ACTOR,
    "DDPG": Family.DETERMINISTIC_ACTOR,
    "TD3": Family.DETERMINISTIC_ACTOR,
    "APEX_DDPG": Family.DETERMINISTIC_ACTOR,
    "ES": Family.EVOLUTION,
    "ARS": Family.EVOLUTION,
}


def may_be_confused(one: str, other: str) -> bool:
    """Whether the files of one of these algorithms can look like those of the other."""
    families = {FAMILIES.get(one), FAMILIES.get(other)}
    return len(families) == 1 or None in families or families == {Family.Q_LEARNING, Family.PLAIN_Q}
