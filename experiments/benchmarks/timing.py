"""Timing helpers shared by the benchmarks."""

import statistics
import time

import jax


def warm_seconds(function, *, repeats=9, budget=3.0):
    """The median time of `function(i)` for i = 1, 2, ..., after one untimed call that compiles it."""
    jax.block_until_ready(function(0))
    seconds = []
    while len(seconds) < repeats and sum(seconds) < budget:
        start = time.perf_counter()
        jax.block_until_ready(function(len(seconds) + 1))
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)
