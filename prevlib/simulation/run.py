"""Running the methods on repeated samples, with a Monte Carlo error on each figure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from prevlib.data.cells import Cells, ratio
from prevlib.design import intervals
from prevlib.design.direct import direct
from prevlib.design.effect import effective_sizes
from prevlib.design.variance import Clusters
from prevlib.errors import InputError, check_choice
from prevlib.methods import paper_draws, pooled_draws, summarise
from prevlib.model.own_level import own_level_draws, own_level_interval
from prevlib.simulation.population import Population, Sampling

DIRECT = ("direct", "wald", "wilson", "jeffreys")
_CHUNK = 200  # pairs of a replicate and a group in one piece of work, which bounds its memory
_KEYS = ["outcome", "design", "n", "method"]


@dataclass(frozen=True)
class Simulation:
    """The outcome of every replicate.

    Attributes:
        records: One row for each outcome, design, size, method, replicate and group.
    """

    records: pd.DataFrame

    def summary(self, by: Sequence[str] = (*_KEYS, "group")) -> pd.DataFrame:
        """Average within each combination of ``by``, with Monte Carlo errors in ``_se`` columns.

        The figures are ``mean``, ``bias``, ``mse``, ``variance``, ``coverage`` and ``length``, and
        ``cell_mse`` and ``cell_coverage`` for the age-specific rates.
        """
        rows = self.records
        error = rows["estimate"] - rows["truth"]
        centred = error - error.groupby([rows[key] for key in (*_KEYS, "group")]).transform("mean")
        count = rows["replicate"].max() + 1
        figures = pd.DataFrame(
            {
                "truth": rows["truth"],
                "mean": rows["estimate"],
                "bias": error,
                "mse": error**2,
                "variance": centred**2 * count / (count - 1),
                "coverage": rows["truth"].between(rows["lower"] - 1e-12, rows["upper"] + 1e-12),
                "length": rows["upper"] - rows["lower"],
                "cell_mse": rows["cell_mse"],
                "cell_coverage": rows["cell_coverage"],
            }
        )
        # Groups in one replicate are fitted together, so it is the replicates that are independent.
        each = (
            figures.groupby([rows[key] for key in (*by, "replicate")], sort=False)
            .mean()
            .groupby(list(by), sort=False)
        )
        return each.mean().join(each.sem().drop(columns="truth").add_suffix("_se")).reset_index()

    def mse_ratios(
        self, method: str = "pooled", against: str = "meng", by: Sequence[str] = ("design", "n")
    ) -> pd.DataFrame:
        """Divide one method's MSE by another's, as a geometric mean over outcomes.

        ``ratio`` is for the standardised rate and ``cell_ratio`` for the age-specific rates.
        """
        rows = self.records.assign(mse=(self.records["estimate"] - self.records["truth"]) ** 2)
        keys = list(dict.fromkeys([*by, "outcome"]))
        top, bottom = (
            rows[rows["method"] == name]
            .groupby([*keys, "replicate"], sort=False)[["mse", "cell_mse"]]
            .mean()
            for name in (method, against)
        )
        top_mean, bottom_mean = (part.groupby(keys).transform("mean") for part in (top, bottom))
        # Each replicate's first-order share in the log ratio gives the Monte Carlo error.
        logs = np.log(top_mean / bottom_mean) + top / top_mean - bottom / bottom_mean
        each = logs.groupby([*by, "replicate"], sort=False).mean().groupby(list(by), sort=False)
        ratios = np.exp(each.mean())
        found = ratios.join((ratios * each.sem()).add_suffix("_se"))
        return found.rename(columns=lambda name: name.replace("mse", "ratio")).reset_index()


def simulate(
    populations: Population | Sequence[Population],
    samplings: Sampling | Sequence[Sampling],
    methods: Sequence[str] = ("direct", "meng", "pooled"),
    replicates: int = 500,
    *,
    level: float = 0.95,
    seed: int = 1,
    draws: int = 800,
    paper: Mapping[str, Any] | None = None,
    workers: int = -1,
) -> Simulation:
    """Sample each population in each way, and see how close each method comes to the truth.

    The truth is the population's cell rates, standardised; without a standard it is the
    population's crude rate, and the models are standardised to its own age mix.

    Args:
        populations: From ``Population.of``.
        samplings: The sizes and designs.
        methods: ``meng``, ``pooled``, and the direct estimate with a Korn-Graubard (``direct``),
            ``wald``, ``wilson`` or ``jeffreys`` interval. So that it always exists, the direct
            estimate rescales the standard over the cells that a sample reached.
        replicates: Samples from each population for each sampling.
        level: The intervals' level.
        seed: The same seed gives the same results, with any number of workers.
        draws: Posterior draws for each fit. Each must reach an effective size of an eighth of this.
        paper: Options for ``prevlib.fit``, such as ``c`` or ``link``.
        workers: Processes for joblib; -1 for every core. Inside
            ``joblib.parallel_config(backend="dask")`` the work goes to the Dask cluster.
    """
    for method in methods:
        check_choice("method", method, (*DIRECT, "meng", "pooled"))
    if replicates < 2 or not 0 < level < 1:
        raise InputError("A simulation needs 2 or more replicates, and a level between 0 and 1.")
    settings = _Settings(tuple(methods), level, seed, draws, dict(paper or {}))
    jobs = [
        delayed(_run)(population, sampling, range(start, min(start + step, replicates)), settings)
        for population in ([populations] if isinstance(populations, Population) else populations)
        for sampling in ([samplings] if isinstance(samplings, Sampling) else samplings)
        for step in [max(1, _CHUNK // len(population.domain.groups))]
        for start in range(0, replicates, step)
    ]
    parts = Parallel(workers if len(jobs) > 1 else 1, batch_size=1)(jobs)
    return Simulation(pd.concat(parts, ignore_index=True))


@dataclass(frozen=True)
class _Settings:
    methods: tuple[str, ...]
    level: float
    seed: int
    draws: int
    paper: dict[str, Any]


def _run(
    population: Population, sampling: Sampling, replicates: range, settings: _Settings
) -> pd.DataFrame:
    def stream(purpose: str) -> np.random.Generator:
        name = f"{population.name} {sampling!r} {purpose}"
        return np.random.default_rng([settings.seed, replicates.start, crc32(name.encode())])

    rates, shares = population.truth(sampling)
    cells, plan = population.draw(sampling, len(replicates), stream("sample"))
    shape, parts = (len(replicates), len(rates)), []
    keys = {
        "outcome": population.name,
        "design": str(sampling),
        "n": sampling.n,
        "replicate": np.repeat(replicates, len(rates)),
        "group": [", ".join(group) or "Total" for group in population.domain.groups]
        * len(replicates),
        "truth": np.tile((rates * shares).sum(1), len(replicates)),
    }
    with threadpool_limits(1):
        for method, found in _direct(
            cells, plan, shares, population.domain.standard is None, settings
        ):
            parts.append(
                pd.DataFrame(
                    keys | {"method": method, "cell_mse": np.nan, "cell_coverage": np.nan} | found
                )
            )
        domain = replace(population.domain, cells=cells)
        for method in (m for m in settings.methods if m not in DIRECT):
            options = {
                "draws": settings.draws,
                "min_ess": settings.draws / 8,
                "seed": (rng := stream(method)),
            }
            if method == "meng":
                mu = paper_draws(domain, shape, **options | settings.paper)
            else:
                sizes = effective_sizes(cells, plan, len(replicates))
                mu = pooled_draws(domain, sizes, shape, **options)
            found = summarise((shares[:, None].astype(mu.dtype) @ mu)[:, :, 0], settings.level)
            if method == "pooled":
                seen, sizes = cells.rate.reshape(*shape, -1), sizes.reshape(*shape, -1)
                own = own_level_draws(mu, shares, seen, sizes, rng)
                found["lower"], found["upper"] = own_level_interval(
                    own, found["estimate"], seen, sizes, settings.level
                )
            by_cell = summarise(mu, settings.level)
            # No model's interval holds a rate of exactly 0 or 1, so those cells are not counted.
            inside, open_cells = (
                (by_cell["lower"] <= rates) & (rates <= by_cell["upper"]),
                (rates > 0) & (rates < 1),
            )
            found["cell_mse"] = ((by_cell["estimate"] - rates) ** 2 * (shares > 0)).sum(-1) / (
                shares > 0
            ).sum(-1)
            found["cell_coverage"] = inside.sum(-1, where=open_cells) / np.where(
                open_cells.any(1), open_cells.sum(1), np.nan
            )
            parts.append(
                pd.DataFrame(
                    keys
                    | {"method": method}
                    | {k: v.ravel() for k, v in found.items() if k != "se"}
                )
            )
    return pd.concat(sorted(parts, key=lambda part: settings.methods.index(part["method"][0])))


def _direct(
    cells: Cells, plan: Clusters, shares: np.ndarray, crude: bool, settings: _Settings
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Give the direct estimate with each interval. The rivals take their textbook form, with z."""
    if not (wanted := [method for method in settings.methods if method in DIRECT]):
        return
    shares = np.tile(shares, (cells.shape[0] // len(shares), 1))
    if crude:
        cells, shares = (
            cells.regrouped(cells.group, 0 * cells.cell, (len(shares), 1)),
            np.ones((len(shares), 1)),
        )
    found, level = direct(cells, shares, plan, rescale=True), settings.level
    p, size = found.estimate, found.srs_n
    if crude and not plan.clustered:  # the textbook variance divides by n, the design's by n - 1
        size = np.where(found.spread.variance > 0, size * ratio(found.n, found.n - 1), size)
    limits = {
        "direct": found.limits("korn_graubard", level),
        "wald": intervals.wald(p, size, np.inf, level),
        "wilson": intervals.wilson(p, size, np.inf, level),
        "jeffreys": intervals.jeffreys(p, size, level),
    }
    for method in wanted:
        yield method, {"estimate": p, "lower": limits[method][0], "upper": limits[method][1]}
