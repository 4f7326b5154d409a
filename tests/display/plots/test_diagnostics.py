import numpy as np
import pytest

import svmqp
from support import blobs
from support.pictures import axes, drawn, legend, places, rows

# w = 1/3, b = −1 and α = (2/9, 1, 1, 2/9), in the first of three features.
PADDED = np.column_stack([[0, 4, 5, 6], np.ones((4, 2))]), [-1, 1, -1, 1]


@pytest.mark.parametrize("precomputed", [False, True])
def test_without_a_plane_the_scores_and_kkt_are_drawn(precomputed):
    X, y = PADDED
    data, kernel = (X @ X.T, "precomputed") if precomputed else (X, "linear")
    solution = svmqp.solve("dual", data, y, C=4, kernel=kernel)
    ax = solution.plot(ax=axes())
    np.testing.assert_allclose(rows(ax, "on the margin"), [(1, 2 / 9)] * 2)
    np.testing.assert_allclose(rows(ax, "inside the margin"), [(1 / 3, 1)])
    np.testing.assert_allclose(rows(ax, "misclassified"), [(-2 / 3, 1)])
    np.testing.assert_allclose(places(ax, "allowed")[1:3], [(1, 1), (1, 0)])
    assert rows(ax.child_axes[0], "misclassified")[0][0] == pytest.approx(-2 / 3)
    with pytest.raises(svmqp.InputError, match="no picture can show the boundary"):
        solution.plot("geometry")


def test_scores_are_drawn_by_class():
    ax = svmqp.solve("dual", *PADDED, C=4).plot("scores", ax=axes())
    np.testing.assert_allclose(rows(ax, "on the margin"), [(-1, -1), (1, 1)])
    np.testing.assert_allclose(rows(ax, "misclassified"), [(2 / 3, -1)])


def test_unequal_prices_are_drawn_as_shares():
    solution = svmqp.solve("fuzzy", [0, 1], [-1, 1], C=2, membership=[0.5, 1])  # α = (1/2, 1/2)
    ax = solution.plot("kkt", ax=axes())
    assert ax.get_ylabel() == "α / u"
    np.testing.assert_allclose(rows(ax, "misclassified") + rows(ax, "on the margin"), [(-0.5, 1), (1, 0.5)])


def test_a_long_tail_is_compressed_and_labelled():
    ax = svmqp.solve("hard_margin", [-1, 1, 500], [-1, 1, 1]).plot("kkt", ax=axes())
    assert (ax.get_xscale(), ax.get_xlabel()) == ("symlog", "y·f(x), logarithmic beyond ±2")
    assert ax.get_xlim()[1] > 500


@pytest.mark.parametrize(
    ("name", "data", "keywords", "interval", "value", "beside"),
    [
        ("hinge", ([0, 1, 2, 7], [-1, -1, 1, 1]), {"C": 0.04}, (-1, 11 / 25), 23 / 625, (0.84, 0.0408)),
        ("svdd", ([0, 1, 2, 10],), {"C": 2}, (16, 25), 25, (9, 28.5)),
        ("one_class", ([1, 3, 7],), {"nu": 0.5}, (5, 5), -25 / 18, (5 / 3, -5 / 18)),
    ],
)
def test_the_offsets_objective_is_least_on_its_interval(name, data, keywords, interval, value, beside):
    ax = svmqp.solve(name, *data, **keywords).plot("offset", ax=axes())
    np.testing.assert_allclose(places(ax, "optimal"), [(end, value) for end in interval], rtol=1e-6)
    offsets, values = places(ax, "objective").T
    assert values.min() == pytest.approx(value)
    assert np.interp(beside[0], offsets, values) == pytest.approx(beside[1])


def test_an_endless_interval_is_cut_at_the_edge():
    ax = svmqp.solve("one_class", [1, 3], nu=1).plot("offset", ax=axes())
    assert "optimal: ρ in [6, ∞)" in legend(ax)
    assert np.isfinite(places(ax, "objective")).all()
    assert drawn(ax, "optimal")[0].get_markevery().tolist() == [True, False]
    assert ax.get_xlim()[1] == places(ax, "optimal")[1, 0]


def test_the_closest_points_of_the_hulls():
    ax = svmqp.plot_hulls([[0, -1], [0, 3], [-2, 0], [-1, 0], [2, 1], [4, 4]], [0, 0, 0, 0, 1, 1], ax=axes())
    np.testing.assert_allclose(places(ax, "closest"), [(0, 1), (2, 1)], atol=1e-7)
    assert set(map(tuple, drawn(ax, "hull -1")[0].get_xy())) == {(0, -1), (0, 3), (-2, 0)}


