"""A commented first YAML description, guessed from a data file's columns."""

import json
import os
import re
import textwrap
from contextlib import suppress
from pathlib import Path

from prevlib.data.ages import OLDEST, Ages, Band
from prevlib.data.files import Table
from prevlib.data.outcomes import outcome_values
from prevlib.data.spec import Outcome
from prevlib.data.standards import sex_of
from prevlib.data.values import Column
from prevlib.errors import InputError, listing

# For each role, patterns for its column's name from the likeliest down, and what it means.
_ROLES = {
    "age": (["age|ridageyr|_age80|v012", "age.*|.*_age"], "years, or bands such as 18-24"),
    "sex": (
        ["sex|gender|riagendr|_sex|sexvar", ".*(sex|gender).*"],
        "leave out to standardise by age alone",
    ),
    "weight": (
        ["finalwg?t|wtmec2yr|_llcpwt|v005|wg?t|w", ".*weight.*|wt.*|.*wg?t"],
        "the sampling weight, not body weight",
    ),
    "strata": (["strat(a|um)|sdmvstra|_ststr|varstr|v022", ".*strat.*"], "the sampling strata"),
    "psu": (
        ["psu|cluster|sdmvpsu|_psu|varpsu|v021", ".*(psu|cluster).*"],
        "the primary sampling units",
    ),
}


def _quoted(word: str) -> str:
    plain = re.fullmatch(r"[\w./][\w./-]*", word) and word != "null"
    return word if plain else json.dumps(word, ensure_ascii=False)


def _codes(column: Column) -> str:
    pairs = sorted(zip(column.words, column.shown))
    return listing((word if word == label else f"{word} = {label}" for word, label in pairs), 8)


def _is_yes_no(column: Column) -> bool:
    try:
        return (outcome_values([column], Outcome()) >= 0).any().item()
    except InputError:
        return False


def write_starter(data: Path, out: Path) -> None:
    """Write the description. It never replaces a file."""
    if out.exists():
        raise InputError(f"{out} already exists. Choose another name with --out.")
    table = Table(data)
    names = [name for name in table.names if name and len(table.find(name)) == 1]
    columns = {
        name: Column.of(series, table.labels.get(name, {}))
        for name, series in zip(names, table.columns(names))
    }
    lines = [
        "# A survey description for `prevlib estimate` and `prevlib report`.",
        "# The columns below are guesses from their names. Check each against the codebook.",
        "version: 1",
        f"data: {_quoted(Path(os.path.relpath(data, out.parent)).as_posix())}",
        "# name: the 2020 Health Survey  # as the report should call it",
        "",
    ]
    ages = Band(18, OLDEST)
    for role, (patterns, meaning) in _ROLES.items():
        found = [
            name for pattern in patterns for name in columns if re.fullmatch(pattern, name, re.I)
        ]
        if not found:
            lines.append(f"# {role}: COLUMN  # {'REQUIRED: ' * (role == 'age')}{meaning}")
            continue
        column = columns.pop(found[0])
        lines.append(f"{role}: {_quoted(found[0])}  # {meaning}")
        if role == "age":
            with suppress(InputError):  # `estimate` will say what is wrong with the ages
                first, last = Ages(column).surveyed()
                ages = Band(max(first, 18), last) if last > 18 else Band(first, last)
        if role == "sex" and min(map(sex_of, column.shown), default=0) < 0:
            lines.append(
                f"# sex_codes: {{male: [CODE], female: [CODE]}}  # REQUIRED; the file has "
                f"{_codes(column)}"
            )

    few = {name: column for name, column in columns.items() if 0 < len(column.distinct) <= 12}
    yes_no = [name for name, column in few.items() if _is_yes_no(column)]
    groups = [
        name for name, column in few.items() if name not in yes_no and len(column.distinct) > 1
    ]
    named = [
        name for name in groups if not all(word.lstrip("-").isdigit() for word in few[name].shown)
    ]
    lines += [
        "# lone_psu: centre  # if a stratum has one PSU: centre, certainty or average",
        "# missing: {COLUMN: [999]}  # codes that mean no answer",
        "",
        f"by: [{_quoted(named[0]) if named else ''}]  # the groups; candidates: "
        f"{listing(groups) or 'none'}",
        "standard: us2000_census  # or us2000_standard, who_world, europe2013, none, or a file",
        f"ages: {ages}  # the ages to report on",
        "# population: {COLUMN: [VALUE]}  # estimate only for these people",
        "",
        "outcomes:",
        *(f"  {_quoted(name)}: {{label: {_quoted(name)}}}" for name in yes_no),
        *(
            f"  # {_quoted(name)}: {{cases: [], noncases: [], missing: []}}  # has "
            f"{_codes(few[name])}"
            for name in groups
        ),
        "  # SCORE: {at_least: 10}",
        "",
        *textwrap.wrap(
            f"Other columns: {listing((n for n in columns if n not in few), 300) or 'none'}",
            98,
            initial_indent="# ",
            subsequent_indent="# ",
        ),
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text("\n".join(lines) + "\n", encoding="utf-8")
