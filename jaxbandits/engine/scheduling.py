"""Plans jobs, divides them into parts for any number of workers, and joins the parts' results."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.core.ranges import check_count
from jaxbandits.engine.curves import MAX_MARKS, CurveSums
from jaxbandits.engine.episodes import Episodes
from jaxbandits.engine.loop import Job, Loop
from jaxbandits.engine.packing import Packer, block_width, facts_of, widest_block
from jaxbandits.engine.setup import key_from_seed
from jaxbandits.envs import Environment
from jaxbandits.policies import Policy
from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.machine import check_memory
from jaxbandits.runtime.parts import Part, Report

_ENOUGH_PARTS = 64
_MOST_MIXED_BYTES = 2**24  # of a job's own numbers, such as a policy's table; a shared tray copies them all
_compiled: set[int] = set()  # hashes; a wrong entry only lets several workers compile at once


class Played(NamedTuple):
    """All the episodes of a job."""

    episodes: Episodes
    curves: CurveSums
    paths: np.ndarray  # [budget and regret, episodes, marks]


class Planner:
    """Checks the jobs of one run, and sizes their blocks."""

    def __init__(self, *, repetitions: int, seed: int, reward_sums: bool = False, paths: int = 0) -> None:
        self.repetitions, self.key = check_count("repetitions", repetitions), key_from_seed(seed)
        self.reward_sums, self.paths = reward_sums, min(check_count("paths", paths, low=0), self.repetitions)
        self._packer = Packer()

    def job(self, env: Environment, policy: Policy, horizon: int) -> Job:
        packed = self._packer.pack(env, policy, self.key, horizon, self.reward_sums)
        width = block_width(packed, self.repetitions)
        return Job(env, policy, packed, facts_of(packed), int(horizon), self.repetitions, width, self.paths)


def divide(jobs: Sequence[Job], *, portable: bool, mix: bool = False) -> list[Part]:
    """The parts of some jobs, for `collect` to join.

    The parts change no episode, but they set the order in which curves are summed. `portable` ones depend
    on the jobs alone; others are cut to suit this machine. With `mix`, small jobs share their trays.
    """
    backend = current_backend()
    _check_fit(jobs)
    alike: dict[Hashable, list[int]] = {}
    for number, job in enumerate(jobs):
        alike.setdefault((job.packed.program, job.width, job.horizon), []).append(number)

    parts = []
    for numbers in alike.values():
        job = jobs[numbers[0]]
        whole = max(job.width, 1 << (job.repetitions - 1).bit_length())  # one block for all its episodes
        fitting = widest_block(job.packed) // whole
        is_light = sum(array.nbytes for array in jax.tree.leaves(job.packed)) <= _MOST_MIXED_BYTES
        if (
            mixed := mix
            and is_light
            and len(numbers) > 1
            and fitting > 0
            and (most := backend.mixed_tray(fitting)) > 1
        ):
            job = job._replace(width=whole)
            # An accelerator takes as long over a few jobs as over a full tray. A CPU skips the empty places.
            ways = _ways(len(numbers), len(alike)) if portable else backend.workers
            shares = list(_split(len(numbers), 1 if backend.is_wide else ways, most))
            tray = 2 ** math.ceil(math.log2(len(numbers) / len(shares))) if backend.is_wide else most
            pieces = [(numbers[first:stop], range(job.repetitions)) for first, stop in shares]
        else:
            blocks = -(-job.repetitions // job.width)
            shares = list(
                _split(blocks, _ways(blocks, len(jobs)) if portable else backend.workers, backend.part_blocks)
            )
            ranges = [
                range(first * job.width, min(stop * job.width, job.repetitions)) for first, stop in shares
            ]
            tray, pieces = _tray(job), [([number], episodes) for number in numbers for episodes in ranges]
        warm_up = _unless_compiled(job, tray, mixed)
        for own, episodes in pieces:
            sized = {number: jobs[number]._replace(width=job.width) for number in own}
            play = functools.partial(_play, sized, episodes, tray, mixed)
            name = f"jobs {own}, {episodes}, by {job.width} x {tray}"
            parts.append(Part(name, len(own) * len(episodes) * job.horizon, play, warm_up))
    return parts


def _play(jobs: dict[int, Job], episodes: range, tray: int, mixed: bool, saved: Any, report: Report) -> Any:
    results = Loop(list(jobs.values()), episodes, tray, mixed=mixed).run(saved, report)
    return [result | {"job": number} for number, result in zip(jobs, results, strict=True)]


def collect(repetitions: int, results: Iterable[Any]) -> Iterator[tuple[int, Played]]:
    """Each job's number and episodes, as the results of its parts come in. They may be another machine's."""
    pieces: list[dict[str, Any]] = []
    for piece in itertools.chain.from_iterable(results):
        piece["episodes"] = Episodes(*piece["episodes"])
        pieces.append(piece)
        if sum(len(each["episodes"].ruined) for each in pieces) == repetitions:
            whole, pieces = _merge(pieces), []
            yield piece["job"], whole


def _merge(pieces: Sequence[dict[str, Any]]) -> Played:
    episodes = jax.tree.map(lambda *arrays: np.concatenate(arrays), *[piece["episodes"] for piece in pieces])
    # A checkpoint may hold on to the pieces for minutes. As views of the whole, they take no memory.
    stop = 0
    for piece in pieces:
        first, stop = stop, stop + len(piece["episodes"].ruined)
        piece["episodes"] = jax.tree.map(operator.itemgetter(slice(first, stop)), episodes)
    curves = CurveSums(*np.sum([piece["curves"] for piece in pieces], axis=0))
    return Played(episodes, curves, np.concatenate([piece["paths"] for piece in pieces], axis=1))


def _tray(job: Job) -> int:
    return current_backend().tray(job.width * job.facts.state_bytes)


def _ways(blocks: int, jobs: int) -> int:
    """A power of two near the square root: more parts occupy more workers, larger ones drop ruin better."""
    return 2 ** math.ceil(math.log2(min(math.sqrt(blocks), max(1, _ENOUGH_PARTS / jobs))))


def _split(count: int, ways: int, most: int) -> Iterator[tuple[int, int]]:
    """The bounds of nearly equal shares of `count` things: a multiple of `ways` shares, none above `most`."""
    shares = min(count, ways * -(-count // (ways * most)))
    return itertools.pairwise(count * i // shares for i in range(shares + 1))


def compile_job(job: Job, tray: int | None = None, mixed: bool = False) -> None:
    """Compile once, where several workers would each do so."""
    loop = Loop([job], range(1), tray or _tray(job), mixed=mixed)
    loop.advance(loop.first_trays()[0], 0, 0)


def _unless_compiled(job: Job, tray: int, mixed: bool) -> Callable[[], None] | None:
    """A part's warm-up. Once it has run, waiting for it again would only delay short runs."""
    key = hash((job.packed.program, job.width, tray, mixed))

    def warm_up() -> None:
        compile_job(job, tray, mixed)
        _compiled.add(key)

    return None if key in _compiled else warm_up


def _check_fit(jobs: Sequence[Job]) -> None:
    backend, largest = current_backend(), max(jobs, key=lambda job: job.env.num_arms)
    name = f"repetitions = {largest.repetitions} with {largest.env.num_arms} arms"
    arrays = 1 + largest.packed.unpack().reward_sums
    kept = [
        job.repetitions * (4 * arrays * job.env.num_arms + 20) + 8 * MAX_MARKS * job.paths for job in jobs
    ]
    in_hand = (
        job.facts.state_bytes
        * min(
            job.repetitions + backend.workers * _tray(job) * job.width,
            backend.workers * backend.part_blocks * job.width,
        )
        for job in jobs
    )
    check_memory(sum(kept) + 2 * max(kept) + 4 * max(in_hand), name, host_only=True)
