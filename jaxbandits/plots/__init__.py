"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from jaxbandits.plots.curves import curve, overview, paths, quantiles
from jaxbandits.plots.finals import distribution, estimates, pulls, ruin_times
from jaxbandits.plots.markov import index_comparison, indices, plays_by_arm
from jaxbandits.plots.sweeps import sweep_heatmap, sweep_lines
from jaxbandits.plots.tuning import field_history, history

__all__ = [
    "curve",
    "distribution",
    "estimates",
    "field_history",
    "history",
    "index_comparison",
    "indices",
    "overview",
    "paths",
    "plays_by_arm",
    "pulls",
    "quantiles",
    "ruin_times",
    "sweep_heatmap",
    "sweep_lines",
]
