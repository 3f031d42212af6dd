"""One worker's share of a run: a range of episodes, played in blocks that shrink as ruin empties them."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.engine.curves import MAX_MARKS, CurveSums, marked_rounds, power_sums, ruined_regret_sums
from jaxbandits.engine.episodes import Episodes, policy_failure, summarize
from jaxbandits.engine.kernel import FAILED, PLAYING, UNUSED, Block
from jaxbandits.engine.programs import compiled_for
from jaxbandits.engine.setup import Packed
from jaxbandits.policies import BasePolicy

_SECONDS_BETWEEN_REPORTS = 0.2


class Job(NamedTuple):
    """A run, ready for the driver."""

    packed: Packed
    policy: BasePolicy
    horizon: int
    repetitions: int
    width: int  #: episodes in a block, which are played side by side
    tray: int  #: episodes in one call, a whole number of blocks
    state_bytes: int


class Batch(NamedTuple):
    episodes: Episodes
    curves: CurveSums


def compile_job(job: Job) -> None:
    """Compile once, where several workers would each do so."""
    programs = compiled_for(job.packed.unpack().backend)
    tray = programs.start(job.packed, np.arange(job.tray, dtype=np.uint32), np.uint32(0))
    programs.advance(job.packed, np.zeros(MAX_MARKS, np.int32), tray, np.zeros(2, np.int32), job.width)


def run_batch(job: Job, episodes: range, report: Callable[[int], None]) -> Batch:
    """Play `episodes`. `report` gets the episode-rounds done since its last call; it may raise to stop."""
    programs = compiled_for(job.packed.unpack().backend)
    marks = marked_rounds(job.horizon)
    padded_marks = jax.device_put(np.pad(marks, (0, MAX_MARKS - len(marks)), mode="edge"))
    total = np.uint32(episodes.stop)
    trays = [
        programs.start(job.packed, np.arange(first, first + job.tray, dtype=np.uint32), total)
        for first in episodes[:: job.tray]
    ]
    sums = np.zeros((MAX_MARKS, 3, 2))
    finished = []
    round_, playing, blocks, ruin_rate = 0, len(episodes), -(-len(episodes) // job.width), 0.0
    affordable = max(1, 2**25 // (playing * job.state_bytes))
    while trays:
        looked_at, look_at = round_, _next_look(job, round_, playing, ruin_rate)
        while round_ < look_at:
            span = np.array([round_, min(look_at, round_ + affordable)], np.int32)
            began = time.perf_counter()
            results = [programs.advance(job.packed, padded_marks, tray, span, job.width) for tray in trays]
            trays = [tray for tray, _, _ in results]
            finals, moments = _join([result[1:] for result in results])
            passed = slice(*np.searchsorted(marks, span, side="right"))
            sums[passed] += power_sums(moments[passed])
            played = int(span[1]) - round_
            round_ += played
            affordable = max(1, int(played * _SECONDS_BETWEEN_REPORTS / (time.perf_counter() - began)))
            report(played * len(episodes))

        if (finals.status == FAILED).any():
            raise policy_failure(job.policy, finals.pulls[:, (finals.status == FAILED).argmax()])
        going_on = (finals.status == PLAYING) & (round_ < job.horizon)
        lost, playing = playing - int(going_on.sum()), int(going_on.sum())
        ruin_rate = lost / (round_ - looked_at)
        if playing <= (blocks - 1) * job.width:
            state = _join(trays)
            finished.append(
                _take((state.repetition, finals), np.flatnonzero(~going_on & (finals.status != UNUSED)))
            )
            trays, blocks = _regroup(state, np.flatnonzero(going_on), job.tray), -(-playing // job.width)

    report((job.horizon - round_) * len(episodes))
    repetition, collected = _join(finished)
    result = summarize(_take(collected, np.argsort(repetition)), job.horizon)
    sums = sums[: len(marks)]
    return Batch(result, CurveSums(sums[..., 0], sums[..., 1], ruined_regret_sums(result, marks)))


def _next_look(job: Job, round_: int, playing: int, ruin_rate: float) -> int:
    """The round by which ruin should have emptied another block, if the wait is worth a call.

    It does not depend on timing, so the order of the sums, and their last bits, repeat from run to run.
    """
    shortest = max(32, 2**24 // (max(playing, 1024) * job.state_bytes))
    expected = ((playing - 1) % job.width + 1) / max(ruin_rate, 1e-9)
    return min(job.horizon, round_ + max(shortest, round_ // 4, int(min(2 * expected, 3 * round_))))


def _join(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *trees)


def _take(tree: Any, episodes: np.ndarray) -> Any:
    return jax.tree.map(lambda array: array.take(episodes, axis=-1), tree)


def _regroup(state: Block, keep: np.ndarray, size: int) -> list[Block]:
    """Trays of the episodes to `keep`. The last is filled up with copies that do not play."""
    trays = [_take(state, np.resize(keep[first : first + size], size)) for first in range(0, len(keep), size)]
    if len(keep) % size:
        trays[-1].stop[len(keep) % size :] = UNUSED
    return trays
