"""Direct estimates: standardised weighted means with design-based intervals."""

from dataclasses import dataclass

import numpy as np

from prevlib.data.cells import Cells, ratio
from prevlib.design import intervals
from prevlib.design.variance import Clusters, ReplicateWeights, Spread

Plan = Clusters | ReplicateWeights


@dataclass(frozen=True)
class Direct:
    """One value for each group. The estimate is NaN where a group has none."""

    estimate: np.ndarray
    spread: Spread
    n: np.ndarray
    n_eff: np.ndarray  # the size of a simple random sample with the same variance
    srs_n: np.ndarray  # p(1 - p) / variance; differs from n_eff only for a standardised rate
    df: np.ndarray

    @property
    def se(self) -> np.ndarray:
        """The standard error; NaN where the design cannot give one."""
        unknown = np.isnan(self.estimate) | ((self.df == 0) & (self.spread.variance == 0))
        return np.where(unknown, np.nan, np.sqrt(self.spread.variance))

    def limits(self, interval: str, level: float) -> intervals.Limits:
        """Return confidence limits. With no variance to go on, they are Korn-Graubard's."""
        p = self.estimate
        limits = intervals.korn_graubard(p, self.n_eff, self.n, self.df, level)
        if interval == "korn_graubard":
            return limits
        usable = self.spread.variance > 0
        chosen = getattr(intervals, interval)(
            np.where(usable, p, np.nan), self.srs_n, self.df, level
        )
        return np.where(usable, chosen[0], limits[0]), np.where(usable, chosen[1], limits[1])


def direct(
    cells: Cells, shares: np.ndarray, plan: Plan, variance: str = "taylor", rescale: bool = False
) -> Direct:
    """Estimate ``sum(shares * rate)`` for every group.

    A group with an empty cell has no estimate, unless ``rescale`` spreads that cell's share
    over the others.
    """
    held = shares * (cells.n > 0)
    known = held.any(1) if rescale else (held == shares).all(1) & held.any(1)
    shares = ratio(held, held.sum(1, keepdims=True))
    n, spread = cells.n.sum(1), plan.spread(cells, shares, variance)
    everyone = ((cells.cases == cells.n) | (shares == 0)).all(1)
    p = np.where(known, np.where(everyone, 1, (shares * cells.rate).sum(1)), np.nan)
    simple = ratio(shares**2 * cells.rate * (1 - cells.rate), cells.n).sum(1)
    n_eff, srs_n = (
        np.where(spread.variance > 0, ratio(top, spread.variance), n)
        for top in (n * simple, p * (1 - p))
    )
    return Direct(p, spread, n, n_eff, srs_n, plan.df(cells))
