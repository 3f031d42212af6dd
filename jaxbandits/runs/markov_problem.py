"""One Markov bandit with named arms and states, solved in every way."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxbandits import markov
from jaxbandits.core.modules import describe, label_of
from jaxbandits.markov.fixed_points import raise_if_failed
from jaxbandits.risk import RiskMeasure
from jaxbandits.runs.index_policies import assess_all, labelled_indices, methods_for, with_fees_ignored
from jaxbandits.runtime.machine import TooLargeError, usable_devices
from jaxbandits.runtime.parts import Part, Work
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table

_MOST_POLICY_ROWS = 100_000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ProblemResults(files.Saved):
    """Indices, the optimum and each index policy's gap, under each risk measure."""

    kind = "markov"

    names: list[dict[str, Any]]  #: for each arm, its `name` and `states`
    #: For each risk measure: `risk`, `indices`, and unless the bandit is too large `value`, `policy`, `gaps`.
    solved: list[dict[str, Any]]
    settings: dict[str, Any]

    def index_table(self) -> Table:
        kinds = ["stay", "switch", *["first"] * self.settings["has_setup_costs"]]
        return Table(
            [
                {"risk": entry["risk"], "index": label, "arm": arm["name"], "state": state}
                | {kind: table[kind][number] for kind in kinds}
                for entry in self.solved
                for label, tables in entry["indices"].items()
                for arm, table in zip(self.names, tables, strict=True)
                for number, state in enumerate(arm["states"])
            ]
        )

    def gap_table(self) -> Table:
        rows = [
            {"risk": entry["risk"], "policy": label, "gap_percent": 100 * gap}
            | {"absolute_gap": absolute, "agreement_percent": 100 * agreement}
            for entry in self.solved
            for label, (gap, absolute, agreement) in entry.get("gaps", {}).items()
        ]
        return Table(rows, notes=list(dict.fromkeys(e["refusal"] for e in self.solved if "refusal" in e)))

    def policy_table(self) -> Table:
        """The optimal action and value in each state; empty beyond 100,000 states."""
        arms = [arm["name"] for arm in self.names]
        axes = {"last played": [*arms, "(none)"]} | {f"state of {a['name']}": a["states"] for a in self.names}
        rows = []
        for entry in self.solved:
            if "policy" not in entry or entry["policy"].size > _MOST_POLICY_ROWS:
                continue
            if self.settings["has_setup_costs"]:
                sets = [
                    ", ".join(a for i, a in enumerate(arms) if bits >> i & 1)
                    for bits in range(2 ** len(arms))
                ]
                axes = {"entered": sets} | axes
            states = itertools.product(*axes.values())
            rows += [
                {"risk": entry["risk"]}
                | dict(zip(axes, state, strict=True))
                | {"play": arms[arm], "value": value}
                for state, arm, value in zip(states, entry["policy"].flat, entry["value"].flat, strict=True)
            ]
        return Table(rows)

    def __repr__(self) -> str:
        return str(self.gap_table())


def problem_work(bandit: markov.Bandit, risks: list[RiskMeasure], names: list[dict[str, Any]]) -> Work:
    """Solving under each risk measure, as a part."""
    settings = describe({"bandit": bandit, "risks": risks, "has_setup_costs": bandit.setup_costs is not None})
    plan = {"names": names, "settings": settings}
    parts = [Part.whole(label_of(risk), 1, _solve_under, bandit, risk) for risk in risks]
    # A small problem is all compilation, which threads share. A large one needs all the memory.
    small = bandit.entry_sets * bandit.joint_states < 10_000
    return Work(parts, "risk measures", assemble_problem, plan, None if small else len(usable_devices()))


def assemble_problem(plan: dict[str, Any], solved: Iterator[Any], origin: dict[str, Any]) -> ProblemResults:
    """Join the results of `problem_work`."""
    return ProblemResults(plan["names"], list(solved), plan["settings"] | origin)


def _solve_under(bandit: markov.Bandit, risk: RiskMeasure) -> dict[str, Any]:
    indices = labelled_indices(bandit, risk, methods_for(bandit, delayed=bool(np.any(bandit.delays))))
    tables = {
        label: [
            {kind: np.asarray(getattr(each, kind)) for kind in ("stay", "switch", "first")} for each in arms
        ]
        for label, arms in indices.items()
    }
    entry = {"risk": label_of(risk), "indices": tables}
    try:
        optimum = markov.solve(bandit, risk)
    except TooLargeError as refusal:
        return entry | {"refusal": f"No gaps: {refusal}."}  # the indices are still of use
    policies = with_fees_ignored(indices)
    *measures, converged = assess_all(bandit, risk, policies, optimum)
    raise_if_failed(converged, "evaluating an index policy", optimum.value.dtype)
    gaps = dict(zip(policies, np.transpose(measures).tolist(), strict=True))
    return entry | {"gaps": gaps, "value": np.asarray(optimum.value), "policy": np.asarray(optimum.policy)}
