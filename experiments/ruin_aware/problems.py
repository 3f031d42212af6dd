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


def with_budget_and_horizon(generator, p):
    env = jb.envs.Gambler(p, round(between(generator, 1.5, 60)))
    return env, round(between(generator, 100, 20_000))


def held_out():
    """The 100 problems that judge the defaults. They must play no part in choosing them."""
    generator = np.random.default_rng(20270104)
    return [
        with_budget_and_horizon(generator, irregular(generator, round(between(generator, 1.5, 50.5))))
        for _ in range(100)
    ]
