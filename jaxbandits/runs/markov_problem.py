"""One Markov bandit with named arms and states: solved in every way, or bounded if it is too large."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxbandits import markov
from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import describe
from jaxbandits.engine.rollout import rollout
from jaxbandits.envs import Markov
from jaxbandits.markov.bounding import STEPS_FOR_AN_ARM, bounds_with_progress
from jaxbandits.markov.exact import check_problem
from jaxbandits.markov.model import check_indexable
from jaxbandits.policies import FollowIndices, MarkovLookahead
from jaxbandits.results.intervals import mean_of
from jaxbandits.risk import Expectation, RiskMeasure
from jaxbandits.runs.index_policies import (
    LOOKAHEAD,
    METHOD_LABELS,
    NEUTRAL,
    RETIREMENT,
    index_tables,
    methods_for,
    risk_labels,
)
from jaxbandits.runtime.machine import TooLargeError, usable_devices
from jaxbandits.runtime.parts import Part, Report, Work
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table

_MOST_POLICY_ROWS = 100_000
_EPISODES, _TAIL = 1000, 1e-4  # simulated where there is no exact value; the discounted weight left out
_KINDS = "stay", "switch", "first"
_GAPS = {
    "gap_percent": ("gap", 100),
    "absolute_gap": ("absolute_gap", 1),
    "agreement_percent": ("agreement", 100),
    "start_gap_percent": ("start_gap", 100),
    "gap_over_states_percent": ("mean_gap", 100),
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ProblemResults(files.Saved):
    """Under each risk measure: indices, and either the optimum and each policy's gaps, or bounds.

    Attributes:
        names: for each arm, a dictionary of its `name` and `states`.
        solved: for each risk measure, a dictionary of its label `risk`, and `indices` by method and arm. It
            also holds `value`, `policy` and `gaps`; or for a bandit too large to solve, `bounds` and
            `simulated`.
        settings: what the study was run with.
    """

    kind = "markov"

    names: list[dict[str, Any]]
    solved: list[dict[str, Any]]
    settings: dict[str, Any]

    def index_table(self) -> Table:
        """Each state's indices, as rewards a step."""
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
        """Each policy against the optimum, as `markov.assess` measures it."""
        rows = [
            {"risk": entry["risk"], "policy": label}
            | {key: _GAPS[key][1] * x for key, x in zip(_GAPS, gaps, strict=False)}  # old files hold three
            for entry in self.solved
            for label, gaps in entry.get("gaps", {}).items()
        ]
        return Table(rows, {"gap_percent": "worst-state gap (%)"}, self._refusals())

    def value_table(self) -> Table:
        """The optimal cost before the first play, from each arm's first state, and the arm to play then."""
        rows = []
        for entry in (entry for entry in self.solved if "value" in entry):
            place = len(self.names) * np.prod([len(arm["states"]) for arm in self.names])
            arm = self.names[entry["policy"].flat[place]]["name"]
            rows.append({"risk": entry["risk"], "value": entry["value"].flat[place], "first_arm": arm})
        return Table(rows, notes=self._refusals())

    def bounds_table(self) -> Table:
        """Where the bandit is too large to solve, proved bounds on that cost, as from `markov.bounds`."""
        rows = []
        for entry in (entry for entry in self.solved if "bounds" in entry):
            low, high, order = entry["bounds"]
            width = 100 * (high - low) / min(abs(low), abs(high)) if low * high > 0 else np.nan
            arms = ", ".join(self.names[arm]["name"] for arm in order)
            rows.append(
                {"risk": entry["risk"], "low": low, "high": high, "width_percent": width, "order": arms}
            )
        note = "Low and high bound the optimal nested cost from each arm's first state."
        played = [
            f"{row['risk']}, {row['policy']} policy: mean cost {row['mean_discounted_cost']}, not nested."
            for row in self.simulation_table().rows
        ]
        return Table(rows, notes=[note, *played, *self._refusals()], hidden=["order"])

    def simulation_table(self) -> Table:
        """Where the bandit is too large to solve, how each policy plays from each arm's first state."""
        rows = [
            {"risk": entry["risk"], "policy": label}
            | {f"mean_{key}": Estimate(*played[key]) for key in ("discounted_cost", "switches")}
            | {f"plays of {arm['name']}": x for arm, x in zip(self.names, played["plays"], strict=True)}
            for entry in self.solved
            for label, played in entry.get("simulated", {}).items()
        ]
        note = f"Means of {_EPISODES} episodes. A mean cost is not a nested risk."
        return Table(rows, notes=[note], hidden=[f"plays of {arm['name']}" for arm in self.names])

    def policy_table(self) -> Table:
        """The optimal action and value, as a cost, in each state; empty beyond 100,000 states."""
        arms = [arm["name"] for arm in self.names]
        axes = {"last played": [*arms, "(none)"]} | {f"state of {a['name']}": a["states"] for a in self.names}
        solved = [e for e in self.solved if "policy" in e and e["policy"].size <= _MOST_POLICY_ROWS]
        if solved and self.settings["has_setup_costs"]:
            sets = [
                ", ".join(a for i, a in enumerate(arms) if bits >> i & 1) for bits in range(2 ** len(arms))
            ]
            axes = {"entered": sets} | axes
        if solved and self.settings.get("horizon"):
            axes = {"round": list(range(self.settings["horizon"]))} | axes
        rows = []
        for entry in solved:
            states = itertools.product(*axes.values())
            rows += [
                {"risk": entry["risk"]}
                | dict(zip(axes, state, strict=True))
                | {"play": arms[arm], "value": value}
                for state, arm, value in zip(states, entry["policy"].flat, entry["value"].flat, strict=True)
            ]
        return Table(rows)

    def summary(self) -> Table:
        """The gaps; failing those, the bounds, the optimal cost, or the reasons why there are none."""
        tables = self.gap_table(), self.bounds_table(), self.value_table()
        return next((table for table in tables if table.rows), tables[0])

    def _refusals(self) -> list[str]:
        return list(dict.fromkeys(entry["refusal"] for entry in self.solved if entry.get("refusal")))

    def __repr__(self) -> str:
        return str(self.summary())


