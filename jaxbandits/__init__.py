"""Bandits where risk matters, on JAX."""

import importlib
import importlib.metadata
from types import ModuleType

from jaxbandits import envs, markov, numerics, policies, risk
from jaxbandits.checker import check
from jaxbandits.core.estimate import Estimate
from jaxbandits.core.fields import parameter, size
from jaxbandits.engine.agent import Agent, AgentState
from jaxbandits.engine.episodes import Episodes
from jaxbandits.engine.rollout import rollout
from jaxbandits.loading import load
from jaxbandits.results.comparison import Comparison
from jaxbandits.results.result import Result
from jaxbandits.results.ruin import expected_budget, survival_probability
from jaxbandits.results.sweep import Sweep
from jaxbandits.runs.markov_problem import ProblemResults
from jaxbandits.runs.simulation import compare, simulate
from jaxbandits.runs.sweep import sweep
from jaxbandits.runs.switching import SwitchingResults
from jaxbandits.storage.tables import Table
from jaxbandits.tuning.constraints import Constraint
from jaxbandits.tuning.loop import tune
from jaxbandits.tuning.objective import Objective
from jaxbandits.tuning.tuned import Tuned

__version__ = importlib.metadata.version("jaxbandits")

__all__ = [
    "Agent",
    "AgentState",
    "Comparison",
    "Constraint",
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
    "size",
    "survival_probability",
    "sweep",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    # These load matplotlib and pydantic, which a script that only simulates should not wait for.
    if name in ("plots", "studies"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
