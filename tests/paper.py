"""The gambler paper's problem and policies."""

import numpy as np

import jaxbandits as jb

P = np.linspace(0.45, 0.55, 10)
ENV = jb.envs.Gambler(p=P, budget=10)
LEARNERS = {
    "empirical_means": jb.policies.EmpiricalMeans(),
    "empirical_sum": jb.policies.EmpiricalSum(),
    "epsilon_greedy": jb.policies.EpsilonGreedy(0.1),
    "ucb1": jb.policies.UCB1(),
    "kl_ucb": jb.policies.KLUCB(),
    "thompson": jb.policies.Thompson(),
    "bayes_ucb": jb.policies.BayesUCB(),
}
FIXED = {
    "best": (jb.policies.BestArm(), 9),
    "worst": (jb.policies.WorstArm(), 0),
    "worst_positive": (jb.policies.WorstPositiveArm(), 5),
    "best_negative": (jb.policies.BestNegativeArm(), 4),
    "fixed": (jb.policies.FixedArm(7), 7),
}
POLICIES = LEARNERS | {name: policy for name, (policy, _) in FIXED.items()}
