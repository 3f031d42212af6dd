"""A policy for switching costs: retirement indices, with a look ahead where their verdict is in doubt.

An index charges the fee for entering an arm, but not that for coming back to the arm left, so it switches
too often. In doubt, this policy values whole sequences, each arm played once and left by optimal stopping.
Values here are sure rewards a step, like indices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.markov.assessment import check_indices, index_ranks, stack_indices
from jaxbandits.markov.chains import Chain, map_chains
from jaxbandits.markov.entry import solver
from jaxbandits.markov.exact import check_problem
from jaxbandits.markov.fixed_points import raise_if_failed
from jaxbandits.markov.indices import Indices, bandit_indices
from jaxbandits.markov.model import Bandit, check_bandit, check_indexable, check_risk
from jaxbandits.markov.stopping import Entry, delay_factor, stop_against
from jaxbandits.markov.tables import to_public
from jaxbandits.risk import RiskMeasure

# A switch's gain is clear, or beyond doubt, above these many fees. See experiments/markov/policies.py.
MARGINS = 1.5, 4.0
_RATES = 32  # at which each arm's W is kept
_QUEUE = 7  # arms in a sequence; those after them count as a sure reward
_STAY, _SWITCH, _FIRST = range(3)


class Plan(NamedTuple):
    """What the policy knows of each arm. W(x; rate) is the cost of playing on from x against a sure rate."""

    indices: Array  # [K, stay or switch or first, n]
    ranks: Array  # the same, as whole numbers
    entries: Entry  # each field [K, stay or switch or first]
    rates: Array  # [K, G], rising from an arm's least index to its largest
    lowest: Array  # [K, n]: W at the first rate
    slopes: Array  # [K, n, G - 1]: of W between rates
    discount: Array
    margins: Array  # [2]


def make_plan(
    bandit: Bandit,
    risk: RiskMeasure,
    indices: Sequence[Indices] | None = None,
    margins: tuple[float, float] = MARGINS,
) -> Plan:
    """The plan for a bandit, from its retirement indices if those are known."""
    check_bandit(bandit)
    check_indexable(bandit, "the lookahead policy")
    check_risk(risk)
    indices = bandit_indices(bandit, risk) if indices is None else indices
    check_indices(bandit, indices)
    plan, converged = _plan(bandit, risk, list(indices), margins)
    raise_if_failed(converged, "the lookahead policy", plan.rates.dtype)
    return plan


@solver()
def _plan(bandit: Bandit, risk: RiskMeasure, indices: list[Indices], margins: tuple) -> tuple[Plan, Array]:
    discount, leaving, size = bandit.discount, bandit.leaving_costs, max(bandit.sizes)
    count = min(size, _RATES)
    # W bends where a state stops being worth playing, and is linear beyond the least and largest index.
    places = [jnp.linspace(0, arm.size - 1, count).round().astype(int) for arm in bandit.arms]
    rates = jnp.stack([jnp.sort(each.stay)[at] for each, at in zip(indices, places, strict=True)])

    def worth(chain: Chain, rates: Array, leaving: Array) -> tuple[Array, Array]:
        levels = leaving - rates[None] / (1 - discount)
        values, converged = stop_against(chain, levels)
        return jnp.pad(values - levels, [(0, size - chain.size), (0, 0)]), converged

    chains = [Chain.of(arm, discount, risk) for arm in bandit.arms]
    worths, converged = map(jnp.stack, zip(*map_chains(worth, chains, rates, leaving), strict=True))
    widths = jnp.diff(rates)[:, None]
    slopes = jnp.clip(jnp.diff(worths) / jnp.where(widths > 0, widths, 1), 1, 1 / (1 - discount))

    first = bandit.switching_costs if bandit.setup_costs is None else bandit.setup_costs
    # A cost of leaving is a deposit on entry that earns interest while the arm is played.
    deposit = delay_factor(discount, bandit.delays) * leaving
    fees = jnp.stack([jnp.zeros_like(deposit), bandit.switching_costs + deposit, first + deposit], axis=1)
    entries = Entry.of(fees, jnp.where(jnp.arange(3)[None] == _STAY, 0, bandit.delays[:, None]), discount)
    tables = stack_indices(indices), index_ranks(indices), entries, rates, worths[..., 0], slopes
    return Plan(*tables, discount, jnp.stack(margins)), converged.all()


def choose(plan: Plan, states: Array, last: Array, entered: Array) -> Array:
    """The arm to play, from each arm's state, the arm last played (K at first) and those entered so far."""
    arms = jnp.arange(len(states), dtype=jnp.int32)
    if len(arms) == 1:
        return arms[0]
    kinds = jnp.where(entered, _SWITCH, _FIRST)
    indices, ranks = plan.indices[arms, kinds, states], plan.ranks[arms, kinds, states]
    queue = _best_first(ranks, min(len(arms), _QUEUE))
    rivals = _best_first(jnp.where(arms == last, -1, ranks), 2)
    rivals = jnp.where(rivals == last, rivals[0], rivals)
    here = jnp.minimum(last, len(arms) - 1).astype(jnp.int32)

    def gain(arm: Array, kind: Array, rate: Array) -> Array:
        """What entering an arm and playing it until it is best to stop adds to a sure rate, in all."""
        rates, state = plan.rates[arm], states[arm]
        within = (plan.slopes[arm, state] * jnp.clip(rate - rates[:-1], 0, jnp.diff(rates))).sum()
        beyond = jnp.minimum(rate - rates[0], 0) / (1 - plan.discount) + jnp.maximum(rate - rates[-1], 0)
        entry = Entry(*(field[arm, kind] for field in plan.entries))
        return -entry.excess(plan.lowest[arm, state] + within + beyond, rate)

    def sequence(first: Array, kind: Array, left_out: Array) -> Array:
        """The worth of playing `first`, then the queue."""

        def put_in_front(rate: Array, arm: Array) -> tuple[Array, None]:
            extra = jnp.maximum(gain(arm, kinds[arm], rate), 0)
            return rate + (1 - plan.discount) * jnp.where((arm == first) | (arm == left_out), 0, extra), None

        end = plan.indices.min() if len(queue) == len(arms) else indices[queue[-1]]
        rate = lax.scan(put_in_front, end, queue, reverse=True)[0]
        return rate + (1 - plan.discount) * gain(first, kind, rate)

    def gain_exceeds(margin: Array, arm: Array, other: Array, rate: Array) -> Array:
        """Whether `arm` beats the rate by so many fees for a later switch between it and `other`."""
        pair = jnp.stack([arm, other])
        fee = jnp.maximum(plan.entries.fee[pair, _SWITCH] + plan.entries.wait[pair, _SWITCH] * rate, 0).mean()
        return (fee == 0) | (gain(arm, kinds[arm], rate) > margin * fee)

    firsts = jnp.concatenate([here[None], rivals, rivals])
    left_out = jnp.stack([here, -1, -1, here, here])
    worths = jax.vmap(sequence)(firsts, kinds[firsts].at[0].set(_STAY), left_out)
    staying, returning, for_good = worths[0], worths[1:3], worths[3:]

    clear, beyond_doubt = plan.margins
    best_is_clear = gain_exceeds(clear, rivals[0], rivals[1], indices[rivals[1]])
    pick = jnp.where(best_is_clear | (returning[0] >= returning[1]), 0, 1)
    stay = plan.indices[here, _STAY, states[here]]
    leave = (ranks[rivals[0]] > plan.ranks[here, _STAY, states[here]]) & (
        (for_good.max() > staying)
        | (gain_exceeds(clear, rivals[0], here, stay) & (returning[pick] > staying))
        | gain_exceeds(beyond_doubt, rivals[0], here, stay)
    )
    return jnp.where(leave | (last == len(arms)), rivals[pick], here)


