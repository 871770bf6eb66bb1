"""CSV and TSV files, as spreadsheets and R save them."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice

import pandas as pd

from prevlib.data.values import infer, key, text
from prevlib.errors import InputError

# A survey file has too few words to tell legacy encodings apart. With more of them on offer,
# "Bogotá" is taken for Cyrillic.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
HEAD_ROWS = 40


def decode(raw: bytes, encoding: str | None = None) -> str:
    """Turn a file's bytes into text."""
    import chardet

    try:
        found = (
            encoding
            or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
        )
        return raw.decode(found or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"it is not readable text ({error}). Save it as UTF-8, or set 'encoding'."
        ) from None


def find_header(
    rows: Sequence[Sequence[object]], wanted: Sequence[str]
) -> tuple[tuple[int, int], int]:
    """Find the column names below any title rows. Returns a score and the row's index."""
    keys, best, best_at = {key(name) for name in wanted}, (0, 0), 0
    for at, row in enumerate(rows):
        cells = {key(cell) for cell in row} - {""}
        names = sum(re.search(r"[^\W\d]", cell) is not None for cell in cells)
        # A row of data may hold as many words as the header, but it comes later.
        if (score := (len(cells & keys), names)) > best:
            best, best_at = score, at
    return best, best_at


def is_footer(row: Sequence[object]) -> bool:
    """Say whether a last row is a total or a remark, and so no respondent."""
    cells = [key(cell).rstrip(":") for cell in row]
    filled = [cell for cell in cells if cell]
    if not filled or not re.search(r"[^\d\s.,+-]", filled[0]):
        return not filled
    summed = filled[0] in ("total", "totals", "grand total", "sum") and len(filled) < len(cells)
    return summed or (len(filled) == 1 and len(cells) > 2 and bool(cells[0]))


class Delimited:
    """A text table, whose columns are parsed when they are asked for."""

    def __init__(self, content: str, wanted: Sequence[str], decimal: str | None) -> None:
        content = content.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
        lines = list(islice(io.StringIO(content[:4_000_000]), HEAD_ROWS))
        layouts = []
        for separator in ",;\t| ":
            rows = [_split(line, separator) for line in lines]
            (matched, names), at = find_header(rows, wanted)
            below = [len(row) for row in rows[at + 1 :] if any(row)]
            even = sum(length - len(rows[at]) in (0, 1) for length in below) >= 0.7 * len(below)
            layouts.append(((matched, even and names > 1, separator != " ", names), separator, at))
        score, self.separator, at = max(layouts, key=lambda layout: layout[0])
        if not score[-1]:
            raise InputError("it has no header row." if content.strip() else "it is empty.")

        header, gap = lines[at].rstrip("\n"), re.escape(self.separator)
        self.names = [text(name) for name in _split(header, self.separator)]
        body = content[sum(map(len, lines[: at + 1])) :].rstrip()
        if self.separator == "\t":
            body += content[len(content.rstrip()) :].partition("\n")[0]
        while body and is_footer(self._padded(body[body.rfind("\n") + 1 :])):
            body = body[: max(body.rfind("\n"), 0)]
        body = re.sub(rf'\n[{gap} \t"]*(?=\n)', "", f"\n{body}\n")
        if f"{self.separator} " in header:
            body = re.sub(rf'{gap} +"', f'{self.separator}"', body)
        self.body = body[1:].encode()

        widths = {
            len(_split(line, self.separator)) for line in body[1:100_000].split("\n")[:-1][:20]
        }
        if widths == {len(self.names) + 1}:  # R's row names, or a separator that ends each row
            self.names.insert(len(self.names) if body.endswith(f"{self.separator}\n") else 0, "")
        # R quotes all text, so there a bare NA is missing. Elsewhere it may be a group's name.
        self.bare_na_is_missing = header.startswith('"') and header.endswith('"') and '"' in body
        self.decimal = decimal or ("." if self.separator == "," and '"' not in body else None)

    def _padded(self, line: str) -> list[str]:
        cells = _split(line, self.separator) if line.count('"') % 2 == 0 else ["0"]
        return cells + [""] * (len(self.names) - len(cells))

    def load(self, positions: Sequence[int]) -> list[pd.Series]:
        """Parse the columns at these positions."""
        import pyarrow as pa
        from pyarrow import csv as arrow

        if not self.body:
            raise InputError("it has a header but no data rows.")
        chosen = [str(position) for position in positions]
        # Arrow gets its own copy. Its thread may release a Python buffer during exit, and abort.
        (owned := pa.BufferOutputStream()).write(self.body)
        try:
            table = arrow.read_csv(
                pa.BufferReader(owned.getvalue()),
                arrow.ReadOptions(
                    column_names=[str(at) for at in range(len(self.names))],
                    block_size=1 << 24,
                    use_threads=False,
                ),
                arrow.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                arrow.ConvertOptions(
                    column_types=dict.fromkeys(chosen, pa.string()),
                    include_columns=chosen,
                    null_values=["NA"] if self.bare_na_is_missing else [],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid as error:
            raise InputError(f"a row does not match the header. {str(error)[:200]}") from None
        return [infer(column.to_pandas(), self.decimal) for column in table.columns]


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:131_000]], delimiter=separator, skipinitialspace=True), [])
