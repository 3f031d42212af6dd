"""CSV files as people and spreadsheets save them, and studies of the observations in them."""

from pathlib import Path

import numpy as np
import pytest
from processes import error_line

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.storage.data_files import read_csv

CLEAN = "north,Höhe 2\n1.5,-2.25\n0.75,1250.5\n3,\n"
ARMS = {"north": [1.5, 0.75, 3], "Höhe 2": [-2.25, 1250.5]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def env_of(text, keys=""):
    Path("data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    Path("study.toml").write_text(
        "horizon = 20\nrepetitions = 50\npolicies = ['Uniform']\n"
        f"[env]\nname = 'Resampled'\n[env.observations]\nfile = 'data.csv'\n{keys}"
    )
    return jb.studies.read("study.toml").env


def assert_arms(env, expected):
    assert env.arm_names == tuple(expected)
    assert list(env.counts) == list(map(len, expected.values()))
    np.testing.assert_allclose(env.means, list(map(np.mean, expected.values())), rtol=1e-6)


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": 'north,Höhe 2\n"1,5","-2,25"\n"0,75","1250,5"\n3,\n',
    "excel": "\ufeffsep=;\r\n" + EUROPEAN.replace("\n", ";\r\n") + ";;\r\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the headings": CLEAN.replace("5\n", "5,\n"),
    "title": "Yields\n\n" + CLEAN,
    "title from a spreadsheet": "Yields, 2020;\n;\n" + EUROPEAN,
    "short row": CLEAN.replace("3,", "3"),
    "spaces": CLEAN.replace(",", " , ").replace("\n0", "\n  \n0"),
    "accents apart": CLEAN.replace("ö", "o\u0308"),
    **{word: CLEAN.replace("3,", f"3,{word}") for word in ("NA", "n/a", "NaN", "#N/A")},
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_clean_files_arms(text):
    assert_arms(env_of(text), ARMS)


def test_random_tables_are_read_exactly_or_refused():
    rng, read = np.random.default_rng(0), 0
    for _ in range(300):
        separator, mark = rng.choice([",.", ";,", ";.", "\t.", "\t,"])
        values = (rng.normal(size=rng.integers(2, 7, 2)) * 10.0 ** rng.integers(4)).round(rng.integers(5))
        values[rng.random(values.shape) < 0.2] = np.nan
        rows = [[f"arm {i}" for i in range(values.shape[1])]]
        rows += [[f"{x:.10g}".replace("nan", "NA").replace(".", mark) for x in row] for row in values]
        Path("data.csv").write_text("\n".join(map(separator.join, rows)))
        data = read_csv("data.csv")
        try:
            columns = data.numbers(rows[0])
        except ValueError as error:
            assert "thousands separator" in str(error)
            continue
        np.testing.assert_array_equal(np.column_stack(list(columns.values())), values)
        read += 1
    assert read > 280


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("a,b\nTrue,false\nTRUE,True\nFalse,", "", {"a": [1, 1, 0], "b": [0, 1]}),
        ("a\n-1.5\n2.5", "", {"a": [-1.5, 2.5]}),
        ("a\n1,5\n2,5", "separator = ';'", {"a": [1.5, 2.5]}),
        ("a;b\n1.234;2", "decimal = '.'", {"a": [1.234], "b": [2]}),
        ("year,a,b,note\n2020,1,2,dry\n2021,3,5,", "columns = ['b', 'a']", {"b": [2, 5], "a": [1, 3]}),
        ("year,10\n2020,1\n2021,4", "columns = ['year', 10]", {"year": [2020, 2021], "10": [1, 4]}),
        ("day;plot;kg\nMo;b;1,5\nTu;NA;2\nWe;b;NA", "arm = 'plot'\nreward = 'kg'", {"NA": [2], "b": [1.5]}),
        ("Arm,Reward\n10,1\n9,2\n10,4", "arm = 'arm'\nreward = 'reward'", {"9": [2], "10": [1, 4]}),
        ("k,x\na,1\nb,2\nc,4", "arm = 'k'\nreward = 'x'\ncolumns = ['c', 'a']", {"c": [4], "a": [1]}),
    ],
)
def test_layouts_and_keys(text, keys, expected):
    assert_arms(env_of(text, keys), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("cp1252"), "data.csv is not UTF-8"),
        (CLEAN.encode("utf-16"), "data.csv is not UTF-8"),
        ("", "data.csv is empty"),
        ("1,2\n3,4", "must start with a heading for each arm"),
        ("a\n1,5\n2,5", "must start with a heading for each arm"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n9,9,9", "row 3 .* more cells than there are headings"),
        ("a,b\n1,2\n\n3,#DIV/0!", "row 4, column 'b' of data.csv must be a finite number, got '#DIV/0!'"),
        ("a,b\n1,inf", "row 2, column 'b'"),
        ('a,b\n1,"2\n3,4', "cannot read data.csv as CSV"),
        ("a,a\n1,2", "one column named 'a'"),
        ("a,b\n1,", "data.csv: .*b.* empty"),
        ("a;b\n1.234;987", "'1.234' .* thousands separator; set decimal"),
        ('a,b\n"1,234",987', "'1,234' .* thousands separator; set decimal"),
        ("a;b\n1.234;2,5", "got '1.234'; the decimal mark here is ','"),
        ('a,b\n"1,234.5",2', "thousands must not be separated"),
        ("year,north,south\n2020,1,2\n2021,3,5", "'year' is no arm.*columns"),
        ("season,north\n2020,1\n2021,5\n2022,2", "'season' is no arm"),
        (",north,south\n0,1,2\n1,3,5", "'Unnamed: 0' is no arm"),
        ("arm,reward\n0,1.5\n1,2", "'arm' is no arm.*reward"),
        ("plot,kg\nnorth,1.5", "column 'plot' .* arm = "),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        env_of(text)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("year,a\n2020,1\n2021,2\nTotal,3", "columns = 'a'", "row 4 of data.csv, 'Total', is no observation"),
        ("k,x\nnorth,1\nNorth,2", "arm = 'k'\nreward = 'x'", "the arms 'north' and 'North'"),
        ("k,x\nnorth,1\n,2", "arm = 'k'\nreward = 'x'", "a reward but no arm"),
        ("k,x\nnorth,1", "arm = 'k'", "arm and reward must name two different columns"),
        ("k,x\nnorth,1", "columns = 'y'", r"one column named 'y'; its headings are \['k', 'x'\]"),
    ],
)
def test_what_the_keys_cannot_read_is_named(text, keys, message):
    with pytest.raises(ValueError, match=message):
        env_of(text, keys)


def test_a_missing_file_is_named(capsys):
    env_of(CLEAN)
    assert main(["run", "study.toml", "--set", "env.observations.file=gone.csv"]) == 1
    assert "cannot read gone.csv" in error_line(capsys)


def test_the_example_runs_and_shows_its_arms(capsys):
    study = Path(__file__).parents[1] / "experiments/crops.toml"
    assert main(["run", str(study), "--out=out", "--set=repetitions=50", "--set=policies=['Uniform']"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["barley", "12", "0.5"] in lines
    assert ["lentils", "10", "0.9"] in lines
    assert jb.load("out/results.npz")["Uniform"].arm_names == ["barley", "lentils", "hops"]
    assert "lentils" in Path("out/arms.csv").read_text()
