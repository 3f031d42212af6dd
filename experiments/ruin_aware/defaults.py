"""The tuning run behind RuinAware's defaults.

python experiments/ruin_aware/defaults.py
"""

import numpy as np
import optax
import problems

import jaxbandits as jb
from jaxbandits import policies

# From earlier runs of similar forms.
START = policies.RuinAware(
    strength=(14, 35, 400),
    patience=(0.15, 0.2, 0.45),
    lean=(1.5, 0.8, 0.4),
    follow=0,
    rush=(0, -0.5, 0, 1),
    bonus=0.5,
    daring=-0.8,
    reach=5,
    budget_power=1.4,
)
# Short problems are cheap, and leave the least time to learn the prior.
POOL = problems.for_tuning(100, (150, 1500), seed=0) + problems.for_tuning(80, (1500, 12_000), seed=1)
RIVALS = policies.EmpiricalMeans(), policies.EmpiricalSum(), policies.EpsilonGreedy(), policies.Thompson()


def regrets(policy):
    runs = (jb.simulate(env, policy, horizon=h, repetitions=3000, progress=False) for env, h in POOL)
    return np.array([result.relative_regret().value for result in runs])


if __name__ == "__main__":
    # The aim is to lose nowhere, so a problem counts more the closer a rival is.
    excess = regrets(START) - np.min([regrets(rival) for rival in RIVALS], axis=0)
    weights = 0.3 + np.clip(excess / 0.02 + 0.5, 0, 2)
    counts = np.diff(np.floor(120 * np.cumsum([0, *weights]) / weights.sum())).astype(int)
    chosen = [POOL[i] for i in np.repeat(range(len(POOL)), counts)] + [(problems.PAPER.env, 5000)] * 40
    envs, horizons = zip(*chosen, strict=True)
    options = {"steps": 100, "repetitions": 128, "evaluation_repetitions": 128, "smoothing": 0.15}
    optimizer = optax.adam(optax.linear_schedule(0.06, 0, options["steps"]), b1=0.7)
    tuned = jb.tune(
        envs, START, horizon=horizons, objective="relative_regret", optimizer=optimizer, **options
    )
    print({name: [float(f"{x:.3g}") for x in value.flat] for name, value in tuned.values.items()})
