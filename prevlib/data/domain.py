"""Choosing the respondents who count for an outcome, and accounting for those who do not."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from prevlib.data.ages import Band
from prevlib.data.cells import Cells, ratio
from prevlib.data.outcomes import outcome_values
from prevlib.data.spec import Analysis
from prevlib.data.standards import Standard
from prevlib.data.survey import Survey
from prevlib.data.values import rows_text
from prevlib.errors import InputError, listing

MAX_GROUPS = 5000


@dataclass(frozen=True)
class Groups:
    """Every row's group (-1 for none), and each group's label in each ``by`` column."""

    index: np.ndarray
    labels: list[tuple[str, ...]]


@dataclass(frozen=True)
class Gap:
    """The part of the population, if any, for which an outcome has no answer at all."""

    note: str = ""
    unasked: bool = False  # whether cells with no respondent in any group are left unestimated
    withheld: bool = False  # whether it also rules out a standardised rate


@dataclass(frozen=True)
class Domain:
    """One outcome's respondents, in cells ordered by sex and then by age band."""

    cells: Cells
    groups: list[tuple[str, ...]]
    sexes: list[str]  # one empty label if the cells are by age alone
    bands: list[Band]
    age: np.ndarray  # each band's mean age
    standard: np.ndarray | None  # shares, (sex, band), or (1, band) if it is by age alone
    left_out: dict[str, int]
    gap: Gap

    def shares(self, cells: Cells) -> np.ndarray:
        """Return the weight of each cell in each group's rate, shaped (group, cell).

        Whatever is not standardised keeps the group's own mix.
        """
        own = cells.weight.reshape(-1, len(self.sexes), len(self.bands))
        if self.standard is None:
            shares = ratio(own, own.sum((1, 2), keepdims=True))
        elif len(self.standard) == len(self.sexes):
            shares = np.broadcast_to(self.standard, own.shape)
        else:
            # Where a group has no one in a band, it takes the whole sample's mix of sexes.
            own = np.where(
                own.any(1, keepdims=True),
                own,
                self.cells.weight.reshape(-1, *own.shape[1:]).sum((0, 2))[:, None],
            )
            shares = self.standard * ratio(own, own.sum(1, keepdims=True))
        return shares.reshape(cells.shape)

    def cell_names(self, by_sex: bool = True) -> list[str]:
        """Name the cells, such as "Female 18-24"."""
        return [f"{s} {b}".strip() for s, b in product(self.sexes if by_sex else [""], self.bands)]


def find_groups(survey: Survey, analysis: Analysis) -> Groups:
    """Find the combinations of the ``by`` columns that occur in the population."""
    inside, index, names = survey.within(analysis.population), np.zeros(len(survey), int), []
    if not inside.any():
        raise InputError("No row meets all the 'population' restrictions.")
    for name in analysis.by:
        column = survey.column(name)
        _check_count(len(np.unique(column.index[inside])) - 1, inside.sum(), [name])
        codes, labels = column.categories()
        inside &= codes >= 0
        if not inside.any():
            raise InputError(f"No row of the population has a value in column {name!r}.")
        index[inside] = np.unique(index[inside] * len(labels) + codes[inside], return_inverse=True)[
            1
        ]
        names.append((codes, labels))
    first = np.flatnonzero(inside)[np.unique(index[inside], return_index=True)[1]]
    _check_count(len(first), inside.sum(), analysis.by)
    groups = [tuple(labels[codes[row]] for codes, labels in names) for row in first]
    return Groups(np.where(inside, index, -1), groups)


def _check_count(groups: int, rows: int, by: list[str]) -> None:
    if groups > MAX_GROUPS or groups > max(50, 0.8 * rows):
        raise InputError(
            f"Grouping by {listing(by)} makes {groups:,} or more groups from {rows:,} rows. The "
            "limit is "
            f"{MAX_GROUPS:,} groups, and fewer than four for every five rows. Is that an "
            "identifier?"
        )


