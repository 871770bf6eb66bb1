"""Making sense of one column: its numbers, its missing values, and its codes and labels."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from prevlib.errors import InputError, listing

# What R, Stata, SAS, SPSS, databases and spreadsheets write for a missing number.
_MISSING_MARK = re.compile(r"n/?a|<na>|nan|null|none|\.[a-z_]?|[-–—]+|#[a-z/0-9]+[!?]?|\\n", re.I)
_NEVER_A_NAME = re.compile(r"|NaN|nan|<NA>|\.|#(N/A|[A-Z/0]+[!?])")
_NOT_A_NUMBER = r"0\d+|\d{16,}|None"  # a code, a long identifier, or a word that may be a category
_NUMBER = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:[eE][+-]?\d+)?"
    for mark, other in (".,", ",.")
}


def text(value: object) -> str:
    """Write a value as a person would: no stray spaces or control codes, and 1.0 as 1."""
    if isinstance(value, float | np.floating):
        return (
            "" if np.isnan(value) else str(int(value)) if float(value).is_integer() else str(value)
        )
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    plain = re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]", "", str(value))
    return " ".join(unicodedata.normalize("NFC", plain).split())


def key(value: object) -> str:
    """Reduce a name or code to what matters in matching it: not case, width or a full stop."""
    word = unicodedata.normalize("NFKC", text(value)).casefold()
    if re.fullmatch(r"[+-]?\d+(\.0*)?", word):
        return str(int(word.split(".")[0]))
    return word.removesuffix(".") or word


def is_missing_mark(word: str) -> bool:
    """Say whether this text stands for a missing number."""
    return not word or _MISSING_MARK.fullmatch(word) is not None


def parse_numbers(words: pd.Series, decimal: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Read text as numbers with one convention for the whole column.

    Returns the numbers, and a mask of the words that are neither a number nor a missing mark.
    """
    words = words.fillna("").astype("str").str.strip()
    unusual = ~words.str.fullmatch(r"[0-9.,eE+-]*[0-9]").to_numpy(bool)
    blank = np.zeros(len(words), bool)
    if unusual.any():
        tidy = {w: unicodedata.normalize("NFKC", text(w)) for w in words[unusual].unique()}
        tidy = {w: "" if is_missing_mark(t) else t.replace("−", "-") for w, t in tidy.items()}
        words = words.mask(unusual, words[unusual].map(tidy))
        blank = (words == "").to_numpy(bool)

    marks = [decimal] if decimal else [".", ","]
    fits = {mark: words.str.fullmatch(_NUMBER[mark]).to_numpy(bool) for mark in marks}
    mark = max(fits, key=lambda m: fits[m].sum())
    if len(fits) == 2 and (fits["."] == fits[","]).all():
        # Every mark is followed by three digits. Large unmarked numbers suggest thousands.
        marked = words[fits["."] & words.str.contains("[.,]")]
        if len(marked):
            mark = "," if "," in marked.iloc[0] else "."
            if words.str.fullmatch(r"\d{3}" if mark == "." else r"0*[1-9]\d{0,2}").any():
                raise InputError(
                    f"{marked.iloc[0]!r} may have a decimal mark or a thousands separator. "
                    "Say which mark is the decimal one with the option decimal: '.' or ','."
                )
    plain = words.where(fits[mark]).str.replace(f"[{'.,'.replace(mark, '')} '’]", "", regex=True)
    numbers = plain.str.replace(",", ".").astype("float64[pyarrow]")
    return numbers.to_numpy(float, na_value=np.nan), ~fits[mark] & ~blank


def infer(words: pd.Series, decimal: str | None = None) -> pd.Series:
    """Turn a column of text into numbers if that loses nothing. Codes such as 007 stay text."""
    codes, distinct = pd.factorize(words, use_na_sentinel=False)
    values = pd.Series(distinct).astype("str")
    try:
        numbers, bad = parse_numbers(values, decimal)
    except InputError:
        return words
    if (
        bad.any()
        or np.isnan(numbers).all()
        or values.str.strip().str.fullmatch(_NOT_A_NUMBER).any()
    ):
        return words.mask(words == "")
    return pd.Series(numbers[codes], index=words.index, name=words.name)


def rows_text(mask: np.ndarray) -> str:
    """Name the data rows in a mask, counting from 1 below the header."""
    rows = np.flatnonzero(mask) + 1
    return f"data row{'s' if len(rows) > 1 else ''} {listing(rows, 5)}"


