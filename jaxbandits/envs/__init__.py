"""Environments: arms, their rewards, and the budget that they feed."""

from jaxbandits.envs.base import Environment
from jaxbandits.envs.bernoulli import Bernoulli, Gambler

__all__ = ["Bernoulli", "Environment", "Gambler"]
