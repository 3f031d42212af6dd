"""Small jobs that differ only in their numbers, played in the same calls: a block each."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.engine.batch import Batch, Job, Pace, to_batch
from jaxbandits.engine.blocks import widest_block
from jaxbandits.engine.curves import MAX_MARKS, power_sums
from jaxbandits.engine.episodes import policy_failure
from jaxbandits.engine.kernel import FAILED, Block
from jaxbandits.engine.programs import compiled_for
from jaxbandits.engine.setup import Packed
from jaxbandits.runtime.parts import Report


def largest_stack(job: Job) -> int:
    """On a CPU, enough jobs to hide the cost of a call; elsewhere, enough to fill the device."""
    return (
        16
        if job.packed.unpack().backend.is_wide is False
        else min(1024, widest_block(job.packed) // job.width)
    )


def compile_stack(job: Job, size: int) -> None:
    stack, blocks = _start([job], size)
    advance = compiled_for(job.packed.unpack().backend).advance_stack
    advance(stack, np.zeros(MAX_MARKS, np.int32), blocks, np.zeros(2, np.int32))


def run_stack(jobs: Sequence[Job], size: int, saved: Any, report: Report) -> Batch:
    """`run_batch` for all the episodes of up to `size` jobs. The result has a first axis of jobs."""
    job, episodes = jobs[0], len(jobs) * jobs[0].repetitions
    advance, pace = compiled_for(job.packed.unpack().backend).advance_stack, Pace(job, episodes)
    stack, blocks = _start(jobs, size)
    round_, sums = 0, np.zeros((len(jobs), MAX_MARKS, 3, 2))
    if saved is not None:
        round_, leaves, sums = saved
        blocks = jax.tree.unflatten(jax.tree.structure(blocks), leaves)

    while True:
        span = pace.span(round_, job.horizon)
        blocks, finals, moments = advance(stack, pace.padded_marks, blocks, span)
        sums, passed = sums.copy(), pace.passed(span)
        sums[:, passed] = power_sums(np.asarray(moments)[: len(jobs), passed])
        for row, episode in np.argwhere(np.asarray(finals.status) == FAILED)[:1]:
            raise policy_failure(jobs[row].policy, np.asarray(finals.pulls)[row, :, episode])
        played = pace.finish(span)
        round_ += played
        if round_ == job.horizon:
            break
        report(played * episodes, (round_, jax.tree.leaves(blocks), sums))

    finals = jax.device_get(finals)
    batches = [
        to_batch(job, jax.tree.map(lambda x, i=i: x[i, ..., : job.repetitions], finals), sums[i], pace.marks)
        for i in range(len(jobs))
    ]
    return jax.tree.map(lambda *rows: np.stack(rows), *batches)


def _start(jobs: Sequence[Job], size: int) -> tuple[Packed, Block]:
    """The stack is filled up with copies that have no episodes, so that one program serves any number."""
    job, spare = jobs[0], size - len(jobs)
    stack = jax.tree.map(_stacked, *(each.packed for each in [*jobs, *[job] * spare]))
    totals = np.array([job.repetitions] * len(jobs) + [0] * spare, np.uint32)
    start = compiled_for(job.packed.unpack().backend).start_stack
    return stack, start(stack, np.arange(job.width, dtype=np.uint32), totals)


def _stacked(*arrays: Array) -> Array:
    """On the host, where it compiles nothing."""
    if jnp.issubdtype(arrays[0].dtype, jax.dtypes.prng_key):
        words = _stacked(*map(jax.random.key_data, arrays))
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(arrays[0]))
    return jax.device_put(np.stack(arrays))
