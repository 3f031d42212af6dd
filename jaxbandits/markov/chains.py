"""One arm under a risk measure, as the solvers see it: dense and sparse arms differ only here."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.markov.arm import Arm
from jaxbandits.markov.batching import map_in_batches, side_by_side
from jaxbandits.markov.fixed_points import SMALL, magnitude
from jaxbandits.markov.model import in_dtype
from jaxbandits.numerics.folds import total
from jaxbandits.risk import Expectation, MeanAVaR, MeanSemideviation, RiskMeasure, Spectral
from jaxbandits.risk.base import along_first_axis, worst_case
from jaxbandits.risk.measures import MOST_COMPARED

_NEUTRAL = Expectation()
_NARROW = 4  # outcomes whose risk costs little more than their mean, under any measure


class Moves(NamedTuple):
    """The moves from a group of r states, as [width, r]. In a dense arm, move y leads to state y."""

    successors: Array | None
    probabilities: Array
    costs: Array  # of width 1 if they depend only on the state left


class Chain(NamedTuple):
    """An arm, a discount and a risk measure.

    Methods that take values are kernels: every field then has a last axis of instances, which has a length
    of 1 in what the instances share. Values have the states along `axis`, and the instances last.
    """

    groups: tuple[Moves, ...]
    place: Array | None  # where each state comes in the groups, if there are several
    discount: Array
    risk: RiskMeasure

    @classmethod
    def of(cls, arm: Arm, discount: Array, risk: RiskMeasure) -> "Chain":
        states, *fields = zip(*arm.groups(), strict=True)
        place = jnp.argsort(jnp.concatenate(states)) if len(states) > 1 else None
        return in_dtype(cls(tuple(map(Moves, *fields)), place, discount, risk), jnp.result_type(float))

    @property
    def size(self) -> int:
        return sum(moves.probabilities.shape[1] for moves in self.groups)

    @property
    def num_moves(self) -> int:
        """Those stored for one instance, padding included."""
        return sum(len(moves.probabilities) * moves.probabilities.shape[1] for moves in self.groups)

    @property
    def is_dense(self) -> bool:
        return self.groups[0].successors is None

    @property
    def is_dear(self) -> bool:
        """Whether `backup` costs several times as much as `backup_under`."""
        cheap = type(self.risk) in (Expectation, MeanSemideviation)
        # A tail mean by ranks is quick, and its gradient is not.
        narrow = MOST_COMPARED if type(self.risk) in (MeanAVaR, Spectral) else _NARROW
        return not cheap and self.num_moves > narrow * self.size

    def with_costs(self, change: Callable[[Array], Array]) -> "Chain":
        return self._replace(groups=tuple(moves._replace(costs=change(moves.costs)) for moves in self.groups))

    def shifted(self, amount: Array) -> "Chain":
        """With `amount` added to every cost."""
        return self.with_costs(lambda costs: costs + amount)

    def lanes(self, count: int) -> "Chain":
        """The form for a kernel in which `count` instances share this arm."""
        groups, place = jax.tree.map(lambda x: x[..., None], (self.groups, self.place))
        discount, risk = jax.tree.map(
            lambda x: jnp.broadcast_to(x[..., None], (*x.shape, count)), (self.discount, self.risk)
        )
        return Chain(groups, place, discount, risk)

    def backup(self, values: Array, axis: int = 0) -> Array:
        """The risk of one move followed by `values`."""
        if type(self.risk) is Expectation and self.is_dense and self.size > 8 and values.ndim == 4:
            # A mean is linear, so for a large arm it is a matrix product.
            mean = jnp.einsum("yxi,ayzi->axzi", self.groups[0].probabilities, values, precision="highest")
            return self.discount[None, None, None] * mean + self.mean_costs()[None, :, None]
        risks = [along_first_axis(self.risk, *each) for each in self._outcomes(values, axis)]
        return self._by_state(risks, axis)

    def weigh(self, values: Array, axis: int = 0) -> tuple[Array, list[Array]]:
        """`backup`, and for each group the worst-case distributions, under which it is a mean."""
        risks, weights = zip(*(worst_case(self.risk, *x) for x in self._outcomes(values, axis)), strict=True)
        return self._by_state(risks, axis), list(weights)

    def backup_under(self, weights: Sequence[Array], values: Array, axis: int = 0) -> Array:
        """The mean of one move followed by `values`, under distributions from `weigh`."""
        pairs = zip(weights, self._outcomes(values, axis), strict=True)
        return self._by_state([total(each * outcomes) for each, (outcomes, _) in pairs], axis)

    def linearize(self, values: Array) -> tuple[Array, "Chain"]:
        """`backup`, and the risk-neutral chain of the worst-case distributions at `values`."""
        backed_up, weights = self.weigh(values)
        groups = (moves._replace(probabilities=x) for moves, x in zip(self.groups, weights, strict=True))
        return backed_up, self._replace(groups=tuple(groups), risk=_NEUTRAL)

    def worst(self, values: Array) -> "Chain":
        return self.linearize(values)[1]

    def expected(self, values: Array) -> Array:
        """The discounted mean of `values` [n, instances] after one move."""
        means = [total(moves.probabilities * _ahead(moves, values, 0)) for moves in self.groups]
        return self.discount[None] * self._by_state(means, 0)

    def reach(self) -> Array:
        """[n, 2]: the first state that each state can ever reach, and minus the last, for `lanes`.

        Neither ever falls along a move, so x cannot reach a state for which either is lower. In a dense arm
        every state counts as within reach.
        """
        if self.is_dense:
            return jnp.zeros((self.size, 2), jnp.int32)

        def spread(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            ahead = self._by_state([_ahead(moves, carry[0], 0).min(axis=0) for moves in self.groups], 0)
            return jnp.minimum(carry[0], ahead), (ahead < carry[0]).any()

        own = jnp.arange(self.size, dtype=jnp.int32)[:, None] * np.array([[1, -1]], np.int32)
        return lax.while_loop(lambda carry: carry[1], spread, (own, jnp.bool_(True)))[0]

    def mean_costs(self) -> Array:
        """[n, instances]: the mean cost of a move from each state."""
        means = [m.costs[0] if len(m.costs) == 1 else total(m.probabilities * m.costs) for m in self.groups]
        return self._by_state(means, 0)

    def cost_scale(self) -> Array:
        """The largest absolute cost of a move that can happen, for each instance."""
        scales = [magnitude(jnp.where(moves.probabilities > 0, moves.costs, 0)) for moves in self.groups]
        return jnp.broadcast_to(functools.reduce(jnp.maximum, scales), self.discount.shape)

    def matrix(self) -> Array:
        """The transitions of one instance, without its axis, as [state, next state]."""
        if self.is_dense:
            return self.groups[0].probabilities.T
        blocks = []
        for successors, probabilities, _ in self.groups:
            rows = jnp.arange(probabilities.shape[1])[None]
            empty = jnp.zeros((rows.size, self.size), probabilities.dtype)
            blocks.append(empty.at[rows, successors].add(probabilities))
        return blocks[0] if self.place is None else jnp.concatenate(blocks)[self.place]

    def _outcomes(self, values: Array, axis: int) -> Iterator[tuple[Array, Array]]:
        """For each group, the cost and value of each move, and its probability, with moves along axis 0."""
        discounted = jnp.expand_dims(self.discount, tuple(range(values.ndim - 1))) * values
        others = tuple(1 + each for each in range(values.ndim - 1) if each != axis)
        for moves in self.groups:
            costs, chances = (jnp.expand_dims(x, others) for x in (moves.costs, moves.probabilities))
            outcomes = costs + _ahead(moves, discounted, axis)
            yield jnp.broadcast_to(outcomes, jnp.broadcast_shapes(outcomes.shape, chances.shape)), chances

    def _by_state(self, groups: Sequence[Array], axis: int) -> Array:
        return groups[0] if self.place is None else _take(jnp.concatenate(groups, axis), self.place, axis)


def _ahead(moves: Moves, values: Array, axis: int) -> Array:
    """The value that each move leads to, with moves along a new first axis."""
    if moves.successors is None:
        return jnp.moveaxis(jnp.expand_dims(values, axis + 1), axis, 0)
    return jnp.moveaxis(_take(values, moves.successors, axis), axis, 0)


def _take(values: Array, states: Array, axis: int) -> Array:
    take = functools.partial(jnp.take, axis=axis, mode="clip")
    # Instances that share their moves read whole vectors.
    return take(values, states[..., 0]) if states.shape[-1] == 1 else jax.vmap(take, -1, -1)(values, states)


def alike(chains: Sequence[Chain]) -> list[list[int]]:
    """The chains' numbers, in sets whose arrays have the same shapes and so can share a program."""
    sets: dict[Any, list[int]] = {}
    for number, chain in enumerate(chains):
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(chain))
        sets.setdefault((jax.tree.structure(chain), shapes), []).append(number)
    return list(sets.values())


def map_chains(function: Callable[..., Any], chains: Sequence[Chain], *columns: Any) -> list[Any]:
    """`function(chain, *entries)` for each chain and its entry in each column."""
    found: dict[int, Any] = {}
    for numbers in alike(chains):
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *(chains[number] for number in numbers))
        entries = jax.tree.map(lambda column: column[np.array(numbers)], columns)  # noqa: B023
        first = chains[numbers[0]]
        at_once = len(numbers) if first.size <= SMALL else side_by_side(first.size * first.num_moves)
        results = map_in_batches(lambda each: function(*each), (stacked, *entries), at_once)
        found |= {number: jax.tree.map(lambda x: x[i], results) for i, number in enumerate(numbers)}  # noqa: B023
    return [found[number] for number in range(len(chains))]
