import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from paper import ENV, LEARNERS, P
from scipy import stats

import jaxbandits as jb
from jaxbandits.results.metrics import METRICS
from jaxbandits.storage import files

PAIR = {"greedy": LEARNERS["empirical_means"], "ucb": LEARNERS["ucb1"]}


@pytest.fixture(scope="module")
def table():
    return jb.compare(ENV, PAIR, horizon=1000, repetitions=1000, seed=2)


def t_interval(values):
    return values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()


def test_final_values_follow_their_definitions(table):
    result = table["ucb"]
    survived = ~result.ruined
    best_survival, best_budget = jb.survival_probability(0.55, 10, 1000), jb.expected_budget(0.55, 10, 1000)
    share = survived.mean() / best_survival
    eq_2 = share * ((0.55 - P) / 0.55) @ result.pulls[survived].mean(axis=0) / 1000 + 1 - share
    wilson = stats.binomtest(int(survived.sum()), 1000).proportion_ci(method="wilson")

    np.testing.assert_allclose(result.survival_rate()[:3], (survived.mean(), *wilson))
    np.testing.assert_allclose(
        result.classic_regret()[:3], t_interval(100 - result.pulls @ (2 * P - 1)), rtol=1e-5
    )
    np.testing.assert_allclose(
        result.relative_regret()[:3], t_interval(1 - result.final_budget / best_budget), rtol=1e-5
    )
    assert result.normalized_regret().value == pytest.approx(eq_2, rel=1e-5)
    np.testing.assert_allclose(result.mean_pulls().value, result.pulls.mean(axis=0))


@pytest.mark.parametrize("position", [0, 20, 100, -1])
def test_a_curve_passes_through_the_final_values_of_shorter_runs(table, position):
    result = table["ucb"]
    shorter = jb.simulate(ENV, PAIR["ucb"], horizon=result.rounds[position], repetitions=1000, seed=2)
    for metric in METRICS:
        on_curve = [series[position] for series in result.curve(metric)[:3]]
        np.testing.assert_allclose(
            on_curve, shorter.estimate(metric)[:3], rtol=1e-5, atol=1e-6, err_msg=metric
        )


def test_paired_differences(table):
    paired = stats.ttest_rel(table["greedy"].final_budget, table["ucb"].final_budget).confidence_interval()
    difference = table.difference("greedy", "ucb", "budget")
    np.testing.assert_allclose(difference[1:3], paired)
    rates = table.difference("greedy", "ucb", "survival")
    plain = t_interval(table["ucb"].ruined.astype(float) - table["greedy"].ruined)
    np.testing.assert_allclose(rates[:3], plain, atol=1e-3)
    assert table.difference("ucb", "ucb", "survival").high > 0


def test_eq_2_is_one_without_survivors():
    result = jb.simulate(jb.envs.Gambler([0, 1], budget=3), jb.policies.WorstArm(), horizon=10, repetitions=2)
    assert result.normalized_regret().value == result.relative_regret().value == 1


def test_regrets_are_undefined_where_the_best_arm_is_ruined():
    result = jb.simulate(jb.envs.Gambler(P - 0.3, budget=10), PAIR["ucb"], horizon=1000, repetitions=300)
    for estimate in (result.normalized_regret(), result.relative_regret()):
        assert np.isnan(estimate.value)
        assert estimate.reason in repr(result)
        assert "fewer than one episode" in estimate.reason
    curve = result.curve("relative_regret").value
    assert np.isfinite(curve[0])
    assert np.isnan(curve[-1])


def test_without_ruin_eq_2_is_normalized_classic_regret():
    result = jb.simulate(jb.envs.Bernoulli([0.3, 0.6]), jb.policies.WorstArm(), horizon=100, repetitions=1000)
    assert result.normalized_regret().value == pytest.approx(0.5)
    assert result.relative_regret().value == pytest.approx(1 - result.final_budget.mean() / 60)


def test_a_simulated_yardstick_where_no_formula_exists():
    class Lopsided(jb.envs.Gambler):
        reward_range = (-2, 3)

    policies = {"best": jb.policies.BestArm(), "worst": jb.policies.WorstArm()}
    table = jb.compare(Lopsided([0.45, 0.6], budget=4), policies, horizon=200, repetitions=1000)
    np.testing.assert_allclose(table["best"].relative_regret()[:3], 0, atol=1e-12)
    ratio = table["worst"].final_budget.mean() / table["best"].final_budget.mean()
    assert table["worst"].relative_regret().value == pytest.approx(1 - ratio)
    assert table["worst"].curve("relative_regret").value[-1] == pytest.approx(1 - ratio)


def test_saved_results_come_back_whole(table, tmp_path):
    table.save(tmp_path / "both.npz")
    table["ucb"].save(tmp_path / "one")
    both, one = jb.load(tmp_path / "both.npz"), jb.load(tmp_path / "one")
    assert list(both) == list(table)
    np.testing.assert_equal(both["greedy"].to_tree(), table["greedy"].to_tree())
    np.testing.assert_equal(one.to_tree(), table["ucb"].to_tree())
    metadata = json.loads(np.load(tmp_path / "one", allow_pickle=False)["metadata"].item())
    assert metadata["format_version"] == 1
    assert metadata["contents"]["settings"]["seed"] == 2
    assert metadata["contents"]["settings"]["env"]["fields"]["p"][-1] == 0.55
    assert "jax" in metadata["contents"]["settings"]["versions"]


