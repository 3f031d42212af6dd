"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from jaxbandits.plots.curves import curve, distribution, overview, ruin_times
from jaxbandits.plots.markov import index_comparison, indices

__all__ = ["curve", "distribution", "index_comparison", "indices", "overview", "ruin_times"]
