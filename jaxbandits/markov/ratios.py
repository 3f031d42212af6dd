"""The risk-averse index and switching index of the talk, as we read its Definitions 3 and 4."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.markov.batching import map_problems
from jaxbandits.markov.chains import Chain
from jaxbandits.markov.stopping import value_within

MOST_STATES = 16  # for a search of all sets
MOST_NESTED = 2000


def _ratios(chain: Chain, going_on: Array, fees: Array) -> tuple[Array, Array]:
    """(fee + N) / D for one set, shape [fees, n]."""

    def solve(timing: Array) -> tuple[Array, Array]:
        return value_within(chain.with_costs(lambda costs: jnp.where(timing, -1, costs)), going_on)

    (cost, time), converged = jax.vmap(solve)(jnp.array([False, True]))
    return (fees[:, None] + cost[None]) / time[None], converged.all()


def over_all_sets(chain: Chain, fees: Array) -> tuple[Array, Array]:
    """The largest ratio over every set of states in which to go on."""
    size = chain.size
    ratios, converged = map_problems(
        lambda bits: _ratios(chain, (bits >> jnp.arange(size)) & 1 == 1, fees), 2**size, chain.num_moves
    )
    return ratios.max(axis=0), converged.all()


def over_nested_sets(chain: Chain, fees: Array) -> tuple[Array, Array]:
    """The same over the sets that grow by the state of largest ratio. `fees[0]` must be 0."""
    size = chain.size

    @jax.checkpoint
    def grow(going_on: Array, _: None) -> tuple[Array, tuple[Array, ...]]:
        ratios, converged = _ratios(chain, going_on, fees)
        taken = ~going_on & (jnp.arange(size) == jnp.argmax(jnp.where(going_on, -jnp.inf, ratios[0])))
        return going_on | taken, (ratios, taken, converged)

    _, (ratios, taken, converged) = lax.scan(grow, jnp.zeros(size, bool), length=size + 1)
    stay = jnp.where(taken, ratios[:, 0], 0).sum(axis=0)
    return jnp.minimum(stay[None], ratios.max(axis=0)).at[0].set(stay), converged.all()
