"""Environments: arms, their rewards, and the budget that they feed."""

from jaxbandits.envs.base import Environment
from jaxbandits.envs.bernoulli import Bernoulli, Gambler
from jaxbandits.envs.budgeted import Budgeted
from jaxbandits.envs.distributions import Atoms, Normal
from jaxbandits.envs.drawn import RandomBernoulli, RandomGambler, Shuffled
from jaxbandits.envs.finite import FiniteSupport, Resampled
from jaxbandits.envs.gaussian import Gaussian, RandomGaussian
from jaxbandits.envs.markov import Markov

__all__ = [
    "Atoms",
    "Bernoulli",
    "Budgeted",
    "Environment",
    "FiniteSupport",
    "Gambler",
    "Gaussian",
    "Markov",
    "Normal",
    "RandomBernoulli",
    "RandomGambler",
    "RandomGaussian",
    "Resampled",
    "Shuffled",
]