def test_a_file_of_format_1_still_opens():
    table = jb.load(Path(__file__).parent / "reference/comparison-format-1.npz")
    assert table["worst"].ruin_times.tolist() == [3, 3]
    assert table.difference("worst", "best").value == 1
    assert table["best"].curve("budget").value.tolist() == [4, 5, 6, 7, 8]


def test_saving_never_loses_an_earlier_run(table, tmp_path, monkeypatch):
    path = tmp_path / "run.npz"
    table["ucb"].save(path)
    before = path.read_bytes()
    with pytest.raises(FileExistsError):
        table.save(path)

    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fail)
        with pytest.raises(OSError, match="No space"):
            table.save(path, overwrite=True)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
    table.save(path, overwrite=True)
    assert len(jb.load(path)) == 2


def test_unreadable_files_are_named(table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", 99)
        table.save(tmp_path / "future.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "future.npz").read_bytes()[:5000])
    np.savez(tmp_path / "other.npz", x=1)
    for name, message in [("future", "version 99"), ("cut", "damaged"), ("other", "not a jaxbandits file")]:
        with pytest.raises(ValueError, match=f"{name}.npz .*{message}"):
            jb.load(tmp_path / f"{name}.npz")


def test_labels_stay_text(table, tmp_path):
    labels = ["=1+1", "_a $x^$ <b>é</b>", "1e3"]
    renamed = jb.Comparison(dict.fromkeys(labels, table["ucb"]))
    renamed.table().to_csv(tmp_path / "table.csv")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["policy"] for row in rows] == ["'=1+1", *labels[1:]]
    assert float(rows[0]["survival_low"]) == table["ucb"].survival_rate().low
    assert "<b>" not in renamed._repr_html_()
    assert all(label in repr(renamed) for label in labels)
    ax = jb.plots.curve(renamed)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == labels
    plt.close("all")


MARKUP = r"[a]_1 *b* | <i>&amp; $x^2$ 5% \end #--" + "\nwww.c"


def test_labels_and_notes_stay_text_in_every_format(tmp_path):
    row = {"policy": MARKUP, "gap": jb.Estimate(-0.5, -0.75, 0.25), "x|y": 1e-9}
    table = jb.Table([row], notes=["1. <script>_", "- `a`"])
    head, _, line, _, first, _, second = table.to_markdown(tmp_path / "t.md").splitlines()
    label = r"\[a\]\_1 \*b\* \| &lt;i&gt;&amp;amp; \$x\^2\$ 5% \\end \#-- www\.c"
    assert line.split() == f"| {label} | -0.5 [-0.8, 0.2] | 1e-09 |".split()
    assert (head.split()[-2], first, second) == (r"x\|y", r"1\. &lt;script&gt;\_", r"\- \`a\`")

    latex = table.to_latex(tmp_path / "t.tex")
    label = (
        r"{[}a]\_1 {*}b{*} \textbar{} \ensuremath{<}i\ensuremath{>}\&amp; \$x\^{}2\$ 5\% "
        r"\textbackslash{}end \#-{}- www.c"
    )
    assert latex.splitlines()[4].split() == rf"{label} & $-$0.5 [$-$0.8, 0.2] & 1e-09 \\".split()
    assert r"1. \ensuremath{<}script\ensuremath{>}\_" in latex
    assert (tmp_path / "t.tex").read_text() == latex
    with pytest.raises(FileExistsError):
        table.to_markdown(tmp_path / "t.md")

    page = ElementTree.fromstring(table.to_html())
    assert page.find(".//td").text.strip() == MARKUP
    assert [note.text for note in page.iter("p")] == table.notes


def test_plots_draw_on_the_given_axes(table):
    _, (first, second) = plt.subplots(2)
    assert jb.plots.curve(table, "regret", ax=first) is first
    np.testing.assert_array_equal(first.lines[1].get_ydata(), table["ucb"].curve("regret").value)
    assert len(first.collections) == 2
    assert jb.plots.ruin_times(table["ucb"], ax=second) is second
    assert second.lines[0].get_ydata().sum() == pytest.approx(table["ucb"].ruined.mean())
    assert [ax.get_ylabel() for ax in jb.plots.overview(table)] == [
        "survival rate",
        "relative regret (Eq. 3)",
    ]
    plt.close("all")


def test_format_1_of_the_other_kinds_still_opens():
    tuned, sweep, problem, study = (
        jb.load(Path(__file__).parent / f"reference/{kind}-format-1.npz")
        for kind in ("tuning", "sweep", "markov", "switching")
    )
    assert tuned.policy.width == tuned.values["width"] < tuned.history.values["width"][0] == 1
    assert tuned.table().rows[1]["loss"] == tuned.after
    assert sweep.sel(budget=3).final_budget.tolist() == [[8] * 4]
    assert problem.index_table().rows[0]["stay"] == pytest.approx(4.8)
    assert study.table(["policy"]).rows[0]["agreement_percent"].value == 100
