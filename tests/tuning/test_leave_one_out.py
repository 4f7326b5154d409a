"""tune(folds="loo") against literal loops of separate fits."""

import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import metrics, svm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    LeaveOneGroupOut,
    LeaveOneOut,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp
from support import blobs
from support.primals import balanced

X, Y = blobs(m=18, gap=2)
M = len(Y)
THREE = np.where(Y > 0, 2, X[:, 1] > 3)
TARGETS = np.sin(X[:, 0]) + X[:, 1] + 0.3 * np.random.default_rng(1).normal(size=M)
WEIGHTS = np.array([1, 2, 0.5, 0, 1, 1] * 3)
KERNEL = svmqp.Gaussian(1.5)
PEER = {"gamma": KERNEL.gamma, "tol": 1e-6}  # its kernel values have single precision
CLOSE = {"atol": 2e-4, "rtol": 0}  # a gap of 1e-8 leaves about four digits of a score


def loo(X, y, **keywords):
    fixed = {"reduction": "sum"} if "C" in keywords and not callable(keywords.get("formulation")) else {}
    return svmqp.tune(X, y, folds="loo", **{"kernel": KERNEL} | fixed | keywords)


def separately(model, X, y, method="decision_function", **params):
    """scikit-learn's loop. Its `cross_val_predict` refuses a score in a fold that lacks a class."""
    scores = []
    for train, test in LeaveOneOut().split(X):
        model.fit(X[train], y[train], **{name: values[train] for name, values in params.items()})
        scores.append(getattr(model, method)(X[test])[0])
    return np.array(scores)


def by_solve(name, X, y, **keywords):
    """Without a start, a stored matrix or any short cut."""
    scores = []
    for train, test in LeaveOneOut().split(X):
        own = {key: v[train] if isinstance(v, np.ndarray) else v for key, v in keywords.items()}
        fit = svmqp.solve(name, X[train], y[train], **own)
        scores.append(fit.decision_function(X[test])[0])
    return np.array(scores)


def test_a_grid_equals_separate_fits_and_refits_only_the_support_vectors():
    labels = np.where(Y > 0, "ill", "well")
    tuning = svmqp.tune(X, labels, C=[2 * M, 20 * M], sigma=[1.5, 3], folds="loo")
    for at, column in np.ndindex(2, 2):  # every fold keeps the penalty C/m
        peer = svm.SVC(C=tuning.C[at] / M, gamma=0.5 / tuning.sigma[column] ** 2, tol=1e-10)
        expected = cross_val_score(peer, X, labels, cv=LeaveOneOut())
        np.testing.assert_array_equal(tuning.fold_scores[at, column], expected)
        assert tuning.scores[at, column] == pytest.approx(expected.mean())
    peer = svm.SVC(C=tuning.best_C / M, gamma=0.5 / tuning.best_sigma**2, tol=1e-10).fit(X, labels)
    assert tuning.left_out.refits == len(peer.support_) < M
    predicted = separately(peer, X, labels, "predict")
    wrong = np.flatnonzero(predicted != labels).tolist()
    assert tuning.left_out.predicted.tolist() == predicted.tolist()
    assert tuning.misclassified.tolist() == json.loads(json.dumps(tuning.to_dict()))["misclassified"] == wrong
    assert f"{len(wrong)} of {M} points, counted from 0: {', '.join(map(str, wrong))}" in repr(tuning)
    assert tuning.fold_gaps.max() <= 1e-8
    assert "leave-one-out" in tuning.plot(ax=Figure().add_subplot()).get_title()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"kernel": "linear"}, {"kernel": "linear"}),
        ({"kernel": svmqp.Polynomial(2, 1, 0.1)}, {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": 0.1}),
        ({"kernel": lambda x, z: KERNEL.matrix(np.atleast_2d(x), np.atleast_2d(z))}, {}),
        ({"class_weight": "balanced"}, {"class_weight": "balanced"}),
        ({"class_weight": {1: 3}}, {"class_weight": {1: 3}}),
        ({"solver": "clarabel"}, {}),
        ({"max_iter": 1000}, {}),
    ],
)
def test_kernels_and_class_weights(ours, theirs):
    found = loo(X, Y, C=3, **ours).left_out
    np.testing.assert_allclose(found.scores, separately(svm.SVC(C=3, **PEER | theirs), X, Y), **CLOSE)
    assert found.refits < M


@pytest.mark.parametrize("y", [Y, THREE], ids=["two", "three"])
def test_sparse_points_and_a_precomputed_kernel(y):
    expected = separately(svm.SVC(C=3, **PEER), X, y)
    for points, kernel in ((sparse.csr_array(X), KERNEL), (KERNEL.matrix(X, X), "precomputed")):
        np.testing.assert_allclose(loo(points, y, C=3, kernel=kernel).left_out.scores, expected, **CLOSE)


