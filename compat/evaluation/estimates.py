"""A mean, and its 95% confidence interval by Student's t."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def t_quantile(freedom: int) -> float:
    """The t that holds 95% of the distribution between -t and t.

    With t = sqrt(freedom) * tan(angle), the angle's density is cos(angle) ** (freedom - 1).
    """
    angles = np.linspace(0, np.pi / 2, 100_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95 * mass[-1], mass, angles[1:])))


@dataclass(frozen=True)
class Estimate:
    mean: float
    #: Half the interval's width. One value gives none.
    margin: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> Estimate:
        count, mean = len(values), float(np.mean(values))
        if count == 1:
            return cls(mean, None)
        return cls(mean, t_quantile(count - 1) * float(np.std(values, ddof=1)) / count**0.5)

    @classmethod
    def of_difference(cls, values: Sequence[float], others: Sequence[float]) -> Estimate:
        """Estimate a mean difference from values that are paired by seed."""
        return cls.of([value - other for value, other in zip(values, others, strict=True)])

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.margin is None:
            return None
        return self.mean - self.margin, self.mean + self.margin

    @property
    def excludes_zero(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin
