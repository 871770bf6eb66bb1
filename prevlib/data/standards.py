"""Standard populations: the built-in ones, a user's own, and matching them to age bands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from prevlib.data.ages import OLDEST, Band, bands_from, check_consecutive, parse_band
from prevlib.data.files import Source, Table
from prevlib.data.values import Column, key
from prevlib.errors import InputError, listing, unknown

RESOURCES = Path(__file__).parents[1] / "resources"
BUILT_IN = {
    "us2000_census": (
        "the 2000 US Census population (US Census Bureau, 1 April 2000 estimates base)"
    ),
    "us2000_standard": "the 2000 US standard population (NCI SEER single-age standard 205)",
    "who_world": "the WHO 2000-2025 world standard population (NCI SEER single-age standard 012)",
    "europe2013": "the 2013 European standard population (Eurostat)",
}
SEXES = ("Male", "Female")
_SEX_WORDS = ("male males m man men boy boys", "female females f w woman women girl girls")


def sex_of(word: object) -> int:
    """Return the index in ``SEXES`` of a word such as "M" or "women", or -1."""
    plain = key(word).lstrip("0123456789.:=() ")  # a label may repeat its code, as in "1. Male"
    return next((at for at, words in enumerate(_SEX_WORDS) if plain in words.split()), -1)


@dataclass(frozen=True)
class Standard:
    """Population counts shaped (sex, band): one row for both sexes, or male and then female."""

    bands: list[Band]
    counts: np.ndarray

    def regrouped(self, bands: Sequence[Band]) -> np.ndarray:
        """Merge the standard's bands into these, matching by age."""
        first, last = bands[0].first, bands[-1].last
        used = [band for band in self.bands if band.last >= first and band.first <= last]
        if not used or used[0].first > first or used[-1].last < last:
            raise InputError(
                f"The standard covers ages {Band(self.bands[0].first, self.bands[-1].last)}, but "
                f"the analysis covers {Band(first, last)}. Set 'ages' or 'age_bands' to match."
            )
        check_consecutive(used, "the standard")
        inside = np.array(
            [[b.first <= s.first and s.last <= b.last for b in bands] for s in self.bands]
        )
        if coarse := [s for s, fits in zip(self.bands, inside.sum(1)) if s in used and not fits]:
            raise InputError(
                f"The standard's bands {listing(coarse)} are coarser than the analysis's "
                f"({listing(bands, 30)}), or cut across them. Set 'age_bands' to follow the "
                "standard's."
            )
        if not (counts := self.counts @ inside).sum():
            raise InputError(f"The standard has no people aged {Band(first, last)}.")
        return counts


def standard_title(source: Source) -> str:
    """Name a standard as a table's title or a methods paragraph would."""
    if isinstance(source, pd.DataFrame):
        return "a standard population supplied by the user"
    return BUILT_IN.get(key(source), f"the standard population in {Path(source).name}")


def load_standard(source: Source) -> Standard:
    """Load a built-in standard by name, or one's own from a file or frame.

    One's own has an age column (bands, single years, or each band's first age), and either one
    count column, columns ``male`` and ``female``, or a sex column beside one count column.
    """
    if isinstance(source, pd.DataFrame):
        source = source.reset_index() if source.index.name else source
    elif key(source) in BUILT_IN:
        source = RESOURCES / f"{key(source)}.csv"
    elif not Path(source).suffix and not Path(source).exists():
        raise unknown("standard", str(source), [*BUILT_IN, "none"])
    table = Table(source, ["age", "sex", "population", "male", "female"])
    names = [name for name in table.names if name]
    columns = {key(n): Column.of(c, {}) for n, c in zip(names, table.columns(names))}
    columns = {name: column for name, column in columns.items() if len(column.distinct)}

    ages = [name for name in columns if "age" in name.replace("percentage", "") or "band" in name]
    if not ages:
        raise InputError(f"The standard needs an age column. It has: {listing(names)}.")
    age_columns = [columns.pop(name) for name in ages[:2]]
    sex = next((columns.pop(name) for name in ("sex", "gender") if name in columns), None)
    sexes_of = {name: max(map(sex_of, re.split("[ _]", name))) for name in columns}
    by_sex = {sexes_of[name]: column for name, column in columns.items()}
    if sorted(sexes_of.values()) in ([0, 1], [-1, 0, 1]):  # perhaps beside their total
        chosen = [by_sex[0], by_sex[1]]
    else:
        usual = [c for n, c in columns.items() if n in ("population", "pop", "count", "weight")]
        chosen = (
            usual[:1]
            or [c for c in columns.values() if not c.parsed()[1].all()]
            or list(columns.values())
        )
        if len(chosen) != 1:
            raise InputError(
                "The standard needs one column of counts, called 'population', or two called "
                f"'male' and 'female'. It has: {listing(names)}."
            )

    labels = [column.spread(column.words, "").tolist() for column in age_columns]
    words = labels[0]
    if len(labels) == 2 and all(word.isdecimal() for word in words if word):  # first and last age
        words = [f"{a}-{b}" if b else a and f"{a}+" for a, b in zip(*labels)]
    counts = np.array([column.numbers() for column in chosen])
    keep = np.array([key(word) not in ("total", "all ages", "all") for word in words])
    keep &= np.array(list(map(bool, words))) | ~np.isnan(counts).all(0)
    words, counts = [word for word, kept in zip(words, keep) if kept], counts[:, keep]
    if not (counts >= 0).all():
        at = [word for word, least in zip(words, counts.min(0)) if not least >= 0]
        raise InputError(f"The standard's count is missing or negative at ages {listing(at)}.")
    bands = _bands(words)
    if sex is None:
        order = sorted(range(len(bands)), key=bands.__getitem__)
        return Standard([bands[at] for at in order], counts[:, order])

    sexes = sex.spread([sex_of(word) for word in sex.words], -1)[keep]
    if (sexes < 0).any():
        raise InputError(f"The standard's sexes must be male and female, not {listing(sex.words)}.")
    rows = [sorted((bands[at], counts[0, at]) for at in np.flatnonzero(sexes == s)) for s in (0, 1)]
    if [band for band, _ in rows[0]] != [band for band, _ in rows[1]]:
        raise InputError("The standard must list the same age bands, once each, for both sexes.")
    return Standard([band for band, _ in rows[0]], np.array([[n for _, n in r] for r in rows]))


def _bands(words: list[str]) -> list[Band]:
    bands = [band for band in map(parse_band, words) if band]
    if len(bands) < len(words) or not bands:
        bad = [repr(word) for word in words if parse_band(word) is None]
        raise InputError(f"The standard has ages that are neither years nor bands: {listing(bad)}.")
    if any(band.first != band.last for band in bands):
        return bands
    # Bare numbers are single years if most follow one another, and otherwise first ages.
    starts = sorted({band.first for band in bands})
    if len(starts) > 1 and np.median(np.diff(starts)) == 1:
        return [
            Band(band.first, OLDEST) if band.first == starts[-1] >= 65 else band for band in bands
        ]
    return [dict(zip(starts, bands_from(starts)))[band.first] for band in bands]
