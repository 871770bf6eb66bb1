"""The options that describe a survey and an analysis. The YAML file and the API share them."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from prevlib.data.ages import OLDEST, Band, bands_from, check_consecutive, parse_band
from prevlib.data.values import key, text
from prevlib.errors import InputError, unknown

MAX_DRAWS, MAX_BANDS = 100_000, 30


def as_list(value: Any) -> Any:
    """Let one value stand for a list of one."""
    return [value] if isinstance(value, str | int | float | Path) else value


def keyword(value: Any) -> Any:
    """Reduce a key or an option's value to its usual spelling."""
    if not isinstance(value, str):
        return value
    return key(value).replace("-", "_").replace(" ", "_").replace("center", "centre")


def _span(value: Any) -> Band:
    label = "-".join(map(text, value)) if isinstance(value, list | tuple) else value
    if (band := parse_band(label)) is None:
        raise ValueError(f"{label!r} is not an age range such as 20-74 or 18+")
    return band


def as_mapping(value: Any) -> Any:
    """Let a list of names, or of one-entry mappings, stand for a mapping."""
    if isinstance(value, Mapping):
        return {name: options or {} for name, options in value.items()}
    if not isinstance(value := as_list(value), list | tuple | pd.Index):
        return value
    entries: list[Any] = [
        as_mapping(item) if isinstance(item, Mapping) else {item: {}} for item in value
    ]
    return {name: options for entry in entries for name, options in entry.items()}


