import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp.cli.predictions import Estimates, Predictions
from svmqp.files.cells import inert


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("=1+1", "'=1+1"),
        (" @a", "' @a"),
        ("-2+3", "'-2+3"),
        ("a;=b", "a;'=b"),
        ("+1", "+1"),
        ("a-b", "a-b"),
        ("w = (-1/2, -3).", "w = (-1/2, -3)."),
        ("(1;-A1)", "(1;'-A1)"),
    ],
)
def test_only_what_could_be_a_formula_is_marked(text, written):
    assert inert(text) == written


@given(st.text('=+-@a ,;"\t\n', min_size=1), st.booleans())
def test_no_cell_starts_a_formula_wherever_it_is_split(label, decimal_comma):
    stream = io.StringIO()
    predictions = Predictions(np.array([1]), np.array([1.0]), ("", label), np.array([label]))
    predictions.write_csv(stream, np.array([0]), decimal_comma=decimal_comma)
    starts = {cell.lstrip(' "')[:1] for cell in re.split("[,;\t\n]", stream.getvalue())}
    assert starts.isdisjoint("=+-@")


def test_a_file_can_spell_a_class_its_own_way():
    labels = np.array(["TRUE", "false", "maybe", "TRUE"])
    predictions = Predictions(np.arange(4), np.array([1.0, -1, 0, -2]), (False, True), labels)
    assert predictions.confusion == {False: [1, 0], True: [1, 1], "maybe": [0, 1]}
    assert predictions.right == 2


def test_estimates_are_written_and_measured():
    from sklearn import metrics

    values, targets, stream = np.array([1.5, 2, 4]), np.array([1.0, 3, 4]), io.StringIO()
    estimates = Estimates(np.array([2, 3, 5]), values, targets)
    estimates.write_csv(stream, np.array([0]), decimal_comma=True)
    assert stream.getvalue() == "line;predicted;target;residual\n2;1,5;1,0;-0,5\n"
    measures = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    assert list(estimates.errors.values()) == pytest.approx(
        [measure(targets, values) for measure in measures]
    )
    assert Estimates(np.arange(3), values, np.full(3, 0.1)).errors["r2"] is None