def select(
    survey: Survey, analysis: Analysis, name: str, groups: Groups, standard: Standard | None
) -> Domain:
    """Sort one outcome's respondents into cells. The rest stay in the design and are counted."""
    design, outcome = survey.design, analysis.outcomes[name]
    y = outcome_values([survey.column(column) for column in outcome.column or [name]], outcome)
    weight_name = outcome.weight or design.weight
    if design.replicate_weights and weight_name != design.weight:
        raise InputError(
            f"Outcome {name!r} has its own weight, but the replicates are of {design.weight!r}."
        )
    w, span = survey.weights(weight_name), outcome.ages or analysis.ages
    bands = analysis.own_bands(span) or survey.ages.default_bands(span)
    band, counts = survey.ages.band_index(bands), standard.regrouped(bands) if standard else None

    left_out, inside = {}, np.ones(len(survey), bool)

    def keep(rows: np.ndarray, reason: str) -> None:
        left_out[reason] = int((inside & ~rows).sum())
        inside[~rows] = False

    keep(
        survey.within(analysis.population) & survey.within(outcome.population),
        "outside the population",
    )
    keep(groups.index >= 0, "group missing")
    keep(~np.isnan(survey.ages.first), "age missing")
    keep(band >= 0, f"age outside {Band(bands[0].first, bands[-1].last)}")

    # Groups that are themselves split by sex share one standard, by age alone.
    sex, sexes = np.zeros(len(survey), int), [""]
    if design.sex and survey.table.find(design.sex) not in map(survey.table.find, analysis.by):
        by_sex = counts is not None and len(counts) == 2
        sex, sexes = survey.sexes(by_sex, inside & (w != 0))
        keep(sex >= 0, "sex missing")
        present = np.unique(sex[inside]) if inside.any() else np.array([0])
        sex, sexes = np.searchsorted(present, sex), [sexes[at] for at in present]
        counts = counts[present] if by_sex and counts is not None else counts
    elif counts is not None:
        counts = counts.sum(0, keepdims=True)

    keep(w != 0, "zero weight")
    eligible = inside.copy()
    keep(~np.isnan(y), "outcome missing")
    if (unweighted := inside & np.isnan(w)).any():
        raise InputError(f"Weight {weight_name!r} is missing in {rows_text(unweighted)}.")
    survey.plan.check(inside)

    rows, cell = np.flatnonzero(inside), sex * len(bands) + band
    shape = len(groups.labels), len(sexes) * len(bands)
    scaled = w[rows] / w[rows].mean() if len(rows) and not design.replicate_weights else w[rows]
    cells = Cells(rows, groups.index[rows], cell[rows], y[rows], scaled, shape)
    total, years = (
        np.bincount(band[rows], scaled * a, len(bands)) for a in (1, survey.ages.typical[rows])
    )
    age = np.where(total > 0, ratio(years, total), [b.middle for b in bands])
    shares = None if counts is None else counts / counts.sum()
    gap = _gap(survey.ages.first, sex, band, eligible, inside, sexes, bands, shares)
    first, last = survey.ages.surveyed(rows)
    if not gap.note and shares is not None and (first > bands[0].first or last < bands[-1].last):
        covered = Band(max(first, bands[0].first), min(last, bands[-1].last))
        gap = Gap(
            f"Respondents aged {covered} stand for all ages "
            f"{Band(bands[0].first, bands[-1].last)}. Set 'ages' to {covered} to avoid that."
        )
    left_out = {reason: count for reason, count in left_out.items() if count}
    return Domain(cells, groups.labels, sexes, bands, age, shares, left_out, gap)


def _gap(
    age: np.ndarray,
    sex: np.ndarray,
    band: np.ndarray,
    eligible: np.ndarray,
    answered: np.ndarray,
    sexes: list[str],
    bands: list[Band],
    shares: np.ndarray | None,
) -> Gap:
    """Say who was never asked, and whether a standardised rate would have to invent their answers.

    People count as never asked if ten of them would have answered at the others' response rate.
    """
    if not answered.any():
        return Gap()
    could, did = (np.zeros((len(sexes), len(bands))) for _ in range(2))
    np.add.at(could, (sex[eligible], band[eligible]), 1)
    np.add.at(did, (sex[answered], band[answered]), 1)
    least = 10 * could[did > 0].sum() / did.sum()
    silent = (did == 0) & (could >= least)
    silent |= ~did.any(1, keepdims=True) & (could.sum(1, keepdims=True) >= least)
    youngest, oldest = age[answered].min(), age[answered].max()
    beyond = ((age[eligible] < youngest).sum() >= least, (age[eligible] > oldest).sum() >= least)
    silent[:, : band[answered].min()] |= beyond[0]
    silent[:, band[answered].max() + 1 :] |= beyond[1]

    who = [sexes[at] for at in np.flatnonzero(silent.all(1))]
    who += [f"ages under {youngest:.0f}"] * int(beyond[0]) + [f"ages over {oldest:.0f}"] * int(
        beyond[1]
    )
    inner = slice(band[answered].min(), band[answered].max() + 1)
    for at in np.flatnonzero(~silent.all(1)):
        who += [
            f"{sexes[at] or 'ages'} {b}" for b, none in zip(bands[inner], silent[at, inner]) if none
        ]
    advice = "Restrict 'population' or 'ages' to those who were."
    if who:
        withheld = shares is not None and bool(silent.any())
        return Gap(f"Never asked: {listing(who)}. {advice}", True, withheld)

    # A file may hold no row at all for the ages that its survey left out.
    absent = np.zeros(len(bands)) if shares is None else shares.sum(0) * ~did.any(0)
    if absent.sum() * did.sum() >= 30:
        ages = listing(b for b, share in zip(bands, absent) if share)
        note = f"No one aged {ages} was surveyed. Restrict 'ages' to those who were."
        withheld = bool(absent.sum() > 0.2)
        return Gap(note, unasked=withheld, withheld=withheld)
    return Gap()
