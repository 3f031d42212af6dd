"""What a run may replace in its folder, and what it must leave."""

import errno
import fcntl
import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from processes import assert_same_run, error_line

import jaxbandits as jb
from jaxbandits import loading
from jaxbandits.cli import main
from jaxbandits.storage import files

STUDY = """
horizon = 20
repetitions = 50
policies = ["Uniform"]
env = { name = "Budgeted", budget = 3, env = { name = "Resampled", observations = { file = "data.csv" } } }
"""
RUN, SWEEP = ["run", "study.toml", "--out=out"], "--set=sweep.budget=[1, 2]"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(STUDY)
    Path("data.csv").write_text("a,b\n1,-2\n-1,3")


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


@pytest.mark.parametrize("listed", [True, False], ids=["today", "version 0.1"])
@pytest.mark.parametrize(("first", "second"), [([], [SWEEP]), ([SWEEP], [])], ids=["by a sweep", "a sweep"])
def test_overwriting_removes_the_earlier_runs_files_and_only_those(first, second, listed):
    assert main(RUN + first) == 0
    if not listed:
        record = json.loads(Path("out/run.json").read_text())
        for name in set(record.pop("written")["files"]) & {"arms.csv", "differences.csv" if first else ""}:
            Path("out", name).unlink()
        Path("out/run.json").write_text(json.dumps(record))
    mine = dict.fromkeys(["notes.csv", "regret.png", "mine.npz"], b"mine")
    for name, text in mine.items():
        Path("out", name).write_bytes(text)
    assert main([*RUN, *second, "--overwrite"]) == main([*RUN, *second, "--out=fresh"]) == 0
    assert contents().keys() == contents("fresh").keys() | mine.keys()
    assert contents().items() >= mine.items()


def test_a_run_stopped_while_drawing_is_not_repeated(monkeypatch, capsys):
    def stop(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", stop)
        assert main(RUN[:2]) == 130
    assert main(RUN[:2]) == 0
    assert "already finished" in capsys.readouterr().out
    assert list(Path("results").glob("*/*.png")) == [Path("results/study/overview.png")]


def test_a_record_cannot_name_files_elsewhere():
    assert main(RUN) == 0
    record = Path("out/run.json")
    record.write_text(record.read_text().replace("curves.csv", "../study.toml"))
    assert main([*RUN, "--overwrite"]) == 0
    assert Path("study.toml").exists()


@pytest.mark.parametrize("command", [RUN, [*RUN, SWEEP], ["merge", "shards", "--out=out"]])
def test_a_run_never_replaces_what_it_reads(command, capsys):
    Path("out").mkdir()
    Path("data.csv").rename("out/summary.csv")
    Path("data.csv").symlink_to("out/summary.csv")
    assert main([*RUN, "--out=shards", "--shard=1/1"]) == 0
    before = contents()
    assert main([*command, "--overwrite"]) == 1
    assert "the study reads out/summary.csv" in error_line(capsys)
    assert contents() == before


def test_other_inputs_may_lie_in_the_folder():
    assert main([*RUN, "--out=.", "--overwrite"]) == main([*RUN, "--out=.", "--overwrite", SWEEP]) == 0
    assert Path("data.csv").read_text() == "a,b\n1,-2\n-1,3"


def test_merging_needs_neither_the_studys_folder_nor_its_data(monkeypatch, capsys):
    assert main(RUN) == main([*RUN, "--out=shards", "--shard=1/1"]) == 0
    Path("data.csv").unlink()
    monkeypatch.chdir("shards")
    capsys.readouterr()
    assert main(["merge", "."]) == 0
    assert ["b", "2", "0.5"] in map(str.split, capsys.readouterr().out.splitlines())
    assert_same_run(".", "../out")


def test_a_finished_run_gains_pdf_figures_without_being_repeated(capsys):
    assert main(RUN) == main([*RUN, "--set=formats=pdf"]) == 0
    assert "already finished" in capsys.readouterr().out
    assert Path("out/overview.pdf").read_bytes().startswith(b"%PDF")
    assert main([*RUN, "--overwrite"]) == 0
    assert not Path("out/overview.pdf").exists()


@pytest.mark.parametrize(
    ("options", "figures"),
    [
        (
            ["--set=reward_sums=true"],
            ["pulls", "paths", "quantiles", "distribution", "ruin_times", "budget_quantile"],
        ),
        ([SWEEP], ["budget_quantile"]),
    ],
    ids=["comparison", "sweep"],
)
def test_tables_and_figures_are_chosen_after_the_run(options, figures):
    command = [*RUN, *options, "--set=policies=['Uniform', 'BestArm']"]
    assert main(command) == 0
    written = Path("out/results.npz").stat().st_mtime_ns
    keys = [
        "columns=['survival', 'budget_quantile']",
        "q=0.5",
        "best=true",
        "formats=tex",
        "log=x",
        f"figures={figures}",
    ]
    assert main([*command, *(f"--set={key}" for key in keys)]) == 0
    assert Path("out/results.npz").stat().st_mtime_ns == written
    assert {path.stem for path in Path("out").glob("*.png")} == set(figures)
    for name in ("summary", "differences"):
        headings = Path(f"out/{name}.csv").read_text().splitlines()[0]
        assert "budget_quantile" in headings and "regret" not in headings
    assert r"\textbf" in Path("out/summary.tex").read_text()
    assert SWEEP in options or "reward_sums" in Path("out/arms.csv").read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("columns=regrets", "columns: metric must be one of"),
        ("figures=budget_cvar", "needs the keyword tail"),
    ],
)
def test_a_slip_in_them_is_found_before_the_run(setting, message, capsys):
    assert main([*RUN, "--set", setting]) == 1
    assert message in error_line(capsys)
    assert not Path("out").exists()


