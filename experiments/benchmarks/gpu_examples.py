"""Every exported policy, each with a problem that it can play. The lowering tests use these too."""

import inspect

import numpy as np

import jaxbandits as jb

P = np.linspace(0.45, 0.55, 10)
NO_RUIN = 10**6  # a budget
LONGEST = {"BayesOptimal": 40}  # its table grows as horizon^4
OPTIONS = {"Gittins": {"discount": 0.5}}  # the same kernel, from a table that is quick to solve


def policy_names():
    classes = {name: getattr(jb.policies, name) for name in jb.policies.__all__}
    kinds = jb.policies.Policy
    return [name for name, cls in classes.items() if issubclass(cls, kinds) and not inspect.isabstract(cls)]


def small_bandit():
    return jb.markov.Instances(*(x[0] for x in jb.markov.random_instances(1))).bandit(0.9)


def example(name, budget=NO_RUIN):
    """An environment and the policy: ten gambler's arms if it accepts them."""
    arguments = {
        "arm": lambda: 0,
        "delay": lambda: 3,
        "batch": lambda: 10,
        "policy": jb.policies.UCB1,
        "table": lambda: np.zeros(small_bandit().table_shape, int),
        "indices": lambda: jb.markov.bandit_indices(small_bandit(), jb.risk.Expectation()),
    }
    cls = getattr(jb.policies, name)
    needed = list(inspect.signature(cls.__init__).parameters.values())[1:]
    given = {each.name: arguments[each.name]() for each in needed if each.default is each.empty}
    policy = cls(**given, **OPTIONS.get(name, {}))
    refusals = []
    for make in (
        lambda: jb.envs.Gambler(P, budget),
        lambda: jb.envs.Gambler(P[[0, -1]], budget),
        lambda: jb.envs.Gaussian(P),
        lambda: jb.envs.Markov(small_bandit()),
        lambda: jb.envs.Budgeted(jb.envs.Markov(small_bandit()), budget),
    ):
        try:
            policy.prepare(env := make(), 20)
            return env, policy
        except ValueError as refusal:
            refusals.append(refusal)
    raise ExceptionGroup(f"{name} accepts none of the example problems", refusals)
