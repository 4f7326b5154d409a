"""ARFF, .mat and .npz files, and real targets in every format."""

import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from support.data_files import mat, npz, read, refusal
from svmqp.files.source import LIMITS

X = [[1.5, -2.0], [0.0, 3.0], [4.0, 0.125]]
ARFF = """% About the data
@RELATION 'a test'

@ATTRIBUTE 'petal width'\tREAL
@attribute "b 2" integer % a remark
@attribute class {'très bon', "non, merci"}
@DATA
% the rows
1.5, -2, 'très bon'
0,3,'non, merci' % a remark
4,0.125,'très bon'
"""
SAVERS = pytest.mark.parametrize("save", [mat, npz])


def arff(kind, labels):
    rows = "".join(f"{at},{label}\n" for at, label in enumerate(labels))
    return f"@relation r\n@attribute x real\n@attribute k {kind}\n@data\n{rows}"


@pytest.mark.parametrize("values", ["EU,NA", "AA,Aa,aa", "1.1,1.10", "1,01", "a,b,total", "null,NaN,#N/A"])
def test_declared_values_are_classes_as_they_are_written(values):
    labels = values.split(",")
    for kind in (f"{{{values}}}", "string"):
        data = read(arff(kind, labels))
        assert (data.y.tolist(), data.notes) == (labels, ())
    for test in (arff(f"{{{values}}}", labels[-1:]), f"x,k\n1,{labels[-1]}\n"):
        assert read(test, like=data.layout).y.tolist() == labels[-1:]
    assert read(arff("string", labels), positive=labels[1]).y.tolist() == [-1, 1, -1][: len(labels)]


@given(
    st.lists(st.text("aA1?%,{}'\"\\@#", min_size=1, max_size=4), min_size=1, max_size=3, unique=True),
    st.data(),
)
def test_any_quoted_name_or_value_comes_back(words, choices):
    def quote(text):
        mark = choices.draw(st.sampled_from("'\""))
        return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark

    labels, name = [f"{word} z" for word in words], f"birth date {words[0]}"
    remark = ' % it\'s "odd", {x}'
    content = arff("{" + ", ".join(map(quote, labels)) + "}" + remark, [quote(at) + remark for at in labels])
    data = read(content.replace(" x real", f" {quote(name)} real{remark}"))
    assert (data.y.tolist(), data.feature_names) == (labels, (name,))


def test_only_a_bare_question_mark_is_missing():
    assert read(arff("{'?',a}", ["'?'", "?", "a"]), drop_missing=True).y.tolist() == ["?", "a"]


@pytest.mark.parametrize("content", [ARFF, ARFF.replace("'", '"'), gzip.compress(ARFF.encode())], ids=len)
def test_arff(content):
    data = read(content)
    assert (data.X.tolist(), data.y.tolist()) == (X, ["très bon", "non, merci", "très bon"])
    assert (data.feature_names, data.lines.tolist()) == (("petal width", "b 2"), [9, 10, 11])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ARFF + "1,?,'très bon'\n", "line 12, column 2 ('b 2'): the value is missing"),
        (ARFF + "1,2,3,'très bon'\n", "line 12, column 4"),
        (ARFF + "1,2,'Très bon'\n", "line 12, column 3 ('class'): 'Très bon' is not among the values"),
        (ARFF + "1,2,?\n", "line 12, column 3 ('class'): the label is missing"),
        (ARFF.replace("integer", "{-2,3}"), "line 11, column 2 ('b 2'): '0.125' is not among"),
        (arff("real", ["1", "one"]), "line 6, column 2 ('k'): 'one' is not among"),
        (ARFF.replace("@DATA", ""), "no line @data"),
        (ARFF.replace("REAL", "complex"), "header cannot be read"),
        (ARFF.replace("1.5, -2, 'très bon'", "{0 1.5"), "a sparse row"),
        (ARFF + "{0 1.5, 1}\n", "line 12: a sparse row"),
        (ARFF + "1,2,mauvais {3}\n", "line 12: a row's weight"),
        (ARFF + "1,2,mauvais,{3}\n", "line 12: a row's weight"),
        ("@relation a\n@attribute s string\n@attribute c {a,b}\n@data\nx,a\ny,b\n", "--ignore 1"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_fault_in_an_arff_file_is_named(content, words):
    assert words in refusal(content)


@SAVERS
@pytest.mark.parametrize("y", [[1, 0, 1], [[1.0], [0.0], [1.0]], [True, False, True], np.uint8([[1, 0, 1]])])
def test_arrays_named_x_and_y(save, y):
    data = read(save(X=X, y=y, other=[7]))
    assert (data.X.tolist(), data.y.tolist(), data.y.dtype) == (X, [1, 0, 1], np.int64)


def test_matlab_text_cells_and_sparse_matrices():
    for y in (["yes", "no", "yes"], np.array(["yes", "no", "yes"], object)):
        data = read(mat(X=sparse.csc_array(X), y=y))
        assert (data.X.toarray().tolist(), data.y.tolist()) == (X, ["yes", "no", "yes"])


def with_matlab_object(content, name):
    """As MATLAB saves a string or a table: class 17, no dimensions, three names and a matrix."""

    def element(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    def flags(kind):
        return element(6, struct.pack("<II", kind, 0))

    matrix = flags(13) + element(5, struct.pack("<ii", 1, 1)) + element(1, b"") + element(6, bytes(4))
    names = b"".join(element(1, text) for text in (name.encode(), b"MCOS", b"string"))
    return content[:128] + element(14, flags(17) + names + element(14, matrix)) + content[128:]


def test_a_matlab_object_matters_only_if_it_is_wanted():
    data = read(with_matlab_object(mat(X=X, y=[1, 0, 1], options={"a": 1}), "title"))
    assert (data.X.tolist(), data.y.tolist()) == (X, [1, 0, 1])
    assert "cellstr" in refusal(with_matlab_object(mat(X=X), "y"))
    assert "'X' is no plain array" in refusal(mat(X={"a": 1}, y=[1]))


@SAVERS
def test_other_names_are_listed_and_can_be_chosen(save):
    content = save(A=X, kind=[5, 6, 5], s=[1, 2, 3])
    assert "The file has 'A', 'kind', 's'. Choose one with --features" in refusal(content)
    assert "Choose one with --label, or give --no-label" in refusal(content, features="A")
    data = read(content, features="A", label="kind", weight="s", ignore=1, positive=6)
    assert (data.X.tolist(), data.y.tolist()) == ([[-2], [3], [0.125]], [-1, 1, -1])
    assert data.sample_weight.tolist() == [1, 2, 3]
    for test in (save(X=[[8, 9]]), save(X=[[9]]), "8,9\n", "8,9,5\n"):
        assert read(test, like=data.layout).X.tolist() == [[9]]


@SAVERS
@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"X": np.transpose(X), "y": [1, 0, 1]}, "Save its transpose"),
        ({"X": X, "y": np.eye(3)}, "'y' has shape (3, 3)"),
        ({"X": np.ones((2, 2, 2)), "y": [0, 1]}, "must have rows and columns"),
        ({"X": np.multiply(X, 1j), "y": [1, 0, 1]}, "does not hold real numbers"),
        ({"X": [[1, 2], [3, np.nan]], "y": [0, 1]}, "row 2, column 2 of 'X'"),
        ({"X": X, "y": [1, np.nan, 0]}, "row 2, 'y'"),
    ],
)
def test_a_fault_in_an_array_is_named(save, arrays, words):
    assert words in refusal(save(**arrays))


