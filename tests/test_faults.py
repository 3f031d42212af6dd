import errno
import functools
import itertools
import os
import re
import shutil
import signal
import threading
import time
from pathlib import Path

import jax
import numpy as np
import processes
import pytest
from processes import STUDY, assert_same_run, dawdle, error_line, exit_code, wait_for

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.engine import loop
from jaxbandits.runs.sweep import sweep_work
from jaxbandits.runtime.checkpoints import Checkpoint
from jaxbandits.runtime.parts import Part, Work
from jaxbandits.storage import files

RUN = ["run", "../study.toml", "--quiet"]
INTO_OUT = [*RUN, "--out", "out"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The study, and an unbroken run of it."""
    home = tmp_path_factory.mktemp("faults")
    (home / "study.toml").write_text(STUDY)
    jb.studies.run(jb.studies.read(home / "study.toml"), home / "unbroken")
    return home


@pytest.fixture(autouse=True)
def own_folder(home, tmp_path, monkeypatch):
    (home / tmp_path.name).mkdir()
    monkeypatch.chdir(home / tmp_path.name)


@pytest.fixture
def start():
    started = []

    def start(arguments, before):
        started.append(processes.start(arguments, before))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture(scope="module")
def interrupted(home):
    """A folder that a run left at its first finished part."""
    finish = Checkpoint.finish

    def finish_and_stop(*arguments):
        finish(*arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "finish", finish_and_stop)
        assert main(["run", str(home / "study.toml"), "--out", str(home / "interrupted")]) == 130
    return home / "interrupted"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(start, home, capsys):
    """It has no --out, and each life starts where the last was cut off."""
    latest, done = Path("results/study/checkpoint/begun.npz"), []
    for delay in np.linspace(0, 0.05, 6):
        before = latest.exists() and latest.stat().st_mtime_ns
        process = start(RUN, dawdle)
        while process.is_alive() and not (latest.exists() and latest.stat().st_mtime_ns != before):
            time.sleep(0.002)
        time.sleep(delay)
        process.kill()
        assert exit_code(process) == -signal.SIGKILL
        done += re.findall(r"with ([\d.]+)% done", Path("log").read_text())
    assert main(RUN) == 0
    done += re.findall(r"with ([\d.]+)% done", capsys.readouterr().out)
    assert len(done) == 6
    assert 0 < float(done[0]) < float(done[3]) < float(done[5]) < 100
    assert os.listdir("results") == ["study"]
    assert_same_run("results/study", home / "unbroken")


def test_a_kill_between_any_two_writes_does_no_harm(start, home):
    for number in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        code = exit_code(start(INTO_OUT, functools.partial(processes.die_at_change, number)))
        if code == 0:
            break
        assert code == -signal.SIGKILL, Path("log").read_text()
        assert main(INTO_OUT) == 0
        assert_same_run("out", home / "unbroken")
    assert number > 10


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_signal_saves_the_work_so_far(start, home, capsys, stop):
    process = start(INTO_OUT, processes.only_save_when_stopped)
    wait_for("under way", process)
    os.kill(process.pid, stop)
    assert exit_code(process) == 128 + stop
    assert Path("log").read_text().splitlines()[-1].startswith("jaxbandits: interrupted")
    assert main(INTO_OUT) == 0
    assert float(re.search(r"with ([\d.]+)% done", capsys.readouterr().out)[1]) > 0
    assert_same_run("out", home / "unbroken")


def test_a_signal_that_a_worker_receives_stops_the_run():
    """The system may hand a signal to any thread, and that wakes no other."""
    finished = []

    def compute(saved, report):
        for step in range(1000):
            time.sleep(0.01)
            if step == 10:
                signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            report(1, None)
        finished.append(True)

    work = Work([Part("slow", 1000, compute)], "steps", lambda plan, parts, origin: list(parts))
    with pytest.raises(KeyboardInterrupt):
        work.run(progress=False)
    assert not finished


def test_a_second_run_cannot_enter_a_folder_in_use(start, home, capsys):
    process = start(RUN, functools.partial(dawdle, 60))
    wait_for("results/study/checkpoint/run.json", process)
    assert main([*RUN, "--out", "results/study", "--overwrite"]) == 1
    assert "another run is using results/study" in error_line(capsys)
    assert main(RUN) == 0
    assert_same_run("results/study-2", home / "unbroken")
    assert os.listdir("results/study/checkpoint") == ["run.json"]


@pytest.mark.parametrize("mixed", [False, True])
def test_a_part_resumes_from_any_round(mixed, monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_REPORTS", 1e9)
    monkeypatch.setattr(loop.Loop, "pause_at", lambda self, first, stop: min(stop, first + 37))
    env, policies = jb.envs.Gambler([0.4, 0.5, 0.6], budget=2), {"": jb.policies.UCB1()}
    sizes = {"horizon": 400, "repetitions": 100 if mixed else 3000, "seed": 0, "portable": True}
    part = sweep_work(env, policies, {"budget": [2, 3, 4, 5]}, **sizes).parts[0]
    states = []
    expected = part.compute(None, lambda done, state: states.append(state))
    assert len(states) >= 10
    for state in states:
        files.save_archive("state.npz", "state", {"state": jax.device_get(state)}, overwrite=True, pack=True)
        saved = files.load_archive("state.npz")[1]["state"]
        np.testing.assert_equal(part.compute(saved, lambda *_: None), expected)


def test_finished_parts_are_not_computed_again(interrupted, home, monkeypatch):
    shutil.copytree(interrupted, "out")
    (saved,) = Path("out/checkpoint").glob("finished-1.npz")
    earlier, computed = {position for position, _ in files.load_archive(saved)[1]["finished"]}, set()
    monkeypatch.setattr(Checkpoint, "finish", lambda checkpoint, position, result: computed.add(position))
    assert main([*INTO_OUT, "--overwrite"]) == 0
    assert earlier
    assert not earlier & computed
    assert_same_run("out", home / "unbroken")


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("seed=1", "seed is 0, not 1"),
        ("env.p=[0.4, 0.5, 0.61]", "env.p[2] is 0.6, not 0.61"),
        ("policies={UCB1={alpha=1}}", "policies.UCB1.alpha is 2.0, not 1.0"),
        ("policies=['UCB1', 'BestArm']", "policies is ['UCB1'], not ['UCB1', 'BestArm']"),
    ],
)
def test_changed_settings_are_refused(interrupted, capsys, setting, change):
    shutil.copytree(interrupted, "out")
    before = contents("out")
    assert main([*INTO_OUT, "--set", setting]) == 1
    assert f"unfinished run whose {change}" in error_line(capsys)
    assert contents("out") == before


def test_other_settings_start_afresh_where_that_is_safe_or_asked_for(interrupted):
    shutil.copytree(interrupted, "results/study")
    assert main([*RUN, "--set", "seed=1"]) == 0
    assert main([*RUN, "--set", "seed=1", "--out", "results/study", "--overwrite"]) == 0
    assert_same_run("results/study", "results/study-2")


def test_another_jax_version_is_refused(interrupted, capsys):
    shutil.copytree(interrupted, "out")
    record = Path("out/checkpoint/run.json")
    record.write_text(record.read_text().replace(f'"jax": "{jax.__version__}"', '"jax": "0.1"'))
    assert main(INTO_OUT) == 1
    assert "versions.jax is '0.1'" in error_line(capsys)


@pytest.mark.parametrize("name", ["finished-1.npz", "begun.npz", "run.json"])
def test_a_truncated_checkpoint_is_named(interrupted, home, capsys, name):
    shutil.copytree(interrupted, "out")
    damaged = Path("out/checkpoint", name)
    os.truncate(damaged, damaged.stat().st_size // 2)
    before = contents("out")
    assert main(INTO_OUT) == 1
    assert f"{damaged} is damaged" in error_line(capsys)
    assert contents("out") == before
    damaged.unlink()
    assert main(INTO_OUT) == 0
    assert_same_run("out", home / "unbroken")


def test_a_full_disk_loses_nothing(interrupted, home, capsys, monkeypatch):
    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shutil.copytree(interrupted, "out")
    shutil.copytree(home / "unbroken", "earlier")
    before = contents(".")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        for folder in ("out", "earlier"):
            assert main([*RUN, "--out", folder, "--overwrite"]) == 1
            assert f"No space left on device: '{folder}/" in error_line(capsys)
    assert contents(".") == before
    assert main(INTO_OUT) == 0
    assert_same_run("out", home / "unbroken")


def test_a_finished_run_is_not_repeated(home, capsys):
    shutil.copytree(home / "unbroken", "out")
    written = Path("out/results.npz").stat().st_mtime_ns
    assert main(INTO_OUT) == 0
    assert "already finished" in capsys.readouterr().out
    assert Path("out/results.npz").stat().st_mtime_ns == written


def test_a_users_own_files_are_kept(capsys):
    Path("out/checkpoint").mkdir(parents=True)
    Path("out/checkpoint/weights.npz").write_text("mine")
    Path("out/run.json").write_text("{}")
    assert main(INTO_OUT) == 1
    assert "already holds run.json" in error_line(capsys)
    assert main([*INTO_OUT, "--overwrite"]) == 0
    assert Path("out/checkpoint/weights.npz").read_text() == "mine"
