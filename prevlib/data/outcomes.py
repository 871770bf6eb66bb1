"""Turning an outcome's codes or scores into cases and non-cases."""

import re
from collections.abc import Sequence

import numpy as np

from prevlib.data.spec import Outcome
from prevlib.data.values import Column, is_missing_mark, key
from prevlib.errors import InputError

_WORDS = {"1": 1, "true": 1, "t": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "f": 0, "no": 0, "n": 0}


def outcome_values(columns: Sequence[Column], outcome: Outcome) -> np.ndarray:
    """Return 1 for a case, 0 for a non-case and NaN for no answer.

    Several columns are summed to a score, which is missing unless every item was answered.
    """
    columns = [column.without(outcome.missing) for column in columns]
    if outcome.at_least is None and outcome.at_most is None:
        return _coded(columns[0], outcome)
    score = np.sum([_scores(column, outcome) for column in columns], axis=0)
    low = -np.inf if outcome.at_least is None else outcome.at_least
    high = np.inf if outcome.at_most is None else outcome.at_most
    return np.where(np.isnan(score), np.nan, (score >= low) & (score <= high))


def _coded(column: Column, outcome: Outcome) -> np.ndarray:
    values = np.full(len(column.distinct), np.nan)
    if outcome.cases is not None and outcome.noncases is not None:
        values[column.matches(outcome.noncases)], values[column.matches(outcome.cases)] = 0, 1
        advice = "Add them to 'cases', 'noncases' or 'missing'."
    else:
        # Labels that say yes and no overrule the codes, since 1 is not always yes.
        for words in (column.words, column.shown):
            known = np.array([_WORDS.get(re.sub(",0+$", "", key(w)), np.nan) for w in words])
            values = np.where(np.isnan(known), values, known)
        advice = "Declare the codes as 'cases', 'noncases' and 'missing', or give a threshold."
    undeclared = np.isnan(values) & ~np.array(list(map(is_missing_mark, column.words)), bool)
    if undeclared.any():
        raise InputError(
            f"Outcome {column.name!r} has values that are neither case nor non-case: "
            f"{column.tally(undeclared)}. {advice}"
        )
    return column.spread(values, np.nan)


def _scores(column: Column, outcome: Outcome) -> np.ndarray:
    scores, distinct = column.numbers(), column.parsed()[0]
    if outcome.valid:
        suspect = (distinct < outcome.valid.min) | (distinct > outcome.valid.max)
    else:
        # Surveys code refusals as negative numbers, or as 7, 99, 777 and so on above the scale.
        high = np.isin(distinct, [int(f * n + d) for n in range(5) for f in "789" for d in "789"])
        high |= np.isin(distinct, (7, 8, 9))
        top = np.max(distinct, initial=0, where=~high & ~np.isnan(distinct))
        suspect = high & (distinct > top + max(1, top / 2))
        if np.isin(distinct[distinct < 0], [*range(-9, 0), -15, -77, -88, -99, -999]).all():
            suspect |= distinct < 0
    if suspect.any():
        raise InputError(
            f"Score {column.name!r} has values that look like codes for no answer: "
            f"{column.tally(suspect)}. List them under 'missing', or give the scale's range as "
            "'valid: {min: ..., max: ...}'."
        )
    return scores
