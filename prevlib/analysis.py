"""``estimate``: from a survey to tidy tables of prevalence."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from prevlib.data.domain import find_groups, select
from prevlib.data.files import Source
from prevlib.data.spec import Analysis, checked
from prevlib.data.standards import load_standard
from prevlib.data.survey import Survey
from prevlib.errors import ConvergenceError, InputError
from prevlib.methods import METHODS, Columns, Estimates, Task, add_note
from prevlib.result import BY_AGE_COLUMNS, TABLE_COLUMNS, Result

MAX_VALUES = 400_000_000  # groups x cells x draws in one model fit
_NUMBERS = ("estimate", "se", "lower", "upper", "borrowed")
_RESERVED = {*TABLE_COLUMNS, *BY_AGE_COLUMNS, "outcome", "age_band", "first", "second"}


def prepare(survey: Survey, analysis: Analysis) -> list[Task]:
    """Read and check everything that an analysis needs, before any estimate is made."""
    if not isinstance(survey, Survey):
        raise InputError("The first argument must be a prevlib.Survey, which names the age column.")
    names = [*analysis.by, *analysis.population]
    for name, outcome in analysis.outcomes.items():
        names += [*(outcome.column or [name]), *outcome.population, *filter(None, [outcome.weight])]
    standard = None if analysis.standard is None else load_standard(analysis.standard)
    survey.load(names)
    groups = find_groups(survey, analysis)
    domains = {name: select(survey, analysis, name, groups, standard) for name in analysis.outcomes}
    if not any(len(domain.cells.rows) for domain in domains.values()):
        reasons = next(iter(domains.values())).left_out.items()
        raise InputError(
            f"No row is left to analyse: {'; '.join(f'{n:,} {why}' for why, n in reasons)}."
        )
    size = max(domain.cells.n.size for domain in domains.values()) * analysis.draws
    if size > MAX_VALUES and analysis.methods != ["direct"]:
        raise InputError(
            f"Groups x cells x draws is {size:,}; the limit is {MAX_VALUES:,}. Lower 'draws'."
        )
    return [Task(name, domain, survey.plan, analysis) for name, domain in domains.items()]


def estimate(
    survey: Survey,
    outcomes: str | Sequence[str] | Mapping[str, Any],
    by: str | Sequence[str] | None = (),
    methods: str | Sequence[str] = ("direct", "pooled"),
    standard: Source | None = "us2000_census",
    *,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Estimate each outcome's standardised prevalence in each group, and in all together.

    Args:
        survey: The data and its design.
        outcomes: Names of yes/no columns, or a mapping from names to outcome options such as
            ``{"cases": [1], "noncases": [2]}`` or ``{"at_least": 10}``.
        by: The columns whose combinations are the groups.
        methods: ``direct`` (design-based), ``meng`` (the paper's model), ``pooled`` (groups
            share information).
        standard: ``us2000_census``, ``us2000_standard``, ``who_world``, ``europe2013``, a file
            or frame of one's own, or ``None`` for crude rates.
        progress: Show a progress bar if the work takes more than a second.
        **options: Any other analysis key of the YAML format, such as ``seed``, ``level``,
            ``interval``, ``variance``, ``ages`` or ``population``.
    """
    named = {"outcomes": outcomes, "by": by, "methods": methods, "standard": standard}
    analysis = checked(Analysis, named | options)
    tasks = prepare(survey, analysis)
    jobs = [(task, method) for task in tasks for method in dict.fromkeys(analysis.methods)]

    # NumPy releases the interpreter for large arrays, so threads pay only with many groups.
    size = tasks[0].domain.cells.n.size
    workers = (
        min(os.cpu_count() or 1, 4, max(1, MAX_VALUES // 4 // (size * analysis.draws)))
        if size > 1000
        else 1
    )
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        running = (pool.map if workers > 1 else map)(lambda job: _run(*job), jobs)
        found = list(tqdm(running, "Estimating", len(jobs), False, disable=not progress, delay=1))

    by_names = [_column_name(name) for name in analysis.by]
    sex = _column_name(survey.design.sex or "") if tasks[0].domain.sexes != [""] else None
    frames = [_frames(*job, estimates, by_names, sex) for job, estimates in zip(jobs, found)]
    table, by_age = (
        pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
        for parts in zip(*frames)
    )
    joint: dict[tuple[str, str], Any] = {
        (task.name, method): each.joint for (task, method), each in zip(jobs, found) if each.rows
    }
    return Result(
        table, by_age, by_names, survey, analysis, {task.name: task for task in tasks}, joint
    )


def _column_name(name: str) -> str:
    return f"{name}_group" if name in _RESERVED else name


def _run(task: Task, method: str) -> Estimates:
    if not len(task.domain.cells.rows):
        return Estimates({}, {}, np.empty(0))
    try:
        return METHODS[method](task)
    except ConvergenceError as error:
        raise ConvergenceError(f"Outcome {task.name!r}, method {method!r}: {error}") from None


def _frames(
    task: Task, method: str, found: Estimates, by: list[str], sex: str | None
) -> tuple[Columns, Columns]:
    """Lay one method's estimates out as columns of ``table`` and of ``by_age``."""
    domain, cells = task.domain, task.domain.cells
    groups, size = cells.shape
    labels = np.array(domain.groups, object).reshape(groups, len(by)).T
    total = "Total"
    while total.casefold() in (label.casefold() for label in labels.flat):
        total += " (all groups)"

    def laid_out(
        keys: Columns, values: Columns, order: Sequence[str], unknown: np.ndarray
    ) -> Columns:
        rows = len(values["n"])
        columns = {"outcome": np.full(rows, task.name, object), **keys}
        values = values | {"method": np.full(rows, method, object)}
        for name in order:
            blank = (
                np.full(rows, "", object)
                if name in ("note", "flag", "flag_reason")
                else np.full(rows, np.nan)
            )
            column = values.get(name, blank)
            columns[name] = (
                np.where(unknown, blank, column)
                if name in (*_NUMBERS, "note", "flag", "flag_reason")
                else column
            )
        return columns

    n, cases = (np.r_[a.sum(1), a.sum()] for a in (cells.n, cells.cases))
    is_total = np.arange(groups + 1) == groups
    keys = {name: np.append(column, total) for name, column in zip(by, labels)}
    table = laid_out(
        keys,
        found.rows | dict(n=n, cases=cases, is_total=is_total),
        TABLE_COLUMNS,
        (n == 0) | domain.gap.withheld,
    )
    table["note"] = add_note(table["note"], n == 0, "No respondents.")
    doubtful = np.append(np.isin(labels, ["NA", "N/A", "n/a", "NULL"]).any(0), False)
    advice = "This label is read as a group. If it means no answer, list it under 'missing'."
    table["note"] = add_note(table["note"], doubtful, advice)
    table["note"] = add_note(table["note"], (n > 0) & bool(domain.gap.note), domain.gap.note)

    keys = {name: column.repeat(size) for name, column in zip(by, labels)}
    if sex:
        keys[sex] = np.tile(np.array(domain.sexes, object).repeat(len(domain.bands)), groups)
    keys["age_band"] = np.tile(
        np.array([str(band) for band in domain.bands], object), groups * len(domain.sexes)
    )
    unasked = ~cells.n.any(0) & domain.gap.unasked
    unknown = (unasked | ~cells.n.any(1, keepdims=True)).ravel()
    counts = dict(n=cells.n.ravel(), cases=cells.cases.ravel())
    by_age = laid_out(keys, found.cells | counts, BY_AGE_COLUMNS, unknown)
    by_age["note"] = add_note(by_age["note"], counts["n"] == 0, "No respondents.")
    return (table if by else {name: column[1:] for name, column in table.items()}), by_age
