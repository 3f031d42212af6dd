"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from jaxbandits.plots.curves import curve, overview, ruin_times

__all__ = ["curve", "overview", "ruin_times"]
