"""The paper's claims, each with a test on the report's own data."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from prevlib.report import evidence
from prevlib.report.chapter import Chapter, Unsupported
from prevlib.report.display import joined, pct

Finding = tuple[str, bool]  # what we found, and whether it bears the claim out


class _Tests:
    """Each method is one test. Its docstring is the claim, with the paper's figures quoted."""

    def __init__(self, chapter: Chapter) -> None:
        self.chapter, self.result = chapter, evidence.final_result(chapter)

    @cached_property
    def _study(self) -> pd.DataFrame:
        return evidence.paper_study(self.chapter).summary(["outcome", "n", "method"])

    def _simulated(self, n: int, rare: bool = False) -> pd.DataFrame:
        rows = self._study[self._study["n"] == n]
        if rows.empty or self.chapter.level != 0.95:
            raise Unsupported(f"The simulation has no 95% intervals at n = {n}.")
        if rare:
            rows = rows[rows["truth"] == rows["truth"].min()]
            if not 0.005 <= rows["truth"].min() <= 0.03:
                raise Unsupported("The rarest simulated outcome is not between 0.5% and 3%.")
        return rows.groupby("method").mean(numeric_only=True)

    def _rates(self) -> pd.DataFrame:
        table = self.result.table.assign(group=self.result.group_names(self.result.table))
        table = table[~table["is_total"]] if self.result.by else table
        return table.set_index(["outcome", "group", "method"]).unstack("method")

    def logit_smooths_most(self) -> Finding:
        """Of logit, probit and log-log, logit smooths most (§3.2)."""
        rows = evidence.link_roughness(self.chapter).query("prior == 'same' and link != 'cloglog'")
        mean = rows.groupby("link")["roughness"].mean().sort_values()
        return (
            f"Roughness in points: {joined(f'{k} {100 * v:.2f}' for k, v in mean.items())}.",
            mean.index[0] == "logit",
        )

    def tau_prior_matters_little(self) -> Finding:
        """The prior on τ² matters little (§3.3)."""
        series, scale = self.chapter.series, self.chapter.prior.tau_scale
        base, *others = (
            self.chapter.fit(series, tau_scale=scale * f).standardise(series.shares)
            for f in (1, 0.1, 10)
        )
        shift = max(abs(draws.mean() - base.mean()) for draws in others) / base.std()
        return (
            f"A tenfold change of scale moves the example rate by {shift:.2f} standard deviations "
            "(line: 0.25).",
            shift < 0.25,
        )

    def flat_prior_fails(self) -> Finding:
        """A flat prior on the curve can leave no proper posterior (§3.3)."""
        series = replace(self.chapter.series, rate=0 * self.chapter.series.rate)
        near, far = (self.chapter.fit(series, c=c, link="logit").curve.mean() for c in (30, 300))
        return (
            f"With no cases, a prior ten times as wide puts the curve {far / near:.1f} times as "
            "low, and it does not settle.",
            far < 2 * near,
        )

    def high_rates_move_more(self) -> Finding:
        """High observed rates are pulled down further than low ones are pulled up (§6.1)."""
        every = list(self.chapter.every_series.values())[:12]
        moves = np.concatenate([self.chapter.fit(s).mu.mean((0, 1)) - s.shown_rate for s in every])
        if not ((moves < 0).any() and (moves > 0).any()):
            raise Unsupported("The rates that can be shown do not move in both directions.")
        down, up = -moves[moves < 0].mean(), moves[moves > 0].mean()
        return f"On average, down by {100 * down:.1f} points and up by {100 * up:.1f}.", down > up

    def wald_fails(self) -> Finding:
        """For a rare outcome at n = 50, Wald intervals cover far too seldom (§5; quoted: 51%)."""
        row = self._simulated(50, rare=True).loc["wald"]
        return (
            f"They cover {pct(row['coverage'], 0)} at a rate of {pct(row['truth'])} (line: 85%).",
            row["coverage"] < 0.85,
        )

    def model_covers(self) -> Finding:
        """There the model's coverage is acceptable (§5; quoted: almost 93%)."""
        coverage = self._simulated(50, rare=True).loc["meng", "coverage"]
        return f"It is {pct(coverage, 0)} (line: 90%).", coverage >= 0.9

    def model_is_shorter(self) -> Finding:
        """There the Wald interval is also much longer (§5; quoted: by about 40%)."""
        length = self._simulated(50, rare=True)["length"]
        return (
            f"It is {length['wald'] / length['meng']:.2f} times as long as the model's (line: "
            "1.2).",
            length["wald"] > 1.2 * length["meng"],
        )

    def both_fall_short(self) -> Finding:
        """For a rare outcome at n = 100, both cover too seldom (§5; quoted: about 80%)."""
        coverage = self._simulated(100, rare=True)["coverage"]
        return (
            f"The model covers {pct(coverage['meng'], 0)} and Wald {pct(coverage['wald'], 0)} "
            "(line: 90%).",
            max(coverage["meng"], coverage["wald"]) < 0.9,
        )

    def shorter_at_100(self) -> Finding:
        """There the model's interval is much shorter (§5; quoted: 65% of Wald's)."""
        length = self._simulated(100, rare=True)["length"]
        return f"It is {pct(length['meng'] / length['wald'], 0)} of Wald's (line: 83%).", length[
            "meng"
        ] < 0.83 * length["wald"]

    def alike_when_large(self) -> Finding:
        """At n = 500 the two cover alike, and the model's interval is slightly shorter (§5)."""
        model, wald = (self._simulated(500).loc[name] for name in ("meng", "wald"))
        share = model["length"] / wald["length"]
        found = (
            f"The model covers {pct(model['coverage'])} and Wald {pct(wald['coverage'])}, with "
            f"{share:.2f} times the length (lines: 3 points, and 0.85 to 1)."
        )
        return found, abs(model["coverage"] - wald["coverage"]) < 0.03 and 0.85 < share < 1

    def large_groups_agree(self) -> Finding:
        """For a large group, the model and the direct estimate agree (§6.2)."""
        rates = self._rates()
        rates = rates[(rates["n", "direct"] >= 800) & (rates["se", "direct"] > 0)]
        if rates.empty:
            raise Unsupported("No group of 800 or more people has a direct estimate.")
        gap = (
            (rates["estimate", "meng"] - rates["estimate", "direct"]).abs() / rates["se", "direct"]
        ).median()
        return (
            f"In groups of 800 or more, the median gap is {gap:.2f} standard errors (line: 0.25).",
            gap < 0.25,
        )

    def puerto_rican_rates(self) -> Finding:
        """Puerto Ricans have the highest overall rate of psychiatric disorder (§6.2)."""
        rates = self._rates()["estimate", "meng"].unstack("group")
        screens = rates.loc[
            rates.index.intersection(["serious_distress", "moderate_distress", "depression_screen"])
        ]
        if screens.empty:
            raise Unsupported("No mental-health screen was estimated.")
        highest = int(np.sum(screens.idxmax(axis="columns") == "Puerto Rican"))
        return (
            f"Theirs is highest on {highest} of {len(screens)} current screens, which are not the "
            "paper's diagnoses.",
            highest == len(screens),
        )

    def __iter__(self) -> Iterator[Callable[[], Finding]]:
        yield from (
            self.logit_smooths_most,
            self.tau_prior_matters_little,
            self.flat_prior_fails,
            self.wald_fails,
            self.model_covers,
            self.model_is_shorter,
            self.both_fall_short,
            self.shorter_at_100,
            self.alike_when_large,
            self.high_rates_move_more,
            self.large_groups_agree,
        )
        if self.chapter.study.is_example and ("Puerto Rican",) in self.chapter.task.domain.groups:
            yield self.puerto_rican_rates


def claims(chapter: Chapter) -> pd.DataFrame:
    """Test each claim, or say why these data cannot."""
    rows = []
    for test in _Tests(chapter):
        try:
            found, holds = test()
            rows.append((test.__doc__, found, "Reproduced" if holds else "Not reproduced"))
        except Unsupported as reason:
            rows.append((test.__doc__, str(reason), "Not tested"))
    return pd.DataFrame(rows, columns=["Claim (section)", "Here", "Verdict"])