Text = Annotated[str, BeforeValidator(lambda v: text(v) if isinstance(v, str | int | float) else v)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Span = Annotated[Band, BeforeValidator(_span)]
Keyword = BeforeValidator(keyword)
Positive = Annotated[float, Field(gt=0)]
Method = Annotated[Literal["direct", "meng", "pooled"], Keyword]
LinkName = Annotated[Literal["logit", "probit", "cloglog", "loglog"], Keyword]


class Options(BaseModel):
    """Frozen options that refuse an unknown key, and suggest the nearest."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for name in given:
            if keyword(name) not in cls.model_fields:
                raise unknown("key", name, cls.model_fields)
        return {keyword(name): value for name, value in given.items()}


class Limits(Options):
    """The values from ``min`` to ``max``, both included."""

    min: float = float("-inf")
    max: float = float("inf")


Restrictions = dict[Text, Limits | Texts]


class Replicates(Options):
    """Supplied replicate weights."""

    columns: Texts
    method: Annotated[Literal["brr", "fay", "jk1", "jk2", "jkn", "bootstrap", "sdr"], Keyword]
    rho: Annotated[float, Field(ge=0, lt=1)] | None = None
    scales: Annotated[list[Positive], BeforeValidator(as_list)] | None = None
    centre: Annotated[Literal["estimate", "mean"], Keyword] = "estimate"
    df: Annotated[int, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.method == "fay") != (self.rho is not None):
            raise ValueError("method 'fay' needs 'rho', and no other method takes it")
        if self.method == "jkn" and self.scales is None:
            raise ValueError(
                "method 'jkn' needs 'scales': (n - 1) / n for each replicate's stratum"
            )
        return self


class SexCodes(Options):
    """Which codes mean male and female."""

    male: Texts = []
    female: Texts = []


class Design(Options):
    """How to read a survey's file, and how its sample was drawn."""

    age: Text
    sex: Text | None = None
    sex_codes: SexCodes | None = None
    weight: Text | None = None
    strata: Text | None = None
    psu: Text | None = None
    fpc: Text | None = None
    lone_psu: Annotated[Literal["centre", "certainty", "average"], Keyword] | None = None
    replicate_weights: Replicates | None = None
    missing: dict[Text, Texts] = {}
    labels: dict[Text, dict[Text, Text]] = {}
    id: Text | None = None
    sheet: Text | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Text | None = None

    @model_validator(mode="after")
    def _one_design(self) -> Self:
        if self.replicate_weights and (self.strata or self.psu or self.fpc or not self.weight):
            raise ValueError(
                "'replicate_weights' needs 'weight', and takes the place of strata, psu and fpc"
            )
        return self


class Outcome(Options):
    """How to tell cases from non-cases, and what else is particular to one outcome."""

    column: Texts | None = None
    label: Text | None = None
    cases: Texts | None = None
    noncases: Texts | None = None
    at_least: float | None = None
    at_most: float | None = None
    valid: Limits | None = None
    missing: Texts = []
    weight: Text | None = None
    c: Positive | None = None
    ages: Span | None = None
    population: Restrictions = {}

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        scored = self.at_least is not None or self.at_most is not None
        if (self.cases is None) != (self.noncases is None):
            raise ValueError("give both 'cases' and 'noncases'")
        if scored and self.cases is not None:
            raise ValueError("give codes or a threshold, not both")
        if not scored and (self.valid or len(self.column or ()) > 1):
            raise ValueError("a score needs a threshold: 'at_least' or 'at_most'")
        if both := set(map(key, self.cases or ())) & set(map(key, self.noncases or ())):
            raise ValueError(f"code {min(both)} is listed under both 'cases' and 'noncases'")
        return self


def _standard(value: Any) -> Any:
    if isinstance(value, Mapping | pd.Series):
        return pd.DataFrame(list(value.items()), columns=["age", "population"])
    if not isinstance(value, str | Path | pd.DataFrame | None):
        raise ValueError("give a standard's name, a file, a DataFrame, or none")
    return None if isinstance(value, str) and key(value) in ("none", "crude", "null") else value


class Analysis(Options):
    """What to estimate, for whom, and how."""

    outcomes: Annotated[dict[Text, Outcome], BeforeValidator(as_mapping), Field(min_length=1)]
    by: Annotated[Texts, BeforeValidator(lambda value: [] if value is None else value)] = []
    population: Restrictions = {}
    ages: Span | None = None
    age_bands: Annotated[Texts, Field(min_length=1, max_length=MAX_BANDS)] | None = None
    standard: Annotated[str | Path | pd.DataFrame | None, BeforeValidator(_standard)] = (
        "us2000_census"
    )
    methods: Annotated[list[Method], BeforeValidator(as_list), Field(min_length=1)] = [
        "direct",
        "pooled",
    ]
    interval: Annotated[Literal["korn_graubard", "logit", "wilson", "wald"], Keyword] = (
        "korn_graubard"
    )
    variance: Annotated[Literal["taylor", "jackknife"], Keyword] = "taylor"
    empty_cells: Annotated[Literal["no_estimate", "rescale"], Keyword] = "no_estimate"
    level: Annotated[float, Field(ge=0.5, le=0.999)] = 0.95
    seed: Annotated[int, Field(ge=0)] = 1
    draws: Annotated[int, Field(ge=400, le=MAX_DRAWS)] = 4000
    link: LinkName = "logit"
    beta0: float = -10.0
    c: Positive = 20.0
    tau_df: Positive = 3.0
    tau_scale: Positive = 1.0

    def own_bands(self, span: Band | None) -> list[Band] | None:
        """Return the user's age bands, given as labels or first ages, cut to ``span``."""
        if self.age_bands is None:
            return None
        bands = [_span(label) for label in self.age_bands]
        if any(after.first <= before.first for before, after in pairwise(bands)):
            raise InputError("age_bands must be listed from youngest to oldest.")
        if all(band.first == band.last for band in bands):
            bands = bands_from([band.first for band in bands], OLDEST)
        check_consecutive(bands, "age_bands")
        first, last = span or (0, OLDEST)
        cut = [Band(max(b.first, first), min(b.last, last)) for b in bands]
        if not (cut := [band for band in cut if band.first <= band.last]):
            raise InputError(f"None of age_bands lies within ages {span}.")
        return cut

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.own_bands(self.ages)
        if len(set(map(key, self.by))) < len(self.by):
            raise ValueError("'by' names a column twice")
        return self


Checked = TypeVar("Checked", bound=Options)


def checked(model: type[Checked], given: Mapping[str, Any]) -> Checked:
    """Check options against their schema. An error names each key at fault."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            steps = [
                str(step) for step in fault["loc"] if "[" not in str(step) and step != "Limits"
            ]
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "literal_error":
                choices = fault["ctx"]["expected"].replace(" or ", ", ").split(", ")
                message = str(unknown("value", fault["input"], (c.strip("'") for c in choices)))
            elif fault["type"] == "missing":
                message = "this key is required"
            elif fault["type"] != "value_error" and isinstance(fault["input"], str | int | float):
                message += f", not {fault['input']!r}"
            faults.setdefault(".".join(steps), message.rstrip("."))
        raise InputError(
            " ".join(f"{at}: {m}." if at else f"{m}." for at, m in faults.items())
        ) from None
