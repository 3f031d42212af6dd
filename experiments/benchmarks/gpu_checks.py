"""This backend's results against the references of the test suite. Each check raises if it fails."""

import json
from pathlib import Path

import gpu_plain
import jax
import numpy as np
from gpu_examples import P
from scipy import stats

import jaxbandits as jb

REFERENCES = Path(__file__).parents[2] / "tests/reference"
GAMBLER = json.loads((REFERENCES / "gambler.json").read_text())[0]
LEARNERS = {
    "UCB1": "ucb1",
    "Thompson": "thompson",
    "EmpiricalMeans": "empirical_means",
    "EmpiricalSum": "empirical_sum",
    "EpsilonGreedy": "epsilon_greedy",
    "KLUCB": "kl_ucb",
    "BayesUCB": "bayes_ucb",
}
RISKS = {
    "expectation": jb.risk.Expectation,
    "semideviation": jb.risk.MeanSemideviation,
    "mean_avar": jb.risk.MeanAVaR,
}


def _simulate(policy, repetitions, budget=10, horizon=5000):
    env = jb.envs.Gambler(P, budget)
    return jb.simulate(env, policy, horizon=horizon, repetitions=repetitions, progress=False)


def _agree(final_budget, expected):
    """Within four standard errors, ours and the reference's together."""
    rate, count = expected["survival"], len(final_budget)
    rate_error = np.sqrt(rate * (1 - rate) * (1 / count + 1 / expected.get("repetitions", np.inf)))
    budget_error = np.hypot(stats.sem(final_budget), expected.get("final_budget_se", 0))
    survival = (final_budget > 0).mean()
    np.testing.assert_allclose(survival, rate, rtol=0, atol=4 * rate_error)
    np.testing.assert_allclose(final_budget.mean(), expected["final_budget"], rtol=0, atol=4 * budget_error)
    return f"survival {survival:.4f}, against {rate:.4f}"


def learner(name, repetitions):
    result = _simulate(getattr(jb.policies, name)(), repetitions)
    return _agree(result.final_budget, GAMBLER["simulated"][LEARNERS[name]])


def plain_learner(name, repetitions):
    found = gpu_plain.final_budgets(name, P, 10, 0, horizon=5000, repetitions=repetitions)
    return _agree(np.asarray(found), GAMBLER["simulated"][LEARNERS[name]])


def best_arm(repetitions):
    """Its episodes depend on the random numbers alone, so they must be the CPU's exactly."""
    ours = _simulate(jb.policies.BestArm(), repetitions)
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = _simulate(jb.policies.BestArm(), min(repetitions, 2000))
    np.testing.assert_array_equal(ours.final_budget[:2000], on_cpu.final_budget)
    return _agree(ours.final_budget, GAMBLER["exact_fixed_arms"][-1])


def same_episodes(name, small, large):
    """At two block sizes, from `rollout`, and as a cell of a sweep."""
    env, policy, sizes = jb.envs.Gambler(P, 10), getattr(jb.policies, name)(), {"horizon": 2000}
    expected = jb.rollout(env, policy, jax.random.key(0), repetitions=small, **sizes).final_budget
    for count in (small, large):
        np.testing.assert_array_equal(_simulate(policy, count, **sizes).final_budget[:small], expected)
    cells = jb.sweep(env, policy, {"budget": [5, 10, 20]}, repetitions=100, progress=False, **sizes)
    np.testing.assert_array_equal(cells.final_budget[1], expected[:100])
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = _simulate(policy, small, **sizes).final_budget
    return f"{(on_cpu != np.asarray(expected)).sum()} of {small} episodes end otherwise on the CPU"


def markov_case(number):
    """Call it in float64."""
    case = json.loads((REFERENCES / "markov.json").read_text())[number]
    risk = RISKS[case["risk"][0]](*case["risk"][1:])
    arms = [jb.markov.Arm(**arm) for arm in case["arms"]]
    bandit = jb.markov.Bandit(arms, case["discount"], case["switching_costs"])
    for method in ("rasi", "retirement"):
        found = [each[:2] for each in jb.markov.bandit_indices(bandit, risk, method)]
        expected = [(each["stay"], each["switch"]) for each in case[method]]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)
    np.testing.assert_allclose(jb.markov.solve(bandit, risk).value, case["optimal_value"], rtol=0, atol=1e-8)
    return f"indices and optimum under {type(risk).__name__}, within 1e-8"


def full_precision():
    """A large arm takes matrix products, which a GPU would gladly do in TF32."""
    generator = np.random.default_rng(0)
    transitions, rewards = generator.dirichlet(np.full(200, 0.05), 200), generator.random(200)
    arm = jb.markov.Arm.from_rewards(transitions, rewards)
    ours = jb.markov.gittins_indices(arm, 0.9)
    # The lowest index is that of never stopping, which is one linear system.
    inverse = np.linalg.inv(np.eye(200) - 0.9 * transitions)
    np.testing.assert_allclose(ours.min(), 0.1 * (inverse @ rewards)[np.argmin(ours)], rtol=1e-5)
    return "Gittins indices of 200 states in float32, within 1e-5"
