"""Tables for people: "12.7 (10.4-15.2)" with footnotes, as text, HTML and LaTeX."""

import html
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from string import ascii_lowercase
from typing import TYPE_CHECKING

import pandas as pd

from prevlib.output.describe import METHOD_NAMES, level_text, standardised_text

if TYPE_CHECKING:
    from prevlib.result import Result

_FLAGS = {
    "suppress": "NCHS standards would suppress this",
    "review": "NCHS standards call for review",
    "present": "NCHS standards",
}
_LETTERS = [
    "".join(letters) for size in (1, 2, 3) for letters in product(ascii_lowercase, repeat=size)
]
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}

Cell = tuple[str, str]  # its text, and its footnote marks


@dataclass(frozen=True)
class Presented:
    """A table of finished text. The first ``labels`` columns name the rows."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: dict[str, str]
    labels: int

    @property
    def footnotes(self) -> list[str]:
        """The notes as plain text, each after its mark in brackets."""
        return [f"[{mark}] {note}" for mark, note in self.notes.items()]


def percent(rate: float, digits: int = 1) -> str:
    """Write a proportion as a percentage, with a further digit where it would round to 0."""
    if digits and 0.5 <= abs(rate) * 10 ** (digits + 3) < 5:
        return f"{100 * rate:.{digits + 1}f}"
    return f"{100 * rate:z.{digits}f}"


def with_interval(estimate: float, lower: float, upper: float) -> str:
    """Write a rate and its interval in percent.

    >>> with_interval(0.127, 0.104, 0.152), with_interval(0.01, -0.02, 0.04)
    ('12.7 (10.4-15.2)', '1.0 (-2.0 to 4.0)')
    """
    if math.isnan(estimate):
        return "–"
    if math.isnan(lower):
        return percent(estimate)
    return f"{percent(estimate)} ({percent(lower)}{' to ' if lower < 0 else '-'}{percent(upper)})"


def present(result: "Result") -> Presented:
    """Lay out a result: a line for each outcome and group."""
    table = result.table
    methods = list(table["method"].unique())
    marks: dict[str, str] = {}
    lines: dict[tuple[str, int], list[Cell]] = {}
    places = table.groupby(["outcome", "method"]).cumcount()
    for place, group, row in zip(places, result.group_names(table), table.to_dict("records")):
        notes = [f"{_FLAGS[row['flag']]}: {row['flag_reason']}."] if row["flag_reason"] else []
        notes += [row["note"]] if row["note"] else []
        mark = ",".join(marks.setdefault(note, _LETTERS[len(marks)]) for note in notes)
        start = [
            (result.label(row["outcome"]) * (place == 0), ""),
            (group, ""),
            (f"{row['n']:,}", ""),
        ]
        lines.setdefault((row["outcome"], place), start).append(
            (with_interval(row["estimate"], row["lower"], row["upper"]), mark)
        )
        if row["method"] == "pooled":
            lines[row["outcome"], place].append(
                ("–" if math.isnan(row["borrowed"]) else f"{row['borrowed']:.0%}", "")
            )
    title = (
        f"Prevalence, % ({level_text(result.analysis.level)} interval), {standardised_text(result)}"
    )
    header = ["Outcome", ", ".join(result.by) or "Group", "n", *(METHOD_NAMES[m] for m in methods)]
    if "pooled" in methods:
        header.insert(4 + methods.index("pooled"), "Borrowed")
    return Presented(
        title, header, list(lines.values()), {mark: note for note, mark in marks.items()}, 2
    )


def _times(ratio: float) -> str:
    return ">1000" if ratio > 1000 else f"{ratio:.2f}"


def present_comparisons(result: "Result", pairs: pd.DataFrame) -> Presented:
    """Lay out rows of ``result.compare()``: a line for each outcome, pair and method."""
    rows = []
    for (outcome, first, second, method), pair in pairs.groupby(
        ["outcome", "first", "second", "method"], sort=False
    ):
        difference, (ratio, lower, upper) = pair[["estimate", "lower", "upper"]].to_numpy()
        times = (
            "–"
            if math.isnan(ratio)
            else _times(ratio) + f" ({_times(lower)}-{_times(upper)})" * (not math.isnan(lower))
        )
        cells = (
            result.label(str(outcome)),
            f"{first} vs {second}",
            METHOD_NAMES[str(method)],
            with_interval(*difference),
            times,
        )
        rows.append([(cell, "") for cell in cells])
    title = (
        f"Comparisons between groups ({level_text(result.analysis.level)} intervals, not adjusted "
        "for multiplicity)"
    )
    return Presented(
        title, ["Outcome", "Groups", "Method", "Difference, points", "Ratio"], rows, {}, 3
    )


def under_headings(shown: Presented) -> Presented:
    """Narrow a table, by turning its first column into headings between the rows."""
    rows, last = [], ""
    for (heading, _), *cells in shown.rows:
        if heading not in ("", last):
            rows.append([(last := heading, ""), *[("", "")] * (len(cells) - 1)])
        rows.append(cells)
    return replace(shown, header=["Group", *shown.header[2:]], rows=rows, labels=shown.labels - 1)


def inline(cell: Cell) -> str:
    """Write a cell with its marks in brackets."""
    return f"{cell[0]} [{cell[1]}]" if cell[1] else cell[0]


def as_text(shown: Presented, remarks: Sequence[str] = ()) -> str:
    """Write a table for the terminal, with any remarks below it."""
    rows = [shown.header, *([inline(cell) for cell in row] for row in shown.rows)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [
        "  ".join(
            c.rjust(w) if name == "n" else c.ljust(w)
            for c, w, name in zip(row, widths, shown.header)
        ).rstrip()
        for row in rows
    ]
    notes = [*shown.footnotes, *remarks]
    wrapped = [textwrap.fill(note, 100, subsequent_indent="    ") for note in notes]
    return "\n".join([textwrap.fill(shown.title, 100), "", *lines, "", *wrapped])


def accounts(result: "Result") -> list[str]:
    """Say, for each outcome, how many rows were analysed and why the rest were not."""
    lines = []
    for name, task in result.tasks.items():
        left = "; ".join(f"{count:,} {reason}" for reason, count in task.domain.left_out.items())
        lines.append(
            f"{result.label(name)}: {len(task.domain.cells.rows):,} rows analysed. Left out: "
            f"{left or 'none'}."
        )
    return lines


def as_html(shown: Presented) -> str:
    """Write a table for a notebook."""

    def cell(tag: str, at: int, text: str, mark: str = "") -> str:
        side, marks = "left" if at < shown.labels else "right", f"<sup>{mark}</sup>" * bool(mark)
        return f'<{tag} style="text-align:{side}">{_html(text)}{marks}</{tag}>'

    head = "".join(cell("th", at, name) for at, name in enumerate(shown.header))
    body = "".join(
        f"<tr>{''.join(cell('td', at, *c) for at, c in enumerate(row))}</tr>" for row in shown.rows
    )
    notes = "".join(
        f"<br><small><sup>{mark}</sup> {_html(note)}</small>" for mark, note in shown.notes.items()
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table><caption>{_html(shown.title)}</caption>'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{notes.removeprefix('<br>')}</div>"
    )


def _html(text: str) -> str:
    return html.escape(text).replace("$", "<span>$</span>")  # or a notebook reads it as maths


def as_latex(shown: Presented) -> str:
    """Write a table that needs the ``booktabs`` and ``longtable`` packages."""

    def escape(text: str) -> str:
        return re.sub(
            r"[\\~^<>|\[\]*&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), text
        ).replace("–", "--")

    def line(cells: list[Cell]) -> str:
        return (
            " & ".join(
                escape(text) + rf"\textsuperscript{{{mark}}}" * bool(mark) for text, mark in cells
            )
            + r" \\"
        )

    columns = "l" * shown.labels + "r" * (len(shown.header) - shown.labels)
    head = [r"\toprule", line([(name, "") for name in shown.header]), r"\midrule"]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"\begin{{longtable}}{{{columns}}}",
            rf"\caption{{{escape(shown.title)}}} \\",
            *head,
            r"\endfirsthead",
            *head,
            r"\endhead",
            *map(line, shown.rows),
            r"\bottomrule",
            r"\end{longtable}",
            *(
                rf"{{\footnotesize\noindent\textsuperscript{{{mark}}} {escape(note)}\par}}"
                for mark, note in shown.notes.items()
            ),
            "",
        ]
    )
