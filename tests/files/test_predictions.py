import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp.files.predictions import Predictions, inert


@pytest.mark.parametrize(
    ("text", "written"),
    [("=1+1", "'=1+1"), (" @a", "' @a"), ("-2+3", "'-2+3"), ("a;=b", "a;'=b"), ("+1", "+1"), ("a-b", "a-b")],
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
