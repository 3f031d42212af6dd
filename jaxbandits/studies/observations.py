"""A user's observations, from a CSV file that a study names."""

import re
import unicodedata
from typing import Annotated, Any

import numpy as np
import pydantic

from jaxbandits import envs
from jaxbandits.core.fields import Parameterized
from jaxbandits.core.modules import given
from jaxbandits.storage.data_files import DataFile
from jaxbandits.storage.tables import Table
from jaxbandits.studies.base import listed
from jaxbandits.studies.inputs import CsvFile

_MOST_ARMS_SHOWN = 40
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


class _Frame(dict):
    """Columns whose rows belong together, which `Resampled` examines as it would a data frame."""

    @property
    def columns(self) -> list[str]:
        return list(self)


class ObservationsFile(CsvFile):
    """`{ file = "yields.csv" }`: a column for each arm, or a row for each observation.

    Attributes:
        columns: the arms, in order; by default, all.
        arm, reward: where each row is one observation, the headings of its arm and its reward.
    """

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    columns: Annotated[list[str] | None, listed] = None
    arm: str | None = None
    reward: str | None = None

    def resampled(self) -> envs.Resampled:
        """`Resampled` groups and names the arms, drops missing values, and refuses what is no arm."""
        if (self.arm is None) != (self.reward is None) or (self.arm is not None and self.arm == self.reward):
            raise ValueError("arm and reward must name two different columns")
        data = self.read()
        _check_rows(data)
        if self.arm is None or self.reward is None:
            frame = self._wide(data)
        else:
            frame = _Frame({self.arm: self._labels(data.text(self.arm))} | data.numbers([self.reward]))
        try:
            return envs.Resampled(frame, self.columns, arm=self.arm, reward=self.reward)
        except ValueError as error:
            raise ValueError(f"{self.file}: {error}") from error

    def by_arm(self) -> list[np.ndarray]:
        """Each arm's numbers in the file's order, for any class but `Resampled`."""
        if self.arm is not None or self.reward is not None:
            env = self.resampled()
            return np.split(env.observations, np.cumsum(env.counts)[:-1])
        self.resampled()  # to refuse what is no arm
        return [column[~np.isnan(column)] for column in self._wide(self.read()).values()]

    def _wide(self, data: DataFile) -> _Frame:
        if self.columns is not None:
            return _Frame(data.numbers(self.columns))
        if any(re.fullmatch(r"[+-]?[\d.,]+(e[+-]?\d+)?|true|false", name, re.I) for name in data.headings):
            raise ValueError(
                f"{self.file} must start with a heading for each arm, got {data.headings!r:.200}; "
                "if these are headings, list those to use under the key columns"
            )
        try:
            return _Frame(data.numbers(data.headings))
        except ValueError as error:
            raise ValueError(
                f"{error}. If a column is no arm, list the arms as columns = [...]; or, where each row is "
                'one observation, name its two columns as arm = "..." and reward = "..."'
            ) from error

    def _labels(self, cells: list[str]) -> np.ndarray:
        """Numbered arms are numbers, so that arm 10 follows arm 9."""
        labels, spellings = dict.fromkeys(cells), dict[str, str]()
        if all(re.fullmatch(r"(0|[1-9]\d{0,8})?", label) for label in labels):
            return np.array([float(cell or "nan") for cell in cells])
        for label in labels if self.columns is None else ():
            first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
            if first != label:
                raise ValueError(
                    f"{self.file} has the arms {first!r} and {label!r}; spell them alike, "
                    "or if they are two arms, list all the arms under the key columns"
                )
        return np.array([cell or None for cell in cells], object)


def _check_rows(data: DataFile) -> None:
    """A spreadsheet's row of totals would pass for an observation, where its label's column is not read."""
    if not data.rows:
        raise ValueError(f"{data.path} has no rows below its headings")
    number, (label, *_) = next(reversed(data.rows.items()))
    if _SUMMARY.fullmatch(label) and data.text(data.headings[0]).count(label) == 1:
        raise ValueError(f"row {number} of {data.path}, {label!r}, is no observation; delete it")


def arms_read(module: Any) -> list[Table]:
    """The names, counts and means of the observations in an environment, or in those that it wraps."""
    if not isinstance(module, envs.Resampled):
        inner = [each for each in given(module).values() if isinstance(each, Parameterized)]
        return [table for each in inner for table in arms_read(each)]
    arms = zip(
        module.arm_names or range(module.num_arms), module.counts, np.asarray(module.means), strict=True
    )
    rows = [
        {"arm": str(name), "observations": int(count), "mean": f"{mean:.6g}"} for name, count, mean in arms
    ]
    more = len(rows) - _MOST_ARMS_SHOWN
    return [Table(rows[:_MOST_ARMS_SHOWN], notes=[f"And {more} more arms."] * (more > 0))]
