"""The stored notebooks. `python notebooks/refresh.py --check` executes them."""

import base64
import io
import re
import runpy

import nbformat
import numpy as np
import pytest
from PIL import Image

import svmqp
from support import ROOT

REFRESH = runpy.run_path(str(ROOT / "notebooks" / "refresh.py"))


@pytest.mark.parametrize("number", range(1, 11))
def test_a_notebook_is_stored_with_its_outputs_and_uses_public_names(number):
    (path,) = (ROOT / "notebooks").glob(f"{number}_*.ipynb")
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    *lesson, attempt, answer = code
    assert not any(cell.metadata for cell in (*lesson, attempt))
    assert answer.metadata == {"jupyter": {"source_hidden": True}}
    assert "refuted" in attempt.outputs[-1].data["text/plain"]
    assert not REFRESH["faults"](notebook)
    assert any("image/png" in output.get("data", {}) for output in REFRESH["outputs"](notebook))
    source = "\n".join(cell.source for cell in code)
    assert set(re.findall(r"svmqp\.(\w+)", source)) <= {*svmqp.__all__, "estimators"}
    assert "assert report.ok" in answer.source
    for link in re.findall(r"\]\(([\w./]+\.(?:ipynb|md))\)", "".join(cell.source for cell in notebook.cells)):
        assert (path.parent / link).is_file()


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
