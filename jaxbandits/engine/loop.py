"""The host loop: one part's episodes, in trays of blocks that are regrouped as ruin empties them."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.engine.curves import MAX_MARKS, completed, marked_rounds, power_sums
from jaxbandits.engine.episodes import (
    BAD_CHOICE,
    BAD_REWARD,
    PLAYING,
    RUINED,
    UNUSED,
    Episodes,
    raise_failure,
)
from jaxbandits.engine.packing import Facts
from jaxbandits.engine.programs import Advanced, blank_notes, compiled_for
from jaxbandits.engine.rules import State
from jaxbandits.engine.setup import Packed
from jaxbandits.envs import Environment
from jaxbandits.policies import Policy
from jaxbandits.runtime.parts import Report

PATHS = 256  # episodes that the programs note, unless more are wanted
_SECONDS_BETWEEN_REPORTS = 0.2
_ALL_MARKS = np.arange(MAX_MARKS)


class Job(NamedTuple):
    """One policy on one environment, ready for the host loop."""

    env: Environment
    policy: Policy
    packed: Packed
    facts: Facts
    horizon: int
    repetitions: int
    width: int  # episodes in a block
    paths: int  # episodes whose budget and regret are kept at each mark


class Progress(NamedTuple):
    """All that a part needs to go on. It holds only arrays and JSON values, and is never changed in place."""

    round: int
    looked_at: int  # the round of the last look at how many are ruined
    look_at: int
    live: int  # episodes, at that look
    blocks: int  # in use
    trays: list[list[Any]]  # the leaves of each
    finished: list[Any]  # pairs of places in the part and their results
    sums: np.ndarray  # [jobs, marks, V, 3]
    paths: np.ndarray  # [2, episodes, marks]


class Loop:
    """Plays `episodes` of one job, or of several that share a program and fit in a block each."""

    def __init__(self, jobs: Sequence[Job], episodes: range, tray: int, *, mixed: bool) -> None:
        self.jobs, self.job, self.episodes, self.tray, self.mixed = jobs, jobs[0], episodes, tray, mixed
        self.marks = marked_rounds(self.job.horizon)
        self._start, self._advance = compiled_for(self.job.packed.unpack().backend)
        self._marks = self.marks.take(_ALL_MARKS, mode="clip")
        self._notes: Any = blank_notes(max(PATHS, self.job.paths), self.job.width)
        # A tray is filled up with blocks that have no episodes, so that one program serves any number.
        spare = [self.job] * (tray - len(jobs))
        self._packed = (
            jax.tree.map(_stacked, *(each.packed for each in [*jobs, *spare])) if mixed else self.job.packed
        )

    def first_trays(self) -> list[State]:
        width, episodes = self.job.width, self.episodes
        blocks = np.arange(self.tray, dtype=np.uint32)[:, None]
        if self.mixed:
            numbers = np.arange(width, dtype=np.uint32) + 0 * blocks
            return [
                self._start(
                    self._packed, numbers, (numbers < episodes.stop) & (blocks < len(self.jobs)), True
                )
            ]
        trays = (
            first + width * blocks + np.arange(width, dtype=np.uint32)
            for first in episodes[:: self.tray * width]
        )
        return [self._start(self._packed, numbers, numbers < episodes.stop, False) for numbers in trays]

    def advance(self, tray: State, first: int, stop: int, place: int = 0) -> Advanced:
        """`place` is the tray's among those of the part."""
        rounds = np.array([first, stop, place * self.tray, self.marks.searchsorted(first, "right")], np.int32)
        advanced, self._notes = self._advance(
            self._packed, self._marks, tray, rounds, self._notes, self.mixed
        )
        return advanced

    def run(self, saved: Any, report: Report) -> list[dict[str, Any]]:
        """Each job's `episodes`, `curves` and `paths`, from the start or from a state given to `report`."""
        job, count, trays = self.job, len(self.episodes) * len(self.jobs), self.first_trays()
        structure, affordable = jax.tree.structure(trays[0]), max(1, 2**28 // (count * job.facts.state_bytes))
        progress = Progress(**saved) if saved else self._beginning(trays, count)
        while progress.trays:
            began, first = time.perf_counter(), progress.round
            stop = self.pause_at(first, min(progress.look_at, first + affordable))
            trays = [jax.tree.unflatten(structure, tray) for tray in progress.trays]
            advanced = [self.advance(tray, first, stop, place) for place, tray in enumerate(trays)]
            progress = self._noted(progress, advanced, stop)
            affordable = max(
                1, int((stop - first) * _SECONDS_BETWEEN_REPORTS / (time.perf_counter() - began))
            )
            if stop == progress.look_at:
                progress = self._look(progress, advanced)
            report((stop - first) * count, progress._asdict())
        return self._results(progress)

    def pause_at(self, first: int, stop: int) -> int:
        """The round at which to report next. It changes no result."""
        return stop

    def _beginning(self, trays: list[State], count: int) -> Progress:
        job, blocks = self.job, len(self.jobs) * -(-len(self.episodes) // self.job.width)
        sums = np.zeros((len(self.jobs), len(self.marks), 3 + job.facts.means_move, 3))
        paths = np.zeros(
            (2, len(range(self.episodes.start, min(self.episodes.stop, job.paths))), len(self.marks)),
            np.float32,
        )
        return Progress(
            0,
            0,
            self._next_look(0, count, 0.0),
            count,
            blocks,
            list(map(jax.tree.leaves, trays)),
            [],
            sums,
            paths,
        )

    def _noted(self, progress: Progress, advanced: list[Advanced], stop: int) -> Progress:
        passed = slice(*np.searchsorted(self.marks, [progress.round, stop], side="right"))
        moments = np.concatenate([np.asarray(each.moments)[:, passed] for each in advanced])[
            : progress.blocks
        ]
        sums, paths = progress.sums.copy(), progress.paths.copy()
        sums[:, passed] = power_sums(moments) if self.mixed else power_sums(moments).sum(axis=0)
        if paths.size:
            # Regrouping keeps the order, so the episodes that are wanted stay in the first places.
            notes = np.array(np.asarray(self._notes)[:-1, passed]).transpose(2, 0, 3, 1)
            first = advanced[: -(-notes.shape[1] // self.tray)]
            places = _joined([each.tray.number for each in first]).astype(int) - self.episodes.start
            (wanted,) = np.nonzero(
                (places < paths.shape[1]) & (_joined([each.status for each in first]) != UNUSED)
            )
            paths[:, places[wanted], passed] = notes[:, *np.divmod(wanted, self.job.width)]
        trays = [jax.tree.leaves(each.tray) for each in advanced]
        return progress._replace(round=stop, trays=trays, sums=sums, paths=paths)

    def _look(self, progress: Progress, advanced: list[Advanced]) -> Progress:
        """Set aside the episodes that are over, if that frees a block. Otherwise read only their status."""
        job, round_, status = self.job, progress.round, _joined([each.status for each in advanced])
        for place in np.flatnonzero((status == BAD_CHOICE) | (status == BAD_REWARD))[:1].tolist():
            culprit = self.jobs[place // job.width * self.mixed]
            raise_failure(
                culprit.env, culprit.policy, status, _joined([each.results.pulls for each in advanced])
            )
        going_on = ((status == PLAYING) | ((status == RUINED) & job.facts.means_move)) & (
            round_ < job.horizon
        )
        live = int(going_on.sum())
        rate = (progress.live - live) / (round_ - progress.looked_at)
        progress = progress._replace(looked_at=round_, look_at=self._next_look(round_, live, rate), live=live)
        if live and (self.mixed or live > (progress.blocks - 1) * job.width):
            return progress

        places = _joined([each.tray.number for each in advanced]).astype(int) - self.episodes.start
        places += np.arange(len(places)) // job.width * len(self.episodes) * self.mixed
        results = jax.tree.map(
            lambda *arrays: _joined(arrays), *[each.results._asdict() for each in advanced]
        )
        over = _taken([places, results], np.flatnonzero(~going_on & (status != UNUSED)))
        trays = self._regrouped([each.tray for each in advanced], np.flatnonzero(going_on)) if live else []
        return progress._replace(
            blocks=-(-live // job.width), trays=trays, finished=[*progress.finished, over]
        )

    def _regrouped(self, trays: list[State], keep: np.ndarray) -> list[list[Any]]:
        """The last tray is filled up with copies that do not play."""
        size = self.tray * self.job.width
        block, lane = np.divmod(np.resize(keep, -(-len(keep) // size) * size), self.job.width)

        def regroup(*arrays: Array) -> np.ndarray:
            episodes = np.concatenate(arrays)[block, ..., lane]
            return np.moveaxis(episodes.reshape(-1, self.tray, self.job.width, *episodes.shape[1:]), 2, -1)

        state = jax.tree.map(regroup, *trays)
        state.stop.reshape(-1)[len(keep) :] = UNUSED
        return [[leaf[i] for leaf in jax.tree.leaves(state)] for i in range(len(state.stop))]

    def _next_look(self, round_: int, live: int, ruin_rate: float) -> int:
        """The round by which ruin should have emptied another block, if the wait is worth a call.

        It does not depend on timing, so the order of the sums, and their last bits, repeat from run to run.
        """
        shortest = max(32, 2**24 // (max(live, 1024) * self.job.facts.state_bytes))
        expected = ((live - 1) % self.job.width + 1) / max(ruin_rate, 1e-9)
        look_at = round_ + max(shortest, round_ // 4, int(min(2 * expected, 3 * round_)))
        return look_at if look_at + shortest < self.job.horizon else self.job.horizon

    def _results(self, progress: Progress) -> list[dict[str, Any]]:
        places, results = jax.tree.map(lambda *arrays: np.concatenate(arrays), *progress.finished)
        results, count, found = _taken(results, np.argsort(places, kind="stable")), len(self.episodes), []
        for number, sums in enumerate(progress.sums):
            episodes = Episodes(**_taken(results, np.arange(count) + number * count))
            curves, paths = completed(sums, progress.paths, episodes, self.marks)
            found.append({"episodes": episodes, "curves": curves, "paths": paths})
        return found


def _joined(trays: Sequence[Any]) -> np.ndarray:
    """From arrays [blocks, width, ...] to one [episodes, ...]."""
    joined = np.concatenate(trays)
    return joined.reshape(joined.shape[0] * joined.shape[1], *joined.shape[2:])


def _taken(tree: Any, rows: np.ndarray) -> Any:
    """With no copy where the rows are neighbours in order, as they are until an episode is set aside."""
    neighbours = len(rows) > 0 and (np.diff(rows) == 1).all()
    return jax.tree.map(lambda x: x[rows[0] : rows[-1] + 1] if neighbours else x.take(rows, axis=0), tree)


def _stacked(*arrays: Array) -> Array:
    """On the host, where it compiles nothing."""
    if jnp.issubdtype(arrays[0].dtype, jax.dtypes.prng_key):
        words = _stacked(*map(jax.random.key_data, arrays))
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(arrays[0]))
    return jax.device_put(np.stack(arrays))
