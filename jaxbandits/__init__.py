"""Bandits where risk matters, on JAX."""

import importlib
from types import ModuleType

from jaxbandits import envs, markov, numerics, policies, risk
from jaxbandits.analysis.comparison import Comparison
from jaxbandits.analysis.markov_problem import ProblemResults
from jaxbandits.analysis.result import Result
from jaxbandits.analysis.ruin import expected_budget, survival_probability
from jaxbandits.analysis.simulation import compare, simulate
from jaxbandits.analysis.sweep import sweep
from jaxbandits.analysis.sweep_results import Sweep
from jaxbandits.analysis.switching import SwitchingResults
from jaxbandits.checker import check
from jaxbandits.engine.episodes import Episodes
from jaxbandits.engine.rollout import rollout
from jaxbandits.intervals import Estimate
from jaxbandits.saved import load
from jaxbandits.tables import Table
from jaxbandits.tuning.loop import tune
from jaxbandits.tuning.objective import Objective
from jaxbandits.tuning.tuned import Tuned
from jaxbandits.validation import parameter

__all__ = [
    "Comparison",
    "Episodes",
    "Estimate",
    "Objective",
    "ProblemResults",
    "Result",
    "Sweep",
    "SwitchingResults",
    "Table",
    "Tuned",
    "check",
    "compare",
    "envs",
    "expected_budget",
    "load",
    "markov",
    "numerics",
    "parameter",
    "policies",
    "risk",
    "rollout",
    "simulate",
    "survival_probability",
    "sweep",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    # These load matplotlib and pydantic, which a script that only simulates should not wait for.
    if name in ("plots", "studies"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
