"""The decimal unit in which a budget is counted."""

from typing import Any

import numpy as np

from jaxbandits.core.tracing import array_module, is_traced
from jaxbandits.envs.base import Environment

FLOAT32_ROUNDING = 2.0**-23


def is_whole(amounts: Any, rounding: float = FLOAT32_ROUNDING) -> Any:
    """For each entry of an array, whether it is a whole number but for this relative error."""
    return abs(amounts - array_module(amounts).rint(amounts)) <= rounding * abs(amounts)


def units_of(env: Environment) -> float:
    """The least power of ten that makes every reward whole, such as 100 for cents; 0 if none is known."""
    if env.initial_budget is None or (support := env.support) is None or is_traced(support):
        return 0.0
    values = np.abs(np.asarray(support)).ravel()
    rounding, most = (FLOAT32_ROUNDING, 2**17) if values.dtype == np.float32 else (1e-12, 2**22)
    least = int(np.clip(-np.log10(values.max() or 1), 0, 30))
    for units in 10.0 ** np.arange(least, least + 8):
        scaled = values.astype(float) * units
        if scaled.max() <= most and is_whole(scaled, rounding).all():
            return float(units)
    return 0.0
