"""A budget with ruin, on any arms."""

from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.core.labels import Names
from jaxbandits.envs.distributions import Distributions
from jaxbandits.envs.wrapper import EnvironmentWrapper


class Budgeted(EnvironmentWrapper):
    """The rewards of `env` are added to `budget`. An episode is ruined once that is 0 or less.

    Args:
        env: any environment that has no budget. Its losses must be negative rewards.
        budget: what an episode starts with, above 0 and in units of reward.
    """

    budget: Array = parameter(low=0, open_low=True)

    def validate(self) -> None:
        super().validate()
        if self.env.initial_budget is not None:
            raise ValueError(f"{type(self.env).__name__} has a budget already; set it there")

    @property
    def initial_budget(self) -> Array:
        return self.budget

    @property
    def arm_names(self) -> Names | None:
        return self.env.arm_names

    @property
    def distributions(self) -> Distributions | None:
        return self.env.distributions
