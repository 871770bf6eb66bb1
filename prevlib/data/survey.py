"""A survey: its data, and the columns that describe its design."""

from collections.abc import Sequence
from fnmatch import fnmatch
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prevlib.data.ages import Ages
from prevlib.data.files import Source, Table, joined
from prevlib.data.spec import Design, Limits, Restrictions, checked
from prevlib.data.standards import SEXES, sex_of
from prevlib.data.values import Column, is_missing_mark, rows_text
from prevlib.design.variance import Clusters, ReplicateWeights
from prevlib.errors import InputError, listing, unknown

NOT_STATED = "Not stated"


class Survey:
    """Survey microdata with its design.

    Args:
        data: A DataFrame, a path, or a list of paths to join on the column ``id``.
        age: The column of ages, in years or in bands.
        sex: The column of sexes.
        weight: The column of weights. Without it, every row counts the same.
        strata: The column of strata.
        psu: The column of primary sampling units. Without it, each row is its own.
        **options: Any other design key of the YAML format, such as ``fpc``, ``lone_psu``,
            ``replicate_weights``, ``sex_codes``, ``missing`` or ``labels``.
    """

    def __init__(
        self,
        data: Source | Sequence[Source],
        age: str,
        sex: str | None = None,
        weight: str | None = None,
        strata: str | None = None,
        psu: str | None = None,
        **options: Any,
    ) -> None:
        named = {"age": age, "sex": sex, "weight": weight, "strata": strata, "psu": psu}
        self.design = design = checked(Design, named | options)
        self._named = [c for c in (*(getattr(design, role) for role in named), design.fpc) if c]
        sources = data if isinstance(data, list | tuple) else [data]
        self.paths = [
            Path(s).expanduser().resolve() for s in sources if isinstance(s, str | PathLike)
        ]
        reading = design.sheet, design.decimal, design.encoding
        tables = [Table(source, self._named, *reading) for source in sources]
        if len(tables) != 1 and not (tables and design.id):
            raise InputError(
                "To join several files, name the column that identifies a person as 'id'."
            )
        self.table = Table(joined(tables, design.id)) if tables[1:] and design.id else tables[0]
        for name in (*self._named, *design.missing, *design.labels):
            self.table.position(name)

    def load(self, names: Sequence[str]) -> None:
        """Read these columns and the design's in one pass over the file."""
        self.table.columns([*self._named, *names])

    def column(self, name: str) -> Column:
        """Return a column with its labels, and its declared missing values taken out."""
        (series,), at = self.table.columns([name]), self.table.position(name)
        labels, missing = dict(self.table.labels.get(self.table.names[at], {})), []
        if (sex := self.design.sex_codes) and at in self.table.find(self.design.sex or ""):
            labels |= dict.fromkeys(sex.male, SEXES[0]) | dict.fromkeys(sex.female, SEXES[1])
        for other, given in self.design.labels.items():
            labels.update(given if self.table.position(other) == at else {})  # type: ignore[arg-type]
        for other, codes in self.design.missing.items():
            missing += codes if self.table.position(other) == at else []
        column = Column.of(series, labels, self.design.decimal)
        return column.without(missing) if missing else column

    def __len__(self) -> int:
        return len(self.table.columns([self.design.age])[0])

    @cached_property
    def ages(self) -> Ages:
        """Every row's age."""
        return Ages(self.column(self.design.age))

    def sexes(self, matched: bool, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Return each row's sex as an index (-1 if missing), and the sexes' labels.

        If they must be ``matched`` to a standard, the labels are ``SEXES``, and any other
        category among ``rows`` is an error.
        """
        column = self.column(self.design.sex or "")
        column = column.without([word for word in column.words if is_missing_mark(word)])
        known = np.array([sex_of(label) for label in column.shown], int)
        if codes := self.design.sex_codes:
            known[column.matches(codes.male)], known[column.matches(codes.female)] = 0, 1
        if not matched:
            named = {
                w: SEXES[s] if s >= 0 else t for w, t, s in zip(column.words, column.shown, known)
            }
            words = pd.Series(
                column.spread([named[word] for word in column.words], ""), dtype=object
            )
            index, labels = Column.of(words, {}).categories()
            return np.where(index < 0, len(labels), index), [*labels, NOT_STATED]
        if (other := (known < 0) & np.isin(np.arange(len(known)), column.index[rows])).any():
            raise InputError(
                f"The standard has male and female, but column {column.name!r} has "
                f"{column.tally(other)}. For codes, say which is which in 'sex_codes'. To keep "
                "further categories, use a standard by age alone, such as us2000_standard; to "
                "leave them out, list them under 'missing'."
            )
        return column.spread(known, -1), list(SEXES)

    def weights(self, name: str | None) -> np.ndarray:
        """Return the weights in a column, NaN where missing; or ones if there is none."""
        if name is None:
            return np.ones(len(self))
        weights = self.column(name).numbers()
        if (weights < 0).any():
            raise InputError(f"Weight {name!r} is negative in {rows_text(weights < 0)}.")
        return weights

    def within(self, restrictions: Restrictions) -> np.ndarray:
        """Mark the rows that meet every restriction."""
        inside = np.ones(len(self), bool)
        for name, allowed in restrictions.items():
            column = self.column(name)
            if isinstance(allowed, Limits):
                inside &= ((numbers := column.numbers()) >= allowed.min) & (numbers <= allowed.max)
                continue
            for code in allowed:
                if not column.matches([code]).any():
                    raise unknown(f"value of {name!r}:", code, sorted(column.shown))
            inside &= column.spread(column.matches(allowed), False)
        return inside

    @cached_property
    def plan(self) -> Clusters | ReplicateWeights:
        """The whole sample's strata and PSUs, or its replicate weights."""
        return self._replicates() if self.design.replicate_weights else self._clusters()

    def _clusters(self) -> Clusters:
        design, rows = self.design, len(self)
        stratum, names = (
            self.column(design.strata).categories()
            if design.strata
            else (np.zeros(rows, int), ["(all rows)"])
        )
        unit = np.arange(rows)
        if design.psu:
            column = self.column(design.psu)
            if column.distinct.dtype.kind not in "iuf":
                words = pd.Series(
                    [None if is_missing_mark(w) else w for w in column.words], dtype=object
                )
                unit = column.spread(pd.factorize(words)[0], -1)
            else:
                unit = column.index
        placed = (stratum >= 0) & (unit >= 0)
        psu = np.full(rows, -1)
        pairs, psu[placed] = np.unique(stratum[placed] * rows + unit[placed], return_inverse=True)
        used, stratum_of = np.unique(pairs // rows, return_inverse=True)
        counts, names = np.bincount(stratum_of), [names[at] for at in used]

        fraction = np.zeros(len(used))
        if design.fpc:
            given = pd.Series(self.column(design.fpc).numbers()[placed]).groupby(
                stratum_of[psu[placed]]
            )
            low, high = given.min().to_numpy(), given.max().to_numpy()
            # As in R: all values at most 1 are sampling fractions, and otherwise counts of PSUs.
            fraction = low if (high <= 1).all() else counts / np.maximum(low, 1e-300)
            if (bad := (low != high) | ~((fraction >= 0) & (fraction <= 1))).any():
                raise InputError(
                    f"{design.fpc!r} must give each stratum one value: its number of PSUs in the "
                    "population, or its sampling fraction. See strata "
                    f"{listing(np.array(names)[bad])}."
                )
        lone = [names[at] for at in np.flatnonzero((counts == 1) & (fraction < 1))]
        return Clusters(psu, stratum_of, fraction, design.lone_psu, bool(design.psu), tuple(lone))

    def _replicates(self) -> ReplicateWeights:
        spec = self.design.replicate_weights
        assert spec is not None
        names = []
        for pattern in spec.columns:
            found = [n for n in self.table.names if fnmatch(n.casefold(), pattern.casefold())]
            found = [
                n for n in found if self.table.find(n) != self.table.find(self.design.weight or "")
            ]
            names += found or [pattern]
        self.load(names)
        count = len(names)
        if count < 2 or len(spec.scales or [1]) not in (1, count):
            raise InputError(
                f"replicate_weights: found {count} columns; 2 or more are needed, with one scale "
                "each."
            )
        usual = {
            "brr": 1 / count,
            "fay": 1 / count / (1 - (spec.rho or 0)) ** 2,
            "jk1": (count - 1) / count,
            "bootstrap": 1 / (count - 1),
            "sdr": 4 / count,
        }
        scales = np.ones(count) * (spec.scales or usual.get(spec.method, 1))
        weights = np.column_stack([self.column(name).numbers() for name in names])
        # Some files hold factors by which to multiply the full weight.
        full = self.weights(self.design.weight)
        ratio = np.nansum(weights) / count / np.nansum(full)
        if not 0.67 < ratio < 1.5:
            weights = weights * full[:, None]
            if not 0.67 < np.nansum(weights) / count / np.nansum(full) < 1.5:
                raise InputError(
                    f"The replicate weights are {ratio:.3g} times the size of "
                    f"{self.design.weight!r}: "
                    "they are neither replicates of it nor factors to multiply it by."
                )
        return ReplicateWeights(weights, scales, spec.centre == "mean", spec.df)
