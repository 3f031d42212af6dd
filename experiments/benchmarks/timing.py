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


def seconds_in_turns(functions, *, repeats=9, budget=2.0):
    """The median time of each compiled `function(i)`. They take turns, so a busy machine slows all."""
    rounds = []
    while len(rounds) < repeats and sum(map(sum, rounds)) < budget:
        rounds.append([])
        for function in functions:
            time.sleep(0.01)  # the threads of the last call may spin for a while
            start = time.perf_counter()
            jax.block_until_ready(function(len(rounds)))
            rounds[-1].append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]
