"""The command as a user meets it. `.ci/installed` repeats this on a wheel and on a git URL."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

import jaxbandits as jb

COMMAND = Path(sysconfig.get_path("scripts"), "jaxbandits")


def run_preset(folder, name, *settings):
    arguments = [COMMAND, "run", name, *(f"--set={setting}" for setting in settings)]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {path.suffix for path in (folder / "results" / name).iterdir()} >= {".npz", ".csv", ".png"}
    return jb.load(folder / "results" / name / "results.npz")


def test_the_gambler_preset_runs(tmp_path):
    results = run_preset(tmp_path, "gambler", "horizon=200", "repetitions=300")
    assert len(results) == 11
    assert results["Worst-Arm"].survival_rate().high < results["Best-Arm"].survival_rate().low


def test_the_switching_preset_runs(tmp_path):
    risks = "risks=[{name='MeanSemideviation', kappa=0}, {name='MeanSemideviation', kappa=1}]"
    results = run_preset(tmp_path, "switching", "instances=8", "arms=2", "states=2", risks)
    assert results.gap.shape == (2, 3, 3, 3, 7, 8)
    assert not results.gap[0, :, :, 0].any()  # with no aversion and no fee, every index is Gittins's
    assert results.gap[1].any()


@pytest.mark.parametrize("name", jb.studies.presets())
def test_every_preset_is_valid(name):
    jb.studies.read(name)
