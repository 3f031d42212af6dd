"""A budget with ruin, on any arms."""

from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.envs.distributions import Distributions
from jaxbandits.envs.wrapper import EnvironmentWrapper


class Budgeted(EnvironmentWrapper):
    """The rewards of `env` are added to `budget`. An episode is ruined once that is 0 or less."""

    budget: Array = parameter(low=0, open_low=True)

    def validate(self) -> None:
        super().validate()
        if self.env.initial_budget is not None:
            raise ValueError(f"{type(self.env).__name__} has a budget already; set it there")

    @property
    def initial_budget(self) -> Array:
        return self.budget

    @property
    def distributions(self) -> Distributions | None:
        return self.env.distributions
