"""Random gambler problems, as pairs of an environment and a horizon."""

import numpy as np

import jaxbandits as jb


def between(generator, low, high):
    """Log-uniform."""
    return np.exp(generator.uniform(np.log(low), np.log(high)))


def irregular(generator, arms):
    """The other arms lie below the best, skewed either way. Half the time they may reach down to 0."""
    best = generator.uniform(0.52, 0.98)
    width = best if generator.random() < 0.5 else between(generator, 0.04, best)
    shapes = between(generator, 0.4, 5), between(generator, 0.4, 5)
    return np.append(best - width * generator.beta(*shapes, arms - 1), best)


def near_even(generator, arms):
    """The best arm barely wins, and behind it is a pack of any place and width."""
    centre, width = generator.uniform(-1.1, 0.6), generator.uniform(0.1, 0.7)
    pack = 1 - np.abs(1 - generator.normal(centre, width, arms - 1))
    return np.clip(0.5 + between(generator, 0.02, 0.3) * np.append(pack, 1), 0.02, None)


def among_hopeless(generator, arms):
    """One arm wins a little, and the rest lose badly."""
    return np.append(generator.uniform(0.05, 0.4) * generator.random(arms - 1), between(generator, 0.52, 0.7))


def with_budget_and_horizon(generator, p):
    env = jb.envs.Gambler(p, round(between(generator, 1.5, 60)))
    return env, round(between(generator, 100, 20_000))


def training(count=1260, seed=0):
    """What the defaults were fitted to, with weights. Each number of arms compiles, so there are few."""
    generator = np.random.default_rng(seed)
    kinds = [irregular] * 18 + [near_even, among_hopeless]
    counts = 2, 3, 4, 6, 10, 15, 24, 36, 48
    drawn = [(kinds[i % 20], kinds[i % 20](generator, counts[i % 9])) for i in range(count)]
    # The extreme kind would otherwise fill the tail. The paper's problem is never in it, so it needs a large
    # weight to count.
    paper = jb.envs.Gambler(np.linspace(0.45, 0.55, 10), 10), 5000, 2 / 3 * count
    weights = {irregular: 1, near_even: 1, among_hopeless: 0.3}
    return [*((*with_budget_and_horizon(generator, p), weights[kind]) for kind, p in drawn), paper]


def held_out():
    """The 100 problems that judge the defaults. They must play no part in choosing them."""
    generator = np.random.default_rng(20270105)
    return [
        with_budget_and_horizon(generator, irregular(generator, round(between(generator, 1.5, 50.5))))
        for _ in range(100)
    ]
