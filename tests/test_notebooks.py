"""Every notebook runs, at a reduced size.

Notebooks are kept without outputs, and all start with the same cell, which installs the package. A cell
that sets sizes has smaller ones in its metadata, as code under the key `reduced`.
"""

import importlib.metadata
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
INSTALL = nbformat.read(FOLDER / "gambler_bandits.ipynb", as_version=4).cells[0].source
each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@each_notebook
def test_it_is_clean_and_starts_by_installing(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert notebook.cells[0].source == INSTALL
    assert not outputs(notebook)


@each_notebook
def test_it_runs_and_shows_a_table(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    sizes = [cell for cell in notebook.cells if "reduced" in cell.metadata]
    assert sizes, "no cell has reduced sizes"
    for cell in sizes:
        cell.source += "\n" + cell.metadata["reduced"]
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("<table" in output.get("data", {}).get("text/html", "") for output in outputs(notebook))


def test_the_first_cell_never_installs_by_name(tmp_path, monkeypatch):
    def installs(source):
        asked = []
        monkeypatch.setattr(subprocess, "run", lambda command, check: asked.append(command[-1]))
        exec(INSTALL.replace('SOURCE = ""', f"SOURCE = {source!r}"), {})
        return asked

    monkeypatch.chdir(tmp_path)
    assert installs("") == []
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])
    for source in ("", "jaxbandits"):
        with pytest.raises(FileNotFoundError, match="jaxbandits"):
            installs(source)
    wheel, folder = Path("jaxbandits-0.1.0-py3-none-any.whl").resolve(), Path("jaxbandits").resolve()
    wheel.touch()
    folder.mkdir()
    assert installs("") == [str(wheel)]
    assert installs("jaxbandits") == [str(folder)]
    assert installs(f"git+{folder.as_uri()}") == [f"git+{folder.as_uri()}"]
