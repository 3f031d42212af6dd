"""The course of a tuning run."""

import numpy as np
from matplotlib.axes import Axes

from jaxbandits.plots.style import add_legend, axes_or_new, series_style
from jaxbandits.tuning.tuned import Tuned


def history(tuned: Tuned, *, ax: Axes | None = None) -> Axes:
    """Each step's loss, between the scores before and after with their 95% bands.

    Args:
        tuned: what `jb.tune` returned.
        ax: the axes to draw on; by default, those of a new figure.

    Returns:
        The axes.
    """
    ax, losses = axes_or_new(ax), tuned.history.loss
    steps = np.arange(1, len(losses) + 1)
    lines = ax.plot(steps, losses, **series_style(0))
    lines[0].set_markersize(2.5)
    for colour, dashes, score in (("#D55E00", ":", tuned.before), ("#009E73", "--", tuned.after)):
        ax.axhspan(score.low, score.high, color=colour, alpha=0.13, linewidth=0)
        lines.append(ax.axhline(score.value, color=colour, linestyle=dashes))
    ax.set(xlabel="step", ylabel=tuned.settings["loss"])
    each_step = "each step" + (", smoothed" if tuned.settings["estimator"] == "smoothing" else "")
    add_legend(ax, lines, [each_step, "before", "after" + " (the start, kept)" * tuned.kept_start])
    return ax


def field_history(tuned: Tuned, *, ax: Axes | None = None) -> Axes:
    """The value of each tuned field at each step. An array is shown by its root mean square.

    Args:
        tuned: what `jb.tune` returned.
        ax: the axes to draw on; by default, those of a new figure.

    Returns:
        The axes.
    """
    ax = axes_or_new(ax)
    paths = {
        name + " (rms)" * (path.ndim > 1): path if path.ndim == 1 else _root_mean_square(path)
        for name, path in tuned.history.values.items()
    }
    lines = [
        ax.plot(np.arange(1, len(path) + 1), path, markevery=0.2, **series_style(number))[0]
        for number, path in enumerate(paths.values())
    ]
    if all((path > 0).all() for path in paths.values()):
        ax.set_yscale("log")
    else:
        ax.set_yscale("symlog", linthresh=1)
    ax.set(xlabel="step", ylabel="value")
    add_legend(ax, lines, list(paths))
    return ax


def _root_mean_square(path: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(path.reshape(len(path), -1) ** 2, axis=1))
