"""The risk-averse index and switching index of the talk, as we read its Definitions 3 and 4."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.markov.batching import map_problems
from jaxbandits.markov.chains import Chain, value_within

MOST_STATES = 16  # for a search of all sets


def _ratios(chain: Chain, going_on: Array, fees: Array) -> tuple[Array, Array]:
    """(fee + N) / D for one set, shape [fees, n]."""
    both = jnp.stack([chain.costs, -jnp.ones_like(chain.costs)])
    (cost, time), converged = jax.vmap(lambda costs: value_within(chain._replace(costs=costs), going_on))(
        both
    )
    return (fees[:, None] + cost[None]) / time[None], converged.all()


def over_all_sets(chain: Chain, fees: Array) -> tuple[Array, Array]:
    """The largest ratio over every set of states in which to go on."""
    size = len(chain.costs)
    ratios, converged = map_problems(
        lambda bits: _ratios(chain, (bits >> jnp.arange(size)) & 1 == 1, fees), 2**size, chain.costs.size
    )
    return ratios.max(axis=0), converged.all()


def over_nested_sets(chain: Chain, fees: Array) -> tuple[Array, Array]:
    """The same over the sets that grow by the state of largest ratio. `fees[0]` must be 0."""
    size = len(chain.costs)

    @jax.checkpoint
    def grow(going_on: Array, _: None) -> tuple[Array, tuple[Array, ...]]:
        ratios, converged = _ratios(chain, going_on, fees)
        taken = ~going_on & (jnp.arange(size) == jnp.argmax(jnp.where(going_on, -jnp.inf, ratios[0])))
        return going_on | taken, (ratios, taken, converged)

    _, (ratios, taken, converged) = lax.scan(grow, jnp.zeros(size, bool), length=size + 1)
    stay = jnp.where(taken, ratios[:, 0], 0).sum(axis=0)
    return jnp.minimum(stay[None], ratios.max(axis=0)).at[0].set(stay), converged.all()
