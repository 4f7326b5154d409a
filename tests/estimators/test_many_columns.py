"""The Formulation estimators with many classes, several targets and further data."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp
from support.published import ranking_svm, sample, universum
from svmqp.estimators import FormulationClassifier, FormulationRegressor

X, CODES = sample("multiclass", 30)
Y = np.array(["a", "b", "c"])[CODES]


def softmax(X, y, C):
    W = cp.Variable((X.shape[1], y.max() + 1))
    loss = cp.sum(cp.log_sum_exp(X @ W, axis=1)) - cp.sum(cp.multiply(np.eye(y.max() + 1)[y], X @ W))
    return svmqp.Model(cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + C * loss)), score=lambda Z: Z @ W)


def logistic(C):
    return LogisticRegression(C=C, fit_intercept=False, tol=1e-10)


@pytest.mark.parametrize("weights", [None, np.arange(30) % 4, 1 * (Y != "b")])
def test_many_classes_together(weights):
    model = clone(FormulationClassifier(softmax, params={"C": 1}, task="multiclass")).fit(X, Y, weights)
    model, rows = pickle.loads(pickle.dumps(model)), np.arange(30).repeat(1 if weights is None else weights)
    # For two classes scikit-learn has the one vector w₁ − w₀, with ‖w₁ − w₀‖² = 2‖W‖².
    expected = logistic(2 if len(set(Y[rows])) == 2 else 1).fit(X[rows], Y[rows])
    assert model.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-3)
    assert model.predict(X).tolist() == expected.predict(X).tolist()


def test_a_search_in_a_pipeline():
    model = make_pipeline(StandardScaler(), FormulationClassifier(softmax, task="multiclass"))
    ours = GridSearchCV(model, {"formulationclassifier__C": [0.1, 9]}, cv=2).fit(X, Y)
    model = make_pipeline(StandardScaler(), logistic(1))
    theirs = GridSearchCV(model, {"logisticregression__C": [0.1, 9]}, cv=2).fit(X, Y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"])


def test_an_ordinal_model_has_a_column_for_each_class():
    def rounded(X, y):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum_squares(X @ w + b - y)))
        return svmqp.Model(problem, score=lambda Z: Z @ w + b, predict=lambda s: s.round().clip(0, 2))

    model = FormulationClassifier(rounded, task="multiclass").fit(X, Y)
    expected = Ridge().fit(X, CODES).predict(X).round().clip(0, 2).astype(int)
    assert model.decision_function(X).argmax(axis=1).tolist() == expected.tolist()
    assert model.predict(X).tolist() == Y[expected].tolist()


def test_several_targets():
    def ridges(X, y):
        W = cp.Variable((X.shape[1], y.shape[1]))
        return cp.Problem(cp.Minimize(cp.sum_squares(W) + cp.sum_squares(X @ W - y)))

    X, Y = sample("multioutput", 30)
    model = FormulationRegressor(ridges, kernel="rbf", gamma=0.3).fit(X, pd.DataFrame(Y))
    expected = KernelRidge(kernel="rbf", gamma=0.3).fit(X, Y)
    assert model.predict(X + 1) == pytest.approx(expected.predict(X + 1), abs=1e-6)


def test_points_are_matched_by_name_and_go_to_each_pair():
    frame, params = pd.DataFrame(X, columns=list("pqrs")), {"C": 1, "C_u": 1, "epsilon": 0.1}
    more = svmqp.Points(frame[list("srqp")] / 2)
    model = clone(FormulationClassifier(universum, params=params | {"U": more})).fit(frame, Y)
    expected = universum(X[Y < "c"], 2 * CODES[Y < "c"] - 1, U=X / 2, **params).solve("CLARABEL")
    assert model.solutions_[0].objective == pytest.approx(expected)


def test_row_numbers_cannot_go_to_a_pair_of_classes():
    model = FormulationClassifier(ranking_svm, params={"C": 1, "pairs": np.array([[0, 1], [3, 4]])})
    with pytest.raises(svmqp.InputError, match="row numbers"):
        model.fit(X, Y)
