"""Pictures for question sheets and answer keys."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import svmqp
from support.pictures import axes, drawn, legend, places
from svmqp.cli import app

X, Y = [[0, 0], [1, 2], [3, 1], [2, 1], [4, 3], [4, 0]], [-1, -1, -1, 1, 1, 1]


@pytest.fixture(scope="module")
def solution():
    return svmqp.solve("dual", X, Y, C=6, standardize=True)


def numbers(ax):
    return {label.get_text(): np.round(label.xy, 9).tolist() for label in drawn(ax, "number")}


@pytest.mark.parametrize("kind", ["geometry", "data", "hulls"])
def test_points_are_numbered_from_one(solution, kind):
    assert numbers(solution.plot(kind, ax=axes(), numbered=True)) == {str(i + 1): x for i, x in enumerate(X)}


def test_numbers_skip_weight_zero_and_share_a_place():
    solution = svmqp.solve("dual", [9, 0, 2, 0], [1, -1, 1, -1], sample_weight=[0, 1, 1, 1])
    assert numbers(solution.plot(ax=axes(), numbered=True)) == {"2, 4": [0, 0], "3": [2, 0]}


def test_the_data_alone_do_not_depend_on_the_answer():
    pictures = [svmqp.solve("dual", X, Y, C=C).plot("data", ax=axes()) for C in (0.1, 100)]
    for ax in pictures:
        ax.figure.canvas.draw()
    assert np.array_equal(*(ax.figure.canvas.buffer_rgba() for ax in pictures))
    assert places(pictures[0], "points +1").tolist() == X[3:]
    assert legend(pictures[0]) == ["class −1", "class +1"]


@given(st.tuples(st.integers(-3, 3), st.integers(-3, 3)).filter(any))
def test_a_given_line_is_in_the_users_units_and_moves_no_limit(solution, w):
    b = -np.dot(w, [2, 1])
    plain, marked = solution.plot("data", ax=axes()), solution.plot("data", ax=axes(), line=(w, b))
    ends = places(marked, "given line")
    assert ends @ w + b == pytest.approx([0, 0], abs=1e-12)
    assert np.linalg.norm(ends[1] - ends[0]) > 3
    assert marked.axis() == plain.axis()


def test_a_line_in_fractions_and_one_out_of_sight(solution):
    ax = svmqp.solve("dual", [0, 4], [-1, 1]).plot(ax=axes(), line=("2/3", "-5/3"))
    assert places(ax, "given line")[:, 0] == pytest.approx([2.5, 2.5])
    assert "outside this picture" in solution.plot(ax=axes(), line=([1, 0], 99)).get_xlabel()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"line": (1, 2, 3)}, "the pair"),
        ({"line": ([1], 2)}, "needs 2 numbers"),
        ({"line": ([0, 0], 2)}, "w = 0"),
        ({"line": ([1, np.nan], 2)}, "line"),
        ({"line": ([1, 1], 2), "kind": "kkt"}, "axes are the features"),
        ({"numbered": True, "kind": "offset"}, "a picture of the points"),
    ],
)
def test_refusals(solution, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        solution.plot(ax=axes(), **keywords)


def test_the_flags(tmp_path):
    (data := tmp_path / "x.csv").write_text("0,0,a\n2,2,b\n")
    solve, picture = ["solve", "dual", str(data)], tmp_path / "p.svg"
    flags = ["--plot", str(picture), "--kind", "data", "--numbered", "--line"]
    assert CliRunner().invoke(app, [*solve, *flags, "-1,2/3,1"]).exit_code == 0
    content = picture.read_text("utf-8")
    assert ('id="given line"' in content, 'id="number"' in content, "boundary" in content) == (
        True,
        True,
        False,
    )
    assert "--line needs 2 numbers" in CliRunner().invoke(app, [*solve, *flags, "1,1"]).stderr
    assert "Name its file with --plot" in CliRunner().invoke(app, [*solve, "--numbered"]).stderr
