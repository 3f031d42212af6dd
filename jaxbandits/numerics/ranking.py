"""The largest of many scores, kept as one changes: a tree of the groups that `choice` draws from."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.choice import MOST_ROWS, group_size, largest, locate, padded
from jaxbandits.numerics.folds import pairwise
from jaxbandits.numerics.hints import stored


class Ranking(NamedTuple):
    """Each level above the scores has shape [groups, 2]: a group's largest score, and how many reach it."""

    levels: tuple[Array, ...]

    @classmethod
    def of(cls, scores: Array) -> "Ranking":
        levels = [padded(scores)]
        while len(levels[-1]) > MOST_ROWS:
            groups = _groups(levels[-1])
            summaries = _summary([groups[:, i] for i in range(groups.shape[1])], len(levels) == 1)
            levels.append(jnp.stack([padded(summaries[0]), padded(summaries[1], 0)], axis=1))
        return cls(tuple(levels))

    def changed(self, position: Array, score: Array) -> "Ranking":
        """With a new score at `position`."""
        levels = [self.levels[0].at[position].set(score, mode="promise_in_bounds")]
        for above in self.levels[1:]:
            position = position // group_size(len(levels[-1]))
            summary = stored(lambda: jnp.stack(_summary(_members(levels[-1], position), len(levels) == 1)))  # noqa: B023
            levels.append(above.at[position].set(summary, mode="promise_in_bounds"))
        return Ranking(tuple(levels))

    def draw(self, uniform: Array) -> Array:
        """The position that `choose` gives among the largest scores. With a NaN, it is out of range."""
        top = self.levels[-1]
        best = stored(lambda: largest(top[:, 0]))

        def weigh(row: Array) -> Array:
            return (jnp.where(row[0] == best, row[1], 0) if row.ndim else row == best).astype(jnp.int32)

        def descend(level: Array, group: Array, uniform: Array) -> tuple[Array, Array]:
            members = _members(level, group)
            member, rest = locate(list(map(weigh, members)), uniform)
            return group * len(members) + member, rest

        found = stored(lambda: locate(list(map(weigh, top)), uniform))
        for level in reversed(self.levels[:-1]):
            found = descend(level, *found)
        return found[0]


def _groups(level: Array) -> Array:
    return level.reshape(-1, group_size(len(level)), *level.shape[1:])


def _members(level: Array, group: Array) -> list[Array]:
    return list(stored(lambda: _groups(level).at[group].get(mode="clip")))


def _summary(rows: list[Array], are_scores: bool) -> tuple[Array, Array]:
    scores = rows if are_scores else [row[..., 0] for row in rows]
    counts: list[Any] = [1.0 if are_scores else row[..., 1] for row in rows]
    best = pairwise(jnp.maximum, scores)
    return best, pairwise(
        jnp.add, [jnp.where(s == best, n, jnp.float32(0)) for s, n in zip(scores, counts, strict=True)]
    )
