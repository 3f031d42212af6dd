"""Markov bandits straight from their definitions, state by state, in NumPy."""

import itertools

import numpy as np

import jaxbandits as jb


def random_arm(rng, size, *, sparse=False, mean=-5.0):
    transitions = rng.random((size, size))
    if sparse:
        transitions *= (rng.random((size, size)) < 0.4) | (
            transitions == transitions.max(axis=1, keepdims=True)
        )
    return jb.markov.Arm(transitions, rng.normal(mean, 1.5, (size, size)), normalize=True)


def one_step(risk, z, p):
    mean = p @ z
    if isinstance(risk, jb.risk.MeanSemideviation):
        return mean + float(risk.kappa) * p @ np.maximum(z - mean, 0)
    if isinstance(risk, jb.risk.MeanAVaR):
        avar = (z + np.maximum(z - z[:, None], 0) @ p / (1 - float(risk.alpha))).min()
        return float(risk.lam) * mean + (1 - float(risk.lam)) * avar
    return mean


def values(bandit, risk, policy=None):
    """Value iteration over (arms entered, arm last played, states), to 1e-11 or back from the horizon."""
    arms, beta = len(bandit.arms), float(bandit.discount)
    moves = [(np.asarray(arm.transitions), np.asarray(arm.move_costs)) for arm in bandit.arms]
    switching, leaving, delays = (
        np.asarray(x) for x in (bandit.switching_costs, bandit.leaving_costs, bandit.delays)
    )
    setup = switching if bandit.setup_costs is None else np.asarray(bandit.setup_costs)
    switching, setup = (np.broadcast_to(fees, (arms + 1, arms)) for fees in (switching, setup))
    sets = bandit.entry_sets
    value = np.zeros((sets, arms + 1, *bandit.sizes))
    policies = None if policy is None else np.reshape(policy, (-1, *value.shape))
    rounds = []
    while True:
        before = value.copy()
        policy = None if policies is None else policies[-1 - len(rounds)]
        for entered, last, *x in itertools.product(*map(range, value.shape)):
            known, options = entered | (1 << last if last < arms else 0), []
            for arm, (transitions, costs) in enumerate(moves):
                ahead = (before if bandit.horizon else value)[
                    ((known | 1 << arm) % sets, arm, *x[:arm], slice(None), *x[arm + 1 :])
                ]
                q = one_step(risk, costs[x[arm]] + beta * ahead, transitions[x[arm]])
                fee = (switching if known >> arm & 1 else setup)[last, arm] + (
                    leaving[last] if last < arms else 0
                )
                options.append(q if arm == last else fee + beta ** delays[arm] * q)
            state = (entered, last, *x)
            value[state] = min(options) if policy is None else options[policy[(known % sets, last, *x)]]
        if bandit.horizon:
            rounds.insert(0, value.copy())
            if len(rounds) == bandit.horizon:
                return np.reshape(rounds, bandit.table_shape)
        elif np.abs(value - before).max() < 1e-11:
            return value.reshape(bandit.table_shape)


def worth(arm, beta, risk, rate):
    """W(x; rate) of the retirement problem."""
    rows = list(zip(np.asarray(arm.move_costs), np.asarray(arm.transitions), strict=True))
    w = np.zeros(arm.size)
    while True:
        before, w = w, np.array([one_step(risk, c + rate + beta * np.minimum(w, 0), p) for c, p in rows])
        if np.abs(w - before).max() < 1e-12:
            return w
