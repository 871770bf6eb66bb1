"""Prevalence from small weighted samples, after Meng, Alegria, Chen and Liu.

Names are imported on first use, so that ``prevlib --help`` starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prevlib.analysis import estimate as estimate
    from prevlib.data.files import read as read
    from prevlib.data.survey import Survey as Survey
    from prevlib.model.meng import fit as fit

__version__ = "0.1.0"

_HOMES = {
    "Survey": "data.survey",
    "read": "data.files",
    "estimate": "analysis",
    "Result": "result",
    "load": "study",
    "Study": "study",
    "fit": "model.meng",
    "Posterior": "model.meng",
    "gibbs": "model.gibbs",
    "Prior": "model.priors",
    "prior_predictive": "model.priors",
    "fit_pooled": "model.pooled",
    "PooledPrior": "model.pooled_prior",
    "predictive_check": "checks",
    "prior_sensitivity": "checks",
    "Population": "simulation.population",
    "Sampling": "simulation.population",
    "simulate": "simulation.run",
    "InputError": "errors",
    "ConvergenceError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'prevlib' has no attribute {name!r}")
    return getattr(import_module(f"prevlib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
