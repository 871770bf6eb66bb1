"""Saying in words what was run."""

from typing import TYPE_CHECKING

from prevlib import __version__
from prevlib.data.ages import Band
from prevlib.data.spec import Limits, Outcome, Restrictions
from prevlib.data.standards import standard_title
from prevlib.design.variance import ReplicateWeights
from prevlib.errors import listing
from prevlib.methods import Task

if TYPE_CHECKING:
    from prevlib.result import Result

METHOD_NAMES = {"direct": "Direct", "meng": "Paper's model", "pooled": "Pooled"}
INTERVAL_NAMES = {
    "korn_graubard": "Korn-Graubard",
    "logit": "logit",
    "wilson": "Wilson",
    "wald": "Wald",
}
_REPLICATES = {
    "brr": "balanced repeated replication",
    "fay": "Fay's balanced repeated replication",
    "bootstrap": "bootstrap",
    "sdr": "successive difference",
}


def level_text(level: float) -> str:
    """Write 0.95 as "95%"."""
    return f"{100 * level:g}%"


def standardised_text(result: "Result") -> str:
    """Say what the rates are standardised by and to."""
    if result.analysis.standard is None:
        return "crude, not standardised"
    by_sex = any(
        len(t.domain.standard) > 1 for t in result.tasks.values() if t.domain.standard is not None
    )
    return f"standardised by age{' and sex' * by_sex} to {standard_title(result.analysis.standard)}"


def _restrictions(restrictions: Restrictions) -> list[str]:
    return [
        f"{name} from {allowed.min:g} to {allowed.max:g}"
        if isinstance(allowed, Limits)
        else f"{name} {' or '.join(allowed)}"
        for name, allowed in restrictions.items()
    ]


def _definition(name: str, outcome: Outcome) -> list[str]:
    source = " + ".join(outcome.column or [name])
    limits = [
        f"at {word} {x:g}"
        for word, x in (("least", outcome.at_least), ("most", outcome.at_most))
        if x is not None
    ]
    rule = " and ".join(limits) or " or ".join(outcome.cases or ())
    return [f"a case is {source} {rule}"] if rule else []


def _scope(task: Task) -> str:
    bands, sexes = task.domain.bands, task.domain.sexes
    only = f"; {sexes[0].lower()} respondents only" if len(sexes) == 1 and sexes[0] else ""
    return f"ages {Band(bands[0].first, bands[-1].last)} (bands {listing(bands, 30)}){only}"


def _variance(result: "Result") -> str:
    design, plan = result.survey.design, result.survey.plan
    if isinstance(plan, ReplicateWeights) and design.replicate_weights:
        kind = _REPLICATES.get(design.replicate_weights.method, "jackknife")
        rho = (
            ""
            if design.replicate_weights.rho is None
            else f" (rho = {design.replicate_weights.rho:g})"
        )
        centre = "their mean" if plan.about_mean else "the full-sample estimate"
        return f"{len(plan.scales)} {kind} replicate weights{rho}, centred on {centre}"
    assert not isinstance(plan, ReplicateWeights)
    text = (
        "Taylor linearisation"
        if result.analysis.variance == "taylor"
        else "the delete-one jackknife"
    )
    text += (
        f" over {len(plan.stratum):,} "
        f"{'primary sampling units' if design.psu else 'independently sampled people'}"
    )
    text += f" in {len(plan.count):,} strata" * bool(design.strata)
    text += ", with a finite-population correction" * bool(design.fpc)
    if plan.lone:
        text += f" (strata with one unit: {len(plan.lone)}, treated by the '{plan.lone_rule}' rule)"
    return text


def methods_paragraph(result: "Result") -> str:
    """Write the methods paragraph for a result."""
    analysis, design, level = (
        result.analysis,
        result.survey.design,
        level_text(result.analysis.level),
    )
    scopes = [_scope(task) for task in result.tasks.values()]
    usual = max(scopes, key=scopes.count)
    limits = _restrictions(analysis.population)
    sentences = [
        f"Prevalence was estimated for {usual}"
        + f", among those with {' and '.join(limits)}" * bool(limits)
        + f", by {' and '.join(analysis.by)}" * bool(analysis.by),
        f"Rates are {standardised_text(result)}",
        f"Respondents were weighted by {design.weight}"
        if design.weight
        else "Respondents were not weighted",
    ]
    if not design.weight and any(outcome.weight for outcome in analysis.outcomes.values()):
        sentences[-1] += ", except as follows"
    particular: dict[str, list[str]] = {}
    for (name, outcome), scope in zip(analysis.outcomes.items(), scopes):
        parts = _definition(name, outcome) + [f"the population is {scope}"] * (scope != usual)
        parts += [f"respondents have {limit}" for limit in _restrictions(outcome.population)]
        parts += [f"the weight is {outcome.weight}"] * (outcome.weight not in (None, design.weight))
        parts += [f"c = {outcome.c:g}"] if outcome.c and "meng" in analysis.methods else []
        for part in parts:
            particular.setdefault(part, []).append(result.label(name))
    sentences += [f"For {listing(names, 30)}, {part}" for part, names in particular.items()]
    sentences.append(
        "Rows outside a group, or with no answer, left its estimate and stayed in the design"
    )

    if "direct" in analysis.methods:
        sentences.append(
            f"Direct estimates have variances from {_variance(result)}, and {level} "
            f"{INTERVAL_NAMES[analysis.interval]} intervals; their flags follow the NCHS "
            "presentation standards (Parker et al. 2017), which rest on the 95% Korn-Graubard "
            "interval"
        )
        if analysis.empty_cells == "rescale" and analysis.standard is not None:
            sentences.append(
                "Where a group had an empty cell, its standard was rescaled over the others"
            )
    if "meng" in analysis.methods:
        sentences.append(
            "The hierarchical model of Meng, Alegria, Chen and Liu was fitted to each group"
            f"{' and sex' * bool(design.sex)} apart, on Kish effective sizes, with the "
            f"{analysis.link} link, "
            f"beta0 = {analysis.beta0:g}, c = {analysis.c:g} and tau^2 ~ {analysis.tau_scale:g} / "
            f"chi^2({analysis.tau_df:g}); it gives posterior means and central {level} intervals, "
            "and its total is the population-weighted mix of the groups"
        )
    if "pooled" in analysis.methods:
        effect = " and a stabilised design effect" if result.survey.plan.clustered else ""
        sentences.append(
            "Pooled estimates are posterior means from a logit model in which groups share a "
            "smooth age "
            f"curve{' and a sex effect' * bool(design.sex)}, on effective sizes that allow for the "
            f"weights{effect}; their {level} intervals take each group's level from its own data "
            "and only its pattern from the model (after Yu and Hoff 2018)"
        )
    if analysis.methods != ["direct"]:
        sentences.append(
            f"Each fit has {analysis.draws:,} draws from four chains (seed {analysis.seed}), and "
            "every "
            "rate reached an R-hat of 1.01 or less and an effective size of 400 or more"
        )
    return ". ".join([*sentences, f"The software was prevlib {__version__}."])
