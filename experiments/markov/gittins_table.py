"""The error of the `Gittins` policy's table, against direct solutions at random counts.

python experiments/markov/gittins_table.py [DISCOUNT] [COUNTS]
"""

import sys
import types

import numpy as np

import jaxbandits as jb
from jaxbandits.policies import ArmStatistics
from jaxbandits.risk import Expectation, MeanAVaR, MeanSemideviation

discount, count = (
    float(sys.argv[1]) if sys.argv[1:] else 0.9,
    int(sys.argv[2]) if sys.argv[2:] else 4000,
)
scales = np.resize([5, 8, 16], count)
wins, losses = np.floor(np.exp(np.random.default_rng(1).uniform(0, scales, (2, count)))).astype("f4") - 1
arm = ArmStatistics(wins + losses, wins, losses, np.zeros(count, np.int32))

print("risk, index, largest error, 99th percentile")
for risk in (Expectation(), MeanSemideviation(1), MeanAVaR(0.5, 0.8), MeanAVaR(0, 0.9)):
    policy = jb.policies.Gittins(discount, risk=risk, switching_cost=1).prepare(jb.envs.Bernoulli([0.5]), 1)
    for index, last, fee in (("stay", 0, 0), ("switch", 1, 1)):
        ours = policy.score(arm, types.SimpleNamespace(memory=last))
        exact = jb.markov.bernoulli_index(1 + wins, 1 + losses, discount, risk, fee, tolerance=1e-4)
        # No `stay` is below 0, so an arm whose `switch` is below 0 is not entered.
        errors = np.abs(np.maximum(ours, 0) - np.maximum(exact, 0))
        print(
            f"{jb.core.modules.label_of(risk)}, {index}, {errors.max():.1e}, {np.quantile(errors, 0.99):.1e}"
        )
