"""One-step coherent measures of the risk of a cost."""

from jaxbandits.risk.base import RiskMeasure
from jaxbandits.risk.measures import Expectation, MeanAVaR, MeanSemideviation, Spectral
from jaxbandits.risk.roots import EntropicVaR, Expectile

__all__ = [
    "EntropicVaR",
    "Expectation",
    "Expectile",
    "MeanAVaR",
    "MeanSemideviation",
    "RiskMeasure",
    "Spectral",
]
