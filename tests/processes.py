"""The command in real processes, and in this one. Children fork from a server that has done the imports."""

import functools
import itertools
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.engine import loop
from jaxbandits.runtime import checkpoints
from jaxbandits.runtime.checkpoints import Checkpoint
from jaxbandits.tuning import tasks

STUDY = """
horizon = 3000
repetitions = 700
policies = ["UCB1"]
[env]
name = "Gambler"
p = [0.4, 0.5, 0.6]
budget = 5
"""
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["jaxbandits.cli", "matplotlib.backends.backend_agg"])


def start(arguments, before):
    """A process that calls `before` and runs the command, into ./log. It checkpoints as often as it can."""
    process = _CONTEXT.Process(target=_child, args=(arguments, before), daemon=True)
    process.start()
    return process


def _child(arguments, before):
    output = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    # Killed while writing, it would leave the other tests a damaged program.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 1e9)
    checkpoints._LEAST_SECONDS, checkpoints._SHARE_AT_RISK, checkpoints._SHARE_FOR_SAVING = 0.01, 0, 1
    before()
    sys.exit(main(arguments))


def dawdle(seconds=0.02):
    """A pause before each call. After a few, calls are of one round, so that the run stays unfinished."""
    calls = itertools.count()

    def slowly(self, first, stop):
        time.sleep(seconds)
        return min(stop, first + (100 if next(calls) < 8 else 1))

    loop.Loop.pause_at = slowly


def only_save_when_stopped():
    dawdle()
    Checkpoint.save_if_due = lambda checkpoint: None
    note = Checkpoint.note
    Checkpoint.note = lambda *arguments: (note(*arguments), Path("under way").touch())


def three_devices():
    jax.config.update("jax_num_cpu_devices", 3)
    plain_join = loop._joined

    def join(trees):
        for leaf in jax.tree.leaves(trees):
            if isinstance(leaf, jax.Array):
                Path(f"used {leaf.device.id}").touch()
        return plain_join(trees)

    loop._joined = join


def three_devices_for_tuning():
    jax.config.update("jax_num_cpu_devices", 3)
    program_for = tasks._program_for

    def run(backend, *arguments):
        found = program_for(backend)(*arguments)
        Path(f"tuned on {found.values.device.id}").touch()
        return found

    tasks._program_for = lambda backend: functools.partial(run, backend)


def die_at_change(number):
    """SIGKILL just before the `number`th file is renamed or removed, in a run that saves once."""
    changes = itertools.count(1)

    def watch(event, arguments):
        ours = event in ("os.rename", "os.remove", "os.rmdir") and str(arguments[0]).startswith("out")
        if ours and os.path.exists(arguments[0]) and next(changes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    Checkpoint.save_if_due = lambda self: self.save() if self._unsaved and not self._files else None
    sys.addaudithook(watch)


def exit_code(process):
    process.join(120)
    process.kill()
    return process.exitcode


def wait_for(path, process):
    while not Path(path).exists():
        assert process.is_alive(), f"it ended without writing {path}"
        time.sleep(0.002)


def assert_same_run(folder, expected):
    """Every array and setting, and every table and figure byte for byte; and nothing left over."""
    folder, expected = Path(folder), Path(expected)
    np.testing.assert_equal(*(jb.load(each / "results.npz").to_tree() for each in (folder, expected)))
    names = {path.name for path in expected.iterdir()}
    assert {path.name for path in folder.iterdir() if "shard-" not in path.name} == names
    for name in names - {"results.npz"}:
        assert (folder / name).read_bytes() == (expected / name).read_bytes(), name


def error_line(capsys):
    (line,) = (line for line in capsys.readouterr().err.splitlines() if not line.endswith("to go"))
    return line
