"""Risk-averse Markovian bandits with switching costs: indices, policies, exact values and bounds."""

from jaxbandits.markov.arm import Arm
from jaxbandits.markov.assessment import Assessment, assess, index_policy
from jaxbandits.markov.bernoulli import bernoulli_index
from jaxbandits.markov.bounding import Bounds, bounds
from jaxbandits.markov.exact import Solution, evaluate, solve
from jaxbandits.markov.fixed_points import ConvergenceError
from jaxbandits.markov.indices import Indices, bandit_indices, gittins_indices, rasi, retirement_indices
from jaxbandits.markov.instances import Instances, random_instances, wearing_machines
from jaxbandits.markov.lookahead import lookahead_policy
from jaxbandits.markov.model import Bandit

__all__ = [
    "Arm",
    "Assessment",
    "Bandit",
    "Bounds",
    "ConvergenceError",
    "Indices",
    "Instances",
    "Solution",
    "assess",
    "bandit_indices",
    "bernoulli_index",
    "bounds",
    "evaluate",
    "gittins_indices",
    "index_policy",
    "lookahead_policy",
    "random_instances",
    "rasi",
    "retirement_indices",
    "solve",
    "wearing_machines",
]
