"""Policies that score each arm."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.guards import array_from, first_state, method_name, next_state
from jaxbandits.core.tracing import depends_on
from jaxbandits.envs import Environment
from jaxbandits.numerics.choice import MOST_ROWS, choose, largest, look_up, padded, with_row
from jaxbandits.numerics.folds import peak, total
from jaxbandits.numerics.hints import quotient, stored
from jaxbandits.numerics.random import BELOW_ONE
from jaxbandits.numerics.ranking import Ranking
from jaxbandits.numerics.total import Total
from jaxbandits.policies.base import Policy
from jaxbandits.policies.step import Step


class ArmStatistics(NamedTuple):
    """One arm's record, as float32 scalars, with rewards as the policy sees them. In `summarize`, shape [K].

    Attributes:
        pulls: their number, n.
        successes: the sum of the rewards, s.
        failures: n - s.
        position: the arm's number, int32.
        extra: from `IndexPolicy.init_extra` and `update_extra`.
    """

    pulls: Array
    successes: Array
    failures: Array
    position: Array
    extra: Any = ()

    @property
    def mean(self) -> Array:
        """The mean reward, and 0 before the first pull."""
        return quotient(self.successes, jnp.maximum(self.pulls, 1))

    def own(self, values: Array) -> Array:
        """This arm's entry of `values`, which is one number for all arms or has one for each."""
        return look_up(values, self.position) if jnp.ndim(values) else values


class Records(NamedTuple):
    """An index policy's state. The first three have a first axis of arms."""

    pulls: Array
    successes: Total
    extra: Any
    memory: Any
    ranking: Ranking | None = None  # of many arms, where a score changes only when its arm is pulled

    def statistics(self) -> ArmStatistics:
        return _statistics(self[:3], jnp.arange(len(self.pulls), dtype=jnp.int32))


def _statistics(record: Any, position: Array) -> ArmStatistics:
    pulls, (successes, _), extra = record
    counts = (x.astype(jnp.float32) for x in (pulls, successes, pulls - successes))
    return ArmStatistics(*counts, position, extra)  # type: ignore[call-arg]


class Proposal(NamedTuple):
    """All that a choice depends on, besides one uniform draw."""

    scores: Array  # [K]
    exploration: Array | None


