"""Policies, and the two base classes for writing your own."""

from jaxbandits.policies.base import ArmStatistics, BasePolicy, IndexPolicy, Policy, Step
from jaxbandits.policies.bayesian import BayesUCB, Thompson
from jaxbandits.policies.fixed import BestArm, BestNegativeArm, FixedArm, WorstArm, WorstPositiveArm
from jaxbandits.policies.greedy import EmpiricalMeans, EmpiricalSum, EpsilonGreedy
from jaxbandits.policies.markov import FollowIndices, FollowTable, MarkovIndex, MarkovOptimal
from jaxbandits.policies.ucb import KLUCB, UCB1

__all__ = [
    "KLUCB",
    "UCB1",
    "ArmStatistics",
    "BasePolicy",
    "BayesUCB",
    "BestArm",
    "BestNegativeArm",
    "EmpiricalMeans",
    "EmpiricalSum",
    "EpsilonGreedy",
    "FixedArm",
    "FollowIndices",
    "FollowTable",
    "IndexPolicy",
    "MarkovIndex",
    "MarkovOptimal",
    "Policy",
    "Step",
    "Thompson",
    "WorstArm",
    "WorstPositiveArm",
]
