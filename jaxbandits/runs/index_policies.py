"""The policies that Markov studies hold against the optimum, and their labels."""

import collections
from collections.abc import Sequence

from jax import Array

from jaxbandits import markov
from jaxbandits.core.modules import describe, given
from jaxbandits.markov.ratios import MOST_STATES
from jaxbandits.risk import RiskMeasure

RETIREMENT, NEUTRAL, LOOKAHEAD = "retirement", "risk-neutral", "lookahead"
METHOD_LABELS = {"retirement": RETIREMENT, "rasi": "RASI, all sets", "rasi_nested": "RASI, nested"}
FEES_IGNORED = ", fees ignored"
_MOST_STATES = {"rasi": MOST_STATES, "rasi_nested": 200}  # beyond this RASI would take most of a study's time


def methods_for(bandit: markov.Bandit, *, delayed: bool) -> list[str]:
    """The indices that are defined, and within reach, for this bandit."""
    ratios = [method for method, most in _MOST_STATES.items() if not delayed and max(bandit.sizes) <= most]
    return ["retirement", *ratios]


def index_tables(bandit: markov.Bandit, indices: dict[str, list[markov.Indices]]) -> dict[str, Array]:
    """The policy of each index, and for each risk-averse one, the policy that uses `stay` for every arm."""
    ignoring = {
        label + FEES_IGNORED: [each._replace(switch=each.stay, first=each.stay) for each in arms]
        for label, arms in indices.items()
        if label != NEUTRAL
    }
    return {label: markov.index_policy(bandit, arms) for label, arms in (indices | ignoring).items()}


def risk_labels(risks: Sequence[RiskMeasure]) -> list[str]:
    """A different label for each measure, such as `MeanAVaR(lam=0, alpha=0.9)`."""

    def shown(value: float | list) -> str:
        return f"[{' '.join(map(shown, value))}]" if isinstance(value, list) else f"{value:g}"

    labels, seen = [], collections.Counter[str]()
    for risk in risks:
        fields = describe(given(risk)).items()
        numbers = [f"{key}={shown(x)}" for key, x in fields if _is_numbers(x)]
        seen[label := f"{type(risk).__name__}({', '.join(numbers)})"] += 1
        labels.append(label if seen[label] == 1 else f"{label} {seen[label]}")
    return labels


def _is_numbers(value: object) -> bool:
    return all(map(_is_numbers, value)) if isinstance(value, list) else isinstance(value, int | float)
