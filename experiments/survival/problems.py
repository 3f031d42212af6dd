"""Random problems with a budget. SurvivalUCB was designed and fitted on `development()` alone."""

import itertools
from typing import NamedTuple

import numpy as np

import jaxbandits as jb

KINDS = "finite", "gaussian", "resampled"
ARMS = 2, 6, 20  # few, since each number compiles anew
VALUES, OBSERVATIONS = 5, 40  # of a finite arm, and of a resampled one


class Problem(NamedTuple):
    env: jb.envs.Budgeted
    horizon: int
    kind: str
    risk: str  # whether an arm's spread "rises" or "falls" with its mean, or is "unrelated"
    safe_arm: str  # "none", or whether a calm arm "gains" or "loses"
    cushion: float  # the budget, in standard deviations of a typical arm

    @property
    def ideal_budget(self):
        """What the best arm would end with on average, were there no ruin. No policy can expect more."""
        return float(self.env.budget + self.horizon * np.max(self.env.means))


def held_out():
    return at_random(36, seed=1)


def confirmation():
    """Drawn after the held-out problems were played, to measure a narrow lead. The policy was not changed."""
    return at_random(360, seed=3)


def development():
    """A fifth have clearer gains than any held-out problem, so that the defaults serve those too."""
    return at_random(144, seed=0) + at_random(36, seed=2, edges=(0.5, 3))


def at_random(count, seed, edges=(0.04, 0.5)):
    """Every nine problems in a row have each kind with each number of arms.

    `edges` bounds the best arm's mean, in standard deviations of a typical arm.
    """
    generator = np.random.default_rng(seed)
    cells = itertools.islice(itertools.cycle(itertools.product(KINDS, ARMS)), count)
    return [_problem(generator, kind, arms, edges) for kind, arms in cells]


def _between(generator, low, high):
    return float(np.exp(generator.uniform(np.log(low), np.log(high))))


def _problem(generator, kind, arms, edges):
    risk = str(generator.choice(["rises", "falls", "unrelated"], p=[0.4, 0.2, 0.4]))
    safe_arm = str(generator.choice(["none", "gains", "loses"], p=[0.5, 0.3, 0.2]))
    means, spreads = _moments(generator, arms, risk, safe_arm, edges)
    unit, cushion = _between(generator, 1e-3, 1e4), _between(generator, 2, 30)
    build = {"finite": _finite, "gaussian": _gaussian, "resampled": _resampled}[kind]
    env = jb.envs.Budgeted(build(generator, unit * means, unit * spreads), unit * cushion)
    return Problem(env, round(_between(generator, 200, 3000)), kind, risk, safe_arm, cushion)


def _moments(generator, arms, risk, safe_arm, edges):
    """Behind the best arm is a pack of any place and width."""
    pack = generator.normal(generator.uniform(-1, 0.6), generator.uniform(0.2, 0.8), arms - 1)
    means = _between(generator, *edges) * np.append(np.sort(1 - np.abs(1 - pack)), 1)
    spreads = np.sort(np.exp(generator.uniform(0, 1.3) * generator.uniform(-1, 1, arms)))
    spreads = {"rises": spreads, "falls": spreads[::-1], "unrelated": generator.permutation(spreads)}[risk]
    if safe_arm != "none":
        arm = generator.integers(arms - 1)
        means[arm] = means[-1] * generator.uniform(0.05, 0.6) * (1 if safe_arm == "gains" else -0.5)
        spreads[arm] = generator.choice([0, 0.1, 0.2, 0.3])
    order = generator.permutation(arms)
    return means[order], spreads[order]


def _scaled(values, weights, means, spreads):
    """Each row of `values`, moved and stretched to its arm's mean and standard deviation."""
    centred = values - np.average(values, 1, weights, keepdims=True)
    deviations = np.sqrt(np.average(centred**2, 1, weights))
    return means[:, None] + centred * (spreads / deviations)[:, None]


def _gaussian(generator, means, spreads):
    return jb.envs.Gaussian(means, spreads)


def _finite(generator, means, spreads):
    """Half the problems give each arm values of its own, and half share them. Some values are rare."""
    weights = generator.dirichlet(np.full(VALUES, 0.6), len(means)) * 0.98 + 0.02 / VALUES
    if generator.random() < 0.5:
        values = _scaled(generator.normal(size=weights.shape), weights, means, spreads)
        return jb.envs.FiniteSupport(values, weights)
    reach = max(spreads.max(), 1.5 * np.abs(means).max())
    losses, wins = (np.array([generator.uniform(0.15, 0.6), generator.uniform(1, 3)]) for _ in range(2))
    values = reach * np.concatenate([-losses[::-1], [0], wins])
    rows = [
        _tilted(values / reach, *arm) for arm in zip(weights, means / reach, spreads / reach, strict=True)
    ]
    return jb.envs.FiniteSupport(np.tile(values, (len(means), 1)), rows)


def _tilted(values, weights, mean, spread):
    """`weights` times exp(a x + b x^2), with that mean, and as near to that spread as the values allow."""
    slopes, bends = np.linspace(-30, 30, 1201), np.linspace(-30, 3, 67)
    logs = np.log(weights) + slopes[:, None, None] * values + bends[:, None] * values**2
    laws = np.exp(logs - logs.max(axis=-1, keepdims=True))
    laws /= laws.sum(axis=-1, keepdims=True)
    laws = laws[np.abs(laws @ values - mean).argmin(axis=0), np.arange(len(bends))]
    found = laws @ values
    spreads = np.sqrt(np.maximum(laws @ values**2 - found**2, 0))
    return laws[(20 * np.abs(found - mean) + np.abs(spreads - spread)).argmin()]


def _resampled(generator, means, spreads):
    """Observations with heavy tails, rare large wins, rare large losses, or for each arm any of those."""
    shape = len(means), OBSERVATIONS
    skewed = generator.lognormal(0, generator.uniform(0.4, 1.2), shape)
    samples = np.stack([generator.standard_t(4, shape), skewed, -skewed])
    style = generator.integers(4)
    styles = generator.integers(3, size=len(means)) if style == 3 else style
    return jb.envs.Resampled(_scaled(samples[styles, np.arange(len(means))], None, means, spreads))
