"""The `jaxbandits` command."""

import argparse
import contextlib
import functools
import importlib.metadata
import io
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax

from jaxbandits import studies
from jaxbandits.runtime.machine import require_backend
from jaxbandits.storage import files
from jaxbandits.studies import hosts, shards
from jaxbandits.studies.base import Outputs
from jaxbandits.studies.running import RESULTS, prepare

_say = functools.partial(print, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jaxbandits", description="Bandits where risk matters, on JAX.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("jaxbandits"))
    commands = parser.add_subparsers(required=True, dest="command")

    run = commands.add_parser("run", help="run a study, or resume it")
    run.set_defaults(action=_run)
    run.add_argument("study", help=f"a TOML file, or a preset: {', '.join(studies.presets())}")
    run.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: a new folder in results/)"
    )
    run.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a key, as in env.budget=5"
    )
    run.add_argument("--quiet", action="store_true", help="show no progress")
    run.add_argument("--device", choices=["cpu", "gpu"], help="insist on this backend (default: the best)")
    run.add_argument("--shard", metavar="I/N", help="compute only share I of N, counted from 1")
    run.add_argument("--distributed", action="store_true", help="share the run among the tasks of srun")
    run.add_argument("--coordinator", metavar="HOST:PORT", help="without Slurm: where shard 1 listens")

    merge = commands.add_parser("merge", help="join the shards of a run")
    merge.set_defaults(action=_merge)
    merge.add_argument("shards", nargs="+", type=Path, help="shard files, or folders of them")
    merge.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: beside the first)")
    for command in (run, merge):
        command.add_argument("--overwrite", action="store_true", help="replace an earlier run in DIR")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    shard = None if arguments.shard is None else shards.Shard.parse(arguments.shard)
    if distributed := arguments.distributed or arguments.coordinator:
        shard = hosts.connect(arguments.coordinator, shard)
    require_backend(arguments.device)
    study, name = studies.read(arguments.study, arguments.set), Path(arguments.study).stem
    options = {"overwrite": arguments.overwrite, "progress": not arguments.quiet, "say": _say}
    # After connecting, since JAX then takes SIGTERM for itself.
    with _sigterm_as_interrupt(), prepare(study, **options) as run:
        if shard is None:
            folder = arguments.out or run.default_folder(name)
            try:
                _show(run.complete(folder), folder)
            finally:
                if arguments.out is None:
                    files.remove_if_unused(folder)
            return
        folder = arguments.out or Path("results", f"{name}-shards")
        if distributed:
            if report := hosts.run_together(run, shard, folder):
                _show(report, folder)
        elif run.is_finished(folder):
            _say(f"This run is already finished in {folder}")
        else:
            shards.run_shard(run, shard, folder)


def _merge(arguments: argparse.Namespace) -> None:
    first = arguments.shards[0]
    folder = arguments.out or (first if first.is_dir() else first.parent)
    with _sigterm_as_interrupt():
        _show(shards.merge(arguments.shards, folder, overwrite=arguments.overwrite, say=_say), folder)


def _show(report: Outputs, folder: Path) -> None:
    print(next(iter(report.tables.values())))
    names = [RESULTS, *(f"{name}.csv" for name in report.tables), *(f"{name}.png" for name in report.figures)]
    _say(f"\nIn {folder}: {', '.join(names)}")


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which a scheduler sends before it kills a job."""


@contextlib.contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _Terminated

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label must not fail a finished run
    try:
        arguments.action(arguments)
    except (ValueError, OSError, MemoryError, jax.errors.JaxRuntimeError) as error:
        print("jaxbandits: error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print("jaxbandits: interrupted; the same command resumes from any checkpoint", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT)
    return 0