class IndexPolicy(Policy):
    """Plays the arm with the largest score, breaking ties uniformly at random. A subclass gives `score`.

    >>> class Optimist(IndexPolicy):
    ...     bonus: float = 1.0
    ...
    ...     def score(self, arm, step):
    ...         return arm.mean + self.bonus / arm.pulls

    Attributes:
        unpulled_first: play every arm once before comparing scores. `score` then never sees `pulls == 0`.
        softmax: play each arm with a probability in proportion to exp(score), in place of the largest.
    """

    unpulled_first: ClassVar[bool] = True
    softmax: ClassVar[bool] = False

    @abc.abstractmethod
    def score(self, arm: ArmStatistics, step: Step) -> Array:
        """One arm's score, a scalar."""

    def index(self, arm: ArmStatistics, step: Step) -> Array:
        """The score; under `unpulled_first`, infinity for an arm not yet pulled."""
        seen = arm._replace(pulls=jnp.maximum(arm.pulls, 1)) if self.unpulled_first else arm
        score = array_from(method_name(self, "score"), self.score(seen, step)).astype(jnp.float32)
        return jnp.where(arm.pulls == 0, jnp.inf, score) if self.unpulled_first else score

    def exploration(self, step: Step) -> Array | None:
        """The probability of ignoring the scores and playing any arm."""
        return None

    def summarize(self, arms: ArmStatistics, step: Step) -> Any:
        """Anything that depends on all arms, whose fields here have shape [K]. It becomes `step.summary`."""
        return ()

    def init_extra(self) -> Any:
        """Further statistics of an arm before its first pull. They become `arm.extra`."""
        return ()

    def update_extra(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        """`arm.extra` after a pull that paid `reward`; `arm` is the record before it."""
        return arm.extra

    def init_memory(self) -> Any:
        """Statistics of the whole episode before its first round. They become `step.memory`."""
        return ()

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        """`step.memory` after `arm`, the record before the pull, paid `reward`."""
        return step.memory

    def init(self, step: Step) -> Records:
        def for_arms(leaf: Array) -> Array:
            return jnp.broadcast_to(leaf, (step.num_arms, *leaf.shape))

        records = Records(
            jnp.zeros(step.num_arms, jnp.int32),
            Total.starting_at(jnp.zeros(step.num_arms, jnp.int32 if step.terms.binary else jnp.float32)),
            jax.tree.map(for_arms, first_state(self.init_extra())),
            first_state(self.init_memory()),
        )
        if step.num_arms <= MOST_ROWS or self.softmax or not _scores_stand_still(self, records, step):
            return records
        return records._replace(ranking=Ranking.of(propose(self, records, step).scores))

    def select(self, state: Records, step: Step) -> Array:
        if state.ranking is None:
            return draw(self, propose(self, state, step), step.uniform)
        epsilon = _exploration(self, _informed(self, state, step))
        return _explore_or(state.ranking.draw, epsilon, step.num_arms, step.uniform)

    def update(self, state: Records, arm: Array, reward: Array, step: Step) -> Records:
        """The records after `arm` paid `reward`. With a negative arm, only the memory may change."""
        step, position = _informed(self, state, step), jnp.maximum(arm, 0)

        def learn(record: Any, position: Array) -> Any:
            pulls, successes, extra = record
            learnt = self.update_extra(_statistics(record, position), reward, step)
            successes = successes.add(reward.astype(successes.value.dtype), where=True)
            return pulls + 1, successes, next_state(method_name(self, "update_extra"), learnt, extra)

        def record_in(records: Any) -> ArmStatistics:
            return _statistics(jax.tree.map(lambda leaf: look_up(leaf, position), records), position)

        records, memory = (
            with_row(state[:3], arm, learn),
            self.update_memory(record_in(state[:3]), reward, step),
        )
        ranking = state.ranking and state.ranking.changed(position, self.index(record_in(records), step))
        return Records(
            *records, next_state(method_name(self, "update_memory"), memory, state.memory), ranking
        )  # type: ignore[call-arg]

    def chances(self, state: Records, step: Step) -> Array | None:
        """None where the scores are themselves drawn at random, as Thompson's are."""
        if depends_on(lambda random: propose(self, state, step._replace(random=random)), step.random):
            return None
        return chances_of(self, propose(self, state, step))


def is_plain(policy: Policy) -> bool:
    """Whether it is an index policy that chooses and counts in the usual way."""
    methods = "init", "select", "update"
    return all(getattr(type(policy), name, None) is getattr(IndexPolicy, name) for name in methods)


def check_each_arm(policy: Policy, env: Environment, *fields: str) -> None:
    """These fields are one number for all arms, or have one for each."""
    for name in fields:
        if (shape := np.shape(getattr(policy, name))) not in ((), (env.num_arms,)):
            raise ValueError(
                f"{type(policy).__name__}'s {name} has {shape[0]} values for {env.num_arms} arms"
            )


def _informed(policy: IndexPolicy, records: Records, step: Step) -> Step:
    step = step._replace(memory=records.memory)
    return step._replace(summary=policy.summarize(records.statistics(), step))


def _scores_stand_still(policy: IndexPolicy, records: Records, step: Step) -> bool:
    """Whether a score reads nothing that changes, besides its own arm's record."""
    arm = jax.tree.map(lambda leaf: leaf[0], records.statistics())

    def score(changing: Any) -> Array:
        records, fields = changing
        return policy.index(arm, _informed(policy, records, step._replace(**fields)))

    fields = {name: getattr(step, name) for name in ("round", "budget", "random", "observation", "means")}
    return not depends_on(score, (records, fields))


def _exploration(policy: IndexPolicy, step: Step) -> Array | None:
    epsilon = policy.exploration(step)
    return None if epsilon is None else array_from(method_name(policy, "exploration"), epsilon)


def propose(policy: IndexPolicy, records: Records, step: Step) -> Proposal:
    """The policy's own work for a round."""
    if type(policy).summarize is not IndexPolicy.summarize:
        # Stored, or it would be worked out again for every arm.
        step = step._replace(summary=stored(lambda: _informed(policy, records, step).summary))
    step = step._replace(memory=records.memory)

    def index(arm: ArmStatistics) -> Array:
        return policy.index(arm, step._replace(random=step.random.child(arm.position)))

    return Proposal(jax.vmap(index)(records.statistics()), _exploration(policy, step))


def _weights(policy: IndexPolicy, scores: Array, best: Array) -> Array:
    """Each arm's relative chance. Infinite scores share it among themselves."""
    tied = (scores == best).astype(jnp.float32)
    if not policy.softmax:
        return tied
    return jnp.where(jnp.isinf(best), tied, jnp.exp(jnp.where(jnp.isinf(best), 0, scores - best)))


def chances_of(policy: IndexPolicy, proposal: Proposal, arm: Array | None = None) -> Array:
    """The probability that `draw` gives each arm, or `arm` alone."""
    scores, epsilon = stored(lambda: proposal.scores), proposal.exploration
    weights = stored(lambda: _weights(policy, scores, peak(lax.stop_gradient(scores))))
    share = (
        weights if arm is None else total(jnp.where(jnp.arange(len(scores)) == arm, weights, 0))
    ) / total(weights)
    return share if epsilon is None else epsilon / len(scores) + (1 - epsilon) * share


def draw(policy: IndexPolicy, proposal: Proposal, uniform: Array) -> Array:
    """An arm. Where a score is NaN, it is out of range."""
    scores, epsilon = proposal
    rows = padded(scores)
    best = largest(rows)

    def greedy(uniform: Array) -> Array:
        if policy.softmax:
            weights = stored(lambda: _weights(policy, scores, best))
            return choose(weights, lambda weight: jnp.maximum(weight, 0), uniform)
        return choose(rows, lambda score: (score == best).astype(jnp.int32), uniform)

    return _explore_or(greedy, epsilon, len(scores), uniform)


def _explore_or(greedy: Callable[[Array], Array], epsilon: Array | None, arms: int, uniform: Array) -> Array:
    if epsilon is None:
        return greedy(uniform)
    # The draw that decides whether to explore leaves a fresh uniform in either case.
    explore = uniform < epsilon
    rest = jnp.where(explore, uniform, uniform - epsilon) / jnp.where(explore, epsilon, 1 - epsilon)
    rest = jnp.minimum(rest.astype(jnp.float32), BELOW_ONE)
    return jnp.where(explore, (rest * arms).astype(jnp.int32), greedy(rest))
