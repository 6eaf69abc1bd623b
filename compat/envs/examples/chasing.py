"""ElegantRL style: many chases in one torch tensor."""

from __future__ import annotations

import torch

STEP_COST = 0.05
_STARTS = 32


class Chasing:
    """Catch a target that drifts away. The reward is the distance gained, less a cost per step.

    The observation is (offset to the target, own velocity, part of the time limit used).
    """

    def __init__(self, env_num: int = 32, max_step: int = 24) -> None:
        self.env_num, self.max_step = env_num, max_step
        self.state_dim, self.action_dim, self.if_discrete = 5, 2, False

    def reset(self) -> torch.Tensor:
        angles = torch.rand(self.env_num, _STARTS) * 2 * torch.pi
        distances = 1 + torch.rand(self.env_num, _STARTS, 1)
        self.starts = distances * torch.stack([angles.cos(), angles.sin()], dim=2)
        self.chases = [0] * self.env_num
        self.offsets = self.starts[:, 0].clone()
        self.velocities = torch.zeros(self.env_num, 2)
        self.ages = torch.zeros(self.env_num)
        return self.get_state()

    def reset_env_i(self, i: int) -> None:
        self.chases[i] += 1
        self.offsets[i] = self.starts[i, self.chases[i] % _STARTS]
        self.velocities[i] = 0
        self.ages[i] = 0

    def get_state(self) -> torch.Tensor:
        return torch.cat([self.offsets, self.velocities, self.ages[:, None] / self.max_step], dim=1)

    def move(self, actions: torch.Tensor) -> None:
        self.velocities = 0.5 * self.velocities + 0.15 * actions
        self.offsets = 1.01 * self.offsets - self.velocities

    def step(self, actions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, None]:
        before = self.offsets.norm(dim=1)
        self.move(actions)
        after = self.offsets.norm(dim=1)
        self.ages += 1
        dones = (after < 0.4) | (self.ages == self.max_step)
        for i in dones.nonzero().flatten().tolist():
            self.reset_env_i(i)
        return self.get_state(), before - after - STEP_COST, dones.float(), None
