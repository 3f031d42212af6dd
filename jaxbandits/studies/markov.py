"""Markov studies: the talk's random instances, and a user's own problem. Both work in float64."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from matplotlib.figure import Figure

from jaxbandits import markov, plots, risk
from jaxbandits.core.precision import float64
from jaxbandits.runs.markov_problem import ProblemResults, problem_work
from jaxbandits.runs.switching import SwitchingResults, switching_work
from jaxbandits.runtime.machine import check_memory
from jaxbandits.runtime.parts import Work
from jaxbandits.studies.base import Count, Number, Report, Section, Study, Whole, listed
from jaxbandits.studies.building import build

NonNegative = Annotated[Number, pydantic.Field(ge=0)]
Discount = Annotated[Number, pydantic.Field(ge=0, lt=1)]


def _risk(table: Any) -> risk.RiskMeasure:
    with float64():
        return build(risk, table)


RiskTable = Annotated[risk.RiskMeasure, pydantic.PlainValidator(_risk)]


class SwitchingStudy(Study):
    risks: Annotated[list[RiskTable], listed]
    sigma: Annotated[list[NonNegative], listed]
    discount: Annotated[list[Discount], listed]
    switching_cost: Annotated[list[NonNegative], listed]
    instances: Count
    arms: Annotated[Count, pydantic.Field(le=50)] = 3
    states: Count = 4
    costs_by_state: bool = False
    seed: Annotated[Whole, pydantic.Field(ge=0)] = 0

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        check_memory(160 * self.arms * self.states**2, f"states = {self.states}")
        with float64():
            yield switching_work(**dict(self))

    def report(self, results: SwitchingResults) -> Report:
        figures = {}
        for measure in ("gap", "agreement"):
            figures[measure] = figure = Figure(figsize=(13, 9), layout="constrained")
            layout: Any = [["risk"] * 3, ["sigma", "discount", "switching_cost"]]
            for axis, ax in figure.subplot_mosaic(layout, height_ratios=[3, 2]).items():
                plots.index_comparison(results, measure, against=axis, ax=ax, legend=axis == "risk")
        tables = {"summary": ["policy"], "by_risk": ["risk", "policy"], "cells": list(results.axes)}
        return Report({name: results.table(by) for name, by in tables.items()}, figures)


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


class MarkovStudy(Study):
    arms: Annotated[list[ArmTable], pydantic.Field(min_length=1)]
    discount: Discount
    risks: Annotated[list[RiskTable], listed]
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

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        with float64():
            yield problem_work(self.bandit(), self.risks, self.names())

    def report(self, results: ProblemResults) -> Report:
        figure = Figure(figsize=(10, 1 + 3 * len(results.solved)), layout="constrained")
        for number, ax in enumerate(figure.subplots(len(results.solved), squeeze=False, sharex=True)[:, 0]):
            plots.indices(results, number, ax=ax)
        tables = {
            "gaps": results.gap_table(),
            "indices": results.index_table(),
            "optimum": results.policy_table(),
        }
        return Report(
            {name: table for name, table in tables.items() if table.rows or table.notes}, {"indices": figure}
        )
