"""The problems on which RuinAware's defaults are tuned, and the grid on which they are tested."""

import itertools

import numpy as np

import jaxbandits as jb

PAPER = jb.envs.Shuffled(jb.envs.Gambler(np.linspace(0.45, 0.55, 10), budget=10))


def for_tuning(count, horizons, seed):
    """Pairs of an environment and a horizon. The arms are a normal sample, or a pack with a few leaders."""
    generator = np.random.default_rng(seed)

    def between(low, high):
        return np.exp(generator.uniform(np.log(low), np.log(high)))

    problems = []
    while len(problems) < count:
        arms, spread = (2, 3, 8, 16, 32)[len(problems) % 5], between(0.015, 0.2)
        offsets = generator.normal(generator.uniform(-1.2, 0.8), 1, arms)
        if generator.uniform() < 0.3:
            offsets = generator.normal(generator.uniform(-1.2, 0.2), 0.3, arms)
            offsets[: 1 + generator.binomial(arms - 1, 0.05)] = generator.uniform(0.7, 2)
        p = np.clip(0.5 + spread * offsets, 0.05, 0.95)
        if p.max() > 0.52:
            problems.append((jb.envs.Gambler(p, round(between(2, 60))), round(between(*horizons))))
    return problems


def grid():
    """Rows of arms, gap, winners, budget and horizon. Budgets and horizons cycle at different paces."""
    budgets, horizons = (2, 5, 10, 20, 50), (200, 1000, 5000, 20_000)
    cells = itertools.product((2, 5, 12, 50), (0.04, 0.2), ("one", "most"), range(2))
    return [
        {"arms": arms, "gap": gap, "winners": winners, "budget": budgets[i % 5]}
        | {"horizon": horizons[(2 * twin + i // 2 + i // 8) % 4]}
        for i, (arms, gap, winners, twin) in enumerate(cells)
    ]


def environment(arms, gap, winners, budget):
    """The best arm has p = 0.5 + gap. The rest all lose, or about four in five of them win."""
    low, high = (-1, -0.2) if winners == "one" else (-0.25, 1 - 1.25 / (arms - 1) if arms > 2 else 0.25)
    others = np.linspace(high, low, arms - 1)
    return jb.envs.Shuffled(jb.envs.Gambler(0.5 + gap * np.append(others, 1), budget))
