"""From a study file's tables to a Markov bandit."""

from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from jaxbandits import markov
from jaxbandits.core.labels import check_names
from jaxbandits.markov.labelled import aligned
from jaxbandits.studies.bandit_files import File, FileOrNumbers, labelled, moves
from jaxbandits.studies.base import Count, Number, Section, Whole

NonNegative = Annotated[Number, pydantic.Field(ge=0)]
Natural = Annotated[Whole, pydantic.Field(ge=0)]


class ArmTable(Section):
    """One arm: a matrix of `transitions`, a file of `moves` or a `log`, and its own penalties."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    states: list[str] | None = None
    transitions: FileOrNumbers = None
    costs: FileOrNumbers = None
    rewards: FileOrNumbers = None
    moves: File = None
    log: File = None
    prior: Literal["uniform"] | None = None
    prior_strength: NonNegative = 1
    normalize: bool = False
    switching_cost: NonNegative | None = None
    setup_cost: NonNegative | None = None
    leaving_cost: NonNegative = 0
    delay: Natural = 0

    def arm(self) -> markov.Arm:
        sources = [key for key in ("transitions", "moves", "log") if getattr(self, key) is not None]
        if len(sources) != 1:
            raise ValueError(f"give one of transitions, moves and log, got {' and '.join(sources) or 'none'}")
        takes = {"transitions": {"costs", "rewards", "normalize"}, "moves": {"normalize"}}
        takes["log"] = {"prior", "prior_strength"}
        for key in sorted(self.model_fields_set & set().union(*takes.values()) - takes[sources[0]]):
            raise ValueError(f"{key} does not go with {sources[0]}")

        options: dict[str, Any] = {"states": self.states}
        if self.log is not None:
            columns, amounts = moves(self.log, numbered=self.states is None)
            options |= amounts | {"prior": self.prior, "strength": self.prior_strength}
            return markov.Arm.from_log(*columns, **options)
        options["normalize"] = self.normalize
        if self.moves is not None:
            columns, amounts = moves(self.moves, "probability", numbered=self.states is None)
            return markov.Arm.from_moves(*columns, **options | amounts)
        if (self.costs is None) == (self.rewards is None):
            raise ValueError("give either costs or rewards")
        transitions = labelled(self.transitions, blank=0)
        if self.costs is None:
            return markov.Arm.from_rewards(transitions, labelled(self.rewards), **options)
        return markov.Arm(transitions, labelled(self.costs), **options)


class WearingMachines(Section):
    """The arguments of `markov.wearing_machines`."""

    count: Count
    states: Count = 10
    seed: Natural = 0


class BanditTable(Section):
    """Arms, a discount and fees: the body of a `markov` study, and the `bandit` of a `Markov` environment."""

    arms: list[ArmTable] = pydantic.Field(default_factory=list)
    wearing_machines: WearingMachines | None = None
    discount: Number
    switching_cost: FileOrNumbers = 0
    horizon: Count | None = None
    _bandit: markov.Bandit = pydantic.PrivateAttr()

    @pydantic.model_validator(mode="after")
    def _build(self) -> Self:
        arms = []
        for number, table in enumerate(self.arms):
            name = table.name or f"arm {number}"
            try:
                arms.append(table.arm().having(name=name))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        if self.wearing_machines is not None:
            arms += markov.wearing_machines(**dict(self.wearing_machines))
        if not arms:
            raise ValueError("give at least one of [[arms]], or wearing_machines")
        names = check_names("the arms' names", [arm.name for arm in arms], len(arms))
        tables = self.arms + [ArmTable()] * (len(arms) - len(self.arms))

        fees = aligned("switching_cost", labelled(self.switching_cost, blank=0), names, missing=0)
        fees = np.array(markov.Bandit(arms, 0, fees).switching_costs)
        own = [table.switching_cost for table in tables]
        if fees.ndim == 1:
            fees = np.array([fee if mine is None else mine for fee, mine in zip(fees, own, strict=True)])
        elif any(fee is not None for fee in own):
            raise ValueError("an arm cannot have its own switching_cost beside a matrix of them")
        setup = [table.setup_cost for table in tables]
        if fees.ndim == 1:
            setup = [fee if mine is None else mine for fee, mine in zip(fees, setup, strict=True)]
        elif None in setup and any(fee is not None for fee in setup):
            raise ValueError("beside a matrix of switching costs, give every arm a setup_cost, or none")
        self._bandit = markov.Bandit(
            arms,
            self.discount,
            fees,
            setup_costs=None if None in setup or np.array_equal(setup, fees) else setup,  # type: ignore[arg-type]
            leaving_costs=[table.leaving_cost for table in tables],
            delays=[table.delay for table in tables],
            horizon=self.horizon,
        )
        return self

    def bandit(self) -> markov.Bandit:
        """The problem, with named arms, in float64."""
        return self._bandit
