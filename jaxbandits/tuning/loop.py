"""`tune`: an optax loop over an objective's gradients."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxbandits.analysis.simulation import compare
from jaxbandits.engine.driver import plan
from jaxbandits.engine.setup import key_from_seed
from jaxbandits.envs import Environment
from jaxbandits.intervals import mean_of
from jaxbandits.policies import BasePolicy
from jaxbandits.progress import progress_bar
from jaxbandits.provenance import describe, versions
from jaxbandits.tuning.fields import Fields, Values, leaves_by_name, shrinkage, with_values
from jaxbandits.tuning.losses import Goal
from jaxbandits.tuning.objective import Estimator, Objective, Slope
from jaxbandits.tuning.tuned import History, Tuned
from jaxbandits.validation import Range, check_count
from jaxbandits.workers import Workers

_EPISODES_A_TASK = 2048  # on a CPU; fixed, so that the number of cores changes no result


def tune(
    env: Environment | Sequence[Environment],
    policy: BasePolicy,
    *,
    horizon: int | Sequence[int],
    objective: Goal = "regret",
    fields: str | Iterable[str] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 100,
    repetitions: int = 4096,
    evaluation_repetitions: int = 20_000,
    estimator: Estimator = "auto",
    smoothing: float = 0.2,
    seed: int = 0,
    progress: bool = True,
) -> Tuned:
    """Lower a policy's loss by stochastic gradient descent. `Objective` explains the loss and estimators.

    Args:
        env, horizon: a problem, or lists of problems whose mean loss is to be lowered.
        fields: names such as "alpha" or "policy.alpha"; by default, every real-valued field.
        optimizer: it moves unbounded coordinates, such as a positive field's logarithm, so every field
            stays in its range. By default, Adam with a rate that decays from 0.1.
        repetitions: fresh episodes of each problem at each step.
        evaluation_repetitions: episodes of each problem for the scores before and after. They are those
            of `simulate(seed=seed)`, which no step has seen.
    """
    steps = check_count("steps", steps, high=10**7)
    repetitions = check_count("repetitions", repetitions, low=2)
    problems = _problems(env, horizon)
    sizes = {"repetitions": check_count("evaluation_repetitions", evaluation_repetitions), "seed": seed}
    for each, rounds in problems:
        plan(each, policy, horizon=rounds, **sizes)
    chosen, key = Fields.of(policy, fields), key_from_seed(seed)
    tasks = -(-repetitions // _EPISODES_A_TASK) if jax.default_backend() == "cpu" else 1
    options: dict[str, Any] = {"objective": objective, "estimator": estimator, "smoothing": smoothing}
    objectives = [
        Objective(each, horizon=rounds, repetitions=-(-repetitions // tasks), **options)
        for each, rounds in problems
    ]

    free = chosen.inside(chosen.free(policy))
    start = chosen.put(policy, free)
    descent = _Descent(
        optimizer or _default_optimizer(steps, shrinkage(free)), chosen, start, objectives * tasks
    )
    state, losses, visited = descent.optimizer.init(free), [], []
    with progress_bar(steps, "steps", show=progress) as report, Workers(report) as pool:
        for step in range(steps):
            keys = _keys(key, step, len(descent.objectives))
            slopes = list(pool.map(functools.partial(descent.slope, free), descent.objectives, keys))
            loss, gradient = jax.tree.map(lambda *xs: np.mean(xs, axis=0), *[slope[:2] for slope in slopes])
            values = jax.device_get(chosen.values(free))
            _check_finite(policy, step, values, loss, gradient)
            losses.append(loss)
            visited.append(values)
            free, state = descent.update(free, state, loss, gradient, keys)
            report(1)

    tuned = with_values(policy, jax.tree.map(lambda value: value.astype(float), chosen.values(free)))
    before, after = _scores(objectives, {"before": policy, "after": tuned}, sizes, progress)
    history = History(np.array(losses), {name: np.stack([v[name] for v in visited]) for name in free})
    settings: dict[str, Any] = {
        "problems": problems,
        "policy": policy,
        "steps": steps,
        "repetitions": repetitions,
    }
    settings |= {"start": {name: leaf for name, leaf in leaves_by_name(policy).items() if name in free}}
    settings |= options | {"estimator": slopes[0].estimator, "loss": objectives[0].loss.label}
    settings |= {"evaluation": sizes, "backend": jax.default_backend(), "versions": versions()}
    scores = map(mean_of, (before, after, after - before))
    return Tuned(tuned, jax.device_get(chosen.values(free)), history, *scores, describe(settings))  # type: ignore[call-arg,arg-type]


def _scores(
    objectives: list[Objective], policies: dict[str, BasePolicy], sizes: dict[str, int], progress: bool
) -> np.ndarray:
    """Shape [policies, R]: each episode's part in the mean loss over the problems."""
    parts, several = np.zeros((len(policies), sizes["repetitions"])), len(objectives) > 1
    with progress_bar(len(objectives), "problems scored", show=progress and several) as report:
        for each in objectives:
            results = compare(
                each.env, policies, horizon=int(each.horizon), progress=progress and not several, **sizes
            )
            parts += [each.loss.parts_of(result) for result in results.values()]
            report(1)
    return parts / len(objectives)


