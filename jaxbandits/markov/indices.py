"""Indices of arms. An index is a reward for each step, and the largest is played."""

import functools
from typing import Any, Literal, NamedTuple, get_args

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandits.core.precision import precise
from jaxbandits.core.tracing import is_traced
from jaxbandits.markov import ratios
from jaxbandits.markov.arm import Arm, check_arm
from jaxbandits.markov.chains import Chain, map_chains
from jaxbandits.markov.entry import solver
from jaxbandits.markov.fixed_points import raise_if_failed, unless_failed
from jaxbandits.markov.gittins import gittins
from jaxbandits.markov.linear import MOST_FACTORISED, can_factorise
from jaxbandits.markov.model import DISCOUNT, Bandit, check_bandit, check_indexable, check_risk
from jaxbandits.markov.retirement import neutral_form, retirement_rates
from jaxbandits.markov.stopping import Entry, delay_factor
from jaxbandits.risk import Expectation, RiskMeasure
from jaxbandits.runtime.machine import TooLargeError, check_memory

Method = Literal["retirement", "rasi", "rasi_nested"]
MOST_WORK = 10**10  # states times moves, for indices that are found root by root
_NEUTRAL = Expectation()


class Indices(NamedTuple):
    """One arm's indices, as rewards for each step.

    Attributes:
        stay: [n], for the arm just played.
        switch: [n], for any other arm.
        first: [n], for an arm never entered; `switch` unless there is a set-up cost.
        converged: if not, the indices are NaN. Outside a transformation that raises `ConvergenceError`.
    """

    stay: Array
    switch: Array
    first: Array
    converged: Array


def gittins_indices(arm: Arm, discount: ArrayLike) -> Array:
    """Each state's Gittins index: no risk aversion and no fees.

    Args:
        arm: an arm of n states.
        discount: the weight of the next step, in [0, 1).

    Returns:
        [n], rewards for each step. Inside a transformation, NaN if they could not be found.
    """
    check_arm(arm)
    _check_size(arm, _NEUTRAL, "retirement")
    indices, converged = _gittins(arm, precise(DISCOUNT, "discount", discount))
    raise_if_failed(converged, "the Gittins index", indices.dtype)
    return indices


@solver()
def _gittins(arm: Arm, discount: Array) -> tuple[Array, Array]:
    chain = Chain.of(arm, discount, _NEUTRAL)
    if can_factorise(chain):
        indices = gittins(*neutral_form(chain))
        converged = jnp.isfinite(indices).all() & (discount < 1)
    else:
        (indices,), converged = retirement_rates(chain, Entry.of(jnp.zeros(1), jnp.zeros(1, int), discount))
    return unless_failed(converged, indices), converged


def retirement_indices(
    arm: Arm,
    discount: ArrayLike,
    risk: RiskMeasure = _NEUTRAL,
    switching_cost: ArrayLike = 0.0,
    *,
    setup_cost: ArrayLike | None = None,
    leaving_cost: ArrayLike = 0.0,
    delay: ArrayLike = 0,
) -> Indices:
    """The sure reward rate at which playing the arm ties with retiring. The index to prefer under risk.

    With W(x; rate) = risk(c + rate + discount min(W(y; rate), 0)), it is the rate at which the entry
    fee plus W is 0.

    Args:
        arm: an arm of n states.
        discount: the weight of the next step, in [0, 1).
        risk: the measure applied at every step.
        switching_cost: paid on entering the arm.
        setup_cost: paid in place of that the first time.
        leaving_cost: paid on leaving it.
        delay: whole steps, free of cost, between entering it and its first move.

    Returns:
        `Indices` of shape [n].
    """
    check_arm(arm)
    bandit = Bandit(
        [arm], discount, switching_cost, setup_costs=setup_cost, leaving_costs=leaving_cost, delays=delay
    )
    return bandit_indices(bandit, risk)[0]


def rasi(
    arm: Arm,
    discount: ArrayLike,
    risk: RiskMeasure = _NEUTRAL,
    switching_cost: ArrayLike = 0.0,
    *,
    search: Literal["all", "nested"] = "all",
    setup_cost: ArrayLike | None = None,
    leaving_cost: ArrayLike = 0.0,
) -> Indices:
    """The talk's risk-averse switching indices; `stay` alone is its risk-averse index, the RAI.

    An index is the largest ratio of the risk of the costs to the risk of a cost of -1 a step, over sets
    of states in which play goes on. Definition 4 ranges over all stopping times, so this is a lower bound.

    Args:
        arm: an arm of n states.
        discount: the weight of the next step, in [0, 1).
        risk: the measure applied at every step.
        switching_cost: paid on entering the arm.
        search: "all" sets, for up to 16 states, or a "nested" sequence of them, for up to 2000.
        setup_cost: paid in place of the switching cost the first time.
        leaving_cost: paid on leaving the arm.

    Returns:
        `Indices` of shape [n].
    """
    check_arm(arm)
    if search not in ("all", "nested"):
        raise ValueError(f"search must be 'all' or 'nested', got {search!r}")
    bandit = Bandit([arm], discount, switching_cost, setup_costs=setup_cost, leaving_costs=leaving_cost)
    return bandit_indices(bandit, risk, "rasi" if search == "all" else "rasi_nested")[0]


