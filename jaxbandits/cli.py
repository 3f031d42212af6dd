"""The `jaxbandits` command."""

import argparse
import contextlib
import functools
import gc
import importlib.metadata
import io
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax

from jaxbandits import studies
from jaxbandits.runtime.checkpoints import read_written
from jaxbandits.runtime.machine import require_backend, settings
from jaxbandits.runtime.program_cache import keeping_programs
from jaxbandits.storage import files
from jaxbandits.studies import hosts, shards
from jaxbandits.studies.base import Outputs
from jaxbandits.studies.running import prepare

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
        shard = hosts.own_shard(arguments.coordinator, shard)
    name, folder = Path(arguments.study).stem, arguments.out
    if shard is not None:
        folder = folder or Path("results", f"{name}-shards")
    with contextlib.ExitStack() as stack:
        if arguments.device == "cpu":
            stack.enter_context(settings(jax_platforms="cpu"))
        stack.enter_context(keeping_programs())
        if shard and distributed:
            stack.enter_context(hosts.connected(arguments.coordinator, shard, folder))
        stack.enter_context(_sigterm_as_interrupt())  # after connecting, since JAX then takes it for itself
        require_backend(arguments.device)
        study = studies.read(arguments.study, arguments.set)
        if introduction := study.introduction():
            _say(introduction + "\n")
        options = {"overwrite": arguments.overwrite, "progress": not arguments.quiet, "say": _say}
        run = stack.enter_context(prepare(study, **options))
        if shard is None:
            if folder is None:
                stack.callback(files.remove_if_unused, folder := run.default_folder(name))
            _show(run.complete(folder), folder)
        elif distributed:
            if outputs := hosts.run_together(run, shard, folder):
                _show(outputs, folder)
        elif run.is_finished(folder):
            _say(f"This run is already finished in {folder}")
        else:
            shards.run_shard(run, shard, folder)


def _merge(arguments: argparse.Namespace) -> None:
    first = arguments.shards[0]
    folder = arguments.out or (first if first.is_dir() else first.parent)
    with _sigterm_as_interrupt():
        _show(shards.merge(arguments.shards, folder, overwrite=arguments.overwrite, say=_say), folder)


def _show(outputs: Outputs, folder: Path) -> None:
    print(next(iter(outputs.tables.values())))
    _say(f"\nIn {folder}: {', '.join(read_written(folder)['files'])}")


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
    """Run the command with `argv`, by default the process's own arguments, and return its exit status."""
    arguments = _parser().parse_args(argv)
    if argv is None:
        gc.freeze()  # what the imports made lasts as long as the process, so need not be searched for garbage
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
