"""Problems for RuinAware. Its defaults were fitted to `at_random(840, seed=0)` and `development()`."""

import itertools

import numpy as np

import jaxbandits as jb


def at_random(count, seed):
    """Pairs of an environment and a horizon. In one of seven, the arms may lie anywhere in (0, 1)."""
    generator = np.random.default_rng(seed)

    def between(low, high):
        return np.exp(generator.uniform(np.log(low), np.log(high)))

    def near_even(arms):
        """Behind the best arm is a pack of any place and width."""
        centre, width = generator.uniform(-1.1, 0.6), generator.uniform(0.1, 0.7)
        pack = 1 - np.abs(1 - generator.normal(centre, width, arms - 1))
        return np.clip(0.5 + between(0.02, 0.3) * np.append(pack, 1), 0.02, None)

    def anywhere(arms):
        best = generator.uniform(0.6, 0.98)
        low, high = np.sort(generator.uniform(0.02, best, 2))
        return np.append(generator.uniform(low, high, arms - 1), best)

    def problem(number, arms):
        p = (near_even if number % 7 else anywhere)(arms)
        return jb.envs.Gambler(p, round(between(1.5, 60))), round(between(150, 25_000))

    return [problem(*each) for each in enumerate(np.resize([2, 3, 5, 10, 24, 48], count))]


def held_out():
    """The grid that played no part in the policy's design. Budgets and horizons are dealt at random."""
    cells = list(itertools.product((2, 3, 6, 15, 30, 50), (0.03, 0.08, 0.25), ("one", "most")))
    budgets, horizons = (
        np.random.default_rng(seed).permutation(np.resize(levels, len(cells))).tolist()
        for seed, levels in enumerate([(2, 3, 6, 12, 25, 50), (200, 500, 1200, 3000, 8000, 20_000)])
    )
    return [(*cell, budget, horizon) for cell, budget, horizon in zip(cells, budgets, horizons, strict=True)]


def development():
    """The grid on which forms of the policy were compared. Budgets and horizons cycle at different paces."""
    budgets, horizons = (2, 5, 10, 20, 50), (200, 1000, 5000, 20_000)
    cells = itertools.product((2, 5, 12, 50), (0.04, 0.2), ("one", "most"), range(2))
    return [
        (*cell, budgets[i % 5], horizons[(2 * twin + i // 2 + i // 8) % 4])
        for i, (*cell, twin) in enumerate(cells)
    ]


def environment(arms, gap, winners, budget):
    """The best arm has p = 0.5 + gap. The rest all lose, or about four in five of them win."""
    low, high = (-1, -0.2) if winners == "one" else (-0.25, 1 - 1.25 / (arms - 1) if arms > 2 else 0.25)
    others = np.linspace(high, low, arms - 1)
    return jb.envs.Shuffled(jb.envs.Gambler(0.5 + gap * np.append(others, 1), budget))
