import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import svmqp
from support import blobs, labels_for
from support.pictures import axes, drawn, legend, places, rows
from svmqp.display.plots.scene import MOST_MARKERS

# Rows 0 and 1 fix w = (1, 0) and b = −1. The last two are too light to move it.
X = np.array([[0, 0], [2, 0], [-1, 1], [3, 2], [1.5, 0], [0.5, 0]])
Y = np.array([-1, 1, -1, 1, 1, 1])
LIGHT = {"C": 10, "reduction": "sum", "sample_weight": [1, 1, 1, 1, 1e-3, 1e-3]}
ROLES = ("beyond the margin", "on the margin", "inside the margin", "misclassified", "normal", "anomaly")


@pytest.fixture(scope="module")
def separator():
    return svmqp.solve("soft_margin", X, Y, **LIGHT).plot(ax=axes())


def test_each_row_is_marked_by_its_role(separator):
    assert rows(separator, "beyond the margin") == [(-1, 1), (3, 2)]
    assert rows(separator, "on the margin") == [(0, 0), (2, 0)]
    assert rows(separator, "inside the margin") == [(1.5, 0)]
    assert rows(separator, "misclassified") == [(0.5, 0)]
    assert "on the margin (2)" in legend(separator)


def test_the_separator_its_band_w_and_the_slack(separator):
    for name, x in (("margin -1", 0), ("boundary", 1), ("margin +1", 2)):
        assert places(separator, name)[:, 0] == pytest.approx([x, x], abs=1e-6)
    (arrow,), (slack,) = drawn(separator, "w"), drawn(separator, "slack")
    assert np.subtract(arrow.xy, arrow.xyann) == pytest.approx([1, 0], abs=1e-6)
    expected = [[[1.5, 0], [2, 0]], [[0.5, 0], [2, 0]]]
    np.testing.assert_allclose(slack.get_segments(), expected, atol=1e-6)
    assert separator.get_aspect() == 1


def test_a_slack_segment_that_ends_near_the_rows_is_shown_whole():
    # w = (1, 1) and b = −1, so the light row's segment ends at (−0.4, 2.4), above every row.
    solution = svmqp.solve(
        "soft_margin",
        [[0, 0], [1, 1], [-0.8, 2]],
        [-1, 1, 1],
        C=10,
        reduction="sum",
        sample_weight=[1, 1, 1e-9],
    )
    assert solution.plot(ax=axes()).viewLim.contains(-0.4, 2.4)


def test_the_title_tells_polynomial_kernels_apart():
    ax = svmqp.solve("hard_margin", [1, 3], [0, 1], kernel=svmqp.Polynomial(3, c=2)).plot(ax=axes())
    assert ax.get_title("left") == "hard_margin, degree 3, c = 2"


def test_a_row_on_the_margin_need_not_be_a_support_vector():
    ax = svmqp.solve("hard_margin", [[-1, 0], [1, 0], [1, 1]], [-1, 1, 1]).plot(ax=axes())
    assert len(rows(ax, "on the margin")) == 3


def test_a_kernels_contours_are_those_of_xor():
    corners = [[1, 1], [1, -1], [-1, 1], [-1, -1]]  # f(x) = x₁x₂
    ax = svmqp.solve("hard_margin", corners, [1, -1, -1, 1], kernel="polynomial").plot(ax=axes())
    for name, level in (("margin -1", -1), ("boundary", 0), ("margin +1", 1)):
        (contour,) = drawn(ax, name)
        assert contour.get_paths()[0].vertices.prod(axis=1) == pytest.approx(level, abs=1e-3)


@pytest.mark.parametrize("table", [np.array, sparse.csr_array])
@pytest.mark.parametrize("name", ["enclosing_sphere", "elzinga_hearn"])
def test_the_sphere_has_its_centre_and_radius(name, table):
    ax = svmqp.solve(name, table([[0.0, 0], [4, 0], [1, 3], [2, 2]])).plot(ax=axes())
    assert places(ax, "center")[0] == pytest.approx([2, 1])
    assert np.linalg.norm(places(ax, "boundary") - [2, 1], axis=1) == pytest.approx(np.sqrt(5))
    assert np.linalg.norm(np.diff(places(ax, "radius"), axis=0)) == pytest.approx(np.sqrt(5))
    assert rows(ax, "normal") == [(2, 2)]
    assert ax.get_ylim()[0] < 1 - np.sqrt(5)


def test_the_one_class_region_leaves_its_anomaly_out():
    ax = svmqp.solve("one_class", [[1, 0], [3, 0], [7, 0]], nu=0.5).plot(ax=axes())  # w = 5/3, ρ = 5
    assert places(ax, "boundary")[:, 0] == pytest.approx([3, 3])
    assert (rows(ax, "anomaly"), rows(ax, "on the boundary")) == ([(1, 0)], [(3, 0)])
    assert drawn(ax, "w")[0].xy == pytest.approx((5 / 3, 0))


def test_one_feature_is_drawn_on_a_line():
    ax = svmqp.solve("soft_margin", [0, 4, 5, 6], [-1, 1, -1, 1], C=4).plot(ax=axes())
    x, score = places(ax, "score").T
    assert score == pytest.approx(x / 3 - 1, abs=1e-6)
    assert places(ax, "boundary")[:, 0] == pytest.approx([3, 3])
    assert rows(ax, "misclassified") == [(5, 0)]


def test_standardised_geometry_is_drawn_in_the_users_units():
    ax = svmqp.solve("hard_margin", [[0, 0], [2000, 2]], [0, 1], standardize=True).plot(ax=axes())
    assert rows(ax, "on the margin") == [(0, 0), (2000, 2)]
    assert places(ax, "boundary") @ [1 / 1000, 1] == pytest.approx(2)
    assert ax.get_aspect() == pytest.approx(1000)


def test_w_zero_draws_no_boundary_and_says_so():
    ax = svmqp.solve("soft_margin", [[0, 0], [1, 1], [2, 2]], [1, -1, 1]).plot(ax=axes())
    assert not drawn(ax, "boundary")
    assert "w = 0" in ax.get_xlabel()


def test_rows_of_weight_zero_are_left_out():
    solution = svmqp.solve("soft_margin", [9, 0, 2], [-1, -1, 1], sample_weight=[0, 1, 1], C=10)
    ax = solution.plot(ax=axes())
    assert [row for role in ROLES for row in rows(ax, role)] == [(0, 0), (2, 0)]


def test_thinning_many_rows_is_declared():
    line = np.append(np.linspace(-9, -2, MOST_MARKERS + 500), [-1, 1])
    ax = svmqp.solve("soft_margin", line, line > 0).plot(ax=axes())
    assert len(rows(ax, "beyond the margin")) == MOST_MARKERS
    assert "beyond the margin (5,000 of 5,500)" in legend(ax)


@settings(max_examples=16)
@given(
    name=st.sampled_from(svmqp.catalogue()),
    kernel=st.sampled_from(["linear", "gaussian"]),
    shift=st.sampled_from([0, 1e4]),
    seed=st.integers(0, 99),
)
def test_every_row_is_drawn_once_and_in_view(name, kernel, shift, seed):
    points, y = blobs(seed, m=12, gap=8)
    points = points + shift
    ax = svmqp.solve(name, points, labels_for(name, y), kernel=kernel, tol=1e-6).plot(ax=axes())
    shown = sorted(row for role in (*ROLES, "on the boundary") for row in rows(ax, role))
    np.testing.assert_allclose(shown, sorted(map(tuple, points)), atol=1e-8)
    assert all(ax.viewLim.contains(*point) for point in points)