def problem_work(bandit: markov.Bandit, risks: list[RiskMeasure]) -> Work:
    """For each risk measure, a part for indices and policies, and one for bounds if they are needed."""
    arm_names = bandit.arm_names or [f"arm {number}" for number in range(len(bandit.arms))]
    names = [
        {"name": name, "states": list(arm.states or map(str, range(arm.size)))}
        for name, arm in zip(arm_names, bandit.arms, strict=True)
    ]
    settings = describe({"bandit": bandit, "risks": risks, "horizon": bandit.horizon})
    settings["has_setup_costs"] = bandit.setup_costs is not None

    parts, refusals, is_large = [], [], False
    try:
        check_indexable(bandit, "indices")
        methods = methods_for(bandit, delayed=bool(np.any(bandit.delays)))
    except ValueError as refusal:
        methods, refusals = [], [f"No policies to compare: {refusal}."]
    for label, risk in zip(risk_labels(risks), risks, strict=True):
        reasons, solvable = list(refusals), True
        try:
            check_problem(bandit, risk)
        except TooLargeError as refusal:
            if bandit.horizon is not None:
                raise TooLargeError(f"{refusal}; without the horizon, bounds can be found") from None
            reasons, solvable = [*reasons, f"No gaps: {refusal}."], False
        is_large |= solvable and np.prod(bandit.table_shape, dtype=float) > 10_000 * (len(names) + 1)
        entry = {"risk": label, "refusal": " ".join(reasons)}
        solve = functools.partial(_solve_under, bandit, risk, methods, solvable, entry)
        parts.append(Part(label, len(names) * STEPS_FOR_AN_ARM + 1, solve))
        if not solvable:
            bound = functools.partial(_bound_under, bandit, risk, label)
            parts.append(Part(f"bounds under {label}", len(names) * STEPS_FOR_AN_ARM + 1, bound))
    # A small problem is all compilation, which threads share. A large table needs all the memory.
    workers = len(usable_devices()) if is_large else None
    return Work(parts, "steps", assemble_problem, {"names": names, "settings": settings}, workers)


