"""Fits SurvivalUCB's defaults by coordinate search, and prints them.

python experiments/survival/fit.py

The score is the survival rate plus the mean budget as a share of the ideal one, averaged over the development
problems. It is penalised for missing `GOALS` on the arms of ruin_while_learning.toml.
"""

from pathlib import Path

import numpy as np
import problems

import jaxbandits as jb

START = {"bonus": 0.55, "aversion": 0.06, "reach": 0.65, "strength": 200, "spread": 0.2}
FACTORS = 1.5, 1.2
GOALS = {"survival": 0.93, "budget": 290}
PENALTY = 2  # on the relative shortfall from each goal
STUDY = jb.studies.read(Path(__file__).parents[1] / "ruin_while_learning.toml")
PROBLEMS = problems.development()


def scores(fields, name, values):
    """The score with each of `values` for the field `name`."""

    def measure(env, horizon, repetitions, seed):
        sizes = {"horizon": horizon, "repetitions": repetitions, "seed": seed}
        grid = jb.sweep(env, jb.policies.SurvivalUCB(**fields), {name: values}, progress=False, **sizes)
        return np.array([grid.estimate(metric).value for metric in GOALS])

    found = [
        measure(problem.env, problem.horizon, 256, seed) / [[1], [problem.ideal_budget]]
        for seed, problem in enumerate(PROBLEMS)
    ]
    reached = measure(STUDY.env, STUDY.horizon, 20_000, len(PROBLEMS)) / [[goal] for goal in GOALS.values()]
    return (np.mean(found, axis=0) - PENALTY * np.maximum(1 - reached, 0)).sum(axis=0)


def main():
    fields = dict(START)
    for factor in FACTORS:
        for name in START:
            values = [float(f"{fields[name] * step:.2g}") for step in (1 / factor, 1, factor)]
            found = scores(fields, name, values)
            fields[name] = values[found.argmax()]
            print(name, ", ".join(f"{x:g}: {y:.4f}" for x, y in zip(values, found, strict=True)), flush=True)
    print(f"SurvivalUCB({', '.join(f'{name}={value:g}' for name, value in fields.items())})")


if __name__ == "__main__":
    main()
