"""The stored notebooks. `python notebooks/refresh.py --check` executes them."""

import base64
import io
import re
import runpy
from itertools import pairwise

import nbformat
import numpy as np
import pytest
from PIL import Image

import svmqp
from support import ROOT

REFRESH = runpy.run_path(str(ROOT / "notebooks" / "refresh.py"))
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def cells(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


def links(path):
    """The file and the anchor of each link."""
    text = "\n".join(cell.source for cell in cells(path, "markdown"))
    return re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", text)


@each_notebook
def test_a_notebook_is_stored_with_its_outputs_and_uses_public_names(path):
    notebook, code = nbformat.read(path, as_version=4), cells(path, "code")
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not REFRESH["faults"](notebook)
    assert any("image/png" in output.get("data", {}) for output in REFRESH["outputs"](notebook))
    source = "\n".join(cell.source for cell in code)
    assert set(re.findall(r"svmqp\.(\w+)", source)) <= {*svmqp.__all__, "estimators"}


@each_notebook
def test_a_notebook_has_two_exercises_with_a_wrong_last_line_and_a_folded_answer(path):
    code = cells(path, "code")
    exercises = [(attempt, answer) for attempt, answer in pairwise(code) if answer.metadata]
    assert len(exercises) == 2
    for number, (attempt, answer) in enumerate(exercises, 1):
        assert attempt.source.splitlines()[-1].startswith(f"mark_{number}(")
        assert "refuted" in attempt.outputs[-1].data["text/plain"]
        assert answer.metadata == {"jupyter": {"source_hidden": True}}
        assert "\nassert " in answer.source
        verdicts = answer.outputs[-1].data["text/plain"]
        assert "confirmed" in verdicts
        assert "refuted" not in verdicts


@each_notebook
def test_make_lab_serves_all_that_a_notebook_links_to(path):
    (root,) = re.findall(r"jupyter lab .*root_dir=(\S+)", (ROOT / "Makefile").read_text("utf-8"))
    assert links(path)
    for target, anchor in links(path):
        linked = (path.parent / target).resolve()
        assert linked.is_file()
        assert linked.is_relative_to((ROOT / root).resolve())
        # JupyterLab keeps a heading's capitals in its anchor and GitHub does not, so no anchor suits both.
        assert not anchor


def test_each_notebook_links_to_the_next():
    course = sorted(NOTEBOOKS, key=lambda path: int(path.name.partition("_")[0]))
    assert len(course) == 11
    for path, following in pairwise(course):
        assert (following.name, "") in links(path)


def test_a_failing_notebook_is_reported_and_left_as_it_was(tmp_path, capsys):
    path = tmp_path / "broken.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("assert 1 == 2")]), path)
    before = path.read_bytes()
    assert not REFRESH["refresh"](path, write=True)
    assert "AssertionError" in capsys.readouterr().out
    assert path.read_bytes() == before


def test_a_palette_keeps_a_picture_of_few_colours():
    pixels = np.random.default_rng(0).choice(np.array([0, 114, 255], dtype=np.uint8), size=(200, 300, 3))
    given = io.BytesIO()
    Image.fromarray(pixels).save(given, "png")
    stored = base64.b64decode(REFRESH["with_a_palette"](base64.b64encode(given.getvalue()).decode()))
    assert np.array_equal(Image.open(io.BytesIO(stored)).convert("RGB"), pixels)
    assert len(stored) < len(given.getvalue())


def test_warnings_and_size_are_faults():
    warning = nbformat.v4.new_output("stream", name="stderr", text="careful")
    cell = nbformat.v4.new_code_cell("#" * REFRESH["MOST_BYTES"], outputs=[warning])
    assert len(REFRESH["faults"](nbformat.v4.new_notebook(cells=[cell]))) == 2
