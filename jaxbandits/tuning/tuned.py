"""What tuning returns."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from jaxbandits import policies, risk
from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import describe, rebuild, restore
from jaxbandits.core.tracing import holds_users_code
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table
from jaxbandits.tuning.constraints import Verdict
from jaxbandits.tuning.fields import leaves_by_name, with_values

_SCORES = "before", "after", "change"


class History(NamedTuple):
    """The course of a descent.

    Attributes:
        loss: [steps], each on that step's own episodes.
        values: [steps, ...] by field name, before the step's update.
    """

    loss: np.ndarray
    values: dict[str, np.ndarray]

    def table(self) -> Table:
        """A row for each step, with the fields that are single numbers."""
        columns = {"loss": self.loss} | {name: path for name, path in self.values.items() if path.ndim == 1}
        return Table(
            [
                {"step": i + 1} | {name: path[i] for name, path in columns.items()}
                for i in range(len(self.loss))
            ]
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tuned(files.Saved):
    """What `tune` returns. The scores are losses with 95% intervals, on episodes that chose nothing.

    Attributes:
        policy: the tuned policy. After `load` it is None if its class is your own; see `applied_to`.
        values: its tuned fields, by name.
        history: each step's loss and fields.
        before: the score of the policy that tuning started from.
        after: the score of `policy`.
        change: `after` less `before`, paired by episode.
        settings: the problems, the starting policy, the sizes, the seed and the library versions.
        kept_start: True if the descent's end was not clearly better than its start, which is then `policy`.
        description: the class name and all fields of `policy`. None in files of version 0.1.0.
        constraints: for each `Constraint`, a `Verdict` with its `estimate` and whether it `holds`.
        problems: [problems] by name: each one's mean loss "before" and "after", and with rivals the label
            of the "best_rival" and its loss, "rival". Empty in files of version 0.1.0.
    """

    kind = "tuning"

    policy: Any
    values: dict[str, np.ndarray]
    history: History
    before: Estimate
    after: Estimate
    change: Estimate
    settings: dict[str, Any]
    kept_start: bool = False
    description: dict[str, Any] | None = None
    constraints: list[Verdict] = dataclasses.field(default_factory=list)
    problems: dict[str, Any] = dataclasses.field(default_factory=dict)

    def applied_to(self, policy: policies.Policy) -> policies.Policy:
        """The tuned policy again, after `load`, where its class is your own.

        Args:
            policy: any instance of the class that was tuned. It supplies the code, which no file holds.

        Returns:
            `policy` with the tuned values, and with every other field as it was during tuning.
        """
        leaves = leaves_by_name(policy)
        if missing := self.values.keys() - leaves.keys():
            raise ValueError(f"{type(policy).__name__} has no field {', '.join(sorted(missing))}")
        described, values = self.description, self.values
        if described is None:  # then only the start is described, its largest arrays by a digest
            described, start = self.settings["policy"], self.settings["start"]
            values = {name: np.asarray(x, np.float32) for name, x in start.items() if not isinstance(x, dict)}
        return with_values(restore(with_values(policy, values), described), self.values)

    def table(self) -> Table:
        """The scores, and the fields that are single numbers."""
        numbers = [name for name, value in self.values.items() if not value.ndim]
        first = {name: self.settings["start"][name] for name in numbers}
        ends = {name: float(self.values[name]) for name in numbers}
        # A field that did not move has still been rounded, on the way to its coordinate and back.
        last = {
            name: first[name]
            if math.isclose(x, first[name], rel_tol=1e-5, abs_tol=1e-7 * (first[name] == 0))
            else x
            for name, x in ends.items()
        }
        fields = first, last, {name: last[name] - first[name] for name in numbers}
        rows = [
            {"policy": score, "loss": getattr(self, score)} | values
            for score, values in zip(_SCORES, fields, strict=True)
        ]
        notes = [
            "Tuning kept the start: the policy that it reached was not clearly better on fresh episodes."
        ]
        headings = {"loss": self.settings["loss"]} | {name: name for name in numbers}
        return Table(rows, headings, [*notes * self.kept_start, *map(str, self.constraints)])

    def problem_table(self) -> Table:
        """A row for each problem, with its horizon and the columns of `problems`."""
        return Table(
            [
                {"problem": number, "horizon": horizon}
                | {name: x[number] for name, x in self.problems.items()}
                for number, (_, horizon) in enumerate(self.settings["problems"])
            ]
        )

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()

    def to_tree(self) -> dict[str, Any]:
        scores = {name: plain(getattr(self, name)) for name in _SCORES}
        scores["constraints"] = [[words, plain(found), holds] for words, found, holds in self.constraints]
        # A file holds no code, so only a built-in policy can be rebuilt from it.
        built_in = self.policy is not None and not holds_users_code(self.policy)
        policy = describe(self.policy, whole=True) if built_in else None
        return vars(self) | scores | {"policy": policy, "history": self.history._asdict()}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Tuned":
        parts: dict[str, Any] = {name: Estimate(*tree[name]) for name in _SCORES}
        parts |= {"policy": rebuild(tree["policy"], _built_in), "history": History(**tree["history"])}
        verdicts = [Verdict(words, Estimate(*x), holds) for words, x, holds in tree.get("constraints", [])]
        parts["constraints"] = verdicts
        return cls(**tree | parts)


def plain(score: Estimate) -> list:
    """As JSON values."""
    return [*map(float, score[:3]), score.reason]


def _built_in(name: str) -> type:
    for family in (policies, risk):
        if name in family.__all__:
            return getattr(family, name)
    raise ValueError(f"the file names the class {name}, which this version of jaxbandits does not have")
