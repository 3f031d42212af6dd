"""Indices of arms. An index is a reward for each step, and the largest is played."""

import functools
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.tracing import is_traced
from jaxbandits.markov import ratios
from jaxbandits.markov.chains import Chain
from jaxbandits.markov.fixed_points import raise_if_failed, unless_failed
from jaxbandits.markov.gittins import gittins
from jaxbandits.markov.model import DISCOUNT, Arm, Bandit, check_risk
from jaxbandits.markov.retirement import Entry, delay_factor, retirement_rates
from jaxbandits.risk import Expectation, RiskMeasure

Method = Literal["retirement", "rasi", "rasi_nested"]
_NEUTRAL = Expectation()


class Indices(NamedTuple):
    """One arm's indices, each of shape [n]."""

    stay: Array  #: for the arm just played
    switch: Array  #: for any other arm
    first: Array  #: for an arm never entered; `switch` unless there is a set-up cost
    converged: Array  #: if not, the indices are NaN. Outside a transformation that raises instead


def gittins_indices(arm: Arm, discount: ArrayLike) -> Array:
    """Each state's Gittins index: no risk aversion and no fees. O(n^3) for n states."""
    return _gittins(arm, DISCOUNT.check("discount", discount))


@jax.jit
def _gittins(arm: Arm, discount: Array) -> Array:
    rewards = -arm.costs if arm.costs.ndim == 1 else -(arm.transitions * arm.costs).sum(axis=1)
    return gittins(arm.transitions, rewards, discount.astype(rewards.dtype))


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
    fee plus W is 0. The penalties are those of `Bandit`.
    """
    penalties = {"setup_costs": setup_cost, "leaving_costs": leaving_cost, "delays": delay}
    return bandit_indices(Bandit([arm], discount, switching_cost, **penalties), risk)[0]  # type: ignore[arg-type]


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
    of states in which play goes on: all sets (up to 16 states), or a nested sequence of them.
    """
    if search not in ("all", "nested"):
        raise ValueError(f"search must be 'all' or 'nested', got {search!r}")
    bandit = Bandit([arm], discount, switching_cost, setup_costs=setup_cost, leaving_costs=leaving_cost)
    return bandit_indices(bandit, risk, "rasi" if search == "all" else "rasi_nested")[0]


def bandit_indices(
    bandit: Bandit, risk: RiskMeasure = _NEUTRAL, method: Method = "retirement"
) -> list[Indices]:
    """The indices of each arm, under the bandit's discount and penalties."""
    if method not in get_args(Method):
        raise ValueError(f"method must be one of {', '.join(get_args(Method))}, got {method!r}")
    bandit.validate()
    check_risk(risk)
    if method == "rasi" and max(bandit.sizes) > ratios.MOST_STATES:
        raise ValueError(
            f"a search of all sets takes up to {ratios.MOST_STATES} states, got {max(bandit.sizes)}; "
            "use search='nested' (method 'rasi_nested'), or the retirement index"
        )
    delayed = bandit.delays.any() if is_traced(bandit.delays) else np.any(np.asarray(bandit.delays))
    if method != "retirement" and not is_traced(delayed) and delayed:
        raise ValueError("RASI is not defined with delays; use the retirement index")
    indices = _all_arms(bandit, risk, method)
    raise_if_failed([each.converged for each in indices], f"the {method} index", indices[0].stay.dtype)
    return indices


@functools.partial(jax.jit, static_argnums=2)
def _all_arms(bandit: Bandit, risk: RiskMeasure, method: Method) -> list[Indices]:
    found: dict[int, Indices] = {}
    for size in set(bandit.sizes):  # arms of one size share a program
        numbers = [number for number, arm in enumerate(bandit.arms) if arm.size == size]
        chains = [Chain.of(bandit.arms[number], bandit.discount, risk) for number in numbers]
        penalties = bandit.switching_costs, bandit.setup_costs, bandit.leaving_costs, bandit.delays
        stacked = jax.vmap(functools.partial(_one_arm, method=method))(
            jax.tree.map(lambda *leaves: jnp.stack(leaves), *chains),
            *jax.tree.map(lambda values: values[np.array(numbers)], penalties),  # noqa: B023
        )
        found |= {number: Indices(*(field[i] for field in stacked)) for i, number in enumerate(numbers)}
    return [found[number] for number in range(len(bandit.arms))]


def _one_arm(
    chain: Chain, switching: Array, setup: Any, leaving: Array, delay: Array, method: Method
) -> Indices:
    dtype = chain.costs.dtype
    # A cost of leaving is a deposit on entry that earns interest while the arm is played.
    chain = chain._replace(costs=chain.costs - ((1 - chain.discount) * leaving).astype(dtype))
    entering = jnp.stack([switching] if setup is None else [switching, setup])
    fees = jnp.append(0, entering + delay_factor(chain.discount, delay) * leaving).astype(dtype)
    if method == "retirement":
        delays = jnp.where(jnp.arange(len(fees)) > 0, delay, 0)
        table, converged = retirement_rates(chain, Entry.of(fees, delays, chain.discount))
    else:
        table, converged = (ratios.over_all_sets if method == "rasi" else ratios.over_nested_sets)(
            chain, fees
        )
        converged &= delay == 0
    table = unless_failed(converged, table)
    return Indices(table[0], table[1], table[-1], converged)
