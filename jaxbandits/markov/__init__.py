"""Risk-averse Markovian bandits with switching costs: indices and exact values."""

from jaxbandits.markov.arm import Arm
from jaxbandits.markov.assessment import Assessment, assess, index_policy
from jaxbandits.markov.bernoulli import bernoulli_index
from jaxbandits.markov.exact import Solution, evaluate, solve
from jaxbandits.markov.fixed_points import ConvergenceError
from jaxbandits.markov.indices import Indices, bandit_indices, gittins_indices, rasi, retirement_indices
from jaxbandits.markov.instances import Instances, random_instances
from jaxbandits.markov.model import Bandit

__all__ = [
    "Arm",
    "Assessment",
    "Bandit",
    "ConvergenceError",
    "Indices",
    "Instances",
    "Solution",
    "assess",
    "bandit_indices",
    "bernoulli_index",
    "evaluate",
    "gittins_indices",
    "index_policy",
    "random_instances",
    "rasi",
    "retirement_indices",
    "solve",
]
