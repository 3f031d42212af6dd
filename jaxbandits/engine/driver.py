"""Plans jobs, divides them into parts for any number of workers, and joins the parts' results."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbandits.core.ranges import check_count
from jaxbandits.engine.batch import Batch, Job, compile_job, run_batch
from jaxbandits.engine.blocks import block_width, state_bytes
from jaxbandits.engine.curves import CurveSums
from jaxbandits.engine.episodes import Episodes
from jaxbandits.engine.setup import key_from_seed, pack
from jaxbandits.engine.stacks import compile_stack, largest_stack, run_stack
from jaxbandits.envs import Environment
from jaxbandits.policies import BasePolicy
from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.machine import check_memory
from jaxbandits.runtime.parts import Part, Report, computing

_BLOCKS_IN_A_TRAY = 8
_ENOUGH_PARTS = 64
_compiled: set[int] = set()  # hashes; a wrong entry only lets several workers compile at once


def plan(env: Environment, policy: BasePolicy, *, horizon: int, repetitions: int, seed: int) -> Job:
    """Check a run's inputs, and size its blocks."""
    repetitions = check_count("repetitions", repetitions)
    packed = pack(env, policy, key_from_seed(seed), horizon)
    width = block_width(packed, repetitions)
    tray = width * _BLOCKS_IN_A_TRAY if packed.unpack().backend.is_wide is False else width
    return Job(packed, policy, int(horizon), repetitions, width, tray, state_bytes(packed))


def run_jobs(jobs: Sequence[Job], report: Callable[[int], None]) -> list[Batch]:
    """Each job's episodes, in order. `report` gets episode-rounds as they are done, from any thread."""
    with computing(divide(jobs, portable=False), report) as results:
        batches = dict(collect(jobs, results))
    return [batches[number] for number in range(len(jobs))]


