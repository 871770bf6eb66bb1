"""The three methods, each taking one outcome's cells to standardised rates.

Each gives columns for the groups followed by the total, and columns for the cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from prevlib.data.cells import Cells, ratio
from prevlib.data.domain import Domain
from prevlib.data.spec import Analysis
from prevlib.design.direct import Direct, Plan, direct
from prevlib.design.effect import effective_sizes
from prevlib.design.intervals import nchs_flags
from prevlib.errors import listing
from prevlib.model.meng import fit
from prevlib.model.own_level import own_level_draws, own_level_interval
from prevlib.model.pooled import fit_pooled
from prevlib.model.pooled_prior import PooledPrior

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Task:
    """One outcome, ready to estimate."""

    name: str
    domain: Domain
    plan: Plan
    analysis: Analysis

    @property
    def c(self) -> float:
        """The outcome's prior scale in the paper's model."""
        return self.analysis.outcomes[self.name].c or self.analysis.c

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a stream that does not depend on which other outcomes or methods were run."""
        return np.random.default_rng(
            [self.analysis.seed, crc32(self.name.encode()), crc32(purpose.encode())]
        )


@dataclass(frozen=True)
class Estimates:
    """What a method gives for one outcome."""

    rows: Columns
    cells: Columns
    joint: Direct | np.ndarray  # for comparisons: a covariance, or draws shaped (group, draw)


def _stacked(groups: Columns, total: Columns) -> Columns:
    return {name: np.concatenate([groups[name], total[name]]) for name in groups}


def add_note(notes: np.ndarray, where: np.ndarray, text: object) -> np.ndarray:
    """Add a sentence, or one for each row, to the notes that ``where`` marks."""
    return np.where(where, np.where(notes == "", "", notes + " ") + text, notes)


def _direct_columns(found: Direct, analysis: Analysis) -> Columns:
    p, known = found.estimate, ~np.isnan(found.estimate)
    lower, upper = found.limits(analysis.interval, analysis.level)
    flag, reason = nchs_flags(p, found.n_eff, found.n, found.df)
    note = add_note(
        np.full(len(p), "", object),
        known & (found.df == 0),
        "No interval: 0 degrees of freedom, as the respondents lie in one PSU of each stratum.",
    )
    if analysis.interval != "korn_graubard":
        flat = known & (found.df > 0) & (found.spread.variance == 0)
        note = add_note(note, flat, "The variance is 0, so the interval is Korn-Graubard's.")
    n_eff = np.where(known, np.minimum(found.n, found.n_eff), np.nan)
    return dict(
        estimate=p,
        se=found.se,
        lower=lower,
        upper=upper,
        n_eff=n_eff,
        df=found.df,
        note=note,
        flag=flag,
        flag_reason=reason,
        borrowed=np.where(known, 0.0, np.nan),
    )


def run_direct(task: Task) -> Estimates:
    """Weighted means, standardised, with design-based intervals."""
    domain, analysis = task.domain, task.analysis
    rescale, bands = analysis.empty_cells == "rescale", len(domain.bands)

    def standardised(cells: Cells) -> tuple[Direct, Columns]:
        shares, names = domain.shares(cells), domain.cell_names()
        if domain.standard is None or len(domain.standard) < len(domain.sexes):
            # Cells that are not standardised are merged, so that their mix varies with the sample.
            size = 1 if domain.standard is None else bands
            shares, names = shares.reshape(len(shares), -1, size).sum(1), domain.cell_names(False)
            cells = cells.regrouped(cells.group, cells.cell % size, shares.shape)
        found = direct(cells, shares, task.plan, analysis.variance, rescale)
        columns, empty = _direct_columns(found, analysis), (cells.n == 0) & (shares > 0)
        verdict = "The standard is rescaled" if rescale else "No direct estimate"
        why = [
            f"{verdict}: no respondents in {listing(np.compress(row, names), 4)}." for row in empty
        ]
        columns["note"] = add_note(
            columns["note"], empty.any(1) & (found.n > 0), np.array(why, object)
        )
        columns["no_data"] = (shares * empty).sum(1)
        return found, columns

    cells = domain.cells
    (found, groups), (_, total) = standardised(cells), standardised(cells.merged())
    each = cells.regrouped(cells.flat, np.zeros_like(cells.cell), (cells.n.size, 1))
    by_cell = _direct_columns(
        direct(each, np.ones(each.shape), task.plan, analysis.variance), analysis
    )
    return Estimates(_stacked(groups, total), by_cell | {"n_eff": cells.n_eff.ravel()}, found)


