"""Markov studies: the talk's random instances, and a user's own problem. Both work in float64."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

import pydantic
from matplotlib.figure import Figure

from jaxbandits import plots, risk
from jaxbandits.core.precision import float64
from jaxbandits.runs.markov_problem import ProblemResults, problem_work
from jaxbandits.runs.switching import SwitchingResults, switching_work
from jaxbandits.runtime.machine import check_memory
from jaxbandits.runtime.parts import Work
from jaxbandits.studies.bandits import BanditTable, Discount, NonNegative
from jaxbandits.studies.base import Count, Outputs, Study, Whole, listed
from jaxbandits.studies.building import build


def _risk(table: Any, info: pydantic.ValidationInfo) -> risk.RiskMeasure:
    with float64():
        return build(risk, table, info.context)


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
            yield switching_work(**self.settings())

    def report(self, results: SwitchingResults) -> Outputs:
        figures = {}
        for measure in ("gap", "agreement"):
            figures[measure] = figure = Figure(figsize=(13, 9), layout="constrained")
            layout: Any = [["risk"] * 3, ["sigma", "discount", "switching_cost"]]
            for axis, ax in figure.subplot_mosaic(layout, height_ratios=[3, 2]).items():
                plots.index_comparison(results, measure, against=axis, ax=ax, legend=axis == "risk")
        tables = {"summary": ["policy"], "by_risk": ["risk", "policy"], "cells": list(results.axes)}
        return Outputs({name: results.table(by) for name, by in tables.items()}, figures)


class MarkovStudy(BanditTable, Study):
    risks: Annotated[list[RiskTable], listed]

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        with float64():
            yield problem_work(self.bandit(), self.risks, self.names())

    def report(self, results: ProblemResults) -> Outputs:
        figure = Figure(figsize=(10, 1 + 3 * len(results.solved)), layout="constrained")
        for number, ax in enumerate(figure.subplots(len(results.solved), squeeze=False, sharex=True)[:, 0]):
            plots.indices(results, number, ax=ax)
        tables = {
            "gaps": results.gap_table(),
            "indices": results.index_table(),
            "optimum": results.policy_table(),
        }
        return Outputs(
            {name: table for name, table in tables.items() if table.rows or table.notes}, {"indices": figure}
        )
