"""Environments: arms, their rewards, and the budget that they feed."""

from jaxbandits.envs.base import Environment
from jaxbandits.envs.bernoulli import Bernoulli, Gambler
from jaxbandits.envs.drawn import RandomBernoulli, RandomGambler, Shuffled
from jaxbandits.envs.markov import Markov

__all__ = ["Bernoulli", "Environment", "Gambler", "Markov", "RandomBernoulli", "RandomGambler", "Shuffled"]
