"""Limits on memory, a task's cards, and the programs that the command keeps."""

import os
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxbandits.runtime import machine, memory, program_cache
from jaxbandits.runtime.machine import settings
from jaxbandits.runtime.program_cache import keeping_programs
from jaxbandits.studies import hosts

MB = 10**6


@pytest.mark.parametrize(
    ("line", "folder", "limit", "usage", "cached", "none"),
    [
        ("0::/job/step", "job", "memory.max", "memory.current", "inactive_file", "max"),
        (
            "4:memory:/job/step",
            "memory/job",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_active_file",
            2**63,
        ),
        (
            "4:memory:/seen/by/the/host",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
            2**63,
        ),
    ],
    ids=["version 2", "version 1", "container"],
)
def test_a_control_groups_limit_counts(line, folder, limit, usage, cached, none, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    (tmp_path / folder / "step").mkdir(parents=True)
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    texts = {limit: 50 * MB, usage: 40 * MB, "memory.stat": f"{cached} {20 * MB}", f"step/{limit}": none}
    for name, text in texts.items():
        (tmp_path / folder / name).write_text(f"{text}\n")
    machine.check_memory(30 * MB, "it")
    with pytest.raises(MemoryError, match=r"0\.03 GB is free within the limit of this job"):
        machine.check_memory(31 * MB, "it")


def test_a_cards_memory_counts(monkeypatch):
    stats = {"bytes_limit": 30 * MB, "bytes_in_use": 10 * MB}
    card = types.SimpleNamespace(device_kind="T4", memory_stats=lambda: stats)
    monkeypatch.setattr(machine, "usable_devices", lambda: [card])
    machine.check_memory(25 * MB, "it", host_only=True)
    with pytest.raises(MemoryError, match=r"0\.02 GB is free on the T4"):
        machine.check_memory(25 * MB, "it")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"STEP_TASKS_PER_NODE": "1(x2)"}, [[0, 1, 2, 3]]),
        ({"STEP_TASKS_PER_NODE": "4(x2)"}, [[0], [1], [2], [3]]),
        ({"STEP_TASKS_PER_NODE": "4(x2),3", "NODEID": 2}, [[0, 3], [1], [2]]),
        ({"NTASKS": 4, "STEP_NUM_NODES": 2}, [[0, 2], [1, 3]]),
        ({"NTASKS": 2, "GPUS_PER_TASK": 4}, [[0, 1, 2, 3]] * 2),
        ({"NTASKS": 5}, [[0], [1], [2], [3], [0]]),
    ],
)
def test_slurm_tasks_leave_no_card_idle(variables, expected, monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: calls.append(options))
    for task in range(len(expected)):
        slurm = {f"SLURM_{name}": str(value) for name, value in (variables | {"LOCALID": task}).items()}
        monkeypatch.setattr(os, "environ", slurm | {"CUDA_VISIBLE_DEVICES": "4,5,6,7"})
        with hosts.connected(None, hosts.Shard(task + 1, len(expected)), tmp_path):
            pass
    assert [call["local_device_ids"] for call in calls] == expected


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user who has not set up JAX's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(program_cache.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    with settings(jax_compilation_cache_dir=None):
        yield tmp_path


def compile_one(power=3):
    def cube(x):
        return x**power

    with keeping_programs():
        assert jax.jit(cube)(np.float32(2)) == 2**power


def programs(home):
    return sorted(home.glob("jaxbandits/programs/*/jit_cube-*"))


@pytest.mark.filterwarnings("error")
def test_a_program_is_kept_and_half_of_one_is_replaced(home):
    before = dict(jax.config.values)
    compile_one()
    (path,) = programs(home)
    written = path.stat()
    compile_one()
    assert path.stat().st_mtime_ns == written.st_mtime_ns
    os.truncate(path, written.st_size // 2)
    compile_one()
    assert path.stat().st_size > 0.9 * written.st_size
    assert jax.config.values == before


def test_unlike_processors_share_no_program(home, monkeypatch):
    monkeypatch.setattr(program_cache, "_CPU_INFO", home / "cpuinfo")
    counts = []
    for model, flags, clock in [
        ("A", "avx2", 1),
        ("A", "avx2", 2),
        ("A", "avx2 avx512f", 1),
        ("B", "avx2", 1),
    ]:
        (home / "cpuinfo").write_text(f"model name\t: {model}\ncpu MHz\t: {clock}\nflags\t: {flags}\n\n")
        compile_one()
        counts.append(len(programs(home)))
    assert counts == [1, 1, 2, 3]


def test_the_cache_drops_what_was_used_longest_ago(home, monkeypatch):
    compile_one(3)
    (old,) = programs(home)
    os.utime(old, (0, 0))
    monkeypatch.setattr(program_cache, "_MOST_BYTES", 1.5 * old.stat().st_size)
    compile_one(4)
    (new,) = programs(home)
    assert new != old


@pytest.mark.parametrize("case", ["no folder can be made", "others can write", "own cache", "turned off"])
def test_where_no_program_is_kept(case, home):
    if case == "no folder can be made":
        (home / "jaxbandits").touch()
    elif case == "others can write":
        (home / "jaxbandits/programs").mkdir(parents=True)
        (home / "jaxbandits/programs").chmod(0o777)
    chosen = {
        "own cache": {"jax_compilation_cache_dir": str(home / "own")},
        "turned off": {"jax_enable_compilation_cache": False},
    }
    with settings(**chosen.get(case, {})):
        compile_one()
    program_cache.compilation_cache.reset_cache()
    assert programs(home) == []


def test_the_second_command_compiles_nothing_and_a_shard_draws_nothing(tmp_path):
    script = """
import sys, jax
from jaxbandits.cli import main
jax.monitoring.register_event_listener(lambda event, **_: print(event))
main(["run", "gambler", "--set=policies=['UCB1']", "--set=horizon=20", "--shard=1/1", "--overwrite"])
assert not {"matplotlib", "clevercsv"} & sys.modules.keys()
"""
    variables = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    variables |= {"HOME": str(tmp_path), "PYTHONPATH": str(Path(machine.__file__).parents[2])}
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables, text=True)
        for _ in range(2)
    )
    assert first.count("cache_misses") == second.count("cache_hits") > 0
    assert "cache_misses" not in second
