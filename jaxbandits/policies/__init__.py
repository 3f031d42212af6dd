"""Policies, and the two base classes for writing your own."""

from jaxbandits.policies.base import BasePolicy, Policy
from jaxbandits.policies.bayesian import BayesUCB, Thompson
from jaxbandits.policies.budget_index import BudgetIndex
from jaxbandits.policies.budget_optimal import BudgetOptimal
from jaxbandits.policies.feedback import Batched, Delayed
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
from jaxbandits.policies.gaussian import GaussianThompson, GaussianUCB
from jaxbandits.policies.gittins import Gittins
from jaxbandits.policies.greedy import (
    DecayingEpsilon,
    EmpiricalMeans,
    EmpiricalSum,
    EpsilonGreedy,
    ExploreThenCommit,
    Uniform,
)
from jaxbandits.policies.histogram import CVaRThompson, CVaRUCB, MaRaB, NonParametricThompson
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.markov import FollowIndices, FollowTable, MarkovIndex, MarkovLookahead, MarkovOptimal
from jaxbandits.policies.neural import Neural
from jaxbandits.policies.optimal import BayesOptimal
from jaxbandits.policies.ruin_aware import RuinAware
from jaxbandits.policies.softmax import Boltzmann, Exp3, SoftElim, Softmax
from jaxbandits.policies.step import Step, Terms
from jaxbandits.policies.survival_ucb import SurvivalUCB
from jaxbandits.policies.ucb import IMED, KLUCB, MOSS, UCB1
from jaxbandits.policies.variance import MVLCB, UCBV, MeanVarianceThompson, UCBTuned, VariancePolicy

__all__ = [
    "IMED",
    "KLUCB",
    "MOSS",
    "MVLCB",
    "UCB1",
    "UCBV",
    "ArmStatistics",
    "BanditGambler",
    "BasePolicy",
    "Batched",
    "BayesOptimal",
    "BayesUCB",
    "BestArm",
    "BestNegativeArm",
    "Boltzmann",
    "BudgetIndex",
    "BudgetOptimal",
    "CVaRThompson",
    "CVaRUCB",
    "DecayingEpsilon",
    "Delayed",
    "EmpiricalMeans",
    "EmpiricalSum",
    "EpsilonGreedy",
    "Exp3",
    "Exploit",
    "ExploitUCB",
    "ExploreThenCommit",
    "FixedArm",
    "FollowIndices",
    "FollowTable",
    "GamblerBayesUCB",
    "GamblerUCB",
    "GaussianThompson",
    "GaussianUCB",
    "Gittins",
    "IndexPolicy",
    "MaRaB",
    "MarkovIndex",
    "MarkovLookahead",
    "MarkovOptimal",
    "MeanVarianceThompson",
    "Neural",
    "NonParametricThompson",
    "Policy",
    "PositiveGambler",
    "RuinAware",
    "SafetyThreshold",
    "SoftElim",
    "Softmax",
    "Step",
    "SurvivalUCB",
    "Terms",
    "Thompson",
    "UCBTuned",
    "Uniform",
    "VariancePolicy",
    "WorstArm",
    "WorstPositiveArm",
]