def test_a_new_format_does_not_replace_a_users_file(capsys):
    assert main(RUN) == 0
    Path("out/summary.tex").write_text("mine")
    assert main([*RUN, "--set=formats=tex"]) == 1
    assert "out/summary.tex is not this run's" in error_line(capsys)
    assert Path("out/summary.tex").read_text() == "mine"


@pytest.mark.parametrize(
    "options", [["--out=data.csv"], ["--out=data.csv/below"], ["--out=data.csv", "--shard=1/2"]]
)
def test_a_file_in_place_of_the_folder(options, capsys):
    assert main([*RUN, *options, "--overwrite"]) == 1
    assert "data.csv is a file, where a folder is needed" in error_line(capsys)


@pytest.mark.filterwarnings("ignore:flock")
def test_without_flock_a_killed_runs_marker_is_named(monkeypatch, capsys):
    def missing(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", missing)
    Path("out").mkdir()
    Path("out/.lock").write_text("4242\nanother-node\n")
    assert main(RUN) == 1
    assert "delete out/.lock" in error_line(capsys)
    Path("out/.lock").unlink()
    assert main(RUN) == 0


@pytest.mark.parametrize(
    "env",
    [
        "env = " + "{ name = 'Budgeted', budget = 1, env = " * 400 + "1" + " }" * 400,
        "env." * 300 + "name = 'Bernoulli'",
    ],
    ids=["inline", "dotted"],
)
def test_deep_nesting_gets_one_line(env, capsys):
    Path("study.toml").write_text(STUDY.split("env =")[0] + env)
    assert main(RUN) == 1
    assert "nested more than 32 deep" in error_line(capsys)


@pytest.mark.parametrize(
    "metadata", [None, 3, [1, 2], "[]", '{"format_version": "x", "kind": 1, "contents": 1}']
)
def test_a_foreign_archive_gets_one_line(metadata, capsys):
    np.savez("theirs.npz", x=np.arange(3), **{} if metadata is None else {"metadata": metadata})
    with pytest.raises(ValueError, match="not a jaxbandits file"):
        jb.load("theirs.npz")
    assert main(["merge", "theirs.npz"]) == 1
    assert "theirs.npz is damaged, or is not a jaxbandits file" in error_line(capsys)


def test_every_saved_kind_can_be_loaded():
    assert set(loading.KINDS.values()) == set(files.Saved.__subclasses__())


def test_reading_and_running_change_no_setting():
    before = dict(jax.config.values)
    jb.studies.read("switching")
    assert main([*RUN, "--device=cpu"]) == 0
    assert jax.config.values == before
