"""One-step coherent measures of the risk of a cost."""

from jaxbandits.risk.base import RiskMeasure
from jaxbandits.risk.measures import Expectation, MeanAVaR, MeanSemideviation

__all__ = ["Expectation", "MeanAVaR", "MeanSemideviation", "RiskMeasure"]