def divide(jobs: Sequence[Job], *, portable: bool, stack: bool = False) -> list[Part]:
    """The parts of some jobs, for `collect` to join.

    The parts change no episode, but they set the order in which curves are summed. `portable` ones depend
    on the jobs alone; others are cut to suit this machine. With `stack`, small jobs share their calls.
    """
    _check_fit(jobs, current_backend().workers)
    alike: dict[Hashable, dict[int, Job]] = {}
    for number, job in enumerate(jobs):
        alike.setdefault((_program(job), job.horizon, job.repetitions), {})[number] = job

    parts: list[Part] = []
    for group in alike.values():
        job = next(iter(group.values()))
        blocks = -(-job.repetitions // job.width)
        if stack and blocks == 1 and len(group) > 1 and largest_stack(job) > 1:
            parts += _stacks(group, _ways(len(group), len(alike)) if portable else current_backend().workers)
        else:
            parts += _ranges(group, _ways(blocks, len(jobs)) if portable else current_backend().workers)
    return parts


def collect(jobs: Sequence[Job], results: Iterable[Any]) -> Iterator[tuple[int, Batch]]:
    """Each job's number and episodes, as the results of its parts come in. They may be another machine's."""
    pieces: list[dict[str, Any]] = []
    count = 0
    for result in results:
        result["episodes"] = Episodes(*result["episodes"])
        if "jobs" in result:
            stacked = Batch(result["episodes"], CurveSums(*result["curves"]))
            for row, number in enumerate(result["jobs"]):
                yield number, jax.tree.map(operator.itemgetter(row), stacked)
            continue
        pieces.append(result)
        count += len(result["episodes"].ruined)
        if count == jobs[result["job"]].repetitions:
            whole, pieces, count = _merge(pieces), [], 0
            yield result["job"], whole


def _merge(pieces: Sequence[dict[str, Any]]) -> Batch:
    episodes = jax.tree.map(lambda *arrays: np.concatenate(arrays), *[piece["episodes"] for piece in pieces])
    # A checkpoint may hold on to the pieces for minutes. As views of the whole, they take no memory.
    stop = 0
    for piece in pieces:
        first, stop = stop, stop + len(piece["episodes"].ruined)
        piece["episodes"] = jax.tree.map(operator.itemgetter(slice(first, stop)), episodes)
    return Batch(episodes, CurveSums(*np.sum([piece["curves"] for piece in pieces], axis=0)))


def _ways(blocks: int, jobs: int) -> int:
    """A power of two near the square root: more parts occupy more workers, larger ones drop ruin better."""
    return 2 ** math.ceil(math.log2(min(math.sqrt(blocks), max(1, _ENOUGH_PARTS / jobs))))


def _split(count: int, ways: int, most: int) -> Iterator[tuple[int, int]]:
    """The bounds of nearly equal shares of `count` things: a multiple of `ways` shares, none above `most`."""
    shares = min(count, ways * -(-count // (ways * most)))
    return itertools.pairwise(count * i // shares for i in range(shares + 1))


def _ranges(group: dict[int, Job], ways: int) -> Iterator[Part]:
    def play(number: int, episodes: range, saved: Any, report: Report) -> dict[str, Any]:
        return {"job": number} | run_batch(group[number], episodes, saved, report)._asdict()

    job = next(iter(group.values()))
    warm_up = _unless_compiled(compile_job, job)
    shares = list(_split(-(-job.repetitions // job.width), ways, _most_blocks(job)))
    for number, (first, stop) in itertools.product(group, shares):
        episodes = range(first * job.width, min(stop * job.width, job.repetitions))
        yield Part(
            f"job {number}, {episodes}, by {job.width}",
            len(episodes) * job.horizon,
            functools.partial(play, number, episodes),
            warm_up,
        )


def _stacks(group: dict[int, Job], ways: int) -> Iterator[Part]:
    def play(numbers: list[int], saved: Any, report: Report) -> dict[str, Any]:
        return {"jobs": numbers} | run_stack(
            [group[number] for number in numbers], size, saved, report
        )._asdict()

    job, numbers = next(iter(group.values())), list(group)
    on_cpu = not job.packed.unpack().backend.is_wide
    # An accelerator takes as long over a few jobs as over a full stack. A CPU skips the empty places.
    shares = list(_split(len(group), ways if on_cpu else 1, largest_stack(job)))
    size = largest_stack(job) if on_cpu else 2 ** math.ceil(math.log2(len(group) / len(shares)))
    warm_up = _unless_compiled(compile_stack, job, size)
    for first, stop in shares:
        yield Part(
            f"jobs {numbers[first:stop]}, by {job.width} x {size}",
            (stop - first) * job.repetitions * job.horizon,
            functools.partial(play, numbers[first:stop]),
            warm_up,
        )


def _program(job: Job) -> Hashable:
    shapes = tuple(None if array is None else (array.shape, array.dtype) for array in job.packed.arrays)
    return job.packed.layout, shapes, job.width, job.tray


def _unless_compiled(compile_: Callable[..., None], job: Job, *more: int) -> Callable[[], None] | None:
    """A part's warm-up. Once it has run, waiting for it again would only delay short runs."""
    key = hash((_program(job), more))

    def warm_up() -> None:
        compile_(job, *more)
        _compiled.add(key)

    return None if key in _compiled else warm_up


def _most_blocks(job: Job) -> int:
    """In one part."""
    return 64 if job.packed.unpack().backend.is_wide is False else 4


def _check_fit(jobs: Sequence[Job], workers: int) -> None:
    arms = [job.packed.unpack().env.num_arms for job in jobs]
    kept = [job.repetitions * (4 * count + 16) for job, count in zip(jobs, arms, strict=True)]
    working = max(
        4
        * job.state_bytes
        * min(job.repetitions + workers * job.tray, workers * _most_blocks(job) * job.width)
        for job in jobs
    )
    repetitions = max(job.repetitions for job in jobs)
    check_memory(sum(kept) + 2 * max(kept) + working, f"repetitions = {repetitions} with {max(arms)} arms")
