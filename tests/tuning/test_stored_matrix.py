"""A search on a stored matrix gives the scores that the general solvers give, one fit at a time."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

import svmqp
from support import blobs
from svmqp.tuning import folds

X, Y = blobs(m=40)
TARGETS = np.sin(X[:, 0]) + X[:, 1] + 0.3 * np.random.default_rng(1).normal(size=len(X))
# It changes with every held-out score, and not only with their signs.
SCORES = make_scorer(
    lambda _, scores, sample_weight=None: scores @ np.cos(np.arange(len(scores))),
    response_method=("decision_function", "predict"),
)
C = {"C": [5, 50]}


def two_prices(X, y, C):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    objective = cp.sum_squares(w) + C * cp.mean(xi + cp.square(xi))
    return cp.Problem(cp.Minimize(objective), [cp.multiply(y, X @ w - b) >= 1 - xi, xi >= 0])


def huber(X, y, C):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.mean(cp.huber(X @ w + b - y, 0.5))))


def scored_by(factor):
    def primal(X, y, C):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) + C * cp.sum_squares(X @ w + b - y)))
        return svmqp.Model(problem, score=lambda Z: factor(y, C) * (Z @ w + b))

    return primal


def search(formulation, y, **keywords):
    keywords = {"sigma": [0.7, 2], "folds": 2, "scoring": SCORES} | keywords
    return svmqp.tune(X, y, formulation=formulation, **keywords)


@pytest.mark.parametrize(
    ("formulation", "y", "keywords"),
    [
        ("epsilon_svr", TARGETS + 1000, {"C": 50, "epsilon": [0, 0.1, 0.4]}),
        ("nu_svr", TARGETS, C | {"standardize": True}),
        ("nu_svc", Y, {"nu": [0.4, 0.6], "sample_weight": np.arange(40) % 4}),
        ("squared_hinge", Y, C | {"class_weight": "balanced"}),
        ("least_squares", Y, C | {"kernel": svmqp.Polynomial(2), "sigma": None}),
        ("penalized_bias", Y, C),
        ("no_bias", Y, C),
        ("svdd_negatives", Y, {"C": [20, 50]}),
        ("fuzzy", Y, C),
        ("one_class", Y, {"nu": [0.22, 0.52], "normal": 1}),
        ("svdd", Y, {"C": [3, 7], "kernel": "polynomial", "sigma": None, "gamma": [0.1, 1]}),
        (two_prices, Y, {"params": C}),
        (huber, TARGETS, {"params": C, "task": "regression"}),
    ],
)
def test_the_scores_are_those_of_the_general_solvers(formulation, y, keywords, monkeypatch):
    general = search(formulation, y, max_iter=10**6, **keywords)
    monkeypatch.delattr(folds, "Walk")
    stored = search(formulation, y, **keywords)
    assert stored.fold_scores == pytest.approx(general.fold_scores, abs=1e-5)
    assert stored.fold_gaps.max() <= 1e-8


@pytest.mark.parametrize("factor", [lambda y, C: C, lambda y, C: y.std()], ids=["setting", "fold"])
def test_a_score_that_changes_from_fit_to_fit_is_followed(factor):
    keywords = {"params": C, "task": "regression", "sigma": 1}
    general = search(scored_by(factor), TARGETS, max_iter=10**6, **keywords)
    assert search(scored_by(factor), TARGETS, **keywords).fold_scores == pytest.approx(general.fold_scores)


@pytest.mark.parametrize(("splitter", "is_loo"), [(KFold(3), False), (LeaveOneOut(), True)])
def test_each_fold_fills_missing_cells_from_its_own_points(splitter, is_loo, monkeypatch):
    points, y = np.where(np.arange(24).reshape(12, 2) % 5, X[:12], np.nan), TARGETS[:12]
    peer = make_pipeline(SimpleImputer(), SVR(C=3, gamma=0.5, tol=1e-8))
    errors = np.abs(cross_val_predict(peer, points, y, cv=splitter) - y)
    keywords = {"C": 3, "reduction": "sum", "epsilon": 0.1, "sigma": 1, "impute": True, "scoring": "mae"}
    monkeypatch.delattr(folds, "Walk")
    tuning = svmqp.tune(points, y, formulation="epsilon_svr", folds="loo" if is_loo else splitter, **keywords)
    expected = errors.reshape(splitter.get_n_splits(y), -1).mean(axis=1)
    assert tuning.fold_scores.ravel() == pytest.approx(expected, abs=1e-4)