def bandit_indices(
    bandit: Bandit, risk: RiskMeasure = _NEUTRAL, method: Method = "retirement"
) -> list[Indices]:
    """The indices of each arm, under the bandit's discount and penalties.

    Args:
        bandit: a bandit with no horizon, and no fees that depend on the pair of arms.
        risk: the measure applied at every step.
        method: "retirement" as in `retirement_indices`, or "rasi" or "rasi_nested" as in `rasi`.

    Returns:
        `Indices` for each arm, in the bandit's order.
    """
    if method not in get_args(Method):
        raise ValueError(f"method must be one of {', '.join(get_args(Method))}, got {method!r}")
    check_bandit(bandit)
    check_indexable(bandit, "indices")
    check_risk(risk)
    for arm in bandit.arms:
        _check_size(arm, risk, method)
    if method != "retirement" and not is_traced(bandit.delays) and np.any(np.asarray(bandit.delays)):
        raise ValueError("RASI is not defined with delays; use the retirement index")
    indices = _all_arms(bandit, risk, method)
    for name, each in zip(bandit.arm_names or range(len(indices)), indices, strict=True):
        raise_if_failed(each.converged, f"the {method} index of arm {name!r}", each.stay.dtype)
    return indices


def _check_size(arm: Arm, risk: RiskMeasure, method: Method) -> None:
    size, which = arm.size, "an arm" if arm.name is None else f"arm {arm.name!r}"
    if method == "rasi" and size > ratios.MOST_STATES:
        raise ValueError(
            f"a search of all sets takes up to {ratios.MOST_STATES} states, got {size}; "
            "use search='nested' (method 'rasi_nested'), or the retirement index"
        )
    if method == "rasi_nested" and size > ratios.MOST_NESTED:
        raise ValueError(
            f"a search of nested sets takes up to {ratios.MOST_NESTED} states, got {size}; "
            "use the retirement index"
        )
    neutral = type(risk) is Expectation
    if neutral and size <= MOST_FACTORISED:
        return
    if neutral and arm.prepare().groups()[0][1] is None:
        check_memory(64 * size**2, f"finding the indices of {which} with {size:,} dense states")
    elif size**3 > MOST_WORK and size * arm.num_moves > MOST_WORK:
        raise TooLargeError(
            f"indices take arms whose states times moves are at most {MOST_WORK:.0e}, and {which} has "
            f"{size:,} states and {arm.num_moves:,} moves"
        )


@solver("method")
def _all_arms(bandit: Bandit, risk: RiskMeasure, method: Method) -> list[Indices]:
    chains = [Chain.of(arm, bandit.discount, risk) for arm in bandit.arms]
    penalties = bandit.switching_costs, bandit.setup_costs, bandit.leaving_costs, bandit.delays
    return map_chains(functools.partial(_one_arm, method=method), chains, *penalties)


def _one_arm(
    chain: Chain, switching: Array, setup: Any, leaving: Array, delay: Array, method: Method
) -> Indices:
    # A cost of leaving is a deposit on entry that earns interest while the arm is played.
    chain = chain.shifted(-(1 - chain.discount) * leaving)
    entering = jnp.stack([switching] if setup is None else [switching, setup])
    fees = jnp.append(0, entering + delay_factor(chain.discount, delay) * leaving)
    if method == "retirement":
        delays = jnp.where(jnp.arange(len(fees)) > 0, delay, 0)
        table, converged = retirement_rates(chain, Entry.of(fees, delays, chain.discount))
        # Entering for free is staying, so the two must tie exactly.
        free = ((fees == 0) & (delays == 0))[:, None]
        table = jnp.where(free, lax.stop_gradient(table[:1]) + (table - lax.stop_gradient(table)), table)
    else:
        search = ratios.over_all_sets if method == "rasi" else ratios.over_nested_sets
        table, converged = search(chain, fees)
        converged &= delay == 0
    table = unless_failed(converged, table)
    return Indices(table[0], table[1], table[-1], converged)
