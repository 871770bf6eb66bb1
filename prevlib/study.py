"""The YAML file that describes a survey and its analysis, for ``estimate`` and ``report`` alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pandas import DataFrame
from pydantic import BeforeValidator, Field

from prevlib.analysis import estimate, prepare
from prevlib.data.delimited import decode
from prevlib.data.spec import Analysis, Design, Options, Text, Texts, as_list, checked, keyword
from prevlib.data.standards import BUILT_IN, RESOURCES
from prevlib.data.survey import Survey
from prevlib.data.values import key, text
from prevlib.errors import InputError, check_choice
from prevlib.methods import Task
from prevlib.result import Result

EXAMPLE = RESOURCES / "meps.yml"


class Report(Options):
    """The keys that only the report uses."""

    version: Annotated[Literal["1"], BeforeValidator(str)] = "1"
    data: Annotated[list[Path], BeforeValidator(as_list), Field(min_length=1)]
    name: Text = "this report's own survey"
    about: Text = ""
    outcome: Text | None = None
    group: Text | None = None
    split: Text | None = None
    simulated: Texts | None = None
    sizes: Annotated[
        list[Annotated[int, Field(ge=10, le=10_000)]],
        BeforeValidator(as_list),
        Field(min_length=1, max_length=6),
    ] = [50, 100, 500]
    replicates: Annotated[int, Field(ge=2, le=100_000)] = 500
    pooled_replicates: Annotated[int, Field(ge=2, le=100_000)] = 40


class _Loader(yaml.BaseLoader):
    """Reads every value as text, so that ``No``, ``007`` and ``NA`` stay as they were typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [name.value for name, _ in node.value]
        for at, (name, _) in enumerate(node.value):
            if name.value in names[:at]:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {name.value!r} is repeated", problem_mark=name.start_mark
                )
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> Any:
        return (
            None
            if node.value in ("", "~", "null") and not getattr(node, "style", None)
            else node.value
        )