@SAVERS
def test_incomplete_rows_of_arrays_can_be_dropped(save):
    data = read(save(X=[[1], [np.inf], [3], [4]], y=[0, 1, np.nan, 1]), drop_missing=True)
    assert (data.X.tolist(), data.y.tolist(), data.lines.tolist()) == ([[1], [4]], [0, 1], [1, 4])


def test_arrays_that_cannot_be_read():
    assert "Python objects" in refusal(npz(X=X, y=np.array([1, "a", None])))
    assert "not a whole .mat file" in refusal(mat(X=X, y=[1, 0, 1])[:-9])
    assert "'-v7'" in refusal(b"MATLAB 7.3 MAT-file, Platform: GLNXA64")
    assert "--delimiter does not apply to a .npz" in refusal(npz(X=X), delimiter="tab")


@SAVERS
@pytest.mark.parametrize(
    ("unit", "shape"),
    [("cells", (600, 2)), ("lines", (1001, 1)), ("columns", (1, 1001)), ("bytes", (200, 1))],
)
def test_the_limits_hold_for_arrays(monkeypatch, save, unit, shape):
    monkeypatch.setitem(LIMITS, unit, 1000)
    assert f"more than 1,000 {unit}" in refusal(save(X=np.zeros(shape)), no_label=True)


TARGETS = [1234.5, 2.0, -0.25]
REGRESSION = {
    "table": "x,t\n1,1234.5\n2,2\n3,-.25\n",
    "French": "x;t\n1;1 234,5\n2;2\n3;−0,25\n",
    "LIBSVM": "1234.5 1:1\n+2 1:2\n-2.5e-1 1:3\n",
    "ARFF": "@relation r\n@attribute x real\n@attribute t real\n@data\n1,1234.5\n2,2\n3,-0.25\n",
    "mat": mat(X=[[1], [2], [3]], y=TARGETS),
    "npz": npz(X=[1, 2, 3], y=TARGETS),
}


@pytest.mark.parametrize("name", REGRESSION)
def test_real_targets(name):
    data = read(REGRESSION[name], regression=True)
    assert (data.X.shape, data.y.tolist(), data.layout.classes) == ((3, 1), TARGETS, ())
    for other in REGRESSION.values():
        assert read(other, like=data.layout).y.tolist() == TARGETS


def test_a_target_that_was_not_named_is_pointed_out():
    assert "Took the last column 2 ('t') as the target" in read(REGRESSION["table"], regression=True).notes[0]
    assert read(REGRESSION["table"], regression=True, label="t").notes == ()


def test_an_apostrophe_inside_double_quotes():
    assert read(ARFF.replace("'", '"').replace("très", "c'est")).y.tolist() == [
        "c'est bon",
        "non, merci",
        "c'est bon",
    ]


def test_targets_are_never_classes():
    assert read("1,2\n3,4\n", regression=True).y.dtype == np.float64
    assert read("1,2,5\n3,1e300,6\n", regression=True, weight=3).y.tolist() == [2, 1e300]
    assert "line 3, column 2 ('t'): 'high' is not a number" in refusal(
        "x,t\n1,2\n3,high\n4,5\n", regression=True
    )
    assert "the target 'high'" in refusal("high 1:2\n", regression=True)
    assert "does not hold real numbers" in refusal(npz(X=[1], y=["high"]), regression=True)
    assert "--decimal" in refusal("1;1,234\n2;5,678\n", regression=True)
    assert "does not apply to regression" in refusal("1,2\n", regression=True, positive=2)
    assert read("x,t\n7,\n", like=read(REGRESSION["table"], regression=True).layout).y is None
