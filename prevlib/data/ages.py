"""Age bands, and reading ages that come as years or as bands."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from prevlib.data.values import Column, is_missing_mark, key, text
from prevlib.errors import InputError, listing

OLDEST = 120


class Band(NamedTuple):
    """Whole years from ``first`` to ``last``, both included. An open band ends at ``OLDEST``."""

    first: int
    last: int

    def __str__(self) -> str:
        if self.last >= OLDEST:
            return f"{self.first}+"
        return f"{self.first}-{self.last}" if self.last > self.first else str(self.first)

    @property
    def middle(self) -> float:
        """A typical age, for a band in which no exact age is known."""
        return self.first + 9.0 if self.last >= OLDEST else (self.first + self.last) / 2


def bands_from(starts: Sequence[int], last: int = OLDEST) -> list[Band]:
    """Make consecutive bands from their first ages."""
    return [Band(first, after - 1) for first, after in pairwise([*starts, last + 1])]


PAPER_BANDS = bands_from([18, 25, 30, 35, 40, 45, 55, 65])


def parse_band(label: object) -> Band | None:
    """Read "18-24", "Age 65 or older", "<18", "[18,25)" and the like.

    >>> parse_band("18 to 24 years"), str(parse_band("65 and over")), parse_band("Refused")
    (Band(first=18, last=24), '65+', None)
    """
    word = re.sub(
        r"\b(?:aged?|years?|yrs?|old|of)\b|(?<=\d)(?:years?|yrs?|y|\.0)\b|\s", "", key(label)
    )
    if found := re.fullmatch(
        r"([\[(]?)(\d+)(?:-|–|—|−|to|through|_|(?:,(?=.*[\])])))(<?)(\d+|inf)([\])]?)", word
    ):
        opening, first, under, last, closing = found.groups()
        end = OLDEST if last == "inf" else int(last) - (closing == ")" or under == "<")
        band = Band(int(first) + (opening == "("), min(end, OLDEST))
    elif found := re.fullmatch(
        r"(\d+)(?:\+|plus|(?:and|or|&)(?:over|older|above|more|up))|(?:>=|≥)(\d+)", word
    ):
        band = Band(int(found[1] or found[2]), OLDEST)
    elif found := re.fullmatch(r"(?:>|over|above)(\d+)", word):
        band = Band(int(found[1]) + 1, OLDEST)
    elif found := re.fullmatch(
        r"(?:<|under|lessthan)(\d+)|(?:<=|≤)(\d+)|(\d+)(?:and|or)(?:under|younger)", word
    ):
        band = Band(0, int(found[1]) - 1 if found[1] else int(found[2] or found[3]))
    elif word.isdecimal():
        band = Band(int(word), int(word))
    else:
        return None
    return band if band.first <= band.last <= OLDEST else None


def check_consecutive(bands: Sequence[Band], owner: str) -> None:
    """Refuse sorted bands that overlap or leave a gap."""
    for before, after in pairwise(bands):
        if after.first <= before.last:
            raise InputError(f"In {owner}, the bands {before} and {after} overlap.")
        if after.first > before.last + 1:
            gap = Band(before.last + 1, after.first - 1)
            raise InputError(
                f"In {owner}, there is a gap at ages {gap}, between {before} and {after}."
            )


class Ages:
    """Each row's age: the youngest and oldest whole year it may be, and a typical value."""

    def __init__(self, column: Column) -> None:
        years, bad = column.parsed()
        first, last, typical = np.floor(years), np.floor(years), years.copy()
        if bad.any() or column.labels:
            for at, shown in enumerate(column.shown):
                if (bad[at] or shown != text(column.distinct[at])) and not is_missing_mark(shown):
                    band = parse_band(shown)
                    bad[at] = band is None
                    if band:
                        first[at], last[at], typical[at] = *band, band.middle
        bad |= (first < 0) | (first > OLDEST)
        if bad.any():
            raise InputError(
                f"Column {column.name!r} has values that are no one's age: {column.tally(bad)}. "
                "Correct them, or list them under 'missing'."
            )
        self.first, self.last, self.typical = (
            column.spread(a, np.nan) for a in (first, last, typical)
        )
        known = ~np.isnan(first)
        self.found = sorted({Band(int(a), int(b)) for a, b in zip(first[known], last[known])})

    def surveyed(self, rows: np.ndarray | slice = slice(None)) -> Band:
        """Return the ages that the survey evidently set out to cover, judging by these rows.

        A limit shows as an edge: many people of one age and none beyond it. A pile at the top is
        a top code, and so no limit.
        """
        first, last = (a[rows][~np.isnan(a[rows])].astype(int) for a in (self.first, self.last))
        if not len(first):
            return Band(0, OLDEST)
        oldest = last.max()
        top, below = (last == oldest).sum(), (last == oldest - 1).sum()
        capped = oldest < 80 and top >= 10 and (top < 2 * below or first.max() < oldest)
        return Band(
            int(first.min()) * bool((first == first.min()).sum() >= 10),
            int(oldest) if capped else OLDEST,
        )

    def default_bands(self, span: Band | None) -> list[Band]:
        """Return the paper's bands cut to ``span``, or the data's own if they do not fit those."""
        first, last = span or Band(PAPER_BANDS[0].first, OLDEST)
        starts = [s for s in (0, 5, 10, 15, *(b.first for b in PAPER_BANDS)) if first < s <= last]
        bands = bands_from([first, *starts], last)
        if not self._straddling(bands):
            return bands
        own = [band for band in self.found if band.last >= first and band.first <= last]
        if any(
            band.first == band.last for band in own
        ):  # single years, with a banded top or bottom
            inside = {s for s in starts if any(b.first < s <= b.last for b in own)}
            return bands_from([first, *(s for s in starts if s not in inside)], last)
        own = bands_from([band.first for band in own], own[-1].last)
        return (
            [Band(first, own[0].last), *own[1:-1], Band(own[-1].first, last)]
            if span and len(own) > 1
            else own
        )

    def _straddling(self, bands: Sequence[Band]) -> list[Band]:
        edges = [band.first for band in bands] + [bands[-1].last + 1]
        return [found for found in self.found if any(found.first < e <= found.last for e in edges)]

    def band_index(self, bands: Sequence[Band]) -> np.ndarray:
        """Return each row's band, or -1 if its age is missing or outside them all."""
        if split := self._straddling(bands):
            raise InputError(
                f"The data's age bands {listing(split)} do not fit inside the analysis's "
                f"({listing(bands, 30)}). Set 'ages' or 'age_bands' to follow the data's."
            )
        index = np.searchsorted([band.first for band in bands], self.first, side="right") - 1
        return np.where(self.last <= bands[-1].last, index, -1)
