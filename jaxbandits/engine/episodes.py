"""The final values of a set of episodes."""

from typing import Any, NamedTuple

import numpy as np

from jaxbandits.envs import Environment
from jaxbandits.policies import Policy

# An episode's status. Those of finished ones are negative, so that they can stand in place of an arm.
PLAYING, RUINED, BAD_CHOICE, BAD_REWARD, UNUSED = 0, -1, -2, -3, -4


class Episodes(NamedTuple):
    """R episodes on K arms: JAX arrays from `rollout`, and in an objective. Amounts are in units of reward.

    Attributes:
        final_budget: [R]; 0 if ruined. Where there is no ruin, the sum of the rewards.
        ruined: [R] booleans.
        pulls: [R, K], how often each arm was pulled.
        regret: [R], each round's best mean less that of the arm pulled, summed. Rounds after ruin earn 0.
        best_mean: [R], the best arm's mean reward; where means move, its mean over the rounds.
        outcomes: from `Environment.outcomes`, by name; each is [R, ...].
        failed: [R]; the policy gave a NaN score or no valid arm, or the environment an invalid reward. That
            is raised as an error, except under a transformation.
        trajectory: on request, `arm`, `reward` and `budget`, each [R, horizon]. After ruin the arm is -1.
        optimal_pulls: [R], pulls of the round's best arm; None if the arms have no means.
        reward_sums: on request, what each arm paid, [R, K].
    """

    final_budget: Any
    ruined: Any
    pulls: Any
    regret: Any
    best_mean: Any
    outcomes: dict[str, Any]
    failed: Any
    trajectory: Any = None
    optimal_pulls: Any = None
    reward_sums: Any = None


def raise_failure(env: Environment, policy: Policy, status: Any, pulls: Any) -> None:
    """For the first episode that failed, if one did. `status` has shape [R], and `pulls` [R, K]."""
    status = np.asarray(status)
    for episode in np.flatnonzero((status == BAD_CHOICE) | (status == BAD_REWARD))[:1]:
        counts = np.asarray(pulls)[episode]
        if status[episode] == BAD_CHOICE:
            cause = (
                f"policy {type(policy).__name__} gave a NaN score, or an arm outside 0 to {len(counts) - 1}"
            )
        else:
            while isinstance(getattr(env, "env", None), Environment) and type(env).__module__.startswith(
                "jaxbandits."
            ):
                env = env.env  # type: ignore[attr-defined]
            allowed = "an end of its reward_range" if env.binary else "within its reward_range"
            cause = f"environment {type(env).__name__} paid a reward that is not "
            cause += "finite" if env.reward_range is None else f"finite and {allowed}"
        raise ValueError(f"{cause}, in round {counts.sum() + 1}")