def summarise(draws: np.ndarray, level: float) -> Columns:
    """Return the mean, standard deviation and central interval over the last axis."""
    ordered, last = np.sort(draws), draws.shape[-1] - 1
    cut = min(int((1 - level) / 2 * (last + 2) - 0.5), last)
    mean = ordered.mean(-1, dtype=float)
    lower, upper = ordered[..., cut].astype(float), ordered[..., last - cut].astype(float)
    ordered -= mean[..., None].astype(draws.dtype)
    return dict(
        estimate=mean,
        se=np.sqrt(np.vecdot(ordered, ordered) / last, dtype=float),
        lower=lower,
        upper=upper,
    )


def _borrowed(draws: np.ndarray, expected_cases: np.ndarray, full_rise: np.ndarray) -> np.ndarray:
    """Return the share of an estimate that does not follow the row's own data.

    If the logits of all of a row's own rates rose a little, a direct estimate would rise by
    ``full_rise`` times that. The model's rises by its covariance with the expected cases.
    """
    rise = np.vecdot(draws - draws.mean(-1, keepdims=True), expected_cases) / draws.shape[-1]
    return np.round(20 * np.clip(1 - ratio(rise, full_rise), 0, 1)) / 20  # its error is near 0.03


def _model_estimates(task: Task, mu: np.ndarray, sizes: np.ndarray, mix: np.ndarray) -> Estimates:
    """Standardise cell rates ``(group, cell, draw)`` draw by draw. ``mix`` weights the total."""
    cells, level = task.domain.cells, task.analysis.level
    shares = task.domain.shares(cells)
    draws, cases, part = np.moveaxis(
        np.stack([shares, sizes, mix], 1).astype(mu.dtype) @ mu, 1, 0
    ).astype(float)
    draws, cases = np.vstack([draws, part.sum(0)]), np.vstack([cases, cases.sum(0)])
    rows = summarise(draws, level)
    parts = [summarise(group, level) for group in mu]
    by_cell = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    slope = (by_cell["estimate"] * (1 - by_cell["estimate"]) - by_cell["se"] ** 2).reshape(
        cells.shape
    )
    empty = cells.n == 0
    no_data = np.r_[(shares * empty).sum(1), (mix * empty).sum()]
    why = np.array(
        [f"{share:.0%} of the standard population has no respondents." for share in no_data], object
    )
    rows |= dict(
        n_eff=np.r_[sizes.sum(1), sizes.sum()],
        borrowed=_borrowed(draws, cases, np.r_[(shares * slope).sum(1), (mix * slope).sum()]),
        no_data=no_data,
        note=add_note(np.full(len(draws), "", object), no_data >= 0.005, why),
    )
    return Estimates(rows, by_cell | {"n_eff": sizes.ravel()}, draws[:-1])


def _settled(values: np.ndarray) -> np.ndarray:
    """Round off the noise that row order and weight scale leave, which a sampler would amplify."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(fraction.round(9), exponent)


def paper_draws(domain: Domain, shape: tuple[int, ...], **options: object) -> np.ndarray:
    """Fit the paper's model to each group and sex apart. Returns rates ``(..., cell, draw)``."""
    grid = -1, len(domain.sexes), len(domain.bands)
    rate, n_eff = (_settled(a).reshape(grid) for a in (domain.cells.rate, domain.cells.n_eff))
    mu = fit(rate, n_eff, _settled(domain.age), **options).mu  # type: ignore[arg-type]
    return np.moveaxis(mu, -1, 2).reshape(*shape, domain.cells.shape[1], -1)


