"""The obvious JAX programs, for comparison: `vmap` over `scan`, with `jax.random`."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import rel_entr


def _unpulled_first(score):
    def scores(wins, pulls, t, key):
        return jnp.where(pulls == 0, jnp.inf, score(wins, jnp.maximum(pulls, 1), jnp.log(jnp.maximum(t, 1))))

    return scores


def _kl_bound(wins, pulls, log_t):
    def halve(_, bounds):
        low, high = bounds
        q = (low + high) / 2
        inside = pulls * (rel_entr(mean, q) + rel_entr(1 - mean, 1 - q)) <= log_t
        return jnp.where(inside, q, low), jnp.where(inside, high, q)

    mean = wins / pulls
    return lax.fori_loop(0, 16, halve, (mean, jnp.ones_like(mean)))[0]


def _epsilon_greedy(wins, pulls, t, key):
    return jnp.where(jax.random.uniform(key) < 0.1, 0, SCORES["EmpiricalMeans"](wins, pulls, t, key))


#: JAX has no Beta quantile, so Bayes-UCB has no plain form.
SCORES = {
    "EmpiricalMeans": _unpulled_first(lambda wins, pulls, log_t: wins / pulls),
    "EmpiricalSum": _unpulled_first(lambda wins, pulls, log_t: 2 * wins - pulls),
    "EpsilonGreedy": _epsilon_greedy,
    "UCB1": _unpulled_first(lambda wins, pulls, log_t: wins / pulls + jnp.sqrt(2 * log_t / pulls)),
    "KLUCB": _unpulled_first(_kl_bound),
    "Thompson": lambda wins, pulls, t, key: jax.random.beta(key, 1 + wins, 1 + pulls - wins),
}


@functools.partial(jax.jit, static_argnames=("name", "horizon", "repetitions"))
def final_budgets(name, p, budget, seed, *, horizon, repetitions):
    def play(key, state, t):
        wins, pulls, budget = state
        for_score, for_ties, for_reward = jax.random.split(jax.random.fold_in(key, t), 3)
        scores = SCORES[name](wins, pulls, t, for_score)
        arm = jnp.argmax(jnp.where(scores == scores.max(), jax.random.uniform(for_ties, p.shape), -1))
        won, alive = jax.random.bernoulli(for_reward, p[arm]), budget > 0
        pulled = jax.nn.one_hot(arm, len(p)) * alive
        return (wins + pulled * won, pulls + pulled, budget + alive * (2 * won - 1)), None

    def episode(key):
        start = jnp.zeros_like(p), jnp.zeros_like(p), budget
        return lax.scan(functools.partial(play, key), start, jnp.arange(horizon))[0][2]

    return jax.vmap(episode)(jax.random.split(jax.random.key(seed), repetitions))


@functools.partial(jax.jit, static_argnames=("horizon", "repetitions"))
def boltzmann_gradient(temperature, p, seed, *, horizon, repetitions):
    """REINFORCE for the regret of a Boltzmann policy, with the batch's mean as its baseline."""

    def episode(temperature, key):
        def play(state, t):
            wins, pulls = state
            for_arm, for_reward = jax.random.split(jax.random.fold_in(key, t))
            logits = wins / jnp.maximum(pulls, 1) / temperature
            logits = jnp.where((pulls == 0).any(), jnp.where(pulls == 0, 0, -1e9), logits)
            arm = jax.random.categorical(for_arm, logits)
            pulled = jax.nn.one_hot(arm, len(p))
            after = wins + pulled * jax.random.bernoulli(for_reward, p[arm]), pulls + pulled
            return after, (p.max() - p[arm], jax.nn.log_softmax(logits)[arm])

        regret, log_chance = lax.scan(play, (jnp.zeros_like(p), jnp.zeros_like(p)), jnp.arange(horizon))[1]
        return regret.sum(), log_chance.sum()

    def surrogate(temperature):
        keys = jax.random.split(jax.random.key(seed), repetitions)
        regret, log_chance = jax.vmap(episode, (None, 0))(temperature, keys)
        return ((regret - regret.mean()) * log_chance).mean()

    return jax.grad(surrogate)(temperature)


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, None, None))
def optimal_values(instance, discount, kappa):
    """Value iteration under mean-semideviation, to 1e-9; shape [last arm, each arm's state...]."""
    transitions, costs, fees = instance
    arms, states = transitions.shape[:2]
    switching = jnp.where(jnp.arange(arms + 1)[:, None] == jnp.arange(arms), 0, fees)

    def play(arm, values):
        outcomes = costs[arm] + discount * jnp.moveaxis(values[arm], arm, -1)[..., None, :]
        mean = (transitions[arm] * outcomes).sum(axis=-1)
        excess = (transitions[arm] * jnp.maximum(outcomes - mean[..., None], 0)).sum(axis=-1)
        return jnp.moveaxis(mean + kappa * excess, -1, arm)

    def sweep(carry):
        q = jnp.stack([play(arm, carry[0]) for arm in range(arms)])
        values = (switching.reshape(arms + 1, arms, *[1] * arms) + q).min(axis=1)
        return values, jnp.abs(values - carry[0]).max()

    start = jnp.zeros((arms + 1, *[states] * arms)), jnp.inf
    return lax.while_loop(lambda carry: carry[1] * discount > 1e-9 * (1 - discount), sweep, start)[0]
