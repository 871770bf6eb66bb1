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


def main(replicates: int = 300) -> None:
    study = prevlib.load()
    for by, least in GROUPINGS.items():
        populations = [Population.of_task(task, least) for task in study.tasks(by=[by])]
        count = replicates if by == "latino_group" else replicates // 3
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
    run = simulate(populations, designs, METHODS, replicates // 6)
    show(
        "Clustered",
        run.summary(["design", "n", "method"]).filter(regex="^(design|n$|method|coverage)"),
    )

    made = [
        populations[0].with_rates(f"{3 * p:g} among {p:g}", [3 * p] + [p] * 4)
        for p in (0.02, 0.05, 0.15)
    ]
    made.append(populations[0].with_rates("rare", [0.001] * 5))
    run = simulate(made, Sampling(100), METHODS, 4 * replicates)
    columns = ["outcome", "method", "mean", "bias", "bias_se", "coverage", "coverage_se"]
    show("The first of five groups of 100", run.summary().query("group == '1'")[columns])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