def parse_yaml(content: str) -> Any:
    """Parse YAML as a person typed or pasted it."""
    lines = [
        line for line in content.replace("\xa0", " ").splitlines() if not line.startswith("```")
    ]
    try:
        return yaml.load("\n".join(lines).expandtabs(2), _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        hint = " Indent with spaces, not tabs." * ("\n\t" in content)
        raise InputError(
            f"Not valid YAML{where}: {getattr(error, 'problem', error)}.{hint}"
        ) from None


def read_options(path: str | PathLike[str]) -> dict[str, Any]:
    """Read a YAML file's keys. Paths in it are taken from its own folder."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        given = parse_yaml(decode(file.read_bytes()))
    except InputError as error:
        raise InputError(f"Cannot read {file.name}: {error}") from None
    if not isinstance(given, dict):
        raise InputError(
            f"{file.name} should hold lines such as 'age: AGE', but is empty or not of that form."
        )
    options = {keyword(name): value for name, value in given.items() if value is not None}
    if given.get("standard", "") is None:
        raise InputError("standard: has no value. Name a standard, or write none for crude rates.")

    def located(name: object) -> object:
        return (
            str(file.absolute().parent / Path(name.replace("\\", "/")).expanduser())
            if isinstance(name, str)
            else name
        )

    if isinstance(data := as_list(options.get("data")), list):
        options["data"] = list(map(located, data))
    if key(standard := options.get("standard")) not in BUILT_IN and Path(str(standard)).suffix:
        options["standard"] = located(standard)
    return options


@dataclass(frozen=True)
class Study:
    """A survey, an analysis of it, and the choices for a report on it."""

    design: Design
    analysis: Analysis
    report: Report

    @cached_property
    def survey(self) -> Survey:
        """The survey, opened."""
        return Survey(self.report.data, **dict(self.design))

    @property
    def files(self) -> list[Path]:
        """The files that the results depend on."""
        standard = self.analysis.standard
        own = isinstance(standard, str | Path) and key(standard) not in BUILT_IN
        return [path.expanduser() for path in self.report.data + [Path(str(standard))] * own]

    @property
    def is_example(self) -> bool:
        """Whether the data are those that ship with prevlib."""
        return self.report.data[0].parent == RESOURCES

    def settings(self) -> list[tuple[str, str]]:
        """List every key that has a value, with files by name alone."""

        def written(value: Any) -> str:
            if isinstance(value, Options):
                value = {name: part for name, part in value if name in value.model_fields_set}
            if isinstance(value, dict):
                return (
                    "{"
                    + ", ".join(f"{name}: {written(part)}" for name, part in value.items())
                    + "}"
                )
            if isinstance(value, list):
                return "[" + ", ".join(map(written, value)) + "]"
            return value.name if isinstance(value, Path) else text(value)

        standard = self.analysis.standard
        found: dict[str, Any] = (
            dict(self.report)
            | dict(self.design)
            | dict(self.analysis)
            | {"about": None, "methods": None, "outcomes": None}
        )
        found["standard"] = (
            "a frame" if isinstance(standard, DataFrame) else Path(standard or "none")
        )
        found |= {f"outcomes.{name}": outcome for name, outcome in self.analysis.outcomes.items()}
        return [
            (name, written(value)) for name, value in found.items() if value not in (None, {}, [])
        ]

    def estimate(self, outcomes: Any = None, **changes: Any) -> Result:
        """Run the analysis, or only some of its outcomes, with any options changed."""
        return estimate(self.survey, **self._options(outcomes) | changes)

    def tasks(self, outcomes: Any = None, **changes: Any) -> list[Task]:
        """Check the data, and return each outcome's cells without estimating anything."""
        return prepare(self.survey, checked(Analysis, self._options(outcomes) | changes))

    def _options(self, outcomes: Any) -> dict[str, Any]:
        known = self.analysis.outcomes
        for name in (names := as_list(outcomes) or known):
            check_choice("outcome", name, known)
        return dict(self.analysis) | {"outcomes": {name: known[name] for name in names}}


def load(source: str | PathLike[str] | Mapping[str, Any] | None = None, **changes: Any) -> Study:
    """Load a YAML file or a mapping of its keys; by default that of the MEPS 2016 example.

    A file with no ``data`` key changes the example's options. ``changes`` replace the file's
    keys, except where they are ``None``.
    """
    options = (
        dict(source) if isinstance(source, Mapping) else read_options(source) if source else {}
    )
    return study_from(
        options | {name: value for name, value in changes.items() if value is not None}
    )


def study_from(options: Mapping[str, Any]) -> Study:
    """Check a file's keys, and sort them into a study."""
    if "data" not in options:
        if "age" in options:
            raise InputError("data: this key is required. It names the survey's file.")
        options = _example_with(options)
    models = Design, Analysis, Report
    for name in options:
        check_choice("key", name, [field for model in models for field in model.model_fields])
    design, analysis, report = (
        {k: v for k, v in options.items() if k in m.model_fields} for m in models
    )
    study = Study(checked(Design, design), checked(Analysis, analysis), checked(Report, report))
    for outcome in filter(None, [study.report.outcome, *(study.report.simulated or ())]):
        check_choice("outcome", outcome, study.analysis.outcomes)
    return study


def _example_with(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Change the example's options, and drop those of its choices that no longer apply."""
    example, changes = read_options(EXAMPLE), dict(changes)
    if "outcomes" in changes:
        if isinstance(names := as_list(changes["outcomes"]), list) and all(
            isinstance(n, str) for n in names
        ):
            changes["outcomes"] = {name: example["outcomes"].get(name) for name in names}
        del example["outcome"], example["simulated"]
    if "c" in changes:
        for outcome in example["outcomes"].values():
            outcome.pop("c", None)
    if {"by", "population"} & set(changes):
        del example["group"], example["split"], example["about"]
        example["name"] = "MEPS 2016"
    return example | changes