def test_weights_count_in_the_fits_and_in_the_score():
    tuning, kept = loo(X, Y, C=3, sample_weight=WEIGHTS), np.flatnonzero(WEIGHTS)
    scores = separately(svm.SVC(C=3, **PEER), X[kept], Y[kept], sample_weight=WEIGHTS[kept])
    np.testing.assert_allclose(tuning.left_out.scores, scores, **CLOSE)
    assert tuning.misclassified.tolist() == kept[scores * Y[kept] < 0].tolist()
    assert tuning.best_score == pytest.approx(np.average(scores * Y[kept] > 0, weights=WEIGHTS[kept]))


def test_each_fold_is_standardised_without_its_point():
    peer = make_pipeline(StandardScaler(), svm.SVC(C=3, **PEER))
    found = loo(X * [1, 50], Y, C=3, standardize=True).left_out
    np.testing.assert_allclose(found.scores, separately(peer, X * [1, 50], Y), **CLOSE)


def test_a_category_that_only_the_left_out_point_has_is_unknown_to_its_model():
    kinds = np.array(["a", "b"] * (M // 2))
    kinds[1] = "c"
    found = loo(pd.DataFrame({"x": X[:, 0], "kind": kinds}), Y, C=3).left_out
    points = np.c_[X[:, 0], kinds[:, None] == ["a", "b", "c"]]
    expected = separately(svm.SVC(C=3, **PEER), points, Y)
    expected[1] = separately(svm.SVC(C=3, **PEER), points[:, :3], Y)[1]
    np.testing.assert_allclose(found.scores, expected, **CLOSE)


def test_a_point_with_alpha_0_moves_b_if_it_ends_its_interval():
    # w = 0.1 from the points ±1, which alone allow |b| ≤ 0.9. The point at 3 has α = 0, and asks for b ≥ 0.7.
    x, y = np.array([-1.0, -1, 1, 1, 3, 40]), np.array([-1, -1, 1, 1, 1, 1])
    tuning = loo(x, y, C=0.025, kernel="linear")
    assert tuning.solution.alpha[4] == 0
    assert tuning.solution.b_interval == pytest.approx((0.7, 0.9))
    assert tuning.left_out.scores[4:] == pytest.approx([0.3 + 0, 4 + 0.8])
    assert tuning.left_out.refits == 5


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.01, 0.1, 1, 30]),
    st.sampled_from(["linear", "rbf"]),
    st.booleans(),
)
def test_any_small_sample_equals_separate_fits(seed, C, kernel, repeats):
    """A low C makes b an interval. Some points are repeated, with either label."""
    random = np.random.default_rng(seed)
    y = np.r_[-1, -1, 1, 1, random.choice([-1, 1], 5)]
    points = np.round(8 * random.normal(size=(len(y), 2))) / 8 + y[:, None]  # exact in single precision
    points[-2:] = points[:2] if repeats else points[-2:]
    found = loo(points, y, C=C, kernel=KERNEL if kernel == "rbf" else kernel, tol=1e-10).left_out
    np.testing.assert_allclose(
        found.scores, separately(svm.SVC(C=C, kernel=kernel, **PEER), points, y), **CLOSE
    )


@pytest.mark.parametrize(
    ("y", "ours", "peer"),
    [
        (THREE, {"C": 3, "class_weight": "balanced"}, svm.SVC(C=3, class_weight="balanced", **PEER)),
        (TARGETS, {"formulation": "epsilon_svr", "C": 3, "epsilon": 0.4}, svm.SVR(C=3, epsilon=0.4, **PEER)),
        (TARGETS, {"formulation": "nu_svr", "C": 1, "nu": 0.3}, svm.NuSVR(C=1, nu=0.3, **PEER)),
        (Y, {"formulation": "nu_svc", "nu": 0.4}, svm.NuSVC(nu=0.4, **PEER)),
        (THREE, {"formulation": "nu_svc", "nu": 0.3}, svm.NuSVC(nu=0.3, **PEER)),
    ],
)
@pytest.mark.parametrize("is_stored", [True, False])
def test_other_models_equal_those_of_scikit_learn(monkeypatch, y, ours, peer, is_stored):
    if is_stored:
        monkeypatch.delattr("svmqp.solving.refits._refit")  # no fold may need the general engine
    found = loo(X, y, **ours, max_iter=None if is_stored else 1000).left_out
    np.testing.assert_allclose(found.predicted, separately(peer, X, y, "predict"), **CLOSE)
    assert (found.misclassified is None) == (y is TARGETS)


