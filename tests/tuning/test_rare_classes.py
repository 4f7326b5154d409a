"""Class weights, scorers, splitters, groups and detectors, against scikit-learn."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, OneClassSVM

import svmqp

RANDOM = np.random.default_rng(5)
Y = (np.arange(60) % 5 == 0).astype(int)
X = (RANDOM.normal(size=(60, 2)) + 1.3 * Y[:, None]) * [1, 7]
WORDS, GROUPS = np.where(Y, "ill", "well"), np.arange(60) // 6
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
ONE = {"C": 2, "gamma": 0.5, "reduction": "sum", "standardize": True, "folds": 3}


def peer(**keywords):
    return make_pipeline(StandardScaler(), SVC(**{"C": 2, "gamma": 0.5, "tol": 1e-9} | keywords))


@pytest.mark.parametrize("class_weight", ["balanced", {"ill": 6}])
def test_class_weights_mean_what_they_do_in_scikit_learn(class_weight, tmp_path):
    problem = {"reduction": "sum", "standardize": True, "kernel": svmqp.Gaussian(gamma=0.5)}
    ours = svmqp.solve("soft_margin", X, WORDS, C=2, class_weight=class_weight, **problem)
    step = svmqp.path("soft_margin", X, WORDS, C=[1, 2], class_weight=class_weight, **problem)[1]
    expected = peer(class_weight=class_weight).fit(X, WORDS).decision_function(X)
    for model in (ours, step):
        assert model.decision_function(X) == pytest.approx(expected, abs=1e-4)
    ours.save(tmp_path / "model")
    factors = [60 / 24, 60 / 96] if class_weight == "balanced" else [6, 1]
    assert svmqp.load(tmp_path / "model").parameters["class_weight"] == factors


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_many_classes_are_balanced_all_together(solver, tmp_path):
    y = np.where(X[:, 0] < -0.5, "other", WORDS)
    keywords = {"C": 2, "reduction": "sum", "standardize": True, "class_weight": "balanced", "solver": solver}
    svmqp.solve("soft_margin", X, y, kernel=svmqp.Gaussian(1), **keywords).save(tmp_path / "model")
    theirs = peer(class_weight="balanced")
    expected = theirs.fit(X, y).decision_function(X)
    assert svmqp.load(tmp_path / "model").decision_function(X) == pytest.approx(expected, abs=1e-4)
    ours = svmqp.tune(X, y, scoring="f1_macro", **ONE | keywords)
    assert ours.fold_scores.ravel() == pytest.approx(
        cross_val_score(theirs, X, y, scoring="f1_macro", cv=FOLDS)
    )


@pytest.mark.parametrize("gone", [0, 1, 2])
def test_a_point_of_weight_0_is_not_counted_in_any_class(gone):
    y = np.arange(len(X)) % 3
    weights = (y != gone) * (np.arange(len(X)) >= 9 * (y == (gone + 1) % 3))
    keywords, kept = {"C": 2, "class_weight": "balanced"}, weights > 0
    ours = svmqp.solve("soft_margin", X, y, sample_weight=weights, **keywords)
    counts = np.unique(y[kept], return_counts=True)[1]
    assert ours.parameters["class_weight"] == pytest.approx(kept.sum() / (2 * counts))
    assert ours.objective == pytest.approx(svmqp.solve("soft_margin", X[kept], y[kept], **keywords).objective)


def test_a_proof_counts_the_class_weights():
    # By hand: α = min(u) = 1/4 on both points, so the optimum is 2α − 2α² = 3/8.
    solution = svmqp.solve("soft_margin", [0, 2], [0, 1], C=1, reduction="sum", class_weight={0: 0.25})
    assert solution.objective == pytest.approx(3 / 8)
    assert "3/8" in str(svmqp.prove(solution))


def weighted_hinge(X, y, sample_weight):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + sample_weight @ cp.pos(1 - cp.multiply(y, X @ w + b)))
    )


def test_a_primal_gets_the_class_weights_in_its_sample_weight():
    expected = SVC(kernel="linear", class_weight="balanced", tol=1e-9).fit(X, Y).decision_function(X)
    ours = svmqp.solve(weighted_hinge, X, Y, class_weight="balanced")
    assert ours.decision_function(X) == pytest.approx(expected, abs=1e-3)


def test_under_nu_the_weights_are_a_ratio():
    ours = svmqp.solve("nu_svc", X, Y, nu=0.8, class_weight={1: 4})
    same = svmqp.solve("nu_svc", X, Y, nu=0.8, sample_weight=1 + 3 * Y)
    assert ours.objective == pytest.approx(same.objective, rel=1e-6)


def margin(model, X, y):
    return np.mean(model.decision_function(2 * X) * (2 * y - 1))


@pytest.mark.parametrize("limit", [None, 10**6], ids=["stored matrix", "engine"])
@pytest.mark.parametrize(
    "scoring",
    ["f1", "average_precision", "roc_auc", metrics.make_scorer(metrics.fbeta_score, beta=2), margin],
)
def test_a_search_equals_grid_search(scoring, limit):
    keywords = ONE | {"gamma": [0.1, 0.5], "class_weight": "balanced", "max_iter": limit}
    ours = svmqp.tune(X, Y, scoring=scoring, **keywords)
    grid = {"svc__gamma": [0.5, 0.1]}
    theirs = GridSearchCV(peer(class_weight="balanced"), grid, scoring=scoring, cv=FOLDS).fit(X, Y)
    assert ours.scores[0] == pytest.approx(theirs.cv_results_["mean_test_score"], abs=1e-5)
    assert f"gamma = {ours.best_gamma}" in str(ours)
    refitted = peer(class_weight="balanced", gamma=ours.best_gamma).fit(X, Y)
    assert ours.solution.decision_function(X) == pytest.approx(refitted.decision_function(X), abs=1e-4)


def test_without_a_label_1_the_smaller_class_is_scored():
    ours = svmqp.tune(X, WORDS, scoring="average_precision", class_weight={"ill": 3}, **ONE)
    theirs = cross_val_score(peer(class_weight={1: 3}), X, Y, scoring="average_precision", cv=FOLDS)
    assert ours.fold_scores.ravel() == pytest.approx(theirs)
    assert ours.title.startswith("average_precision of class ill")


@pytest.mark.parametrize(
    ("folds", "cv"),
    [
        (3, StratifiedGroupKFold(3, shuffle=True, random_state=0)),
        (GroupKFold(2), GroupKFold(2)),
        (list(KFold(2).split(X)), list(KFold(2).split(X))),
    ],
)
def test_groups_and_splitters(folds, cv):
    ours = svmqp.tune(X, Y, scoring="roc_auc", groups=GROUPS, **ONE | {"folds": folds})
    theirs = cross_val_score(peer(), X, Y, scoring="roc_auc", groups=GROUPS, cv=cv)
    assert ours.fold_scores.ravel() == pytest.approx(theirs)


def test_a_regression_takes_a_scorer_and_a_polynomial_a_gamma():
    t, name, cv = np.sin(X[:, 0]), "neg_median_absolute_error", KFold(2)
    keywords = ONE | {"folds": cv, "kernel": svmqp.Polynomial(2, 1), "epsilon": 0.1}
    ours = svmqp.tune(X, t, formulation="epsilon_svr", scoring=name, **keywords)
    model = make_pipeline(StandardScaler(), SVR(kernel="poly", degree=2, coef0=1, gamma=0.5, C=2, tol=1e-9))
    assert ours.fold_scores.ravel() == pytest.approx(
        cross_val_score(model, X, t, scoring=name, cv=cv), abs=1e-4
    )


@pytest.mark.parametrize("normal", [None, "well"])
def test_a_detector_is_scored_by_labels(normal):
    keywords = {"nu": 0.3, "gamma": 0.5, "standardize": True, "folds": FOLDS}
    ours = svmqp.tune(X, WORDS, formulation="one_class", normal=normal, **keywords)
    model = make_pipeline(StandardScaler(), OneClassSVM(nu=0.3, gamma=0.5, tol=1e-9))
    kept, expected = (Y == 0) | (normal is None), []
    for train, test in FOLDS.split(X, WORDS):
        scores = model.fit(X[train[kept[train]]]).decision_function(X[test])
        expected.append(metrics.roc_auc_score(Y[test], -scores))
    assert ours.fold_scores.ravel() == pytest.approx(expected)
    refitted = model.fit(X[kept]).decision_function(X) / (0.3 * kept.sum())
    assert ours.solution.decision_function(X) == pytest.approx(refitted, abs=1e-5)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"class_weight": {2: 1}}, "names 2, but the classes are"),
        ({"class_weight": {1: -1}}, "class weight"),
        ({"class_weight": "even"}, '"balanced" or a dictionary'),
        ({"class_weight": "balanced", "formulation": "epsilon_svr"}, "does not use class_weight"),
        ({"scoring": metrics.f1_score}, "make_scorer"),
        ({"scoring": "neg_log_loss"}, "predict_proba"),
        ({"scoring": "roc_auc", "folds": [(np.arange(30), [31, 32])]}, "lack a class"),
        ({"folds": [([1, 2], [0, 3])]}, "no point of class 1 to train on"),
        ({"folds": [([0, 1, 1], [2])]}, "twice"),
        ({"folds": [1, 2]}, "pairs"),
        ({"folds": FOLDS, "groups": GROUPS}, "trains on a group that it scores"),
        ({"groups": GROUPS > 4}, "too few groups"),
        ({"groups": [1, 2]}, "groups"),
        ({"sigma": 1}, "width once"),
        ({"kernel": "linear"}, "gamma is tuned only"),
        ({"normal": 0}, "normal is for"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_bad_input(keywords, reason):
    with pytest.raises(svmqp.InputError, match=reason):
        svmqp.tune(X, Y, **ONE | keywords)
