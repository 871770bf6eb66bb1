"""Writing results to CSV, Excel, Word and LaTeX: whole or not at all, and never over an input."""

import io
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from prevlib.errors import InputError, check_choice
from prevlib.output import tables

if TYPE_CHECKING:
    from prevlib.result import Result

AnyPath = str | PathLike[str]


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Write a frame as CSV. An apostrophe guards any text that a spreadsheet would run."""

    def guard(value: object) -> object:
        runs = isinstance(value, str) and re.match(r"[=@]|[+-](?![\d.]*$)", value)
        return f"'{value}" if runs else value

    safe = frame.rename(columns=guard)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(guard)
    text = safe.to_csv(index=False, lineterminator="\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark


def workbook_bytes(
    sheets: Mapping[str, pd.DataFrame], title: str = "", notes: Sequence[str] = ()
) -> bytes:
    """Write frames as sheets in which text stays text. The title and notes go on the first."""
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(
        buffer, {"strings_to_formulas": False, "strings_to_urls": False}
    ) as book:
        heading = book.add_format({"bold": True, "bottom": 1})
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        for place, (name, frame) in enumerate(sheets.items()):
            sheet, top = book.add_worksheet(name), 2 * bool(title and not place)
            cells = frame.astype(object).where(frame.notna(), None)
            for at, column in enumerate(frame):
                longest = max(
                    [
                        len(str(column)),
                        *(len(v) if isinstance(v, str) else 8 for v in cells[column]),
                    ]
                )
                sheet.set_column(
                    at,
                    at,
                    min(longest + 2, 100 if frame.shape[1] == 1 else 45),
                    wrapped if frame.shape[1] == 1 else None,
                )
                sheet.write_string(top, at, str(column), heading)
                for row, value in enumerate(cells[column], top + 1):
                    (sheet.write_string if isinstance(value, str) and value else sheet.write)(
                        row, at, value
                    )
            sheet.freeze_panes(top + 1, 0)
            if top:
                sheet.write_string(0, 0, title, book.add_format({"bold": True}))
                for row, note in enumerate(notes, top + len(frame) + 2):
                    sheet.write_string(row, 0, note)
    return buffer.getvalue()


def table_workbook(shown: tables.Presented, more: Mapping[str, pd.DataFrame]) -> bytes:
    """Write a finished table, with its title and footnotes, and then the sheets in ``more``."""
    header = [
        name if name not in shown.header[:at] else f"{name} "
        for at, name in enumerate(shown.header)
    ]
    text = pd.DataFrame([list(map(tables.inline, row)) for row in shown.rows], columns=header)
    return workbook_bytes({"Table": text, **more}, shown.title, shown.footnotes)


def _excel(result: "Result") -> bytes:
    sheets = {
        "Estimates": result.table,
        "Rows left out": result.exclusions,
        "Methods": pd.DataFrame({"Methods": [result.methods_text]}),
    }
    return table_workbook(tables.present(result), sheets)


def _word(result: "Result") -> bytes:
    import docx

    shown, document = tables.present(result), docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.add_paragraph(shown.title, "Caption")
    table = document.add_table(0, len(shown.header), "Light List")
    for cells in [[(name, "") for name in shown.header], *shown.rows]:
        for cell, (text, mark) in zip(table.add_row().cells, cells):
            cell.paragraphs[0].add_run(text)
            cell.paragraphs[0].add_run(mark).font.superscript = True
    for mark, note in shown.notes.items():
        paragraph = document.add_paragraph()
        paragraph.add_run(mark).font.superscript = True
        paragraph.add_run(f" {note}")
    document.add_heading("Methods", 2)
    for text in (result.methods_text, *tables.accounts(result)):
        document.add_paragraph(text)
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


_FORMATS: dict[str, Callable[["Result"], bytes]] = {
    ".csv": lambda result: csv_bytes(result.table),
    ".xlsx": _excel,
    ".docx": _word,
    ".tex": lambda result: tables.as_latex(tables.present(result)).encode(),
}


def check_targets(paths: Iterable[AnyPath], inputs: Iterable[object]) -> None:
    """Refuse an unknown format, a folder, or one of the input files."""
    sources = [
        source for source in inputs if isinstance(source, str | PathLike) and os.path.exists(source)
    ]
    for path in (Path(path).expanduser() for path in paths):
        check_choice("output format", path.suffix.lower(), _FORMATS)
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        if path.exists() and any(path.samefile(source) for source in sources):
            raise InputError(
                f"{path} is an input, and will not be overwritten. Choose another name."
            )


def save(result: "Result", paths: Sequence[AnyPath]) -> None:
    """Write each file beside its target, and only then move them all into place."""
    check_targets(paths, [*result.survey.paths, result.analysis.standard])
    targets = [Path(path).expanduser().resolve() for path in paths]
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.part") for path in targets}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_FORMATS[path.suffix.lower()](result))
            if path.exists():
                draft.chmod(path.stat().st_mode)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()
