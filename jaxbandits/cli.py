"""The `jaxbandits` command."""

import argparse
import contextlib
import importlib.metadata
import sys
from collections.abc import Sequence
from pathlib import Path

from jaxbandits import studies
from jaxbandits.studies.running import unused_folder


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jaxbandits", description="Bandits where risk matters, on JAX.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("jaxbandits"))
    run = parser.add_subparsers(required=True, dest="command").add_parser("run", help="run a study")
    run.add_argument("study", help=f"a TOML file, or a preset: {', '.join(studies.presets())}")
    run.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: a new folder in results/)"
    )
    run.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a key, as in env.budget=5"
    )
    run.add_argument("--overwrite", action="store_true", help="replace an earlier run in DIR")
    run.add_argument("--quiet", action="store_true", help="show no progress")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    study = studies.read(arguments.study, arguments.set)
    folder = arguments.out or unused_folder(Path(arguments.study).stem)
    try:
        report = studies.run(study, folder, overwrite=arguments.overwrite, progress=not arguments.quiet)
    finally:
        if arguments.out is None:
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if the run left it empty
    print(next(iter(report.tables.values())))
    names = [
        "results.npz",
        *(f"{name}.csv" for name in report.tables),
        *(f"{name}.png" for name in report.figures),
    ]
    print(f"\nWrote {', '.join(names)} in {folder}")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        _run(arguments)
    except (ValueError, OSError, MemoryError) as error:
        print("jaxbandits: error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("jaxbandits: interrupted", file=sys.stderr)
        return 130
    return 0
