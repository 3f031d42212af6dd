"""A network on top of the RuinAware that paper.toml tuned, for the same problem.

python experiments/ruin_aware/neural.py results/paper/results.npz
"""

import sys
from pathlib import Path

import optax

import jaxbandits as jb

if __name__ == "__main__":
    env = jb.studies.read(Path(__file__).with_name("paper.toml")).env
    tuned = jb.tune(
        env,
        jb.policies.Neural(jb.load(sys.argv[1]).policy),
        horizon=5000,
        objective="relative_regret",
        fields=["inner_weights", "outer_weights"],
        optimizer=optax.adam(optax.linear_schedule(0.003, 0, 60)),
        steps=60,
        evaluation_repetitions=100_000,
        smoothing=0.1,
        seed=2028,
    )
    print(tuned)
