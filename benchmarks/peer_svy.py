"""Age-standardised rates by ethnicity, in Python's ``svy``."""

import pandas as pd
import polars as pl
import svy


def table(data: pd.DataFrame, outcomes: list[str], variance: str) -> list:
    """Estimate every outcome. ``data`` has each row's ``band`` and that band's ``share``."""
    shares = data.groupby("band")["share"].first().to_dict()
    frame = pl.from_pandas(data.assign(unit=10 * data["stratum"] + data["psu"]))
    sample = svy.Sample(frame, svy.Design(stratum="stratum", psu="unit", wgt="weight_person"))
    if variance == "jackknife":
        sample = sample.weighting.create_jk_wgts()
    method, found = "taylor" if variance == "taylor" else "replication", []
    for outcome in outcomes:
        answered = pl.col(outcome).is_not_null()
        standard = sample.weighting.standardize(
            "band", shares=shares, by="ethnicity", where=answered
        )
        found.append(
            standard.estimation.mean(
                outcome, by="ethnicity", where=answered, method=method, drop_nulls=True
            )
        )
    return found
