"""The pooled model's error and coverage: ``python -m benchmarks.accuracy [REPLICATES]``."""

import sys

import pandas as pd

import prevlib
from prevlib import Population, Sampling, simulate

METHODS = ["meng", "pooled"]
# The prior was tuned on the first grouping only. Each has a least population size.
GROUPINGS = {"latino_group": 1, "region": 1, "ethnicity": 1000}


def show(title: str, frame: pd.DataFrame) -> None:
    print(f"\n{title}\n{frame.round(4).to_string()}", flush=True)


def main(replicates: int = 1500) -> None:
    study = prevlib.load()
    for by, least in GROUPINGS.items():
        populations = [Population.of_task(task, least) for task in study.tasks(by=[by])]
        count = replicates if by == "latino_group" else replicates // 10
        run = simulate(populations, [Sampling(n) for n in (50, 100, 500)], METHODS, count)
        both = run.summary(["method", "n"]).set_index(["method", "n"])
        groups = run.summary(["method", "n", "group"]).query("method == 'pooled'")
        table = run.mse_ratios(by=["n"]).set_index("n")
        table = table.join(both.loc["pooled", ["coverage", "coverage_se", "cell_coverage"]])
        table["worst_group"] = groups.groupby("n")["coverage"].min()
        table["length_ratio"] = both.loc["pooled", "length"] / both.loc["meng", "length"]
        table["paper_coverage"] = both.loc["meng", "coverage"]
        show(f"By {by}: {len(populations)} outcomes, {count} replicates", table)
        if by == "latino_group":
            show(
                "By outcome",
                run.mse_ratios(by=["outcome", "n"]).pivot(
                    index="outcome", columns="n", values="ratio"
                ),
            )

    populations = [Population.of_task(task) for task in study.tasks()]
    designs = [
        Sampling(100, True, 10, 0.7),
        Sampling(100, True, 25, 0.7),
        Sampling(500, True, 25, 0.7),
        Sampling(100, True, 10),
    ]
    run = simulate(populations, designs, METHODS, replicates // 20)
    show(
        "Clustered",
        run.summary(["design", "n", "method"]).filter(regex="^(design|n$|method|coverage)"),
    )

    made = [
        populations[0].with_rates(f"{3 * p:g} among {p:g}", [3 * p] + [p] * 4)
        for p in (0.02, 0.05, 0.15)
    ]
    made.append(populations[0].with_rates("rare", [0.001] * 5))
    run = simulate(made, Sampling(100), METHODS, replicates)
    columns = ["outcome", "method", "mean", "bias", "bias_se", "coverage", "coverage_se"]
    show("The first of five groups of 100", run.summary().query("group == '1'")[columns])

    # The prior leans to low rates, which shows most where there are fewest people in all.
    rates = (0.01, 0.05, 0.1, 0.3, 0.6, 0.9)
    for groups in (1, 4):
        made = [populations[0].with_rates(f"{p:g}", [p] * groups) for p in rates]
        run = simulate(made, Sampling(50), METHODS, replicates // groups)
        table = run.summary(["outcome", "method"]).query("method == 'pooled'")[columns]
        ratios = run.mse_ratios(by=["outcome"])[["outcome", "ratio", "ratio_se"]]
        show(f"{groups} of 50, by true rate", table.merge(ratios))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
