"""A survey's respondents as a population whose true rates are known, and samples from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from prevlib.analysis import prepare
from prevlib.data.cells import Cells, ratio
from prevlib.data.domain import Domain
from prevlib.data.spec import Analysis, checked
from prevlib.data.survey import Survey
from prevlib.design.variance import Clusters
from prevlib.errors import InputError
from prevlib.methods import Task


@dataclass(frozen=True)
class Sampling:
    """How each group is sampled, with replacement.

    Attributes:
        n: People from each group.
        unequal: Draw people with chances inverse to their survey weights, and weight them back.
            A survey without weights gets log-normal ones, with a design effect near 1.6.
        cluster_size: Draw PSUs in proportion to their size, and this many people from each.
        psu_sd: In place of the survey's own PSUs, give each cluster a normal effect with this
            standard deviation on the logit scale, and redraw the outcomes.
    """

    n: int
    unequal: bool = False
    cluster_size: int = 1
    psu_sd: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.cluster_size <= self.n / 2 or not (self.psu_sd or 0) >= 0:
            raise InputError(
                "A sample needs two or more clusters of one or more people, and psu_sd >= 0."
            )

    def __str__(self) -> str:
        parts = ["unequal weights"] * self.unequal + [f"clusters of {self.cluster_size}"] * (
            self.cluster_size > 1
        )
        return (
            ", ".join(parts + [f"PSU sd {self.psu_sd}"] * (self.psu_sd is not None))
            or "simple random"
        )


@dataclass(frozen=True)
class Population:
    """One outcome's respondents, each standing for one person."""

    name: str
    domain: Domain  # its outcome values are each person's chance of being a case
    psu: np.ndarray | None

    @classmethod
    def of(cls, survey: Survey, outcome: Any, **options: Any) -> "Population":
        """Take a survey as the population. ``outcome`` and ``options`` are as for ``estimate``."""
        return cls.of_task(prepare(survey, checked(Analysis, options | {"outcomes": outcome}))[0])

    @classmethod
    def of_task(cls, task: Task, least: int = 1, most: int | None = None) -> "Population":
        """Take the groups of ``least`` or more respondents, or the ``most`` largest of those."""
        cells, plan = task.domain.cells, task.plan
        large = cells.n.sum(1) >= least
        large[np.argsort(-cells.n.sum(1), kind="stable")[most or len(large) :]] = False
        if not large.any():
            raise InputError(f"No group has {least} or more respondents for {task.name!r}.")
        keep, shape = large[cells.group], (int(large.sum()), cells.shape[1])
        group = (np.cumsum(large) - 1)[cells.group[keep]]
        cells = Cells(
            cells.rows[keep], group, cells.cell[keep], cells.y[keep], cells.w[keep], shape
        )
        groups = [labels for labels, kept in zip(task.domain.groups, large) if kept]
        psu = plan.psu[cells.rows] if isinstance(plan, Clusters) and plan.clustered else None
        return cls(task.name, replace(task.domain, cells=cells, groups=groups), psu)

    def with_rates(self, name: str, rates: Sequence[float]) -> "Population":
        """Make one group for each true rate, flat over age, with this population's age mix."""
        cells, count = self.domain.cells, len(rates)
        rows, cell, w = (np.tile(a, count) for a in (cells.rows, cells.cell, cells.w))
        group = np.arange(count).repeat(len(cells.rows))
        cells = Cells(
            rows, group, cell, np.asarray(rates, float)[group], w, (count, cells.shape[1])
        )
        return Population(
            name,
            replace(self.domain, cells=cells, groups=[(str(g + 1),) for g in range(count)]),
            None,
        )

    def truth(self, sampling: Sampling) -> tuple[np.ndarray, np.ndarray]:
        """Return the true cell rates, and the standard's shares over the cells that have people."""
        people = replace(self.domain.cells, w=np.ones(len(self.domain.cells.y)))
        rates = people.rate
        if sampling.psu_sd is not None:
            points, weights = np.polynomial.hermite_e.hermegauss(40)
            rates = (
                special.expit(special.logit(rates)[..., None] + sampling.psu_sd * points)
                @ weights
                / weights.sum()
            )
        shares = self.domain.shares(people) * (people.n > 0)
        return rates, ratio(shares, shares.sum(1, keepdims=True))

    def draw(
        self, sampling: Sampling, replicates: int, rng: np.random.Generator
    ) -> tuple[Cells, Clusters]:
        """Draw samples. Each pair of a replicate and a group is one group and one stratum."""
        cells, (groups, size) = self.domain.cells, self.domain.cells.shape
        cluster = np.arange(sampling.n) // sampling.cluster_size
        clusters = cluster[-1] + 1
        real = sampling.cluster_size > 1 and sampling.psu_sd is None
        if real and self.psu is None:
            raise InputError("This population has no PSUs to sample. Give psu_sd to make some.")
        weights = np.ones(len(cells.w))
        if sampling.unequal:
            weights = cells.w if np.ptp(cells.w) else rng.lognormal(0, 0.7, len(weights))

        # A cluster is the PSU of a person drawn at random; without real PSUs it is the group.
        unit = (
            cells.group * (1 + self.psu.max()) + self.psu
            if real and self.psu is not None
            else cells.group
        )
        order, unit = np.argsort(unit, kind="stable"), np.unique(unit, return_inverse=True)[1]
        counts = cells.n.sum(1)
        first = rng.integers(
            (np.cumsum(counts) - counts)[:, None],
            np.cumsum(counts)[:, None],
            (replicates, groups, clusters),
        )
        drawn = unit[order[first]][..., cluster]
        mass = np.bincount(unit, 1 / weights)
        point = np.cumsum(mass)[drawn] - mass[drawn] * rng.uniform(1e-9, 1 - 1e-9, drawn.shape)
        person = order[np.searchsorted(np.cumsum(1 / weights[order]), point)]
        w = weights[person] * (mass / np.bincount(unit))[drawn]

        chance = cells.y[person]
        if sampling.psu_sd is not None:
            rates = ratio(cells.sum(cells.y), cells.n).flat[cells.flat[person]]
            effects = rng.normal(0, sampling.psu_sd, (replicates, groups, clusters))[..., cluster]
            chance = special.expit(special.logit(rates) + effects)
        y = (rng.random(chance.shape) < chance).astype(float)

        strata = np.arange(replicates * groups)
        group = strata.repeat(sampling.n)
        sample = Cells(
            np.arange(y.size),
            group,
            cells.cell[person].ravel(),
            y.ravel(),
            w.ravel(),
            (len(strata), size),
        )
        psu = group * clusters + np.tile(cluster, len(strata))
        return sample, Clusters(
            psu, strata.repeat(clusters), np.zeros(len(strata)), clustered=sampling.cluster_size > 1
        )
