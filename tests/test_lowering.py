"""What can be known about a GPU without one: that every kernel lowers for CUDA, and to what."""

import re
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine import programs
from jaxbandits.engine.curves import MAX_MARKS
from jaxbandits.engine.scheduling import Planner
from jaxbandits.runs import switching
from jaxbandits.runtime import backend
from jaxbandits.tuning.objective import Objective

sys.path.insert(0, str(Path(__file__).parents[1] / "experiments/benchmarks"))
import gpu
import gpu_examples

MARKS, SPAN = np.zeros(MAX_MARKS, np.int32), np.zeros(4, np.int32)
GAMBLER, UCB1 = jb.envs.Gambler([0.4, 0.6], 5), jb.policies.UCB1()
OTHER_ENVS = {
    "many arms": lambda: jb.envs.Bernoulli([0.5] * 100),
    "budgeted Gaussian": lambda: jb.envs.Budgeted(jb.envs.Gaussian([0, 1]), 5),
    "finite": lambda: jb.envs.FiniteSupport([0, 1, 2], [[0.2, 0.3, 0.5]] * 2),
    "resampled": lambda: jb.envs.Resampled([[1, 2, 3], [4, 5, 6]]),
    "shuffled random": lambda: jb.envs.Shuffled(jb.envs.RandomGambler(3, budget=5)),
}


@pytest.fixture
def as_on_gpu(monkeypatch):
    monkeypatch.setattr(backend, "_platform", lambda: "gpu")


def for_cuda(function, *arguments):
    """The program's text, once it is known to stay on the device and at full precision."""
    # jax.export refuses a host callback, and any custom call that it does not vouch for.
    text = jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()
    assert not re.search(r"stablehlo\.(infeed|outfeed|send|recv)|custom_call @\w*callback", text)
    for contraction in re.findall(r"stablehlo\.(?:dot|convolution).*", text):
        assert contraction.count("HIGHEST") == 2, f"reduced precision: {contraction}"
    assert not re.search(r"[x<]b?f16>", text)
    return text


def programs_for_cuda(packed, blocks=1):
    def both_programs(packed):
        tray = programs.start(
            packed, jnp.zeros((blocks, 32), jnp.uint32), jnp.ones((blocks, 32), bool), blocks > 1
        )
        return programs.advance(
            packed, jnp.asarray(MARKS), tray, SPAN, programs.blank_notes(32, 32), blocks > 1
        )

    return for_cuda(both_programs, packed)


def packed_for_gpu(env, policy):
    """Preparing may run a solver, which should do so as on a CPU."""
    prepared = policy.prepare(env, 20)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "_platform", lambda: "gpu")
        patch.setattr(type(policy), "prepare", lambda *_: prepared)
        return Planner(repetitions=1, seed=0).job(env, policy, 20).packed


@pytest.mark.parametrize("name", gpu_examples.policy_names())
def test_every_policy_lowers_and_gives_the_cpus_episodes(name, monkeypatch):
    """One round a kernel, which compiles fastest. test_forms.py has several."""
    rounds = backend.Backend.fused_rounds
    monkeypatch.setattr(backend.Backend, "fused_rounds", lambda *sizes: min(rounds(*sizes), 1))
    monkeypatch.setattr(gpu_examples, "P", np.array([0.45, 0.55]))
    (env, policy), sizes = gpu_examples.example(name, budget=4), {"horizon": 37, "repetitions": 32}
    expected, prepared = jb.simulate(env, policy, **sizes), policy.prepare(env, 37)
    monkeypatch.setattr(backend, "_platform", lambda: "gpu")
    monkeypatch.setattr(type(policy), "prepare", lambda *_: prepared)
    np.testing.assert_array_equal(jb.simulate(env, policy, **sizes).pulls, expected.pulls)
    programs_for_cuda(packed_for_gpu(env, policy))


@pytest.mark.parametrize("name", OTHER_ENVS)
def test_other_environments(name):
    programs_for_cuda(packed_for_gpu(OTHER_ENVS[name](), UCB1))


