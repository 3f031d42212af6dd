"""Markov studies: the talk's random instances, and a user's own problem. Both work in float64."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

import pydantic

from jaxbandits import plots, risk
from jaxbandits.core.precision import float64
from jaxbandits.plots.style import new_figure
from jaxbandits.runs.markov_problem import ProblemResults, problem_work
from jaxbandits.runs.switching import SwitchingResults, switching_work
from jaxbandits.runtime.machine import check_memory
from jaxbandits.runtime.parts import Work
from jaxbandits.storage.tables import Table
from jaxbandits.studies.bandits import BanditTable, Natural, NonNegative
from jaxbandits.studies.base import Count, Number, Outputs, Study, listed
from jaxbandits.studies.building import build
from jaxbandits.studies.inputs import CsvFile


def _risk(table: Any, info: pydantic.ValidationInfo) -> risk.RiskMeasure:
    with float64():
        return build(risk, table, info.context)


Discount = Annotated[Number, pydantic.Field(ge=0, lt=1)]
RiskTable = Annotated[risk.RiskMeasure, pydantic.PlainValidator(_risk)]


class SwitchingStudy(Study):
    """Policies against the optimum on random instances, in every combination of four lists."""

    risks: Annotated[list[RiskTable], listed]
    sigma: Annotated[list[NonNegative], listed]
    discount: Annotated[list[Discount], listed]
    switching_cost: Annotated[list[NonNegative], listed]
    instances: Count
    arms: Annotated[Count, pydantic.Field(le=50)] = 3
    states: Count = 4
    costs_by_state: bool = False
    lookahead: bool = False
    seed: Natural = 0

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        check_memory(160 * self.arms * self.states**2, f"states = {self.states}")
        with float64():
            yield switching_work(**self.settings())

    def report(self, results: SwitchingResults) -> Outputs:
        figures = {}
        for measure in ("gap", "agreement"):
            figures[measure] = figure = new_figure(13, 9)
            layout: Any = [["risk"] * 3, ["sigma", "discount", "switching_cost"]]
            for axis, ax in figure.subplot_mosaic(layout, height_ratios=[3, 2]).items():
                plots.index_comparison(results, measure, against=axis, ax=ax, legend=axis == "risk")
        tables = {"summary": ["policy"], "by_risk": ["risk", "policy"], "cells": list(results.axes)}
        return Outputs({name: results.table(by) for name, by in tables.items()}, figures)


class MarkovStudy(BanditTable, Study):
    """One bandit's indices, policies and optimum, or bounds on that, under each risk measure."""

    risks: Annotated[list[RiskTable], listed]

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        with float64():
            yield problem_work(self.bandit(), self.risks)

    def introduction(self) -> str:
        rows = [
            {"arm": arm.name, "states": arm.size, "moves": arm.num_moves, "start": (arm.states or "0")[0]}
            for arm, table in zip(self.bandit().arms, self.arms, strict=False)
            if any(isinstance(value, CsvFile) for _, value in table)
        ]
        return str(Table(rows)) if rows else ""

    def report(self, results: ProblemResults) -> Outputs:
        tables = {
            "gaps": results.gap_table(),
            "bounds": results.bounds_table(),
            "value": results.value_table(),
            "policies": results.simulation_table(),
            "indices": results.index_table(),
            "optimum": results.policy_table(),
        }
        figures = {}
        for name, key, draw in (
            ("indices", "indices", plots.indices),
            ("policies", "simulated", plots.plays_by_arm),
        ):
            if numbers := [i for i, entry in enumerate(results.solved) if entry.get(key)]:
                figures[name] = figure = new_figure(10, 1.5 + 3.5 * len(numbers))
                for number, ax in zip(
                    numbers, figure.subplots(len(numbers), squeeze=False).flat, strict=True
                ):
                    draw(results, number, ax=ax)
        return Outputs({name: table for name, table in tables.items() if table.rows}, figures)
