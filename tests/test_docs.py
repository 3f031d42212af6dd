"""The manual's examples run, and its links lead somewhere.

A page's blocks run in order, in one namespace and one empty folder:

- `python` is executed, and saved if its first line is a comment such as `# mine.py`;
- `csv NAME` is saved under that name;
- `text output` must be what the `python` block before it printed;
- `toml` is parsed, and read as a study if it has a `kind`, or an `env` and `policies`. If its first line
  is a comment such as `# coins.toml`, later blocks find it under that name.
"""

import re
import textwrap
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import jax
import matplotlib.pyplot as plt
import pytest

import jaxbandits as jb

ROOT = Path(__file__).parents[1]
FENCED = re.compile(r"^ *```(?P<kind>[^\n`]*)\n(?P<body>.*?)^ *```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
    jax.config.update("jax_enable_x64", False)


def run_examples(page, capsys):
    text, namespace, printed = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, None
    for block in FENCED.finditer(text):
        body, line = textwrap.dedent(block["body"]), text.count("\n", 0, block.start("body"))
        if block["kind"].startswith("csv "):
            Path(block["kind"].removeprefix("csv ")).write_text(body, encoding="utf-8")
        elif block["kind"] == "python":
            if named := re.match(r"# (\S+\.py)\n", body):
                Path(named[1]).write_text(body, encoding="utf-8")
            exec(compile("\n" * line + body, page, "exec"), namespace)
            printed = capsys.readouterr().out
        elif block["kind"] == "text output":
            assert printed.split() == body.split(), f"{page.name}, line {line}: it printed\n{printed}"
        elif block["kind"] == "toml":
            named = re.match(r"# (\S+\.toml)\n", body)
            file = Path(named[1] if named else f"line-{line}.toml")
            file.write_text(body, encoding="utf-8")
            keys = tomllib.loads(body).keys()
            if "kind" in keys or {"env", "policies"} <= keys:
                jb.studies.read(file)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        parts = urlsplit(unquote(link))
        target = page.parent / parts.path if parts.path else page
        if not parts.scheme and not (
            target.exists() and (not parts.fragment or parts.fragment in anchors(target))
        ):
            broken.append(link)
    return broken


@each_page
def test_examples_run(page, scratch, capsys):
    run_examples(page, capsys)


@each_page
def test_links_resolve(page):
    assert broken_links(page) == []


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("```python\nx = 0\n```\n1. Then\n   ```python\n   1 / x\n   ```", ZeroDivisionError, "zero"),
        ("```python\nprint(1)\n```\n```text output\n2\n```", AssertionError, "line 4"),
        ("```toml\nkind = 'markov'\n```", ValueError, "discount is missing"),
    ],
)
def test_a_wrong_example_is_caught(text, error, message, scratch, capsys):
    Path("page.md").write_text(text)
    with pytest.raises(error, match=message):
        run_examples(Path("page.md"), capsys)


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Eq. 2\n[a](#eq-2) [b](page.md#eq-3) ![c](gone.png) `x[0](y)` [d](page.md)")
    assert broken_links(page) == ["page.md#eq-3", "gone.png"]


def test_every_public_name_is_in_the_manual():
    pages = "api", "policies", "environments"
    code = " ".join(re.findall(r"`[^`\n]*`", "".join(prose(ROOT / f"docs/{page}.md") for page in pages)))
    modules = jb, jb.envs, jb.policies, jb.risk, jb.markov, jb.numerics, jb.plots, jb.studies
    assert {name for module in modules for name in module.__all__} - set(re.findall(r"\w+", code)) == set()
