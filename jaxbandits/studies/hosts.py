"""One run on several hosts, under `jax.distributed`: each computes a shard, and the first merges them.

Episodes need no communication, so all travels through the shared folder, which checkpoints need anyway.
JAX only starts the processes together, and ends them all if one dies.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from jaxbandits.runtime.checkpoints import difference
from jaxbandits.runtime.machine import settings
from jaxbandits.storage import files
from jaxbandits.studies.base import Outputs
from jaxbandits.studies.running import Run
from jaxbandits.studies.shards import Shard, join, load_all, run_shard

_SECONDS_TO_SEE_A_FILE = 300  # a host may be slow to read its study, and a network file system to list a file


def own_shard(coordinator: str | None, shard: Shard | None) -> Shard:
    """The one given beside `coordinator`, or else the one that Slurm's variables imply."""
    if (coordinator is None) != (shard is None):
        raise ValueError("--distributed takes either both --coordinator and --shard, or under Slurm neither")
    if shard is None and "SLURM_STEP_NODELIST" not in os.environ:
        raise ValueError("--distributed needs srun, or else --coordinator HOST:PORT and --shard I/N")
    if coordinator is not None and not re.fullmatch(r".+:\d+", coordinator):
        raise ValueError(f"the coordinator must read HOST:PORT, got {coordinator!r}")
    return shard or Shard(int(os.environ["SLURM_PROCID"]) + 1, int(os.environ["SLURM_NTASKS"]))


@contextlib.contextmanager
def connected(coordinator: str | None, shard: Shard, folder: Path) -> Iterator[None]:
    """Join the other processes, before JAX starts: at `coordinator`, or else as Slurm's variables say."""
    files.make_folder(folder)
    _greeting(shard, folder).unlink(missing_ok=True)  # no process goes on until all have done this
    # A CPU's collectives would listen on the host's own address, whatever the coordinator's is.
    with settings(jax_cpu_collectives_implementation=None):
        jax.distributed.initialize(
            coordinator,
            num_processes=shard.total,
            process_id=shard.number - 1,
            local_device_ids=None if coordinator or "JAX_LOCAL_DEVICE_IDS" in os.environ else _own_cards(),
            # Naming the method keeps JAX from probing the network for other kinds of cluster.
            cluster_detection_method="deactivate" if coordinator else "slurm",
            coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
        )
        yield


def _own_cards() -> list[int]:
    """A Slurm task's share of the cards that it sees; none named means all. JAX would give it just one."""
    variables = os.environ
    visible = variables.get("CUDA_VISIBLE_DEVICES")
    cards = len(visible.split(",")) if visible else int(variables.get("SLURM_GPUS_ON_NODE", 0))
    task, tasks = int(variables["SLURM_LOCALID"]), _tasks_on_this_host()
    if tasks == 1 or "SLURM_GPUS_PER_TASK" in variables:  # all that it sees are its own
        return list(range(cards)) if visible else []
    return list(range(task % cards, cards, tasks)) if cards else [task]


def _tasks_on_this_host() -> int:
    """Slurm writes `4(x2),1` for two hosts of four tasks and one of one."""
    layout = os.environ.get("SLURM_STEP_TASKS_PER_NODE") or os.environ.get("SLURM_TASKS_PER_NODE")
    if not layout:
        return -(-int(os.environ["SLURM_NTASKS"]) // int(os.environ.get("SLURM_STEP_NUM_NODES", 1)))
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
    counts = [int(tasks) for tasks, hosts in groups for _ in range(int(hosts or 1))]
    return counts[int(os.environ.get("SLURM_NODEID", 0))]


def run_together(run: Run, shard: Shard, folder: Path) -> Outputs | None:
    """Every process calls this. The first returns the outputs."""
    finished, path = run.is_finished(folder), shard.file(folder)
    if run.overwrite:
        with files.locked(folder, path.stem):
            path.unlink(missing_ok=True)  # before the greeting, so that the first never merges an old one
    ours = run.record | {"--overwrite": run.overwrite, "finished": finished}
    changes = [difference(theirs, ours) for theirs in _exchange(ours, shard, folder)]
    paths = [each.file(folder) for each in shard.everyone()]
    if not finished and not any(changes):
        run_shard(run, shard, folder)
        # JAX's barrier would time out behind a slow host, and ignore signals.
        while not all(path.exists() for path in paths):
            time.sleep(0.5)
    jax.distributed.shutdown()  # it waits for all, so nobody still needs a greeting
    _greeting(shard, folder).unlink()
    for other, change in zip(shard.everyone(), changes, strict=True):
        if change:
            raise ValueError(f"the processes differ in their study or options: for shard {other}, {change}")
    if shard.number > 1:
        return None
    if finished:
        return run.complete(folder)
    outputs = join(run, load_all(paths), folder)
    for path in paths:
        path.unlink()
    return outputs


def _exchange(ours: dict[str, Any], shard: Shard, folder: Path) -> list[dict[str, Any]]:
    """What each process is about to do."""
    with files.atomic_write(_greeting(shard, folder), overwrite=True) as file:
        file.write(json.dumps(ours).encode())
    deadline = time.monotonic() + _SECONDS_TO_SEE_A_FILE
    for other in shard.everyone():
        while not _greeting(other, folder).exists():
            if time.monotonic() > deadline:
                raise OSError(f"shard {other} does not appear in {folder}; all hosts must share it")
            time.sleep(0.1)
    return [json.loads(_greeting(other, folder).read_bytes()) for other in shard.everyone()]


def _greeting(shard: Shard, folder: Path) -> Path:
    return folder / f".{shard.file(folder).stem}.json"