def _best_first(ranks: Array, count: int) -> Array:
    """The arms of the largest ranks. Of two that tie, the first comes first."""
    arms = []
    for _ in range(count):
        arms.append(jnp.argmax(ranks).astype(jnp.int32))
        ranks = jnp.where(jnp.arange(len(ranks)) == arms[-1], -2, ranks)
    return jnp.stack(arms)


def lookahead_policy(bandit: Bandit, risk: RiskMeasure, indices: Sequence[Indices] | None = None) -> Array:
    """The table of the policy to use under fees. `jb.policies.MarkovLookahead` needs no table.

    It stays wherever the retirement indices do. Where they switch for a gain that is small beside the fees,
    it compares sequences of arms, and may stay or enter the second best. Without penalties it follows them.

    Args:
        bandit: one small enough for `solve`, with no horizon and no fees that depend on the pair of arms.
        risk: the measure applied at every step.
        indices: the bandit's retirement indices under `risk`, if they are already known.

    Returns:
        Arm numbers of shape `bandit.table_shape`, for `evaluate` and `assess`.
    """
    check_problem(bandit, risk)
    return table_of(bandit, make_plan(bandit, risk, indices))


@solver()
def table_of(bandit: Bandit, plan: Plan) -> Array:
    """The plan's choice in every joint state."""
    arms = jnp.arange(len(bandit.arms))
    shape = len(arms) + 1, bandit.entry_sets, *bandit.sizes

    def at(place: Array) -> Array:
        last, entry_set, *states = jnp.unravel_index(place, shape)
        return choose(plan, jnp.stack(states), last, (entry_set >> arms & 1 == 1) | (arms == last))

    count = shape[0] * shape[1] * bandit.joint_states
    size = min(count, 1024)
    places = jnp.minimum(jnp.arange(count + -count % size), count - 1)  # a remainder would compile twice
    table = lax.map(at, places, batch_size=size)[:count]
    return to_public(bandit, table.reshape(*shape[:2], -1))
