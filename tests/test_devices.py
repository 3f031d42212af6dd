"""Any number of devices, shards or hosts gives the results of one plain run."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import processes
import psutil
import pytest
from processes import STUDY, assert_same_run, error_line, exit_code

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.engine import loop, scheduling
from jaxbandits.runs import switching
from jaxbandits.runtime import backend, machine
from jaxbandits.storage import files

ENV, UCB1 = jb.envs.Gambler([0.4, 0.5, 0.6], budget=5), jb.policies.UCB1()
STUDIES = {
    "plain": STUDY,
    "sweep": STUDY.replace("700", "100") + "[sweep]\nbudget = [1, 2, 3, 4, 5]",
    "switching": "kind = 'switching'\ninstances = 7\narms = 2\nstates = 1\nsigma = [0.5, 1]\ndiscount = 0.5\n"
    "switching_cost = [0, 2]\nrisks = 'MeanSemideviation'",
    "markov": "kind = 'markov'\ndiscount = 0.5\nrisks = ['Expectation', 'Expectation']\n"
    "[[arms]]\ntransitions = [[1]]\ncosts = [1]\ndelay = 1",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("devices")
    for name, text in STUDIES.items():
        (home / f"{name}.toml").write_text(text)
    assert main(["run", str(home / "plain.toml"), "--out", str(home / "whole")]) == 0
    for shard in ("1/3", "2/3", "3/3"):
        assert main(["run", str(home / "plain.toml"), "--out", str(home / "shards"), "--shard", shard]) == 0
    return home


@pytest.fixture(autouse=True)
def own_folder(home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "work"))


@pytest.mark.parametrize("name", STUDIES)
def test_merged_shards_are_the_whole_run(name, monkeypatch):
    monkeypatch.setattr(switching, "_STATES_IN_A_CALL", 4)
    assert main(["run", f"{name}.toml", "--out", "one"]) == 0
    for number in (3, 1, 2):
        monkeypatch.setattr(backend, "usable_cores", lambda number=number: number)
        assert main(["run", f"{name}.toml", "--shard", f"{number}/3"]) == 0
    Path(f"{name}.toml").unlink()
    assert main(["merge", f"results/{name}-shards"]) == 0
    assert_same_run(f"results/{name}-shards", "one")


def test_a_laptop_merges_the_shards_of_gpus(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(backend, "_platform", lambda: "gpu")
        patch.setattr(backend, "_MOST_BLOCK_BYTES", 2**14)
        assert main(["run", "plain.toml", "--out", "one"]) == 0
        assert [main(["run", "plain.toml", "--out", "two", "--shard", s]) for s in ("1/2", "2/2")] == [0, 0]
    assert main(["merge", "two"]) == 0
    assert_same_run("two", "one")
    on_gpu, on_cpu = (jb.load(f"{folder}/results.npz")["UCB1"] for folder in ("two", "whole"))
    assert on_gpu.settings["backend"] == "gpu"
    np.testing.assert_array_equal(on_gpu.pulls, on_cpu.pulls)
    np.testing.assert_allclose(on_gpu.sums, on_cpu.sums, rtol=1e-5)


def test_cells_side_by_side_as_on_a_gpu(monkeypatch):
    over, sizes = {"budget": [1, 2, 9], "alpha": [0.5, 2]}, {"horizon": 300, "repetitions": 100}
    in_turn = jb.sweep(ENV, UCB1, over, **sizes)
    monkeypatch.setattr(backend, "_platform", lambda: "gpu")
    calls, run = [], loop.Loop.run
    monkeypatch.setattr(
        loop.Loop, "run", lambda self, *rest: calls.append(len(self.jobs)) or run(self, *rest)
    )
    np.testing.assert_array_equal(jb.sweep(ENV, UCB1, over, **sizes).final_budget, in_turn.final_budget)
    assert calls == [6]


class Card:
    platform, device_kind = "gpu", "Card"

    def __init__(self, gigabytes):
        self.memory_stats = lambda: {"bytes_limit": int(gigabytes * 2**30)}


@pytest.mark.parametrize(("arms", "gigabytes"), [(10, 1), (10, 60), (1000, 3), (1000, 60)])
def test_ten_million_episodes_fit_any_card(arms, gigabytes, monkeypatch):
    monkeypatch.setattr(backend, "_platform", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend: [Card(gigabytes)] * 4)
    monkeypatch.setattr(scheduling, "check_memory", lambda *_, **__: None)
    job = scheduling.Planner(repetitions=10**7, seed=0).job(jb.envs.Gambler([0.5] * arms, 5), UCB1, 1)
    parts = scheduling.divide([job], portable=True)
    assert sum(part.size for part in parts) == 10**7
    assert len(parts) >= backend.current_backend().workers == 8
    # Two threads on a card, each with a part's state before and after a call.
    assert 4 * max(part.size for part in parts) * job.facts.state_bytes < gigabytes * 2**30 / 2
    assert job.width >= 2**12
    assert machine.describe_devices() == "gpu (4 x Card)"


def test_every_device_plays_its_share():
    command = ["run", "plain.toml", "--out", "three", "--device", "cpu"]
    process = processes.start(command, processes.three_devices)
    assert exit_code(process) == 0, Path("log").read_text()
    assert "devices: 3" in Path("log").read_text()
    assert len(list(Path().glob("used *"))) == 3
    assert_same_run("three", "whole")


def test_every_device_takes_part_in_tuning():
    Path("tuning.toml").write_text(
        'kind = "tuning"\nhorizon = 200\nsteps = 20\nevaluation_repetitions = 500\n'
        'env = { name = "Gambler", p = [0.45, 0.6], budget = 5 }\npolicy = { name = "UCB1" }\n'
    )
    process = processes.start(["run", "tuning.toml", "--out", "spread"], processes.three_devices_for_tuning)
    assert exit_code(process) == 0, Path("log").read_text()
    assert len(list(Path().glob("tuned on *"))) == 3
    assert main(["run", "tuning.toml", "--out", "alone"]) == 0
    assert_same_run("spread", "alone")


@pytest.mark.parametrize(
    ("extra", "sources", "message"),
    [
        (None, ["shards/shard-2-of-3.npz"], "missing shards 1/3, 3/3"),
        (
            ["--shard=2/3"],
            ["shards", "extra"],
            "shard 2/3 is given twice, as shards/shard-2-of-3.npz and as extra",
        ),
        (["--shard=2/2"], ["shards", "extra"], "shard 2/2 in extra/shard-2-of-2.npz does not match shards/"),
        (["--shard=3/3", "--set=seed=8"], ["shards/shard-1-of-3.npz", "extra"], "its seed is 8, not 0"),
        (None, ["whole"], "whole holds no finished shard"),
        (None, ["whole/results.npz"], "holds a comparison, not a shard"),
        (None, ["shards", "plain.toml"], "plain.toml is damaged"),
    ],
)
def test_merge_names_what_is_wrong(extra, sources, message, capsys):
    assert extra is None or main(["run", "plain.toml", "--out", "extra", *extra]) == 0
    assert main(["merge", *sources, "--out", "merged"]) == 1
    assert message in error_line(capsys)
    assert not Path("merged").exists()


def test_a_finished_shard_is_kept(capsys):
    again, path = ["run", "plain.toml", "--out", "shards", "--shard", "2/3"], Path("shards/shard-2-of-3.npz")
    written = path.stat().st_mtime_ns
    with files.locked(Path("shards"), "shard-1-of-3"):
        assert main(again) == 0
    assert main([*again, "--set", "seed=1"]) == 1
    assert "seed is 0, not 1" in error_line(capsys)
    assert path.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[([f"--shard={text}"], "I from 1 to N") for text in ("0/2", "3/2", "2", "a/b")],
        (["--distributed"], "needs srun"),
        (["--coordinator=127.0.0.1:1"], "both --coordinator and --shard"),
        (["--coordinator=127.0.0.1", "--shard=1/2"], "HOST:PORT"),
        pytest.param(
            ["--device=gpu"],
            "no gpu is available: JAX finds only cpu",
            marks=pytest.mark.skipif("jax.default_backend() == 'gpu'"),
        ),
    ],
)
def test_bad_options_get_one_line(options, message, capsys, monkeypatch):
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    Path("empty.toml").touch()
    assert main(["run", "empty.toml", *options]) == 1
    assert message in error_line(capsys)
    assert not Path("results").exists()


@pytest.mark.parametrize("slurm", [True, False], ids=["slurm", "explicit"])
def test_two_hosts(slurm):
    """Under Slurm's variables they share a run. Given addresses, they find that their seeds differ."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    hosts, deadline = [], time.monotonic() + 120
    for rank in (0, 1):
        variables = {"JAX_PLATFORMS": "cpu"}
        options = [f"--coordinator=127.0.0.1:{port}", f"--shard={rank + 1}/2", f"--set=seed={rank}"]
        if slurm:
            task = {"JOB_ID": 1, "STEP_NODELIST": "127.0.0.1", "NTASKS": 2, "PROCID": rank, "LOCALID": rank}
            variables |= {f"SLURM_{name}": str(value) for name, value in task.items()}
            variables |= {
                f"JAX_COORDINATOR_{name}": f"127.0.0.1:{port}" for name in ("ADDRESS", "BIND_ADDRESS")
            }
            options = []
        variables["no_grpc_proxy"] = "127.0.0.1"
        command = [sys.executable, "-m", "jaxbandits", "run", "plain.toml", "--out=two", "--distributed"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        hosts.append(subprocess.Popen(command + options, env=os.environ | variables, **pipes))
    try:
        listening = set()
        while hosts[0].poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psutil.Error):
                sockets = psutil.Process(hosts[0].pid).net_connections()
                listening |= {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
            time.sleep(0.02)
        logs = [host.communicate(timeout=30)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0 if slurm else 1] * 2, logs
    assert {(ip.removeprefix("::ffff:"), at) for ip, at in listening} == {("127.0.0.1", port)}
    if slurm:
        assert ["Wrote shard 1/2" in logs[0], "Wrote shard 2/2" in logs[1]] == [True, True]
        assert_same_run("two", "whole")
    else:
        assert all("processes differ in their study" in log for log in logs)


@pytest.mark.parametrize(
    ("script", "options"), [("array", "--device gpu --shard 3/8"), ("hosts", "--device gpu --distributed")]
)
def test_slurm_scripts_build_the_command(script, options, tmp_path):
    for name, body in {
        "jaxbandits": 'echo "$@"',
        "srun": 'test "$2" = --cpus-per-task=4 && shift 2 && exec "$@"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}")
        (tmp_path / name).chmod(0o755)
    variables = {
        f"SLURM_ARRAY_TASK_{name}": value for name, value in (("ID", "2"), ("MIN", "0"), ("COUNT", "8"))
    }
    variables |= {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_CPUS_PER_TASK": "4"}
    path = Path(__file__).parents[1] / f"experiments/slurm/{script}.sbatch"
    printed = subprocess.check_output(["bash", path, "gambler", "out", "--quiet"], env=variables, text=True)
    assert printed == f"run gambler --out out {options} --quiet\n"