def test_a_round_has_no_branch_for_the_host_to_decide(as_on_gpu):
    job = Planner(repetitions=1, seed=0).job(GAMBLER, UCB1, 20)
    cells = jax.tree.map(lambda x: jnp.stack([x] * 4), job.packed)
    texts = [
        programs_for_cuda(job.packed),
        programs_for_cuda(cells, blocks=4),
        for_cuda(lambda key: jb.rollout(GAMBLER, UCB1, key, horizon=9, repetitions=9), jax.random.key(0)),
    ]
    assert all("stablehlo.while" in text and "stablehlo.case" not in text for text in texts)


@pytest.mark.parametrize("policy", [jb.policies.Boltzmann(), UCB1], ids=["score", "smoothing"])
def test_tuning_steps(policy, as_on_gpu):
    objective = Objective(GAMBLER, horizon=9, repetitions=32)
    for_cuda(jax.grad(lambda policy, key: objective(policy, key)), policy, jax.random.key(0))


# JAX reuses a trace whatever backend we pretend to have, so these sizes are ones that no other test uses.
@pytest.mark.parametrize("risk", [jb.risk.MeanSemideviation, jb.risk.MeanAVaR])
def test_the_markov_study(risk, x64, as_on_gpu):
    def both_stages(instance, shared):
        optimum, tables, _ = switching._solve(instance, shared)
        return switching._assess((instance, optimum, tables["retirement"]), shared)

    instances = jb.markov.random_instances(5, arms=1, states=7)
    for_cuda(jax.vmap(both_stages, in_axes=(0, None)), instances, (0.9, risk()))


def test_large_arms_and_their_gradients(as_on_gpu):
    def everything(instance):
        bandit = instance.bandit(0.9)
        indices = jb.markov.gittins_indices(bandit.arms[0], 0.9)
        retirement = jb.markov.retirement_indices(bandit.arms[0], 0.9, switching_cost=1.0)
        return (
            jb.markov.solve(bandit, jb.risk.Expectation()).value.sum() + (indices + retirement.switch).sum()
        )

    instance = jax.tree.map(lambda x: x[0], jb.markov.random_instances(1, arms=1, states=59))
    assert "stablehlo.dot_general" in for_cuda(jax.value_and_grad(everything), instance)


def test_bernoulli_indices(as_on_gpu):
    for_cuda(lambda a: jb.markov.bernoulli_index(a, 1.0, discount=0.63), np.ones(13))


class Careless(jb.policies.IndexPolicy):
    calls_host: bool = eqx.field(static=True)

    def score(self, arm, step):
        if self.calls_host:
            return jax.pure_callback(np.sqrt, arm.pulls, arm.pulls, vmap_method="expand_dims")
        return jnp.stack([arm.mean, arm.pulls]) @ jnp.ones(2)


def test_a_careless_kernel_is_caught():
    with pytest.raises(AssertionError, match="reduced precision"):
        programs_for_cuda(packed_for_gpu(GAMBLER, Careless(calls_host=False)))
    with pytest.raises((NotImplementedError, ValueError), match=r"callback|specified backend cpu"):
        programs_for_cuda(packed_for_gpu(GAMBLER, Careless(calls_host=True)))


def test_the_gpu_command_runs_at_a_reduced_size(capsys):
    status, printed = gpu.main(["--reduced", "--policies", "UCB1"]), capsys.readouterr().out
    assert status == 0, printed
    for label in ("check UCB1", "check Markov", "Markov study", "tuning step", "UCB1, 600 episodes:"):
        assert label in printed


def test_the_gpu_command_reports_a_wrong_result(capsys, monkeypatch):
    monkeypatch.setitem(gpu.gpu_checks.LEARNERS, "UCB1", "empirical_means")
    monkeypatch.setattr(gpu, "steps", lambda *_: [("check UCB1", gpu.gpu_checks.learner, "UCB1", 600)])
    assert gpu.main(["--reduced"]) == 1
    assert "check UCB1: FAILED" in capsys.readouterr().out
