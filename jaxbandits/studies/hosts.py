"""One run on several hosts, under `jax.distributed`: each computes a shard, and the first merges them.

Episodes need no communication, so results travel through the shared folder, which checkpoints need anyway.
"""

import hashlib
import json
import os
import time
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxbandits.studies.base import Outputs
from jaxbandits.studies.running import Run
from jaxbandits.studies.shards import Shard, join, load_all, run_shard

_SECONDS_TO_SEE_A_FILE = 90  # a network file system may cache a listing for a minute


def connect(coordinator: str | None, shard: Shard | None) -> Shard:
    """Join the other processes, before JAX starts: at `coordinator`, or else as Slurm's variables say."""
    if (coordinator is None) != (shard is None):
        raise ValueError("--distributed takes either both --coordinator and --shard, or under Slurm neither")
    if shard is None and "SLURM_STEP_NODELIST" not in os.environ:
        raise ValueError("--distributed needs srun, or else --coordinator HOST:PORT and --shard I/N")
    if coordinator is not None and not coordinator.rpartition(":")[2].isdigit():
        raise ValueError(f"the coordinator must read HOST:PORT, got {coordinator!r}")
    # Naming the method keeps JAX from probing the network for other kinds of cluster.
    jax.distributed.initialize(
        coordinator,
        num_processes=shard and shard.total,
        process_id=shard and shard.number - 1,
        cluster_detection_method="deactivate" if shard else "slurm",
    )
    return shard or Shard(int(os.environ["SLURM_PROCID"]) + 1, int(os.environ["SLURM_NTASKS"]))


def run_together(run: Run, shard: Shard, folder: Path) -> Outputs | None:
    """Every process calls this. The first returns the report."""
    digest = hashlib.sha256(json.dumps([run.record, run.overwrite]).encode()).digest()
    digests = multihost_utils.process_allgather(np.frombuffer(digest, np.uint32))
    if (digests != digests[0]).any():
        raise ValueError("the processes differ in their study, options, backend or versions")
    if multihost_utils.process_allgather(np.int32(run.is_finished(folder))).all():
        return run.complete(folder) if shard.number == 1 else None

    def check_shared() -> None:
        multihost_utils.sync_global_devices("every shard has begun")
        deadline = time.monotonic() + _SECONDS_TO_SEE_A_FILE
        for other in shard.everyone():
            while not (other.checkpoint(folder).exists() or other.file(folder).exists()):
                if time.monotonic() > deadline:
                    raise OSError(f"shard {other} does not appear in {folder}; all hosts must share it")
                time.sleep(0.1)

    run_shard(run, shard, folder, check_shared)
    paths = [each.file(folder) for each in shard.everyone()]
    # A collective would time out behind a slow host, and ignore signals. JAX ends this if a host dies.
    while not all(path.exists() for path in paths):
        time.sleep(0.5)
    report = join(run, load_all(paths), folder) if shard.number == 1 else None
    multihost_utils.sync_global_devices("the shards are merged")
    shard.file(folder).unlink()
    return report
