"""The result of ``estimate``: tidy frames, comparisons, and ways to show and save them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike

import numpy as np
import pandas as pd

from prevlib.data.spec import Analysis
from prevlib.data.survey import Survey
from prevlib.design.direct import Direct
from prevlib.design.intervals import t_quantile
from prevlib.errors import InputError, check_choice
from prevlib.methods import Task, summarise
from prevlib.output import describe, exports, tables

BY_AGE_COLUMNS = (
    "method",
    "estimate",
    "se",
    "lower",
    "upper",
    "n",
    "cases",
    "n_eff",
    "flag",
    "flag_reason",
    "note",
)
TABLE_COLUMNS = (*BY_AGE_COLUMNS[:8], "df", "borrowed", "no_data", *BY_AGE_COLUMNS[8:], "is_total")
SMALL_CELL = 5
_MAX_PAIRS = 5000


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Estimates as proportions from 0 to 1. Printed or shown in a notebook, they are percentages.

    Attributes:
        table: One row for each outcome, group and method, with a total for each outcome and method.
        by_age: One row for each outcome, group, sex, age band and method.
        by: The names of the columns that hold the groups.
    """

    table: pd.DataFrame
    by_age: pd.DataFrame
    by: list[str]
    survey: Survey
    analysis: Analysis
    tasks: Mapping[str, Task]
    _joint: Mapping[tuple[str, str], Direct | np.ndarray] = field(default_factory=dict)

    def label(self, outcome: str) -> str:
        """Return an outcome's label, or its name if it has none."""
        return self.analysis.outcomes[outcome].label or outcome

    def group_names(self, frame: pd.DataFrame) -> pd.Series:
        """Name each row's group with one string, such as "Cuban, US born"."""
        if not self.by:
            return pd.Series("Total", frame.index)
        names = (
            frame[self.by[0]].str.cat([frame[name] for name in self.by[1:]], sep=", ")
            if self.by[1:]
            else frame[self.by[0]]
        )
        return names.mask(frame["is_total"], frame[self.by[0]]) if "is_total" in frame else names

    @property
    def exclusions(self) -> pd.DataFrame:
        """For each outcome, the rows left out for each reason, and the rows analysed."""
        rows = [
            (name, reason, count)
            for name, task in self.tasks.items()
            for reason, count in (
                *task.domain.left_out.items(),
                ("analysed", len(task.domain.cells.rows)),
            )
        ]
        return pd.DataFrame(rows, columns=["outcome", "reason", "rows"])

    @property
    def methods_text(self) -> str:
        """A methods paragraph that states what was run."""
        return describe.methods_paragraph(self)

    def compare(self, reference: str | None = None) -> pd.DataFrame:
        """Return the difference and the ratio between groups, ``first`` against ``second``.

        Direct rows use the design's covariance, and the smaller of the two groups' degrees of
        freedom. Model rows are computed draw by draw. No interval is adjusted for multiplicity.

        Args:
            reference: Compare every other group with this one. By default, all pairs.
        """
        rows = self.table[~self.table["is_total"]]
        names = np.array(
            [", ".join(group) for group in next(iter(self.tasks.values())).domain.groups], object
        )
        if len(names) < 2:
            raise InputError("A comparison needs two or more groups.")
        if reference is None:
            if len(names) * (len(names) - 1) > 2 * _MAX_PAIRS:
                raise InputError(
                    f"{len(names)} groups make too many pairs. Name a reference group."
                )
            first, second = np.triu_indices(len(names), 1)
        else:
            check_choice("group", reference, names)
            first = np.flatnonzero(names != reference)
            second = np.full_like(first, list(names).index(reference))
        parts = []
        for (outcome, method), joint in self._joint.items():
            p = rows.loc[
                (rows["outcome"] == outcome) & (rows["method"] == method), "estimate"
            ].to_numpy()
            for measure, columns in _contrasts(
                p, joint, first, second, self.analysis.level
            ).items():
                keys = dict(
                    outcome=outcome,
                    first=names[first],
                    second=names[second],
                    method=method,
                    measure=measure,
                )
                parts.append(pd.DataFrame(keys | columns))
        return pd.concat(parts, ignore_index=True)

    def protected(self) -> "Result":
        """Return a copy that is safe to publish from confidential data.

        A group of fewer than five people loses its estimates and case count, and so does its
        total, from which they could be worked out. A cell of fewer than five loses its observed
        rate, and no cell keeps its case count.
        """
        table, by_age = self.table.copy(), self.by_age.copy()
        small = table["n"].between(1, SMALL_CELL - 1)
        tell_tale = table["is_total"] & small.groupby(table["outcome"]).transform("any")
        in_group = by_age.groupby(["outcome", "method", *self.by])["n"].transform("sum")
        cells = by_age["n"].between(1, SMALL_CELL - 1) & (by_age["method"] == "direct")
        for frame, hide in ((table, small | tell_tale), (by_age, cells | (in_group < SMALL_CELL))):
            for name in frame.columns.intersection(
                ["estimate", "se", "lower", "upper", "cases", "n_eff", "borrowed"]
            ):
                frame[name] = frame[name].mask(hide)
            frame.loc[hide, ["flag", "flag_reason"]] = ""
            frame.loc[hide, "note"] = (
                f"Withheld to protect a cell of fewer than {SMALL_CELL} people."
            )
        return replace(self, table=table, by_age=by_age.assign(cases=np.nan))

    def save(self, *paths: str | PathLike[str]) -> None:
        """Write the table as ``.csv`` (tidy), or as ``.xlsx``, ``.docx`` or ``.tex`` (for a paper).

        Files are written whole or not at all, and never over an input.
        """
        exports.save(self, paths)

    def __repr__(self) -> str:
        return tables.as_text(tables.present(self), tables.accounts(self))

    def _repr_html_(self) -> str:
        return tables.as_html(tables.present(self))


def _contrasts(
    p: np.ndarray, joint: Direct | np.ndarray, first: np.ndarray, second: np.ndarray, level: float
) -> dict[str, dict[str, np.ndarray]]:
    a, b = p[first], p[second]
    with np.errstate(all="ignore"):
        points = {"difference": a - b, "ratio": np.where(b > 0, a / b, np.nan)}
        if isinstance(joint, Direct):
            t = t_quantile(np.minimum(joint.df[first], joint.df[second]), level)
            variance, shared = joint.spread.variance, joint.spread.covariance(first, second)
            va, vb = (np.where(variance[at] > 0, variance[at], np.nan) for at in (first, second))
            half = t * np.sqrt(va + vb - 2 * shared)
            # A group with no variance, as with no cases, brings its own interval's margins.
            low, high = joint.limits("korn_graubard", level)
            below = np.where(np.isnan(half), np.hypot(a - low[first], high[second] - b), half)
            above = np.where(np.isnan(half), np.hypot(high[first] - a, b - low[second]), half)
            factor = np.exp(t * np.sqrt(va / a**2 + vb / b**2 - 2 * shared / (a * b)))
            limits = [(a - b - below, a - b + above), (a / b / factor, a / b * factor)]
        else:
            found = [
                summarise(op(joint[first], joint[second]), level) for op in (np.subtract, np.divide)
            ]
            limits = [(each["lower"], each["upper"]) for each in found]
    # A ratio to a rate that may be 0 has no finite limit, and so no interval.
    limits = [tuple(np.where(np.isfinite(pair).all(0), pair, np.nan)) for pair in limits]
    return {
        measure: dict(
            estimate=point, lower=np.minimum(lower, point), upper=np.maximum(upper, point)
        )
        for (measure, point), (lower, upper) in zip(points.items(), limits)
    }