def test_the_witness_is_where_the_hulls_cross():
    ax = svmqp.plot_hulls([[0, 0], [4, 4], [0, 2], [2, 0]], [0, 0, 1, 1], ax=axes())
    np.testing.assert_allclose(places(ax, "witness"), [(1, 1)])


def test_in_space_the_hulls_are_seen_along_w_and_a_witness_by_its_weights():
    apart = svmqp.plot_hulls([[0, 0, 0], [1, 2, 2], [2, 4, 4]], [0, 1, 1], ax=axes())
    assert places(apart, "closest")[:, 0] == pytest.approx([-1.5, 1.5])
    meeting = svmqp.plot_hulls([[0, 0, 0], [1, 1, 1], [4, 4, 4]], [0, 1, 0], ax=axes())
    np.testing.assert_allclose(rows(meeting, "weighted rows"), [(0, 0.75), (1, 1), (2, 0.25)])


def test_a_price_reduces_the_hulls():
    # Every α is at its price, so each hull shrinks to its mean.
    ax = svmqp.solve("soft_margin", [0, 1, 2, 7], [-1, -1, 1, 1], C=0.04).plot("hulls", ax=axes())
    assert places(ax, "closest")[:, 0] == pytest.approx([0.5, 4.5])
    assert drawn(ax, "reduced hull +1")[0].get_xy()[:, 0] == pytest.approx(4.5)


def test_a_path_along_c():
    # On x = (0, 1): w = min(u, 2), and the value is 2w − w²/2.
    solutions = [svmqp.solve("dual", [0, 1], [-1, 1], C=C, reduction="sum") for C in (100, 0.5, 1)]
    ax = svmqp.plot_path(solutions, ax=axes())
    values, margins, counts = ax.child_axes
    for bound in ("primal", "dual"):
        np.testing.assert_allclose(places(values, bound), [(0.5, 0.875), (1, 1.5), (100, 2)])
    assert places(margins, "margin")[:, 1] == pytest.approx([4, 2, 1])
    assert places(counts, "support vectors")[:, 1].tolist() == [2, 2, 2]
    assert places(counts, "with slack")[:, 1].tolist() == [2, 2, 0]
    assert ax.get_xscale() == "log"


def test_a_path_along_nu_shows_the_nu_property():
    ax = svmqp.plot_path(svmqp.path("one_class", blobs()[0], nu=[0.1, 0.5]), ax=axes())
    assert places(ax.child_axes[2], "νm")[:, 1] == pytest.approx([3, 15])


def test_a_level_path_is_not_magnified_into_a_duality_gap():
    ax = svmqp.plot_path(svmqp.path("dual", [0, 1], [-1, 1], C=[10, 100]), ax=axes())  # the value is 2
    assert ax.child_axes[0].get_ylim() == pytest.approx((1.8, 2.2))


def test_a_path_with_no_margin_leaves_a_gap():
    ax = svmqp.plot_path(svmqp.path("dual", [0, 1, 2], [1, -1, 1], C=[1, 2]), ax=axes())
    assert np.isnan(places(ax.child_axes[1], "margin")[:, 1]).all()


def test_what_cannot_be_drawn_is_refused_by_name():
    hard, sphere = svmqp.solve("hard_margin", [1, 3], [0, 1]), svmqp.solve("svdd", [1, 3])
    refusals = {
        "Did you mean 'kkt'": lambda: hard.plot("KKT"),
        "has no slack": lambda: hard.plot("offset"),
        "has no labels": lambda: sphere.plot("hulls"),
        "one matplotlib Axes": lambda: hard.plot(ax=[axes()]),
        "projection 'polar'": lambda: hard.plot(ax=axes().figure.add_subplot(projection="polar")),
        "axes by name": lambda: hard.plot(axes()),
        "kernel and data": lambda: svmqp.plot_path([sphere, svmqp.solve("svdd", [1, 4], C=2)]),
        "list of solutions": lambda: svmqp.plot_path(sphere),
        "neither C nor nu": lambda: svmqp.plot_path([hard]),
        "differ only in C or nu": lambda: svmqp.plot_path([hard, sphere]),
    }
    for message, attempt in refusals.items():
        with pytest.raises(svmqp.InputError, match=message):
            attempt()
