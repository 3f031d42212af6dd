"""Policies, and the two base classes for writing your own."""

from jaxbandits.policies.base import ArmStatistics, BasePolicy, IndexPolicy, Policy, Step, Terms
from jaxbandits.policies.bayesian import BayesUCB, Thompson
from jaxbandits.policies.fixed import BestArm, BestNegativeArm, FixedArm, WorstArm, WorstPositiveArm
from jaxbandits.policies.gambler import (
    BanditGambler,
    Exploit,
    ExploitUCB,
    GamblerBayesUCB,
    GamblerUCB,
    PositiveGambler,
    SafetyThreshold,
)
from jaxbandits.policies.greedy import EmpiricalMeans, EmpiricalSum, EpsilonGreedy
from jaxbandits.policies.markov import FollowIndices, FollowTable, MarkovIndex, MarkovOptimal
from jaxbandits.policies.neural import Neural
from jaxbandits.policies.optimal import BayesOptimal
from jaxbandits.policies.ruin_aware import RuinAware
from jaxbandits.policies.softmax import Boltzmann, Exp3, SoftElim, Softmax
from jaxbandits.policies.ucb import KLUCB, UCB1

__all__ = [
    "KLUCB",
    "UCB1",
    "ArmStatistics",
    "BanditGambler",
    "BasePolicy",
    "BayesOptimal",
    "BayesUCB",
    "BestArm",
    "BestNegativeArm",
    "Boltzmann",
    "EmpiricalMeans",
    "EmpiricalSum",
    "EpsilonGreedy",
    "Exp3",
    "Exploit",
    "ExploitUCB",
    "FixedArm",
    "FollowIndices",
    "FollowTable",
    "GamblerBayesUCB",
    "GamblerUCB",
    "IndexPolicy",
    "MarkovIndex",
    "MarkovOptimal",
    "Neural",
    "Policy",
    "PositiveGambler",
    "RuinAware",
    "SafetyThreshold",
    "SoftElim",
    "Softmax",
    "Step",
    "Terms",
    "Thompson",
    "WorstArm",
    "WorstPositiveArm",
]
