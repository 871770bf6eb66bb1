"""Make ``tests/reference/pooled.json`` with nutpie: ``python -m benchmarks.pooled_reference``."""

import json
from pathlib import Path

import arviz as az
import numpy as np
from scipy.special import expit, logit

from benchmarks import peer_nutpie

AGE = np.array([21, 27, 32, 37, 42, 49.5, 59.5, 73])
# Each case: the groups' true rates, the people in each, the sexes, and the margins.
CASES = {
    "ordinary": ([0.12, 0.15, 0.2, 0.1], 100, 2, []),
    "no_cases": ([1e-9] * 3, 100, 2, []),
    "outlier": ([0.05, 0.05, 0.05, 0.05, 0.3], 150, 1, []),
    "one_group": ([0.4], 25, 2, []),
    "large": ([0.1, 0.2, 0.15], 5000, 2, []),
    "crossed": ([0.1, 0.2, 0.05, 0.1, 0.15, 0.3], 80, 1, [[0, 0, 1, 1, 2, 2], [0, 1, 0, 1, 0, 1]]),
}


def summary(draws: np.ndarray) -> dict[str, float]:
    found = {"mean": draws.mean(), "mcse_mean": az.mcse(draws, method="mean")}
    for name, prob in (("q025", 0.025), ("q50", 0.5), ("q975", 0.975)):
        found |= {
            name: np.quantile(draws, prob),
            f"mcse_{name}": az.mcse(draws, method="quantile", prob=prob),
        }
    return {name: float(f"{float(value):.6g}") for name, value in found.items()}


def main() -> None:
    rng, cases = np.random.default_rng(4), []
    for name, (rates, size, sexes, margins) in CASES.items():
        shape = len(rates), sexes, len(AGE)
        n = rng.multinomial(size, np.full(8 * sexes, 1 / 8 / sexes), len(rates)).reshape(shape)
        truth = expit(logit(rates)[:, None, None] + (AGE - 45) / 40)
        rate, n_eff = (rng.binomial(n, truth) / np.maximum(n, 1)).round(4), (0.8 * n).round(1)
        model = peer_nutpie.pooled_model(rate, n_eff, AGE, margins)
        trace, _ = peer_nutpie.sample(model, chains=4, tune=2000, draws=30_000, target_accept=0.97)
        mu, scales = (trace.posterior[key].to_numpy() for key in ("mu", "scales"))
        cases.append(
            {
                "name": name,
                "rate": rate.tolist(),
                "n_eff": n_eff.tolist(),
                "age": AGE.tolist(),
                "margins": margins,
                "divergences": int(trace.sample_stats["diverging"].sum()),
                "groups": [summary(mu[:, :, g].mean(-1)) for g in range(len(rates))],
                "last_cells": [summary(mu[:, :, g, -1]) for g in range(len(rates))],
                "scales": [summary(scales[..., at]) for at in (0, 1)],
            }
        )
    target = Path(__file__).parents[1] / "tests" / "reference" / "pooled.json"
    target.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
