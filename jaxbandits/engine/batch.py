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
    width: int


class Batch(NamedTuple):
    episodes: Episodes
    curves: CurveSums


def compile_job(job: Job) -> None:
    """Compile once, where several workers would each do so."""
    programs = compiled_for(job.packed.unpack().backend)
    block = programs.start(job.packed, np.arange(job.width, dtype=np.uint32), np.uint32(0))
    programs.advance(job.packed, np.zeros(MAX_MARKS, np.int32), block, np.zeros(2, np.int32))


def run_batch(job: Job, episodes: range, report: Callable[[int], None]) -> Batch:
    """Play `episodes`. `report` gets the episode-rounds done since its last call; it may raise to stop."""
    programs = compiled_for(job.packed.unpack().backend)
    marks = marked_rounds(job.horizon)
    padded_marks = jax.device_put(np.pad(marks, (0, MAX_MARKS - len(marks)), mode="edge"))
    blocks = [
        programs.start(
            job.packed, np.arange(first, first + job.width, dtype=np.uint32), np.uint32(episodes.stop)
        )
        for first in episodes[:: job.width]
    ]
    sums = np.zeros((MAX_MARKS, 3, 2))
    finished = []
    round_, affordable = 0, max(1, 2**22 // (len(episodes) * job.packed.unpack().env.num_arms))
    while blocks:
        # Most ruin comes early, so regrouping grows rarer. Its schedule does not depend on timing,
        # which keeps the order of the sums, and so their last bits, the same from run to run.
        regroup_at = min(job.horizon, round_ + max(128, round_))
        while round_ < regroup_at:
            span = np.array([round_, min(regroup_at, round_ + affordable)], np.int32)
            began = time.perf_counter()
            blocks, finals, moments = map(
                list, zip(*[programs.advance(job.packed, padded_marks, b, span) for b in blocks], strict=True)
            )
            passed = slice(*np.searchsorted(marks, span, side="right"))
            sums[passed] += power_sums(np.stack([np.asarray(m)[passed] for m in moments])).sum(axis=0)
            played = int(span[1]) - round_
            round_ += played
            affordable = max(1, int(played * _SECONDS_BETWEEN_REPORTS / (time.perf_counter() - began)))
            report(played * len(episodes))

        status = _join([final.status for final in finals])
        if (status == FAILED).any():
            raise policy_failure(job.policy, _join(finals).pulls[:, (status == FAILED).argmax()])
        going_on = (status == PLAYING) & (round_ < job.horizon)
        if going_on.sum() <= (len(blocks) - 1) * job.width:
            state = _join(blocks)
            finished.append(_take((state.repetition, _join(finals)), ~going_on & (status != UNUSED)))
            blocks = _regroup(state, np.flatnonzero(going_on), job.width)

    report((job.horizon - round_) * len(episodes))
    repetition, collected = _join(finished)
    result = summarize(_take(collected, np.argsort(repetition)), job.horizon)
    sums = sums[: len(marks)]
    return Batch(result, CurveSums(sums[..., 0], sums[..., 1], ruined_regret_sums(result, marks)))


def _join(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *trees)


def _take(tree: Any, episodes: np.ndarray) -> Any:
    return jax.tree.map(lambda array: array[..., episodes], tree)


def _regroup(state: Block, keep: np.ndarray, width: int) -> list[Block]:
    """Blocks of the episodes to `keep`. The last is filled up with copies that do not play."""
    blocks = [
        _take(state, np.resize(keep[first : first + width], width)) for first in range(0, len(keep), width)
    ]
    if len(keep) % width:
        blocks[-1].stop[len(keep) % width :] = UNUSED
    return blocks
