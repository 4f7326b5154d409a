"""Many classes, several targets and further data in `tune`, against plain CVXPY on scikit-learn's folds."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

import svmqp
from support.published import crammer_singer, ranking_svm, sample, sign_constrained

M = 30
ONCE = {"kernel": "linear", "folds": 2}


def folds(y):
    return list(StratifiedKFold(2, shuffle=True, random_state=0).split(y, y))


def solved(problem, shape):
    problem.solve("CLARABEL")
    return next(variable.value for variable in problem.variables() if variable.shape == shape)


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy"])
def test_many_classes(scoring):
    X, y = (part[np.r_[:28, 30, 33, 36]] for part in sample("multiclass"))
    names = np.array(["a", "b", "c"])[y]
    tuning = svmqp.tune(X, names, formulation=crammer_singer, task="multiclass", C=1, scoring=scoring, **ONCE)
    measure = getattr(metrics, f"{scoring}_score")
    expected = [
        measure(y[test], (X[test] @ solved(crammer_singer(X[train], y[train], 1), (4, 3))).argmax(axis=1))
        for train, test in folds(y)
    ]
    assert tuning.fold_scores.ravel() == pytest.approx(expected)
    assert tuning.solution.classes == ("a", "b", "c")


def test_a_class_that_a_fold_would_lack_is_refused():
    X, y = sample("multiclass", M)
    with pytest.raises(svmqp.InputError, match="Class -1 has too few rows"):
        svmqp.tune(X, np.r_[-1, y[1:]], formulation=crammer_singer, task="multiclass", C=1, **ONCE)


def test_an_ordinal_model_is_scored_by_its_predict():
    def rounded(X, y):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum_squares(X @ w + b - y)))
        return svmqp.Model(problem, score=lambda Z: Z @ w + b, predict=lambda s: s.round().clip(0, 3))

    X, y = sample("ordinal", M)
    tuning = svmqp.tune(X, 10 * y, formulation=rounded, task="multiclass", **ONCE)
    expected = [
        np.mean(Ridge().fit(X[a], y[a]).predict(X[b]).round().clip(0, 3) == y[b]) for a, b in folds(y)
    ]
    assert tuning.fold_scores.ravel() == pytest.approx(expected)


def ridges(X, y, lam):
    W, b = cp.Variable((X.shape[1], y.shape[1])), cp.Variable((1, y.shape[1]))
    return cp.Problem(cp.Minimize(lam * cp.sum_squares(W) + cp.sum_squares(X @ W + b - y)))


@pytest.mark.parametrize(("ours", "theirs"), [("r2", "r2"), ("rmse", "neg_root_mean_squared_error")])
def test_several_targets_and_a_grid_as_long_as_the_features(ours, theirs):
    X, Y = sample("multioutput", M, d=2)
    lams, cv = np.array([1.0, 9.0]), KFold(2, shuffle=True, random_state=0)
    tuning = svmqp.tune(
        X, Y, formulation=ridges, task="regression", params={"lam": lams}, scoring=ours, **ONCE
    )
    expected = [cross_val_score(Ridge(lam), X, Y, cv=cv, scoring=theirs) for lam in lams]
    assert np.abs(tuning.fold_scores[:, 0]) == pytest.approx(np.abs(expected), abs=1e-6)


def received(X, y, value, **keywords):
    """What a primal that ignores its parameter gets for it in each fold."""
    seen = {}

    def primal(X, y, extra):
        seen[X.tobytes()] = X, extra
        w = cp.Variable(X.shape[1])
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum(cp.logistic(-cp.multiply(y, X @ w)))))
        return svmqp.Model(problem, score=lambda Z: Z @ w)

    svmqp.tune(X, y, formulation=primal, params={"extra": value}, **ONCE, **keywords)
    for train, _ in folds(y):
        rows = (X[train] - X[train].mean(axis=0)) / X[train].std(axis=0) if keywords else X[train]
        yield (
            train,
            next(got for own, got in seen.values() if own.shape == rows.shape and np.allclose(own, rows)),
        )


def laplacian(W):
    return np.diag(W.sum(axis=1)) - W


GRAPH = (abs(np.subtract.outer(range(M), range(M))) % 7 == 2).astype(float)
TABLE = np.random.default_rng(0).normal(size=(M, 2))


@pytest.mark.parametrize(
    ("whole", "part"),
    [
        (TABLE[:, 0] > 0, lambda rows: TABLE[rows, 0] > 0),
        ([at % 3 for at in range(M)], lambda rows: rows % 3),
        (TABLE, lambda rows: TABLE[rows]),
        (TABLE @ TABLE.T, lambda rows: TABLE[rows] @ TABLE[rows].T),
        (sparse.coo_array(GRAPH), lambda rows: GRAPH[rows][:, rows]),
        (laplacian(GRAPH), lambda rows: laplacian(GRAPH[rows][:, rows])),
        (sparse.csr_matrix(laplacian(GRAPH)), lambda rows: laplacian(GRAPH[rows][:, rows])),
        (np.array([[0, 5], [1, 0]]), lambda rows: [[0, 5], [1, 0]]),
    ],
)
def test_what_belongs_to_the_points_is_divided(whole, part):
    for train, got in received(*sample("classification", M), whole):
        assert sparse.issparse(got) == sparse.issparse(whole)
        np.testing.assert_allclose(got.toarray() if sparse.issparse(got) else got, part(train))


def test_points_go_whole_to_each_fold_in_its_scale():
    X, y = sample("classification", M)
    U = X[::-1] + 1
    for train, got in received(X, y, svmqp.Points(U), standardize=True):
        np.testing.assert_allclose(got, (U - X[train].mean(axis=0)) / X[train].std(axis=0))


@pytest.mark.parametrize(
    ("value", "d", "cause"),
    [
        (TABLE.T, 4, "first axis"),
        (np.ones(M), M, "30 points and 30 features"),
        (np.eye(M) - GRAPH / np.sqrt(np.outer(GRAPH.sum(0), GRAPH.sum(0))), 4, "normalised Laplacian"),
    ],
)
def test_what_cannot_be_divided_is_refused(value, d, cause):
    with pytest.raises(svmqp.InputError, match=cause):
        list(received(*sample("classification", M, d), value))


def chosen(X, y, C, pairs):
    w = cp.Variable(X.shape[1])
    return cp.Problem(cp.Minimize(cp.sum_squares(w) + C * cp.sum_squares(X[pairs] @ w - y[pairs])))


@pytest.mark.parametrize(
    ("primal", "pairs"),
    [
        (ranking_svm, np.array([[0, 1], [2, 1]])),
        (ranking_svm, np.arange(2 * M).reshape(M, 2) % 7),
        (ranking_svm, [(0, 1), (2, 1), (3, 0)]),
        (chosen, np.array([0, 1, 2])),
        (chosen, [0, 1, 2]),
        (chosen, np.arange(M) // 3),
    ],
)
def test_row_numbers_are_refused(primal, pairs):
    X, y = sample("regression", M)
    with pytest.raises(svmqp.InputError, match=r"pairs cannot be divided .* row numbers"):
        svmqp.tune(X, y, formulation=primal, task="regression", C=[1, 2], params={"pairs": pairs}, **ONCE)


def test_row_numbers_are_refused_beside_a_kernel_matrix():
    def primal(X, y, K, rows):
        alpha = cp.Variable(len(y))
        loss = cp.sum_squares(K[rows] @ alpha - y[rows])
        return cp.Problem(cp.Minimize(cp.quad_form(alpha, cp.psd_wrap(K)) + loss))

    with pytest.raises(svmqp.InputError, match="row numbers"):
        svmqp.tune(*sample("regression", M), formulation=primal, task="regression", rows=np.arange(3), **ONCE)


def test_a_vector_for_the_features_is_no_grid():
    X, y = sample("classification", M)
    signs, lams = np.array([-1, 1, 0, 0]), np.array([0.1, 1])
    solutions = svmqp.path(sign_constrained, X, y, params={"lam": lams, "sigma": signs})
    expected = [sign_constrained(X, y, lam, signs).solve("CLARABEL") for lam in lams]
    assert [solution.objective for solution in solutions] == pytest.approx(expected)
    tuning = svmqp.tune(X, y, formulation=sign_constrained, params={"lam": lams, "sigma": signs}, **ONCE)
    assert tuning.params == {"lam": (0.1, 1)}


def test_a_path_of_many_classes():
    X, y = sample("multiclass", M)
    solutions = svmqp.path(crammer_singer, X, y, task="multiclass", C=[1, 0.1])
    expected = [crammer_singer(X, y, C).solve("CLARABEL") for C in (1, 0.1)]
    assert [solution.objective for solution in solutions] == pytest.approx(expected)
