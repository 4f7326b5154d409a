"""A large table gives what the reader of single rows gives: the same data, notes and errors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.data_files import read
from svmqp.errors import InputError
from svmqp.files import delimited
from svmqp.files.cells import NumberReader

X = np.random.default_rng(0).normal(size=(350, 2)) * [1, 1e-30]
LINES = [f"r{row},{a!r},{b!r},{'ab'[row % 2]}" for row, (a, b) in enumerate(X.tolist())]
ODD = [
    *(
        "r,1,2",
        "r,1,2,a,b",
        "r,,2,a",
        "r,nan,2,a",
        "r,1e999,2,a",
        "r,1,2,NA",
        "r,1,2,",
        "r,1_0,0x1,a",
        "",
        ",,,",
    ),
    *(
        'r,1,2,"a',
        '"r\n1,2,3,a\nr",1,2,a',
        'r,"1",+2 ,"a"',
        'r,1,2, "a"',
        "r,1 234.5,−2,A",
        "# so",
        "n,x,z,c",
    ),
    *("Total,1,2,a", "r,1,2,é", "#r,1,2,a", "r,1\xa0,2,a"),
]


def outcome(content, large, **keywords):
    with pytest.MonkeyPatch.context() as patch:
        if large:
            patch.setattr(delimited, "_LARGE_CHARACTERS", 0)
            patch.setattr(delimited, "_BLOCK_CHARACTERS", 0)
        try:
            data = read(content, ignore=1, **keywords)
        except InputError as error:
            return str(error).partition(": ")[2]
    return data.X.tolist(), data.y.tolist(), data.lines.tolist(), data.notes, data.layout


@pytest.mark.parametrize("marks", [",.", ";,", " .", "\t."])
@pytest.mark.parametrize("end", ["\n", "\r\r\n", ",\n"])
def test_plain_rows_are_read_exactly_and_not_one_by_one(monkeypatch, marks, end):
    singly, original = [], NumberReader.read
    monkeypatch.setattr(NumberReader, "read", lambda *arguments: singly.append(1) or original(*arguments))
    assert outcome(end.join(LINES).translate(str.maketrans(",.", marks)), True)[0] == X.tolist()
    assert len(singly) < 25


@settings(max_examples=80)
@given(
    st.dictionaries(
        st.sampled_from([0, 50, 98, 99, 100, 198, 329, 330, 349]), st.sampled_from(ODD), max_size=2
    ),
    st.sampled_from([",.", ";,", " ."]),
    st.booleans(),
)
def test_odd_rows_have_the_same_effect(odd, marks, drop_missing):
    lines = ["n,x,z,c", *(odd.get(at, line) for at, line in enumerate(LINES))]
    content = "\n".join(lines).translate(str.maketrans(",.", marks))
    assert outcome(content, True, drop_missing=drop_missing) == outcome(
        content, False, drop_missing=drop_missing
    )
