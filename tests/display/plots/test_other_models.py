"""Pictures and summaries of models beyond the sixteen, each written out by hand with no certified point."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import svmqp
from support.pictures import axes, drawn, legend, places, rows
from svmqp.cli.predictions import Estimates
from svmqp.display.plots.choice import plot_solution
from svmqp.display.summary import summary_text
from svmqp.kernels.sample import read_sample
from svmqp.optimality.families import Family


def model(family, X, score, *, y=None, targets=None, **fields):
    """The answer and the task, as far as a picture may read them."""
    sample = read_sample(X, y)
    if targets is not None:
        sample = replace(sample, targets=np.array(targets, float))
    absent = dict.fromkeys(["w", "b", "b_interval", "margin", "center", "radius", "rho", "rho_interval"])
    absent |= {"is_constant": False, "substitution": None, "epsilon": None, "primal_variables": {}}
    common = {"radius_squared_interval": None, "feature_names": None, "alpha": np.ones(len(X))}
    absent |= {"certificates": None, "pairs": None}
    answer = SimpleNamespace(
        formulation="mine",
        family=family,
        kernel=sample.kernel,
        classes=sample.classes,
        parameters={"standardize": False},
        solver="hand",
        objective=1.0,
        certificate=svmqp.solve("dual", [0, 1], [0, 1], solver="engine").certificate,
        slack=np.zeros(len(X)),
        predictor=SimpleNamespace(
            decisions=lambda points, diagonal: score(points),
            needs_given_diagonal=False,
            mixed=None,
            width=1,
            refusal=None,
            encoder=None,
            gives_probabilities=False,
        ),
        **absent | common | fields,
    )
    return answer, SimpleNamespace(form=None, more_points={}, sample=sample)


def plot(given, kind="auto", line=None):
    return plot_solution(*given, kind=kind, ax=axes(), numbered=False, line=line)


def regression(X, epsilon):
    """f(x) = 2 x₁, whose residuals are 0, 0.5, −2 and 0.25."""
    fields = {"targets": [0, 2.5, 2, 6.25], "epsilon": epsilon, "b": 0.0}
    return model(Family.REGRESSION, X, lambda points: 2 * points[:, 0], **fields)


def test_the_tube_of_one_feature():
    ax = plot(regression([0, 1, 2, 3], 0.5), line=(3, 1))
    for name, slope, intercept in (("tube +1", 2, 0.5), ("tube -1", 2, -0.5), ("given line", 3, 1)):
        x, t = places(ax, name).T
        assert t == pytest.approx(slope * x + intercept)
    assert rows(ax, "inside the tube") == [(0, 0), (3, 6.25)]
    assert (rows(ax, "on its edge"), rows(ax, "outside the tube")) == ([(1, 2.5)], [(2, 2)])
    assert drawn(ax, "slack")[0].get_segments()[0].tolist() == [[2, 2], [2, 3.5]]


def test_more_features_give_targets_against_predictions():
    given = regression([[0, 1], [1, 5], [2, 2], [3, 0]], 0.5)
    assert rows(plot(given), "outside the tube") == [(4, 2)]
    assert rows(plot(given, "kkt"), "outside the tube") == [(-2, 1)]
    assert "epsilon      0.5" in summary_text(given[0])
    with pytest.raises(svmqp.InputError, match="no picture can show the tube"):
        plot(given, "geometry")


def test_a_regression_without_epsilon_has_no_tube():
    ax = plot(regression([0, 1, 2, 3], None))
    assert not drawn(ax, "tube +1")
    assert "with a residual (3)" in legend(ax)


def test_errors_of_a_regression():
    lines, predicted = np.arange(3), np.array([1.0, 2, 6])
    scored = Estimates(lines, predicted, np.array([0, 3, 3]))
    assert scored.figures() == pytest.approx({"rows": 3, "rmse": (11 / 3) ** 0.5, "mae": 5 / 3, "r2": -5 / 6})
    assert Estimates(lines, predicted, np.ones(3)).figures()["r2"] is None


def test_a_margin_level_negative_multipliers_and_no_offset():
    X, fields = [[-2, 0], [1, 1], [2, 3], [5, 0]], {"w": np.array([0.1, 0]), "rho": 0.2}
    fields |= {
        "alpha": np.array([1, 2, 0, -3.0]),
        "primal_variables": {"tau": np.array(0.3), "v": np.ones(2)},
    }
    given = model(Family.CLASSIFIER, X, lambda points: points[:, 0] / 10, y=[-1, 1, 1, 1], **fields)
    ax, kkt = plot(given), plot(given, "kkt")
    assert places(ax, "margin +1")[:, 0] == pytest.approx(2)
    assert (rows(ax, "on the margin"), rows(ax, "inside the margin")) == ([(-2, 0), (2, 3)], [(1, 1)])
    assert kkt.get_ylim()[0] < -3
    assert not drawn(kkt, "allowed")
    assert summary_text(given[0]).splitlines()[3:6] == [
        "  w            [0.1, 0]",
        "  rho          0.2",
        "  tau          0.3",
    ]
    for kind in ("offset", "hulls"):
        with pytest.raises(svmqp.InputError, match="assumes the textbook's penalty"):
            plot(given, kind)


def test_a_sphere_with_labels():
    X, fields = [[0, 0], [1, 0], [0, 0.5], [3, 0]], {"center": np.zeros(2), "radius": 1.0}
    ax = plot(
        model(
            Family.SPHERE_CLASSIFIER,
            X,
            lambda points: 1 - (points**2).sum(axis=1),
            y=[1, 1, -1, -1],
            **fields,
        )
    )
    assert (rows(ax, "misclassified"), rows(ax, "on the boundary")) == ([(0, 0.5)], [(1, 0)])
    assert rows(ax, "on its own side") == [(0, 0), (3, 0)]
