"""One worker's share of a run: a range of episodes, played in blocks that shrink as ruin empties them."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.engine.curves import MAX_MARKS, CurveSums, marked_rounds, power_sums, ruined_regret_sums
from jaxbandits.engine.episodes import Episodes, policy_failure, summarize
from jaxbandits.engine.kernel import FAILED, PLAYING, UNUSED, Block, Finals
from jaxbandits.engine.programs import compiled_for
from jaxbandits.engine.setup import Packed
from jaxbandits.policies import BasePolicy
from jaxbandits.runtime.parts import Report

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


class Pace:
    """Cuts a run into spans of rounds, each short enough for progress, checkpoints and Ctrl-C."""

    def __init__(self, job: Job, episodes: int) -> None:
        self.marks = marked_rounds(job.horizon)
        self.padded_marks = jax.device_put(np.pad(self.marks, (0, MAX_MARKS - len(self.marks)), mode="edge"))
        self._affordable = max(1, 2**25 // (episodes * job.state_bytes))

    def span(self, round_: int, limit: int) -> np.ndarray:
        self._began = time.perf_counter()
        return np.array([round_, min(limit, round_ + self._affordable)], np.int32)

    def passed(self, span: np.ndarray) -> slice:
        """The marks that `span` reaches."""
        return slice(*np.searchsorted(self.marks, span, side="right"))

    def finish(self, span: np.ndarray) -> int:
        """The rounds played. Call it once their results have arrived."""
        played = int(span[1] - span[0])
        seconds = time.perf_counter() - self._began
        self._affordable = max(1, int(played * _SECONDS_BETWEEN_REPORTS / seconds))
        return played


def compile_job(job: Job) -> None:
    """Compile once, where several workers would each do so."""
    programs = compiled_for(job.packed.unpack().backend)
    tray = programs.start(job.packed, np.arange(job.tray, dtype=np.uint32), np.uint32(0))
    programs.advance(job.packed, np.zeros(MAX_MARKS, np.int32), tray, np.zeros(2, np.int32), job.width)


def run_batch(job: Job, episodes: range, saved: Any, report: Report) -> Batch:
    """Play `episodes`, from the start or from a state that `report` was given. It counts episode-rounds."""
    programs, pace = compiled_for(job.packed.unpack().backend), Pace(job, len(episodes))
    total = np.uint32(episodes.stop)
    trays = [
        programs.start(job.packed, np.arange(first, first + job.tray, dtype=np.uint32), total)
        for first in episodes[:: job.tray]
    ]
    sums = np.zeros((MAX_MARKS, 3, 2))
    finished: list[tuple[np.ndarray, Finals]] = []
    round_, looked_at, playing, blocks = 0, 0, len(episodes), -(-len(episodes) // job.width)
    look_at = _next_look(job, round_, playing, 0.0)
    if saved is not None:
        (round_, looked_at, look_at, playing, blocks), leaves, finished, sums = saved
        trays = [jax.tree.unflatten(jax.tree.structure(trays[0]), each) for each in leaves]
        finished = [(repetition, Finals(*finals)) for repetition, finals in finished]

    while trays:
        span = pace.span(round_, look_at)
        results = [programs.advance(job.packed, pace.padded_marks, tray, span, job.width) for tray in trays]
        trays, finals, moments = map(list, zip(*results, strict=True))
        sums = sums.copy()  # the last one may be on its way to a checkpoint
        sums[pace.passed(span)] = power_sums(_join(moments)[pace.passed(span)])
        played = pace.finish(span)
        round_ += played

        if round_ == look_at:
            # Only the status leaves the device, unless a block can be dropped.
            status = _join([each.status for each in finals])
            if (status == FAILED).any():
                raise policy_failure(job.policy, _join(finals).pulls[:, (status == FAILED).argmax()])
            going_on = (status == PLAYING) & (round_ < job.horizon)
            lost, playing = playing - int(going_on.sum()), int(going_on.sum())
            looked_at, look_at = round_, _next_look(job, round_, playing, lost / (round_ - looked_at))
            if playing <= (blocks - 1) * job.width:
                labelled = _join([(tray.repetition, each) for tray, each in zip(trays, finals, strict=True)])
                finished = [*finished, _take(labelled, np.flatnonzero(~going_on & (status != UNUSED)))]
                trays = _regroup(_join(trays), np.flatnonzero(going_on), job.tray) if playing else []
                blocks = -(-playing // job.width)
        counters = round_, looked_at, look_at, playing, blocks
        report(played * len(episodes), (counters, [jax.tree.leaves(tray) for tray in trays], finished, sums))

    repetition, collected = _join(finished)
    return to_batch(job, _take(collected, np.argsort(repetition)), sums, pace.marks)


def to_batch(job: Job, finals: Finals, sums: np.ndarray, marks: np.ndarray) -> Batch:
    """From final values in the order of their episodes, and `power_sums` at the padded marks."""
    episodes = jax.tree.map(np.ascontiguousarray, summarize(finals, job.horizon))
    budget, regret = np.moveaxis(sums[: len(marks)], -1, 0)
    return Batch(episodes, CurveSums(budget, regret, ruined_regret_sums(episodes, marks)))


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
