"""What checkpoints cost: the same warm work with and without them, in turns.

python experiments/benchmarks/checkpoints.py [FOLDER]

FOLDER puts them on the file system that you care about. The last column is the time inside the saves, as
a share of the run; workers go on meanwhile, so it bounds the cost from above.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

import jaxbandits as jb
from jaxbandits.runtime.checkpoints import Checkpoint

ONE = "policies=['UCB1']"
STUDIES = {
    "300,000 episodes": ("gambler", [ONE, "repetitions=3e5"]),
    "3 million short episodes": ("gambler", [ONE, "repetitions=3e6", "horizon=100"]),
    "a million rounds": ("gambler", [ONE, "horizon=1e6"]),
    "a sweep of 1000 cells": ("gambler", [ONE, "repetitions=500", "sweep.alpha={from=0, to=2, count=1000}"]),
    "switching, one risk": ("switching", ["risks='MeanSemideviation'"]),
}


class Timed(Checkpoint):
    seconds = 0.0

    def save(self):
        began = time.perf_counter()
        super().save()
        self.seconds += time.perf_counter() - began


def seconds_of(work, ledger):
    began = time.perf_counter()
    work.run(progress=False, ledger=ledger)
    return time.perf_counter() - began


def measure(study, parent):
    times = []
    with study.work() as work:
        seconds_of(work._replace(parts=work.parts[:1], assemble=lambda plan, results, _: list(results)), None)
        for _ in range(3):
            with tempfile.TemporaryDirectory(dir=parent) as folder:
                without = seconds_of(work, None)
                checkpoint = Timed(Path(folder), {}, overwrite=False)
                times.append((without, seconds_of(work, checkpoint), checkpoint.seconds))
    without, with_them, saving = map(statistics.median, zip(*times, strict=True))
    return without, with_them, 100 * (with_them / without - 1), 100 * saving / with_them


if __name__ == "__main__":
    parent = sys.argv[1] if sys.argv[1:] else None
    rows = [(name, *measure(jb.studies.read(*source), parent)) for name, source in STUDIES.items()]
    print(tabulate(rows, ["", "without, s", "with, s", "cost, %", "saving, %"], "github", floatfmt=".3g"))