def run_meng(task: Task) -> Estimates:
    """The paper's model. Its total is the population-weighted mix of the groups' rates."""
    cells, analysis = task.domain.cells, task.analysis
    options = analysis.model_dump(include={"link", "beta0", "tau_df", "tau_scale", "draws"})
    mu = paper_draws(task.domain, cells.shape[:1], c=task.c, seed=task.rng("meng"), **options)
    mix = task.domain.shares(cells) * cells.weight.sum(1, keepdims=True) / cells.weight.sum()
    return _model_estimates(task, mu, cells.n_eff, mix)


def pooled_draws(
    domain: Domain, sizes: np.ndarray, shape: tuple[int, ...], **options: object
) -> np.ndarray:
    """Fit the pooled model. ``shape`` ends with the groups. Returns ``(..., cell, draw)``."""
    grid = *shape, len(domain.sexes), len(domain.bands)
    rate, n_eff = (_settled(a).reshape(grid) for a in (domain.cells.rate, sizes))
    margins = list(zip(*domain.groups)) if len(domain.groups[0]) > 1 else []
    mu = fit_pooled(rate, n_eff, _settled(domain.age), margins, **options).mu  # type: ignore[arg-type]
    return mu.reshape(*shape, domain.cells.shape[1], -1)


def run_pooled(task: Task, prior: PooledPrior = PooledPrior()) -> Estimates:
    """The pooled model. Its total mixes the groups within each cell, as the direct total does."""
    domain, analysis, rng = task.domain, task.analysis, task.rng("pooled")
    cells, merged = domain.cells, domain.cells.merged()
    sizes = effective_sizes(cells, task.plan)
    mu = pooled_draws(domain, sizes, cells.shape[:1], prior=prior, draws=analysis.draws, seed=rng)
    makeup = np.where(merged.n > 0, cells.weight, cells.weight.sum(1, keepdims=True))
    makeup = ratio(makeup, makeup.sum(0))
    found = _model_estimates(task, mu, sizes, makeup * domain.shares(merged))

    def own_level(cells: Cells, mu: np.ndarray, sizes: np.ndarray, offset: int) -> np.ndarray:
        """Replace the intervals of the rows from ``offset`` on, and return their draws."""
        own, answered = np.full((len(mu), mu.shape[-1]), np.nan), np.flatnonzero(cells.n.any(1))
        shares, rate, sizes = (_settled(a) for a in (domain.shares(cells), cells.rate, sizes))
        for at in answered:
            own[at] = own_level_draws(mu[at], shares[at], rate[at], sizes[at], rng)
        rows, at_rows = found.rows, offset + answered
        rows["lower"][at_rows], rows["upper"][at_rows] = own_level_interval(
            own[answered],
            rows["estimate"][at_rows],
            rate[answered],
            sizes[answered],
            analysis.level,
        )
        return own

    own = own_level(cells, mu, sizes, 0)
    # Groups may share PSUs, so the total has a design effect of its own.
    total_sizes = effective_sizes(merged, task.plan)
    total_mu = np.einsum("gk,gkd->kd", makeup.astype(mu.dtype), mu)[None]
    total = own_level(merged, total_mu, total_sizes, len(mu))
    found.rows["se"][-1], found.rows["n_eff"][-1] = total.std(), total_sizes.sum()
    if task.plan.clustered and not task.plan.df(cells).any():
        unseen = "No group has a PSU to spare, so its interval cannot measure clustering."
        found.rows["note"][:-1] = add_note(found.rows["note"][:-1], cells.n.sum(1) > 0, unseen)
    return Estimates(found.rows, found.cells, own)


METHODS: dict[str, Callable[[Task], Estimates]] = {
    "direct": run_direct,
    "meng": run_meng,
    "pooled": run_pooled,
}
