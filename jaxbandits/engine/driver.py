"""Runs jobs from the host: on every core, with progress, and open to Ctrl-C."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future

import jax
import numpy as np

from jaxbandits.engine.batch import Batch, Job, compile_job, run_batch
from jaxbandits.engine.blocks import block_width, state_bytes
from jaxbandits.engine.curves import CurveSums
from jaxbandits.engine.setup import key_from_seed, pack
from jaxbandits.envs import Environment
from jaxbandits.machine import check_memory
from jaxbandits.policies import BasePolicy
from jaxbandits.validation import check_count
from jaxbandits.workers import Workers

_BLOCKS_IN_A_TRAY = 8
_BLOCKS_IN_A_BATCH = 64


def plan(env: Environment, policy: BasePolicy, *, horizon: int, repetitions: int, seed: int) -> Job:
    """Check a run's inputs, and size its blocks."""
    repetitions = check_count("repetitions", repetitions)
    packed = pack(env, policy, key_from_seed(seed), horizon)
    width = block_width(packed, repetitions)
    tray = width * _BLOCKS_IN_A_TRAY if packed.unpack().backend == "cpu" else width
    return Job(packed, policy, int(horizon), repetitions, width, tray, state_bytes(packed))


def run_jobs(jobs: Sequence[Job], report: Callable[[int], None]) -> list[Batch]:
    """Each job's episodes, in order. `report` gets episode-rounds as they are done, from any thread."""
    with Workers(report) as pool:
        _check_fit(jobs, pool.count)
        compiling: dict[Hashable, Future] = {}

        def run_when_compiled(job: Job, episodes: range) -> Batch:
            compiling[job.packed.layout, job.width].result()
            return run_batch(job, episodes, pool.report)

        batches = []
        for position, job in enumerate(jobs):
            # Compiling a few jobs ahead keeps every worker busy, and progress moving from the start.
            for ahead in jobs[position : position + pool.count + 1]:
                if (ahead.packed.layout, ahead.width) not in compiling:
                    compiling[ahead.packed.layout, ahead.width] = pool.submit(compile_job, ahead)
            batches.append([pool.submit(run_when_compiled, job, part) for part in _split(job, pool.count)])
        # Popping frees each job's parts once they are merged.
        return [merge([future.result() for future in batches.pop(0)]) for _ in jobs]


def merge(batches: Sequence[Batch]) -> Batch:
    episodes = jax.tree.map(lambda *parts: np.concatenate(parts), *[batch.episodes for batch in batches])
    return Batch(episodes, CurveSums(*np.sum([batch.curves for batch in batches], axis=0)))


def _split(job: Job, workers: int) -> list[range]:
    """Ranges of whole blocks, as many for each worker."""
    blocks = -(-job.repetitions // job.width)
    count = min(blocks, workers * -(-blocks // (workers * _BLOCKS_IN_A_BATCH)))
    edges = [min(job.repetitions, blocks * i // count * job.width) for i in range(count + 1)]
    return [range(first, stop) for first, stop in itertools.pairwise(edges)]


def _check_fit(jobs: Sequence[Job], workers: int) -> None:
    arms = [job.packed.unpack().env.num_arms for job in jobs]
    kept = [job.repetitions * (4 * count + 16) for job, count in zip(jobs, arms, strict=True)]
    working = max(
        4
        * job.state_bytes
        * min(job.repetitions + workers * job.tray, workers * _BLOCKS_IN_A_BATCH * job.width)
        for job in jobs
    )
    repetitions = max(job.repetitions for job in jobs)
    check_memory(sum(kept) + 2 * max(kept) + working, f"repetitions = {repetitions} with {max(arms)} arms")