@pytest.mark.parametrize(
    ("name", "y", "keywords"),
    [
        ("hard_margin", Y, {}),
        ("fuzzy", Y, {"C": 3}),
        ("fuzzy", Y, {"C": 3, "membership": np.linspace(0.2, 1, M)}),
        ("squared_hinge", Y, {"C": 3}),
        ("penalized_bias", Y, {"C": 3}),
        ("svdd_negatives", Y, {"C": 1}),
        ("l1_margin", Y, {"C": 3, "kernel": "linear"}),
        ("nu_svc", Y, {"nu": 0.3, "sample_weight": WEIGHTS + 1, "class_weight": {1: 2}}),
        ("crammer_singer", THREE, {"C": 3}),
        ("epsilon_svr", TARGETS, {"C": 3}),
    ],
)
def test_other_formulations_equal_separate_solves(name, y, keywords):
    keywords = {"kernel": KERNEL} | keywords | ({"reduction": "sum"} if "C" in keywords else {})
    keywords = {
        key: value[:12] if isinstance(value, np.ndarray) else value for key, value in keywords.items()
    }
    found = loo(X[:12], y[:12], formulation=name, **keywords).left_out
    np.testing.assert_allclose(found.scores, by_solve(name, X[:12], y[:12], **keywords), **CLOSE)


@pytest.mark.parametrize("normal", [None, -1])
def test_a_detector_keeps_its_nu(normal):
    tuning, expected = loo(X, Y, formulation="one_class", nu=0.3, normal=normal), []
    for train, test in LeaveOneOut().split(X):
        train = train if normal is None else train[Y[train] == normal]
        peer = svm.OneClassSVM(nu=0.3, **PEER).fit(X[train])
        expected.append(peer.decision_function(X[test])[0] / (0.3 * len(train)))
    np.testing.assert_allclose(tuning.left_out.scores, expected, **CLOSE)
    assert tuning.best_score == pytest.approx(metrics.roc_auc_score(Y == -1, expected))
    assert tuning.left_out.refits < M


def test_a_twin_of_a_point_on_a_detectors_boundary_is_normal():
    points, y = np.r_[X, X], np.r_[Y, Y]
    tuning = loo(points, y, formulation="svdd", C=1)  # no slack, so each twin stays inside the sphere
    assert (tuning.left_out.scores == 0).any()
    assert (tuning.left_out.predicted == -1).all()


def test_a_users_primal_sees_only_the_other_points():
    points, y, expected = X[:8], Y[:8], []
    for train, test in LeaveOneOut().split(points):
        problem = balanced(points[train], y[train], C=50)
        problem.solve(cp.CLARABEL)
        expected.append(points[test][0] @ problem.var_dict["w"].value + problem.var_dict["b"].value)
    found = loo(points, y, formulation=balanced, C=50, kernel="linear").left_out
    np.testing.assert_allclose(found.scores, expected, **CLOSE)


def test_the_scorings_pool_the_predictions():
    scores = separately(svm.SVC(C=3, **PEER), X, Y)
    expected = {
        "roc_auc": metrics.roc_auc_score(Y, scores),
        "f1": metrics.f1_score(Y, np.sign(scores)),
        "balanced_accuracy": metrics.balanced_accuracy_score(Y, np.sign(scores)),
        lambda model, X, y: np.mean(y * model.decision_function(X.copy())): np.mean(Y * scores),
    }
    for scoring, value in expected.items():
        assert loo(X, Y, C=3, scoring=scoring).best_score == pytest.approx(value, abs=1e-4)
    predicted = cross_val_predict(svm.SVR(epsilon=0.6, **PEER), X, TARGETS, cv=LeaveOneOut())
    tuning = loo(X, TARGETS, formulation="epsilon_svr", C=1, epsilon=0.6, scoring="r2")
    assert tuning.best_score == pytest.approx(metrics.r2_score(TARGETS, predicted), abs=1e-4)
    np.testing.assert_allclose(tuning.fold_scores.ravel(), abs(predicted - TARGETS), **CLOSE)
    odds = separately(LogisticRegression(tol=1e-10), X[:9], Y[:9], "predict_proba")
    tuning = loo(X[:9], Y[:9], formulation="logistic", C=1, kernel="linear", scoring="neg_log_loss")
    assert tuning.best_score == pytest.approx(-metrics.log_loss(Y[:9], odds), abs=1e-4)


def test_groups_are_left_out_whole():
    groups = np.arange(M) // 4
    tuning = loo(X, THREE, C=3, groups=groups)
    expected = cross_val_predict(svm.SVC(C=3, **PEER), X, THREE, groups=groups, cv=LeaveOneGroupOut())
    assert tuning.left_out.predicted.tolist() == expected.tolist()
    assert "on 5 groups" in tuning.title


