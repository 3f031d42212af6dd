"""The index policies that Markov studies hold against the optimum."""

import jax
import jax.numpy as jnp

from jaxbandits import markov
from jaxbandits.markov.ratios import MOST_STATES
from jaxbandits.risk import Expectation, RiskMeasure

METHOD_LABELS = {"retirement": "retirement", "rasi": "RASI, all sets", "rasi_nested": "RASI, nested"}
NEUTRAL_LABEL = "risk-neutral"


def methods_for(bandit: markov.Bandit, *, delayed: bool) -> list[str]:
    """The indices that are defined, and within reach, for this bandit."""
    if delayed:
        return ["retirement"]
    return [method for method in METHOD_LABELS if method != "rasi" or max(bandit.sizes) <= MOST_STATES]


def labelled_indices(
    bandit: markov.Bandit, risk: RiskMeasure, methods: list[str]
) -> dict[str, list[markov.Indices]]:
    """Each method's indices, and those of a player who ignores risk."""
    found = {METHOD_LABELS[m]: markov.bandit_indices(bandit, risk, m) for m in methods}  # type: ignore[arg-type]
    return found | {NEUTRAL_LABEL: markov.bandit_indices(bandit, Expectation())}


def with_fees_ignored(indices: dict[str, list[markov.Indices]]) -> dict[str, list[markov.Indices]]:
    """Adds, for each risk-averse index, the policy that uses `stay` for every arm."""
    return indices | {
        f"{label}, fees ignored": [each._replace(switch=each.stay, first=each.stay) for each in arms]
        for label, arms in indices.items()
        if label != NEUTRAL_LABEL
    }


def assess_all(
    bandit: markov.Bandit,
    risk: RiskMeasure,
    indices: dict[str, list[markov.Indices]],
    optimum: markov.Solution,
) -> markov.Assessment:
    """Each labelled policy against the optimum, along a first axis."""
    tables = jnp.stack([markov.index_policy(bandit, arms) for arms in indices.values()])
    return jax.lax.map(lambda table: markov.assess(bandit, risk, table, optimum), tables)
