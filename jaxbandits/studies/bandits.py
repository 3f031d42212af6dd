"""From a study file's tables to a Markov bandit."""

from typing import Annotated, Any, Self

import numpy as np
import pydantic

from jaxbandits import markov
from jaxbandits.core.precision import float64
from jaxbandits.studies.base import Number, Section, Whole

NonNegative = Annotated[Number, pydantic.Field(ge=0)]
Discount = Annotated[Number, pydantic.Field(ge=0, lt=1)]


class ArmTable(Section):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    states: list[str] | None = None
    transitions: list[list[Number]]
    costs: Any = None
    rewards: Any = None
    normalize: bool = False
    switching_cost: NonNegative | None = None
    setup_cost: NonNegative | None = None
    leaving_cost: NonNegative = 0
    delay: Annotated[Whole, pydantic.Field(ge=0)] = 0

    def arm(self) -> markov.Arm:
        if (self.costs is None) == (self.rewards is None):
            raise ValueError("give either costs or rewards")
        if self.states is not None and not len(self.transitions) == len(self.states) == len(set(self.states)):
            raise ValueError(f"states must be {len(self.transitions)} different names, got {self.states}")
        transitions: Any = self.transitions
        if self.costs is None:
            return markov.Arm.from_rewards(transitions, self.rewards, normalize=self.normalize)
        return markov.Arm(transitions, self.costs, normalize=self.normalize)


class BanditTable(Section):
    arms: Annotated[list[ArmTable], pydantic.Field(min_length=1)]
    discount: Discount
    switching_cost: NonNegative = 0

    @pydantic.model_validator(mode="after")
    def _is_a_bandit(self) -> Self:
        names = [arm["name"] for arm in self.names()]
        if len(set(names)) < len(names):
            raise ValueError(f"arms must have different names, got {names}")
        with float64():
            self.bandit()
        return self

    def names(self) -> list[dict[str, Any]]:
        return [
            {
                "name": arm.name or f"arm {number}",
                "states": arm.states or [str(x) for x in range(len(arm.transitions))],
            }
            for number, arm in enumerate(self.arms)
        ]

    def bandit(self) -> markov.Bandit:
        """The problem, in JAX's current precision."""
        arms = []
        for table, names in zip(self.arms, self.names(), strict=True):
            try:
                arms.append(table.arm())
            except ValueError as error:
                raise ValueError(f"{names['name']}: {error}") from None
        fees = [
            self.switching_cost if arm.switching_cost is None else arm.switching_cost for arm in self.arms
        ]
        setup = [
            fee if arm.setup_cost is None else arm.setup_cost
            for arm, fee in zip(self.arms, fees, strict=True)
        ]
        return markov.Bandit(
            arms,
            self.discount,
            fees,
            setup_costs=None if np.array_equal(setup, fees) else setup,
            leaving_costs=[arm.leaving_cost for arm in self.arms],
            delays=[arm.delay for arm in self.arms],
        )
