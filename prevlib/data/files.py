"""Opening a table in any supported format, and reading only the columns that are needed."""

import gzip
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from prevlib.data.delimited import HEAD_ROWS, Delimited, decode, find_header, is_footer
from prevlib.data.values import infer, key, text
from prevlib.errors import InputError, unknown

Labels = Mapping[str, Mapping[object, object]]
Opened = tuple[list[str], Callable[[Sequence[int]], list[pd.Series]], Labels]
Source: TypeAlias = pd.DataFrame | str | PathLike[str]

MAX_ROWS = 20_000_000
_READSTAT = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".xpt": "xport", ".sas7bdat": "sas7bdat"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Table:
    """A file or frame: its column names, its value labels, and columns on demand.

    ``wanted`` names columns that must exist. It helps to find the header row and the sheet.
    """

    def __init__(
        self,
        source: "Source | Opened",
        wanted: Sequence[str] = (),
        sheet: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self._loaded: dict[int, pd.Series] = {}
        opened: Opened
        if isinstance(source, pd.DataFrame | tuple):
            self.title = "the data"
            opened = source if isinstance(source, tuple) else _frame(source.copy(deep=False))
            self.names, self._load, self.labels = opened
            return
        if not isinstance(source, str | PathLike):
            raise InputError(
                f"The data must be a DataFrame or a path, not {type(source).__name__}."
            )
        path = Path(source).expanduser()
        self.title, suffix = path.name, path.suffix.lower()
        if not path.is_file():
            raise InputError(f"There is no file {str(source)!r}.")
        with self._reading():
            if suffix in _READSTAT:
                opened = _statistical(path, _READSTAT[suffix], encoding)
            elif suffix in _WORKBOOKS:
                opened = _workbook(path, wanted, sheet, decimal)
            elif suffix in (".parquet", ".pq"):
                opened = _parquet(path)
            else:
                raw = gzip.decompress(path.read_bytes()) if suffix == ".gz" else path.read_bytes()
                table = Delimited(decode(raw, encoding), wanted, decimal)
                opened = table.names, table.load, {}
        self.names, self._load, self.labels = opened

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each reader has its own exceptions for a damaged file
            raise InputError(f"Cannot read {self.title}: {error}") from error

    def find(self, name: str) -> list[int]:
        """Return the positions of the columns with this name; failing that, in any letter case."""
        exact = [at for at, other in enumerate(self.names) if other == name]
        return exact or [at for at, other in enumerate(self.names) if key(other) == key(name)]

    def position(self, name: str) -> int:
        """Return the position of the one column with this name."""
        found = self.find(name)
        if not found:
            raise unknown("column", name, filter(None, self.names))
        if len(found) > 1:
            raise InputError(f"There are {len(found)} columns called {name!r} in {self.title}.")
        return found[0]

    def columns(self, names: Sequence[str]) -> list[pd.Series]:
        """Return these columns, reading in one pass those not read before."""
        positions = [self.position(name) for name in names]
        if new := sorted(set(positions) - set(self._loaded)):
            with self._reading():
                loaded = self._load(new)
            if not 0 < len(loaded[0]) <= MAX_ROWS:
                raise InputError(f"There must be 1 to {MAX_ROWS:,} data rows in {self.title}.")
            for at, column in zip(new, loaded):
                self._loaded[at] = column.rename(self.names[at]).reset_index(drop=True)
        return [self._loaded[at] for at in positions]


def read(
    path: Source,
    columns: Sequence[str] | None = None,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file.

    Coded columns keep their codes, and declared missing values become NaN. Value labels are in
    ``frame.attrs["value_labels"]``, where ``Survey`` finds them.

    Args:
        path: The file. Its ending gives the format; an unknown ending is read as delimited text.
        columns: The columns to read. All of them by default.
        sheet: A workbook's sheet, needed only if several hold a table.
        decimal: ``.`` or ``,``, needed only for numbers such as 1.234 that read both ways.
        encoding: The text encoding, needed only if it is detected wrongly.
    """
    table = Table(path, columns or (), sheet, decimal, encoding)
    loaded = table.columns(columns or [name for name in table.names if name])
    frame = pd.DataFrame({column.name: column for column in loaded})
    if labels := {name: codes for name, codes in table.labels.items() if name in frame}:
        frame.attrs["value_labels"] = labels
    return frame


def joined(tables: Sequence[Table], identifier: str) -> Opened:
    """Join files on a respondent identifier: their rows are stacked and their columns matched."""
    names = list({key(name): name for table in tables for name in table.names if name}.values())

    def load(positions: Sequence[int]) -> list[pd.Series]:
        parts = []
        for table in tables:
            present = [names[at] for at in positions if table.find(names[at])]
            ids, *columns = table.columns([identifier, *present])
            if ids.isna().any() or ids.duplicated().any():
                raise InputError(f"{identifier!r} is missing or repeated in {table.title}.")
            parts.append(
                pd.DataFrame(dict(zip(present, columns)), index=ids.index).set_axis(ids.map(text))
            )
        people = pd.concat(parts).groupby(level=0, sort=False)
        if (clashes := people.nunique().max().gt(1)).any():
            raise InputError(f"they give one {identifier!r} two values of {clashes.idxmax()!r}.")
        merged = people.first()
        return [merged[names[at]] for at in positions]

    return names, load, {name: codes for table in tables for name, codes in table.labels.items()}


def _frame(frame: pd.DataFrame) -> Opened:
    labels, frame.attrs = frame.attrs.get("value_labels", {}), {}
    return list(map(text, frame)), lambda positions: [frame.iloc[:, at] for at in positions], labels


def _parquet(path: Path) -> Opened:
    from pyarrow import parquet

    names = parquet.read_schema(path).names

    def load(positions: Sequence[int]) -> list[pd.Series]:
        table = parquet.read_table(path, columns=[names[at] for at in positions])
        return [column.to_pandas() for column in table.columns]

    return list(map(text, names)), load, {}


def _statistical(path: Path, kind: str, encoding: str | None) -> Opened:
    import pyreadstat

    reader: Any = getattr(pyreadstat, f"read_{kind}")
    options: dict[str, Any] = {"encoding": encoding or ("cp1252" if kind == "xport" else None)}
    if kind == "sas7bdat" and (catalogue := path.with_suffix(".sas7bcat")).is_file():
        formats = pyreadstat.read_sas7bcat(str(catalogue))[1].value_labels
    else:
        formats = {}
    about = reader(str(path), metadataonly=True, **options)[1]
    labels = {name: formats[f] for name, f in about.variable_to_label.items() if f in formats}

    def load(positions: Sequence[int]) -> list[pd.Series]:
        names = [about.column_names[at] for at in positions]
        frame = reader(str(path), usecols=names, **options)[0]
        return [frame[name] for name in names]

    return about.column_names, load, labels | about.variable_value_labels


def _workbook(path: Path, wanted: Sequence[str], sheet: str | None, decimal: str | None) -> Opened:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        sheets = {
            n: book.get_sheet_by_name(n, load_merged_cells=False).to_python()
            for n in ([sheet] if sheet else book.sheet_names)
        }
    headers = {name: find_header(rows[:HEAD_ROWS], wanted) for name, rows in sheets.items()}
    scores = {name: (matched, min(names, 2)) for name, ((matched, names), _) in headers.items()}
    name, *rivals = (name for name, score in scores.items() if score == max(scores.values()))
    if not scores[name][1]:
        raise InputError("it has no header row.")
    if rivals:
        raise InputError(
            f"sheets {name!r} and {rivals[0]!r} both hold a table. Name one as 'sheet'."
        )
    header, *rows = sheets[name][headers[name][1] :]
    rows = [row for row in rows if any(str(cell).strip() for cell in row)]
    margin = next(at for at, cell in enumerate(header) if text(cell))
    while rows and is_footer(rows[-1][margin : len(header)]):
        rows.pop()

    def column(at: int) -> pd.Series:
        cells = pd.Series([row[at] for row in rows], dtype=object)
        typed = cells.map(lambda cell: isinstance(cell, str | bool)).astype(bool)
        words = cells[typed].astype("str")
        if words.str.strip().eq("").all():
            return cells.mask(typed).infer_objects()
        cells[typed] = infer(words, decimal)  # numbers stored as text
        return cells.infer_objects()

    return list(map(text, header)), lambda positions: [column(at) for at in positions], {}