@dataclass(frozen=True)
class Column:
    """A column as its distinct values, and each row's index into them (-1 for an empty one)."""

    name: str
    index: np.ndarray
    distinct: pd.Index
    labels: Mapping[str, str] = field(default_factory=dict)  # by the key of the code
    decimal: str | None = None

    @classmethod
    def of(
        cls, series: pd.Series, labels: Mapping[object, object], decimal: str | None = None
    ) -> "Column":
        """Wrap a series and its value labels."""
        index, distinct = pd.factorize(series)
        named = {key(code): text(label) for code, label in labels.items()}
        return cls(str(series.name), index, pd.Index(np.asarray(distinct)), named, decimal)

    @cached_property
    def words(self) -> list[str]:
        """The distinct values as text."""
        return [text(value) for value in self.distinct.tolist()]

    @cached_property
    def shown(self) -> list[str]:
        """The distinct values' labels, or the values themselves where they have none."""
        return [self.labels.get(key(word), word) for word in self.words]

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows hold each distinct value."""
        return np.bincount(self.index + 1, minlength=len(self.distinct) + 1)[1:]

    def spread(self, per_value: Iterable[object], empty: object) -> np.ndarray:
        """Give each row the entry for its value."""
        return np.append(np.asarray(per_value), [empty])[self.index]  # type: ignore[list-item]

    def matches(self, codes: Iterable[object]) -> np.ndarray:
        """Mark the distinct values that any of these codes or labels names."""
        found = np.zeros(len(self.distinct), bool)
        for code in codes:
            if self.distinct.dtype.kind in "iuf" and not self.labels:
                found |= self.distinct == parse_numbers(pd.Series([text(code)]), ".")[0][0]
                continue
            # An exact match comes first, so that 007 is not taken for 7.
            hits = np.array([word == text(code) for word in self.words], bool)
            if not (hits.any() and key(code).isdigit()):
                hits |= np.array(
                    [key(code) in map(key, p) for p in zip(self.words, self.shown)], bool
                )
            found |= hits
        return found

    def without(self, codes: Iterable[object]) -> "Column":
        """Treat these codes as missing."""
        keep = ~self.matches(codes)
        index = self.spread(np.where(keep, np.cumsum(keep) - 1, -1), -1)
        return Column(self.name, index, self.distinct[keep], self.labels, self.decimal)

    def tally(self, chosen: np.ndarray) -> str:
        """List some distinct values with their counts, for an error message."""
        counts, entries = self.counts, []
        for at in sorted(np.flatnonzero(chosen), key=lambda at: -counts[at])[:12]:
            word = text(self.distinct[at])
            label = f" = {self.labels[key(word)]}" if key(word) in self.labels else ""
            entries.append(f"{word!r}{label} ({counts[at]:,} row{'' if counts[at] == 1 else 's'})")
        return f"{listing(entries)}; see {rows_text(self.spread(chosen, False))}"

    def parsed(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct values as numbers, and a mask of those that are no number."""
        if self.distinct.dtype.kind in "biuf":
            numbers = self.distinct.to_numpy(float)
            return numbers, np.isinf(numbers)
        try:
            return parse_numbers(pd.Series(self.distinct.astype("str")), self.decimal)
        except InputError as error:
            raise InputError(f"Column {self.name!r}: {error}") from None

    def numbers(self) -> np.ndarray:
        """Return each row's number, NaN where it is missing."""
        numbers, bad = self.parsed()
        if bad.any():
            raise InputError(
                f"Column {self.name!r} should hold numbers, but has {self.tally(bad)}. "
                "Correct these, or list them under 'missing'."
            )
        return self.spread(numbers, np.nan)

    def categories(self) -> tuple[np.ndarray, list[str]]:
        """Return each row's category (-1 if missing) and the categories' labels, in order.

        Numeric codes sort by value, and words by alphabet. Words that differ only in letter case
        are one category, under its commonest spelling.
        """
        words = self.words
        coded = all(re.fullmatch(r"-?[\d.]*\d", w) or is_missing_mark(w) for w in words)
        coded &= not all(map(is_missing_mark, words))
        coded &= not any(re.fullmatch(_NOT_A_NUMBER, word) for word in words)
        same = [key(w) if len(w) > 2 and not w.isdigit() else w for w in words]
        chosen: dict[str, int] = {}
        for at in sorted(range(len(words)), key=lambda at: (-self.counts[at], words[at])):
            if not (is_missing_mark if coded else _NEVER_A_NAME.fullmatch)(words[at]):
                chosen.setdefault(same[at], at)
        order = sorted(chosen.values(), key=lambda at: _natural(words[at]))
        position = {same[at]: place for place, at in enumerate(order)}
        shown = pd.Series([self.shown[at] for at in order], dtype=object)
        names = [
            f"{label} ({words[at]})" if repeated else label
            for at, label, repeated in zip(order, shown, shown.duplicated(keep=False))
        ]
        return self.spread(np.array([position.get(word, -1) for word in same], int), -1), names


def _natural(word: str) -> tuple[list[object], str]:
    """Sort "Area 2" before "Area 10"."""
    parts = re.split(r"(^-?\d+(?:\.\d+)?|\d+)", word.casefold())
    return [float(part) if at % 2 else part for at, part in enumerate(parts)], word