def assemble_problem(plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any]) -> ProblemResults:
    """Join the results of `problem_work`."""
    solved: dict[str, dict[str, Any]] = {}
    for entry in parts:
        solved.setdefault(entry["risk"], {}).update(entry)
    return ProblemResults(plan["names"], list(solved.values()), plan["settings"] | origin)


def _bound_under(bandit: markov.Bandit, risk: RiskMeasure, label: str, done: Any, report: Report) -> dict:
    steps = itertools.count(1)

    def step() -> None:  # an interrupted search starts afresh, but its progress is not counted twice
        report(int((count := next(steps)) > (done or 0)), max(count, done or 0))

    return {"risk": label, "bounds": bounds_with_progress(bandit, risk, step)}


def _solve_under(
    bandit: markov.Bandit,
    risk: RiskMeasure,
    methods: list[Any],
    solvable: bool,
    entry: dict[str, Any],
    saved: Any,
    report: Report,
) -> dict[str, Any]:
    ways = {METHOD_LABELS[method]: (risk, method) for method in methods}
    ways |= {NEUTRAL: (Expectation(), "retirement")} if methods else {}
    by_arm = saved or []
    for arm in range(len(by_arm), len(bandit.arms)):
        found = {label: markov.bandit_indices(_alone(bandit, arm), *way)[0] for label, way in ways.items()}
        by_arm = [
            *by_arm,
            {label: dict(zip(_KINDS, np.array(x[:3]), strict=True)) for label, x in found.items()},
        ]
        report(STEPS_FOR_AN_ARM, by_arm)
    tables = {label: [each[label] for each in by_arm] for label in ways}
    indices = {
        label: [markov.Indices(**each, converged=np.True_) for each in arms]  # type: ignore[arg-type]
        for label, arms in tables.items()
    }
    if solvable:
        return entry | {"indices": tables} | _against_optimum(bandit, risk, indices)
    return entry | {"indices": tables, "simulated": _simulated(bandit, risk, indices) if methods else {}}


def _alone(bandit: markov.Bandit, arm: int) -> markov.Bandit:
    penalties = "switching_costs", "setup_costs", "leaving_costs", "delays"
    own = jax.tree.map(
        lambda x: np.asarray(x)[arm : arm + 1], {key: getattr(bandit, key) for key in penalties}
    )
    return bandit.having(arms=bandit.arms[arm : arm + 1], **own)


def _against_optimum(bandit: markov.Bandit, risk: RiskMeasure, indices: dict[str, Any]) -> dict[str, Any]:
    optimum, tables = markov.solve(bandit, risk), index_tables(bandit, indices)
    if indices:
        tables[LOOKAHEAD] = markov.lookahead_policy(bandit, risk, indices[RETIREMENT])
    gaps, known = {}, {}
    for label, table in tables.items():
        if (key := np.asarray(table).tobytes()) not in known:
            known[key] = markov.assess(bandit, risk, table, optimum)
        gaps[label] = [float(getattr(known[key], field)) for field, _ in _GAPS.values()]
    return {"gaps": gaps, "value": np.asarray(optimum.value), "policy": np.asarray(optimum.policy)}


def _simulated(bandit: markov.Bandit, risk: RiskMeasure, indices: dict[str, Any]) -> dict[str, Any]:
    env = Markov(bandit)
    found: dict[str, Any] = {}
    policies = {label: FollowIndices(arms) for label, arms in indices.items()}
    for label, policy in ({LOOKAHEAD: MarkovLookahead(risk, indices[RETIREMENT])} | policies).items():
        episodes = rollout(
            env, policy, jax.random.key(0), horizon=env.horizon_for(_TAIL), repetitions=_EPISODES
        )
        found[label] = {"plays": np.asarray(episodes.pulls).mean(axis=0)}
        for key in ("discounted_cost", "switches"):
            found[label][key] = list(map(float, mean_of(np.asarray(episodes.outcomes[key], float))[:3]))
    return found
