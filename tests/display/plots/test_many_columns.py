"""Pictures and summaries of many classes, several targets, further points and smooth losses."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support.pictures import axes, drawn, legend, places

CENTRES = np.array([[0.0, 0], [4, 0], [0, 4]])
# The last point has the label "a", but is nearest to the centre of "b".
X, LABELS = np.array([[0.0, 1], [4, 1], [1, 4], [3, 0]]), ["a", "b", "c", "a"]


def nearest_centre(centres, predict=None):
    """The optimum is known: ⟨c, x⟩ − ‖c‖²/2 is largest for the nearest centre c."""

    def primal(X, y):
        W = cp.Variable(centres.T.shape)
        problem = cp.Problem(cp.Minimize(cp.sum_squares(W - centres.T)))
        return svmqp.Model(problem, score=lambda Z: Z @ W.value - (centres**2).sum(1) / 2, predict=predict)

    return primal


def ordinal(X, y):
    w = cp.Variable(X.shape[1])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w - 1)))
    return svmqp.Model(problem, score=lambda Z: Z @ w, predict=lambda f: np.digitize(f, [2, 4.5]))


def least_squares(X, y):
    W = cp.Variable((X.shape[1], y.shape[1]))
    return cp.Problem(cp.Minimize(cp.sum_squares(X @ W - y)))


def logistic(X, y, U=None):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    loss = cp.sum(cp.logistic(-cp.multiply(y, X @ w + b))) + (0 if U is None else cp.sum_squares(U @ w + b))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) + loss))


def plot(solution, kind="auto"):
    return solution.plot(kind, ax=axes())


@pytest.mark.parametrize(("predict", "error"), [(None, 0.02), (lambda S: S.argmax(axis=1), 0.05)])
def test_the_regions_are_those_of_the_nearest_centre(predict, error):
    ax = plot(svmqp.solve(nearest_centre(CENTRES, predict), X, LABELS, task="multiclass"))
    edges = np.vstack([path.vertices for each in drawn(ax, "boundary") for path in each.get_paths()])
    distances = np.sort(np.linalg.norm(edges[:, None] - CENTRES, axis=2))
    assert np.abs(distances[:, 0] - distances[:, 1]).max() < error
    for name, inside in zip("abc", X, strict=False):
        assert [drawn(ax, f"region {n}")[0].get_paths()[0].contains_point(inside) for n in "abc"] == [
            n == name for n in "abc"
        ]
    assert places(ax, "misclassified").tolist() == [[3, 0]]
    assert legend(ax) == ["class a", "class b", "class c", "misclassified (1)", "boundary"]


def test_the_scores_of_many_classes_and_the_pictures_that_they_lack():
    solution = svmqp.solve(nearest_centre(CENTRES), X, LABELS, task="multiclass")
    assert places(plot(solution, "scores"), "class a")[:, 0] == pytest.approx([4, -4], abs=1e-5)
    assert places(plot(solution, "data"), "class c").tolist() == [[1, 4]]
    for kind in ("kkt", "offset", "hulls"):
        with pytest.raises(svmqp.InputError, match="has many classes"):
            plot(solution, kind)


def test_scores_that_choose_no_class_are_not_plot():
    solution = svmqp.solve(nearest_centre(CENTRES[1:]), X, LABELS, task="multiclass")
    assert "2 scores for 3 classes" in repr(solution)
    with pytest.raises(svmqp.InputError, match="predict="):
        plot(solution)


@pytest.mark.parametrize("features", [1, 3])
def test_an_ordinal_model_shows_its_thresholds(features):
    points = np.outer([1, 3, 6], np.ones(features)) / features
    ax = plot(svmqp.solve(ordinal, points, [0, 1, 2], task="multiclass"))
    assert [line.get_xdata()[0] for line in drawn(ax, "boundary")] == pytest.approx([2, 4.5], abs=0.01)


def test_26_classes_have_a_short_summary_and_named_regions():
    letters, angles = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), np.arange(26) * 2 * np.pi / 26
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    solution = svmqp.solve(nearest_centre(ring), ring, letters, task="multiclass")
    assert "'G'" not in repr(solution)
    for text in ("26 in all", "2 × 26 values", "the largest of 26 scores"):
        assert text in repr(solution)
        assert text in solution._repr_html_()
    names = [text for text in plot(solution).texts if text.get_text() in letters]
    assert solution.predict([text.get_position() for text in names]).tolist() == letters


def test_each_target_has_a_curve():
    x = np.array([1.0, 2, 3])
    solution = svmqp.solve(least_squares, x, np.outer(x, [2, -1]), task="regression")
    ax = plot(solution)
    for at, slope in ((1, 2), (2, -1)):
        across, up = places(ax, f"fit {at}").T
        assert up == pytest.approx(slope * across, abs=1e-5)
    assert places(plot(solution, "scores"), "target 2") == pytest.approx(-np.outer(x, [1, 1]), abs=1e-5)
    assert places(plot(solution, "data"), "target 1").tolist() == [[1, 2], [2, 4], [3, 6]]


def test_further_points_are_in_view_and_a_smooth_loss_has_no_margin():
    params = {"U": svmqp.Points([[9, 9]])}
    ax = plot(svmqp.solve(logistic, X, [-1, 1, -1, 1], kernel="gaussian", standardize=True, params=params))
    assert places(ax, "points U") == pytest.approx(np.array([[9, 9]]))
    assert min(ax.get_xlim()[1], ax.get_ylim()[1]) > 9
    assert drawn(ax, "boundary")
    assert not any("margin" in text or "±1" in text for text in legend(ax))


def test_a_model_that_cannot_predict_shows_only_its_data():
    def aimless(X, y):
        return cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(X.shape[1]) - 1)))

    solution = svmqp.solve(aimless, X, LABELS, task="multiclass")
    assert places(plot(solution, "data"), "class b").tolist() == [[4, 1]]
    with pytest.raises(svmqp.InputError, match="no model to draw"):
        plot(solution)