def _problems(env: Any, horizon: Any) -> list[tuple[Environment, int]]:
    envs = list(env) if isinstance(env, Sequence) else [env]
    horizons = np.atleast_1d(Range(1, whole=True, ndim=(0, 1)).check("horizon", horizon))
    if not envs or (len(envs) != len(horizons) and 1 not in (len(envs), len(horizons))):
        raise ValueError(f"got {len(envs)} environments for {len(horizons)} horizons")
    return [
        (envs[i % len(envs)], int(horizons[i % len(horizons)])) for i in range(max(len(envs), len(horizons)))
    ]


@functools.lru_cache(maxsize=32)  # the same object each time, so that its update compiles once
def _default_optimizer(steps: int, scale: float) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(0.1 * scale, steps), b1=0.8, b2=0.95, eps=1e-12)


@functools.partial(jax.jit, static_argnums=2)
def _keys(key: Array, step: int, count: int) -> list[Array]:
    return list(jax.random.split(jax.random.fold_in(key, step), count))


class _Descent(eqx.Module):
    optimizer: optax.GradientTransformation
    fields: Fields
    policy: BasePolicy
    objectives: list[Objective]

    def slope(self, free: Values, objective: Objective, key: Array) -> Slope:
        return jax.device_get(objective.estimate(self.policy, self.fields, free, key))

    @eqx.filter_jit
    def update(
        self, free: Values, state: Any, loss: Any, gradient: Values, keys: list[Array]
    ) -> tuple[Values, Any]:
        def loss_at(free: Values) -> Array:
            policy = self.fields.put(self.policy, self.fields.inside(free))
            return jnp.stack(
                [each(policy, key) for each, key in zip(self.objectives, keys, strict=True)]
            ).mean()

        # Only optimisers that ask for them, such as line searches, use the loss and its function.
        updates, state = optax.with_extra_args_support(self.optimizer).update(
            gradient, state, free, value=loss, grad=gradient, value_fn=loss_at
        )
        return self.fields.inside(optax.apply_updates(free, updates)), state


def _check_finite(policy: BasePolicy, step: int, values: Values, loss: Any, gradient: Values) -> None:
    broken = [f"gradient in {name}" for name, slope in gradient.items() if not np.isfinite(slope).all()]
    if broken or not np.isfinite(loss):
        what = broken[0] if np.isfinite(loss) else "loss, or a score,"
        at = ", ".join(f"{name} = {value:g}" for name, value in values.items() if not value.ndim)
        raise ValueError(f"the {what} of {type(policy).__name__} is not finite at step {step + 1} ({at})")
