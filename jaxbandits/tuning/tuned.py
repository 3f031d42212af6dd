"""What tuning returns."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from jaxbandits import policies
from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import describe
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table
from jaxbandits.tuning.fields import leaves_by_name, with_values

_SCORES = "before", "after", "change"


class History(NamedTuple):
    """Each step's loss, on that step's own episodes, and the fields' values before its update."""

    loss: np.ndarray  #: [steps]
    values: dict[str, np.ndarray]  #: [steps, ...] by field name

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
    """A tuned policy. The scores are losses on fresh episodes, with 95% intervals."""

    kind = "tuning"

    policy: Any  #: None after `load` if its class is your own; see `applied_to`
    values: dict[str, np.ndarray]  #: the tuned fields, by name
    history: History
    before: Estimate
    after: Estimate
    change: Estimate  #: after less before, paired by episode
    settings: dict[str, Any]

    def applied_to(self, policy: policies.BasePolicy) -> policies.BasePolicy:
        """`policy` with the tuned values in its fields."""
        if missing := self.values.keys() - leaves_by_name(policy).keys():
            raise ValueError(f"{type(policy).__name__} has no field {', '.join(sorted(missing))}")
        return with_values(policy, self.values)  # type: ignore[arg-type]

    def table(self) -> Table:
        """The scores, and the fields that are single numbers."""
        numbers = [name for name, value in self.values.items() if not value.ndim]
        first = {name: self.settings["start"][name] for name in numbers}
        last = {name: float(self.values[name]) for name in numbers}
        fields = first, last, {name: last[name] - first[name] for name in numbers}
        rows = [
            {"policy": score, "loss": getattr(self, score)} | values
            for score, values in zip(_SCORES, fields, strict=True)
        ]
        return Table(rows, headings={"loss": self.settings["loss"]} | {name: name for name in numbers})

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()

    def to_tree(self) -> dict[str, Any]:
        scores = {name: [float(x) for x in getattr(self, name)[:3]] for name in _SCORES}
        return vars(self) | scores | {"policy": _as_tree(self.policy), "history": self.history._asdict()}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Tuned":
        parts: dict[str, Any] = {name: Estimate(*tree[name]) for name in _SCORES}
        parts |= {"policy": _from_tree(tree["policy"]), "history": History(**tree["history"])}
        return cls(**tree | parts)


def _as_tree(policy: Any) -> dict[str, Any] | None:
    """A built-in policy's name and fields. A file holds no code, so any other class gives None."""
    if getattr(policies, type(policy).__name__, None) is not type(policy):
        return None
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(policy):
        value = getattr(policy, field.name)
        if isinstance(value, eqx.Module):
            if (inner := _as_tree(value)) is None:
                return None
            fields[field.name] = inner
        else:
            fields[field.name] = np.asarray(value) if eqx.is_array(value) else describe(value)
    return {"name": type(policy).__name__, "fields": fields}


def _from_tree(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    return getattr(policies, tree["name"])(**{key: _from_tree(item) for key, item in tree["fields"].items()})
