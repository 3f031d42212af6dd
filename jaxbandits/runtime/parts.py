"""A run as a fixed list of parts. Cores, devices, hosts, shards and checkpoints all deal in these.

A part's result is nested lists and dictionaries of arrays and JSON values. It is computed here or read
from disk, where tuples become lists. Results are always joined in the order of the list, so who computed
a part, and when, changes no bit.
"""

import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.machine import versions
from jaxbandits.runtime.progress import progress_bar
from jaxbandits.runtime.workers import Workers

# Takes the units newly done, and a state to resume from, which must not change later. It may raise to stop.
Report = Callable[[Any, Any], None]

_SECONDS_ASLEEP = 0.05  # a signal that another thread receives is handled only once the main one wakes


class Part(NamedTuple):
    """A resumable piece of a run, for one worker.

    Attributes:
        name: says what it covers; runs can be joined only if their names agree.
        size: in units of progress.
        compute: from a reported state, or from None, to the result.
        warm_up: compiles; called once for all the parts that share it.
    """

    name: str
    size: int
    compute: Callable[[Any, Report], Any]
    warm_up: Callable[[], None] | None = None

    @classmethod
    def whole(cls, name: str, size: int, function: Callable[..., Any], *arguments: Any) -> "Part":
        """A part that is one call, and starts afresh if it is interrupted."""
        return cls(name, size, lambda saved, report: function(*arguments))


class Ledger:
    """Where a run's parts stand, by their position in its list. This one keeps nothing; `Checkpoint` does."""

    def __init__(self) -> None:
        self.earlier: dict[int, Any] = {}  # the results that an interrupted run left
        self.begun: dict[int, tuple[int, Any]] = {}  # units done, and the state to resume from

    def note(self, position: int, done: int, state: Any) -> None: ...

    def finish(self, position: int, result: Any) -> None: ...

    def save(self) -> None: ...

    def save_if_due(self) -> None: ...

    def remaining(self, parts: Sequence[Part]) -> int:
        """The units still to do."""
        return sum(
            part.size - self.begun.get(position, (0, None))[0]
            for position, part in enumerate(parts)
            if position not in self.earlier
        )


class Work(NamedTuple):
    """A run's parts, and how their results are joined.

    Attributes:
        parts: in the order in which their results are joined.
        unit: what progress counts, such as "rounds".
        assemble: `assemble(plan, results, origin)` joins the results. For shards it is a module-level
            function that reads nothing else, so that merging needs no user's code and no data file.
        plan: what `assemble` must know, as lists and dictionaries of arrays and JSON values.
        workers: parts at a time, if fewer than usual. A lone worker keeps all the devices.
    """

    parts: Sequence[Part]
    unit: str
    assemble: Callable[[Any, Iterator[Any], dict[str, Any]], Any]
    plan: Any = None
    workers: int | None = None

    def run(self, *, progress: bool, ledger: Ledger | None = None) -> Any:
        ledger = ledger or Ledger()
        with (
            progress_bar(ledger.remaining(self.parts), self.unit, show=progress) as report,
            computing(self.parts, report, ledger, self.workers) as results,
        ):
            return self.assemble(self.plan, results, origin())


def origin() -> dict[str, Any]:
    """What the last bits of a result depend on, besides its settings."""
    return {"backend": current_backend().platform, "versions": versions()}


@contextlib.contextmanager
def computing(
    parts: Sequence[Part],
    progress: Callable[[int], None],
    ledger: Ledger | None = None,
    workers: int | None = None,
) -> Iterator[Iterator[Any]]:
    """Set the workers on `parts`, and yield an iterator over the results, in order."""
    ledger = ledger or Ledger()
    to_do = [position for position in range(len(parts)) if position not in ledger.earlier]
    warm_ups = collections.deque(dict.fromkeys(filter(None, (parts[i].warm_up for i in to_do))))
    warming: dict[Any, Future] = {}
    futures: dict[int, Future] = {}

    def compute(position: int) -> Any:
        part, (done, saved) = parts[position], ledger.begun.get(position, (0, None))

        def report(newly_done: int, state: Any) -> None:
            nonlocal done
            done += newly_done
            ledger.note(position, done, state)
            pool.report(newly_done)

        if part.warm_up:
            warming[part.warm_up].result()
        result = part.compute(saved, report)
        ledger.finish(position, result)
        pool.report(part.size - done)
        return result

    def result_of(position: int) -> Any:
        if position in ledger.earlier:
            return ledger.earlier.pop(position)
        future = futures.pop(position)  # so that a result is freed once it has been used
        ledger.save_if_due()
        while wait([future], _SECONDS_ASLEEP).not_done:
            ledger.save_if_due()
        return future.result()

    with Workers(progress, workers) as pool:
        try:
            in_use = set()
            for position in to_do:
                # Compiling a few programs ahead keeps every worker busy, and progress moving from the start.
                in_use.add(parts[position].warm_up)
                while warm_ups and len(warming) < len(in_use) + pool.count:
                    warm_up = warm_ups.popleft()
                    warming[warm_up] = pool.submit(warm_up)
                futures[position] = pool.submit(compute, position)
            yield map(result_of, range(len(parts)))
        except KeyboardInterrupt:
            ledger.save()  # now, since a scheduler may not wait until the workers have stopped
            raise
