import io

import numpy as np
import pytest

from support.data_files import read, refusal

CLEAN = "+1 1:0.5 3:2\n-1\n-1 2:-1e-1\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "# about\n+1 qid:7 1:0.5 3:2 # first, 4:4\n\n-1 qid:7\n-1 qid:8 2:-0.1",
        "1\t3:2\t1:.5 \r\n-1\r\n-1\t2:-0.1\r\n",
        "1 0:0.5 2:2\n-1\n-1 1:-0.1\n",
    ],
)
def test_spellings_of_one_file(content):
    data = read(content)
    assert data.X.toarray().tolist() == [[0.5, 0, 2], [0, 0, 0], [0, -0.1, 0]]
    assert data.y.tolist() == [1, -1, -1]
    assert data.first_index == (0 if " 0:" in content else 1)


@pytest.mark.parametrize("zero_based", [True, False])
def test_reads_what_scikit_learn_writes(zero_based):
    from sklearn.datasets import dump_svmlight_file

    rng = np.random.default_rng(0)
    X, y = rng.integers(-9, 9, (30, 6)) / 8 * (rng.random((30, 6)) < 0.5), rng.integers(0, 3, 30)
    written = io.BytesIO()
    dump_svmlight_file(X, y, written, zero_based=zero_based, comment="made, here", query_id=np.arange(30))
    data = read(written.getvalue())
    assert np.array_equal(data.X.toarray(), X)
    assert np.array_equal(data.y, y)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 2:1 1:5 2:3", "line 4 has index 2 twice"),
        ("1 2000000000:1", "line 4, by its largest index, has more than 10,000,000 features"),
        ("1 " + "9" * 400 + ":1", "10,000,000 features"),
        ("1 -1:2", "line 4: '-1:2' is not index:value"),
        ("1 1.5:2", "not index:value"),
        ("1 1:2:3", "not index:value"),
        ("1 1:2 7", "not index:value"),
        ("1 1:nan", "line 4, feature 1: 'nan' is not a finite number"),
        ("1 1:", "line 4, feature 1"),
        ("1 1:0,5", "--decimal comma"),
        ("1,2 1:1", "several labels"),
        ("1:1", "line 4: the label is missing"),
    ],
)
def test_a_bad_line_is_named(line, words):
    assert words in refusal(CLEAN + line)


def test_keywords():
    assert read("1 1:inf\n" + CLEAN, drop_missing=True).lines.tolist() == [2, 3, 4]
    assert read(CLEAN, no_label=True).y is None
    assert read(CLEAN, positive="-1").y.tolist() == [-1, 1, 1]
    assert read(CLEAN, first_index=0).X.shape == (3, 4)
    assert read("1 1:0,5\n", decimal="comma").X[0, 0] == 0.5
    assert "--label does not apply" in refusal(CLEAN, label=1)
    assert "--no-label" in refusal("1:1 2:2\n")


def test_a_table_with_times_in_it_is_not_libsvm():
    assert read("1.5,a,2024-01-01 12:30\n2.5,b,2024-01-01 12:45\n", ignore=3).X.tolist() == [[1.5], [2.5]]


def test_the_first_index_is_never_guessed_again():
    from_zero, from_one = read("1 0:1 2:1\n").layout, read("1 1:1 3:1\n").layout
    assert read("1 1:5\n", like=from_zero).X.toarray().tolist() == [[0, 5, 0]]
    assert read("1:5\n", like=from_one).X.toarray().tolist() == [[5, 0, 0]]
    assert "line 1 has index 0" in refusal("1 0:5\n", like=from_one)


def test_a_row_of_zeros_alone_can_be_scored():
    assert read("-1\n", like=read(CLEAN).layout).X.toarray().tolist() == [[0, 0, 0]]


def test_features_beyond_the_model_are_dropped_only_on_request():
    layout, content = read(CLEAN).layout, "1 1:5 9:0\n1 2:6 4:1\n"
    assert "line 2 has feature 4, but the model's last is 3" in refusal(content, like=layout)
    data = read(content, like=layout, drop_extra_features=True)
    assert data.X.toarray().tolist() == [[5, 0, 0], [0, 6, 0]]
    assert "from 1 of 2 rows" in data.notes[0]


KERNEL = "-1 0:1 1:1 2:0\n1 0:2 1:0 2:1\n"


def test_a_precomputed_kernel_loses_its_row_numbers():
    data = read(KERNEL, precomputed=True)
    assert (data.X.toarray().tolist(), data.notes) == ([[1, 0], [0, 1]], ())
    for test in ("1 0:7 1:3 2:4\n", "1 0:? 1:3 2:4\n", "1 1:3 2:4\n"):
        assert read(test, like=data.layout, precomputed=True).X.toarray().tolist() == [[3, 4]]
    assert "line 2 must begin with its row number, 0:2" in refusal(
        KERNEL.replace("0:2", "0:5"), precomputed=True
    )


def test_a_kernel_matrix_numbered_from_zero_keeps_its_first_column():
    data = read("-1 0:1 1:2\n1 0:2 1:4\n", precomputed=True)
    assert data.X.toarray().tolist() == [[1, 2], [2, 4]]
    assert read("1 0:3 1:6\n", like=data.layout, precomputed=True).X.toarray().tolist() == [[3, 6]]
