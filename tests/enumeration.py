"""Every history of a tiny gambler problem, in plain Python: the reference for gradients."""

from collections import defaultdict

import numpy as np


def outcomes(chances, p, budget, horizon):
    """{(final budget, regret): probability}. `chances(history)` gives each arm's probability."""
    found, means = defaultdict(float), 2 * np.array(p) - 1

    def visit(history, budget, probability):
        if budget == 0 or len(history) == horizon:
            found[budget, round(horizon * means.max() - sum(means[a] for a, _ in history), 9)] += probability
            return
        for arm, chance in enumerate(chances(history)):
            for won, luck in ((1, p[arm]), (0, 1 - p[arm])):
                if chance:
                    visit((*history, (arm, won)), budget + 2 * won - 1, probability * chance * luck)

    visit((), budget, 1.0)
    return found


def record(history, arms=2):
    """Successes and pulls."""
    s, n = np.zeros((2, arms))
    for arm, won in history:
        s[arm] += won
        n[arm] += 1
    return s, n


def argmax(scores):
    return (scores == scores.max()) / (scores == scores.max()).sum()


def softmax(scores):
    return np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()


def by_index(rule, score):
    """Unpulled arms first, then `rule` over `score(s, n, t)`."""

    def chances(history):
        s, n = record(history)
        return argmax(n == 0) if (n == 0).any() else rule(score(s, n, len(history)))

    return chances


def exp3(gamma, arms=2):
    def chances(history):
        sums, now = np.zeros(arms), np.full(arms, 1 / arms)
        for arm, won in history:
            sums[arm] += won / now[arm]
            now = gamma / arms + (1 - gamma) * softmax(gamma / arms * sums)
        return now

    return chances
