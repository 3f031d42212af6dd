"""Write the files under `0.1.0/`, which later versions must open whole. Run it with version 0.1.0 installed:

python tests/reference/make_release_files.py
"""

from pathlib import Path

import equinox as eqx
import jax

import jaxbandits as jb
from jaxbandits import envs, policies

FOLDER = Path(__file__).parent / "0.1.0"


class Windowed(policies.IndexPolicy):
    bonus: jax.Array = jb.parameter(1.0, low=0)
    window: int = eqx.field(default=10, static=True)

    def score(self, arm, step):
        return arm.mean + self.bonus / jax.numpy.minimum(arm.pulls, self.window)


def tuned_policies():
    return {
        "cvar-ucb": policies.CVaRUCB(tail=0.3),
        "marab": policies.MaRaB(tail=0.3, grid=5),
        "cvar-thompson": policies.CVaRThompson(tail=0.3),
        "non-parametric-thompson": policies.SafetyThreshold(policies.NonParametricThompson()),
        "wrapper": policies.SafetyThreshold(policies.Softmax(policies.CVaRUCB()), threshold=2),
        "windowed": Windowed(window=50),
    }


def main():
    finite = envs.Budgeted(envs.FiniteSupport([-1, 0, 2], [[0.4, 0.3, 0.3], [0.2, 0.7, 0.1]]), 3)
    resampled = envs.Resampled([[1.5, -0.5, 2.0], [0.25, 0.5]])
    sizes = {"horizon": 12, "repetitions": 16, "progress": False}
    for name, policy in tuned_policies().items():
        tuned = jb.tune(finite, policy, objective="budget", steps=2, evaluation_repetitions=16, **sizes)
        tuned.save(FOLDER / f"tuned-{name}.npz", overwrite=True)
    pair = {"ucb": policies.UCB1(), "cvar": policies.CVaRUCB()}
    jb.compare(finite, pair, **sizes).save(FOLDER / "finite.npz", overwrite=True)
    jb.simulate(resampled, pair["ucb"], **sizes).save(FOLDER / "resampled.npz", overwrite=True)
    jb.sweep(finite, pair, {"budget": [1, 3]}, tail=0.5, **sizes).save(FOLDER / "sweep.npz", overwrite=True)


if __name__ == "__main__":
    main()
