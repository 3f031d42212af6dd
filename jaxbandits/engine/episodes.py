"""The final values of a set of episodes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.engine.kernel import FAILED, RUINED, Finals
from jaxbandits.policies import BasePolicy


class Episodes(NamedTuple):
    """R episodes on K arms: JAX arrays from `rollout`, NumPy arrays elsewhere."""

    final_budget: Any  #: [R]; 0 if ruined. Where there is no ruin, the sum of the rewards
    ruined: Any  #: [R]
    pulls: Any  #: [R, K]
    regret: Any  #: [R], classic regret; rounds after ruin earn 0
    best_mean: Any  #: [R], the mean reward of the episode's best arm
    outcomes: dict[str, Any]  #: [R] each, from `Environment.outcomes`
    failed: Any  #: [R]; the policy gave a NaN score or no valid arm. Raised, unless under a transformation
    trajectory: Any = None  #: on request: `arm`, `reward` and `budget`, each [R, horizon]


def summarize(finals: Finals, horizon: Any) -> Episodes:
    """From the kernel's layout to the public one, for NumPy and JAX arrays alike."""
    xp = np if isinstance(finals.status, np.ndarray) else jnp
    failed = finals.status == FAILED
    unplayed = (horizon - finals.pulls.sum(axis=0)).astype(np.float32)
    impossible = np.iinfo(np.int32).min if finals.budget.dtype == np.int32 else np.nan
    return Episodes(
        final_budget=xp.where(failed, impossible, finals.budget),
        ruined=finals.status == RUINED,
        pulls=finals.pulls.T,
        regret=xp.where(failed, np.nan, finals.regret + unplayed * finals.best_mean),
        best_mean=finals.best_mean,
        outcomes=jax.tree.map(lambda x: xp.moveaxis(x, -1, 0), finals.outcomes),
        failed=failed,
    )


def policy_failure(policy: BasePolicy, pulls: np.ndarray) -> ValueError:
    """The error for an episode that stopped with these `pulls`."""
    return ValueError(
        f"policy {type(policy).__name__} gave a NaN score, or an arm outside 0 to {len(pulls) - 1}, "
        f"in round {pulls.sum() + 1}"
    )
