"""A study shared among jobs: shard I of N computes every Nth part, and merging puts them back in order."""

import pkgutil
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxbandits.runtime.checkpoints import difference
from jaxbandits.runtime.machine import versions
from jaxbandits.runtime.parts import Work, origin
from jaxbandits.storage import files
from jaxbandits.studies.base import Outputs
from jaxbandits.studies.kinds import ASSEMBLERS, kind_of, study_class
from jaxbandits.studies.outputs import CHECKPOINT
from jaxbandits.studies.running import Run


class Shard(NamedTuple):
    """Share `number` of `total`, counted from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ValueError(f"a shard must read I/N, with I from 1 to N, got {text!r}")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def everyone(self) -> list["Shard"]:
        return [Shard(number, self.total) for number in range(1, self.total + 1)]

    def file(self, folder: Path) -> Path:
        return folder / f"shard-{self.number}-of-{self.total}.npz"

    def checkpoint(self, folder: Path) -> Path:
        return folder / f"{CHECKPOINT}-{self.number}-of-{self.total}"


def run_shard(run: Run, shard: Shard, folder: Path) -> None:
    """Write one shard's file. It carries all that `merge` needs, which therefore reads no other file."""
    study, work, path = run.study, run.work, shard.file(folder)
    with files.locked(folder, path.stem):
        if path.exists() and not run.overwrite:
            if change := difference(_load(path)["record"], run.record):
                raise FileExistsError(
                    f"{path} is of a run whose {change}; choose another folder, or --overwrite"
                )
            run.say(f"Shard {shard} is already finished in {path}")
            return
        with run.checkpoint(shard.checkpoint(folder)) as checkpoint:
            path.unlink(missing_ok=True)
            files.remove_drafts(folder, path.name)
            share = work._replace(
                parts=work.parts[shard.number - 1 :: shard.total],
                assemble=lambda plan, results, origin: list(results),
            )
            contents = {"shard": shard, "record": run.record, "origin": origin()}
            contents["study"] = {
                "kind": kind_of(study),
                "keys": study.presentation() | {key: getattr(study, key) for key in study.report_keys},
                "introduction": study.introduction(),
                "inputs": list(map(str, run.inputs)),
                "assemble": work.assemble.__name__,
                "plan": work.plan,
            }
            contents["parts"] = run.compute(share, checkpoint)
            files.save_archive(path, "shard", contents, overwrite=True, pack=True)
            run.say(f"Wrote shard {shard} as {path}")


def merge(sources: Iterable[Path], folder: Path, **options: Any) -> Outputs:
    """Join shard files, or folders of them, into what one whole run would write in `folder`.

    No user's code is imported, and no data file is read. `options` are fields of `Run`.
    """
    paths = []
    for source in sources:
        found = sorted(source.glob("shard-*.npz")) if source.is_dir() else [source]
        if not found:
            raise FileNotFoundError(f"{source} holds no finished shard")
        paths += found
    shards = load_all(paths)
    record = shards[0]["record"]
    # Any backend can join the parts, but another version of this library might read them differently.
    if change := difference(record["versions"]["jaxbandits"], versions()["jaxbandits"], "jaxbandits"):
        raise ValueError(f"cannot merge {paths[0]} here: its {change}")
    saved = shards[0]["study"]
    study = study_class(saved["kind"]).model_construct(**saved["keys"])
    work = Work([], "", pkgutil.resolve_name(ASSEMBLERS[saved["assemble"]]), saved["plan"])
    run = Run(study, work, record, list(map(Path, saved["inputs"])), **options)
    if saved["introduction"]:
        run.say(saved["introduction"] + "\n")
    return join(run, shards, folder)


def join(run: Run, shards: list[dict[str, Any]], folder: Path) -> Outputs:
    """Finish `run` from the shards that `load_all` gave."""
    count = sum(len(shard["parts"]) for shard in shards)
    results = (shards[position % len(shards)]["parts"].pop(0) for position in range(count))
    return run.complete(folder, lambda: run.work.assemble(run.work.plan, results, shards[0]["origin"]))


def load_all(paths: Sequence[Path]) -> list[dict[str, Any]]:
    """The contents of one run's shards, in order. Any that is missing, doubled or mismatched is named."""
    found: dict[Shard, tuple[Path, dict[str, Any]]] = {}
    for path in paths:
        contents = _load(path)
        shard = Shard(*contents["shard"])
        first, (first_path, first_contents) = next(iter(found.items()), (shard, (path, contents)))
        change = difference(shard.total, first.total, "number of shards")
        if change := change or difference(contents["record"], first_contents["record"]):
            raise ValueError(f"shard {shard} in {path} does not match {first_path}: its {change}")
        if shard in found:
            raise ValueError(f"shard {shard} is given twice, as {found[shard][0]} and as {path}")
        found[shard] = path, contents
    if missing := [str(each) for each in shard.everyone() if each not in found]:
        raise ValueError(f"missing shard{'s' * (len(missing) > 1)} {', '.join(missing)}")
    return [found[each][1] for each in shard.everyone()]


def _load(path: Path) -> dict[str, Any]:
    kind, contents = files.load_archive(path)
    if kind != "shard":
        raise ValueError(f"{path} holds a {kind}, not a shard")
    return contents
