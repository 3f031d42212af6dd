"""`tune`'s default optimiser against pycma's CMA-ES on equal episodes, with RuinAware's 69 numbers.

python experiments/benchmarks/optimizers.py

Both move the same unbounded coordinates. A generation of CMA-ES shares its problems and random numbers.
"""

import functools
import sys
from pathlib import Path

import cma
import equinox as eqx
import jax
import numpy as np
from jax.flatten_util import ravel_pytree

import jaxbandits as jb
from jaxbandits.engine.packing import pack
from jaxbandits.engine.rollout import play_until_ruin
from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.workers import Workers
from jaxbandits.tuning.fields import Fields

FOLDER = Path(__file__).parents[1] / "ruin_aware"
sys.path.append(str(FOLDER))
import problems  # noqa: E402

PLAIN = jb.studies.read(FOLDER / "defaults.toml").policy
FIELDS = Fields.of(PLAIN)
UNRAVEL = ravel_pytree(FIELDS.free(PLAIN))[1]
STEPS, BATCH, REPETITIONS = 100, 16, 1024
EPISODES = STEPS * BATCH * 2 * REPETITIONS  # a pair of points plays each episode
SEEDS = 3
SETTINGS = [(0.2, 16), (0.2, 64), (0.5, 64)]  # CMA-ES's first step size, and its population
DRAWN, EACH = 8, 128  # problems in a generation, and episodes of each


def family():
    generator = np.random.default_rng(1)
    kinds = [problems.near_even, *[problems.irregular] * 3]
    chances = [kinds[i % 4](generator, (3, 10, 10)[i % 3]) for i in range(60)]
    envs = [jb.envs.Gambler(p, round(problems.between(generator, 1.5, 30))) for p in chances]
    return envs, [round(problems.between(generator, 100, 600)) for _ in envs]


ENVS, HORIZONS = family()
OBJECTIVES = [
    jb.Objective(e, horizon=h, objective="relative_regret") for e, h in zip(ENVS, HORIZONS, strict=True)
]


def score(policy):
    sizes = {"repetitions": 8000, "seed": 100, "paths": 0, "progress": False}
    results = (jb.simulate(e, policy, horizon=h, **sizes) for e, h in zip(ENVS, HORIZONS, strict=True))
    return np.mean([result.relative_regret().value for result in results])


def by_tune(start, seed):
    """The last step's values, so that going back to the start cannot hide a drift."""
    sizes = {"steps": STEPS, "batch": BATCH, "repetitions": REPETITIONS, "evaluation_repetitions": 2}
    tuned = jb.tune(
        ENVS, start, horizon=HORIZONS, objective="relative_regret", seed=seed, progress=False, **sizes
    )
    return jb.policies.RuinAware(**{name: path[-1] for name, path in tuned.history.values.items()})


def losses(objective, points, key):
    def loss(point):
        packed = pack(objective.env, FIELDS.put(PLAIN, FIELDS.inside(UNRAVEL(point))), key, objective.horizon)
        return objective.loss.parts(play_until_ruin(packed, EACH, luck_by_pull=True)[0]).mean()

    return jax.lax.map(loss, points)


LOSSES = eqx.filter_jit(losses, compiler_options=current_backend().compiler_options)


def by_cma(start, seed, step_size, population):
    generator, first = np.random.default_rng(seed), np.asarray(ravel_pytree(FIELDS.free(start))[0], float)
    search = cma.CMAEvolutionStrategy(
        first, step_size, {"popsize": population, "seed": seed + 1, "verbose": -9}
    )
    with Workers(lambda _: None) as pool:
        for _ in range(EPISODES // (population * DRAWN * EACH)):
            points = search.ask()
            drawn = [OBJECTIVES[i] for i in generator.choice(len(ENVS), DRAWN, replace=False)]
            keys = [jax.random.key(word) for word in generator.integers(2**31, size=DRAWN)]
            found = pool.map(
                lambda *task: np.asarray(LOSSES(*task)), drawn, [np.float32(points)] * DRAWN, keys
            )
            search.tell(points, np.mean(list(found), axis=0).tolist())
    return FIELDS.put(start, FIELDS.inside(UNRAVEL(np.float32(search.mean))))


def compare(methods, start, seeds):
    """Prints a row for each method. Returns where each ended with the first seed."""
    rows, ends = [], {}

    def note(name, policies):
        regrets = [score(each) for each in policies]
        moves = [ravel_pytree(FIELDS.free(x))[0] - ravel_pytree(FIELDS.free(start))[0] for x in policies]
        rows.append(
            {"method": name, "regret": np.mean(regrets), "least": min(regrets), "most": max(regrets)}
            | {"median move": f"{np.median(np.abs(moves)):.2f}"}
        )
        ends[name] = policies[0]

    note("the start", [start])
    for name, method in methods.items():
        note(name, [method(start, seed) for seed in seeds])
    print(jb.Table(rows).to_markdown(), end="\n\n", flush=True)
    return ends


if __name__ == "__main__":
    methods = {"tune": by_tune} | {
        f"CMA-ES, step {step}, population {size}": functools.partial(by_cma, step_size=step, population=size)
        for step, size in SETTINGS
    }
    print(f"{EPISODES:,} episodes a run, from a plain start")
    ends = compare(methods, PLAIN, range(SEEDS))
    print("Again from tune's first end, where the loss is flatter")
    compare(dict(list(methods.items())[:2]), ends["tune"], range(SEEDS, 2 * SEEDS))