@pytest.mark.parametrize("others", [Y, THREE], ids=["two", "three"])
@pytest.mark.parametrize("label", [-5, 5])
def test_a_class_with_one_point_cannot_be_predicted(others, label):
    y = np.r_[label, others[1:]]
    tuning = loo(X, y, C=3, class_weight="balanced")
    expected = separately(svm.SVC(C=3, class_weight="balanced", **PEER), X, y, "predict")
    assert tuning.left_out.predicted.tolist() == expected.tolist()
    assert tuning.left_out.scores[0, 0 if label < 0 else -1] == -np.inf
    assert f"Class {label} has only one point" in tuning.notes[0]


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_only_other_class_is_always_predicted(sign):
    tuning = loo([0, 1, 2, 9], sign * np.array([-1, -1, -1, 1]), C=3, kernel="linear", scoring="roc_auc")
    assert (tuning.misclassified.tolist(), tuning.left_out.scores[3]) == ([3], -sign * np.inf)
    assert tuning.best_score == 0


def test_a_setting_with_no_model_in_one_fold_fails():
    with pytest.warns(svmqp.SvmqpWarning, match="nu = 0.65 is infeasible"):  # above 2 · 5/17, not 2 · 6/18
        tuning = loo(X, Y, formulation="nu_svc", nu=[0.4, 0.65])
    assert np.isnan(tuning.scores).ravel().tolist() == [False, True]


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"folds": "all"}, "or loo for leave-one-out"),
        ({"groups": np.zeros(M)}, "at least two groups"),
        ({"scoring": lambda model, X, y: model.predict(X[::-1]).mean()}, "only the X that the scorer"),
        ({"scoring": lambda model, X, y: model.solution.margin}, "has no one margin"),
    ],
)
def test_what_is_refused(keywords, reason):
    with pytest.raises(svmqp.InputError, match=reason):
        svmqp.tune(X, Y, **{"C": 30, "sigma": 1, "folds": "loo"} | keywords)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_verify_counts_the_errors_and_the_support_vectors(kernel):
    peer = svm.SVC(C=3, kernel=kernel, **PEER)
    errors, support = np.sum(separately(peer, X, Y) * Y < 0), len(peer.fit(X, Y).support_)
    ours = KERNEL if kernel == "rbf" else kernel
    (check,) = svmqp.verify(X, Y, C=3 * M, kernel=ours, claims="leave-one-out").checks
    assert check.verdict == "confirmed"
    assert check.detail == f"{errors} errors and {support} support vectors, of {M} points"


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(-2, 2), st.booleans()), max_size=5), st.sampled_from([0.01, 1, 100]))
def test_the_bound_holds_with_ties_and_a_class_of_one(more, C):
    x, y = np.transpose([(0, False), (1, True), *more])
    assert svmqp.verify(x, y, C=C, claims="leave-one-out").ok


@pytest.mark.parametrize("folds", ["loo", "groups", "pairs", 3])
@pytest.mark.parametrize("rule", [{"class_weight": "balanced"}, {"impute": True}], ids=str)
def test_a_fold_counts_points_of_weight_0_as_solve_does(folds, rule):
    weights, groups = np.where((Y > 0) & (np.arange(M) % 3 > 0), 0.0, 1.0), np.arange(M) // 3
    points = np.where(np.arange(2 * M).reshape(M, 2) % 7, X, np.nan) if "impute" in rule else X
    common, rows = {"C": 1, "reduction": "sum", "kernel": KERNEL} | rule, np.flatnonzero(weights)
    tests = {
        "loo": rows[:, None],
        "groups": [np.flatnonzero(groups == group) for group in np.unique(groups[rows])],
        "pairs": [np.arange(first, M, 2) for first in range(2)],
        3: [rows[at] for _, at in StratifiedKFold(3, shuffle=True, random_state=0).split(rows, Y[rows])],
    }[folds]
    splits, expected = [(np.delete(np.arange(M), test), test) for test in tests], []
    for train, test in splits:
        fit = svmqp.solve("soft_margin", points[train], Y[train], sample_weight=weights[train], **common)
        expected.append(fit.decision_function(points[test[weights[test] > 0]]))
    search = {"groups": {"folds": "loo", "groups": groups}, "pairs": {"folds": splits}}.get(
        folds, {"folds": folds}
    )
    total = metrics.make_scorer(lambda _, scores: scores.sum(), response_method="decision_function")
    tuning = svmqp.tune(points, Y, sample_weight=weights, scoring=total, **search, **common)
    if tuning.left_out:
        np.testing.assert_allclose(tuning.left_out.scores, np.concatenate(expected), **CLOSE)
    else:
        np.testing.assert_allclose(tuning.fold_scores.ravel(), list(map(sum, expected)), **CLOSE)
