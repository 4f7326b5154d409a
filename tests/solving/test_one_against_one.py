"""More than two classes, under a formulation for two. scikit-learn's LIBSVM gives the expected values."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app

RANDOM = np.random.default_rng(0)
CODES = np.repeat([0, 1, 2, 3], [9, 12, 15, 10])
X = RANDOM.normal(size=(46, 2)) + 1.5 * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[CODES] + [5, -3]
Y = np.array(["d", "a", "c", "b"])[CODES]
NEW = RANDOM.normal(size=(200, 2)) * 1.5 + X.mean(axis=0)
GAUSSIAN = svmqp.Gaussian(gamma=0.5)


def soft(X, y, u):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + u @ cp.pos(1 - cp.multiply(y, X @ w + b))))


def reloaded(solution, folder):
    solution.save(folder / "model")
    return svmqp.load(folder / "model")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("options", [{}, {"max_iter": 10**6}, {"standardize": True}, {"solver": "clarabel"}])
def test_every_point_keeps_the_penalty_of_the_whole(kernel, options, tmp_path):
    own = GAUSSIAN if kernel == "rbf" else None
    solution = svmqp.solve("soft_margin", X, Y, C=2 * len(Y), kernel=own, **options)
    scaler = StandardScaler() if "standardize" in options else None
    libsvm = make_pipeline(scaler, svm.SVC(C=2, kernel=kernel, gamma=0.5, tol=1e-9)).fit(X, Y)
    assert np.array_equal(solution.predict(NEW), libsvm.predict(NEW))
    assert solution.decision_function(NEW) == pytest.approx(libsvm.decision_function(NEW), abs=1e-4)
    assert solution.support.tolist() == sorted(libsvm[-1].support_)
    model = reloaded(solution, tmp_path)
    assert np.array_equal(model.decision_function(NEW), solution.decision_function(NEW))
    assert (model.certificates, repr(model)) == (solution.certificates, repr(solution))


def test_the_certificate_and_the_slack_are_sums_over_the_pairs():
    solution = svmqp.solve("soft_margin", sparse.csr_array(X), Y)
    w, b = solution.variables["w"], solution.variables["b"]
    assert solution.pairs == list(combinations("abcd", 2))
    slack = sum(
        np.isin(Y, pair) * np.maximum(1 - np.where(pair[1] == Y, 1, -1) * (X @ w[at] + b[at]), 0)
        for at, pair in enumerate(solution.pairs)
    )
    assert solution.slack == pytest.approx(slack, abs=1e-6)
    assert solution.certificate.lower == pytest.approx((w**2).sum() / 2 + slack.sum(), rel=1e-7)
    assert solution.pair("c", "a").w == pytest.approx(w[1], abs=1e-6)


@pytest.mark.parametrize("name", ["fuzzy", "least_squares", "svdd_negatives", "nu_svc"])
def test_any_formulation_votes_as_its_pairs_do(name, tmp_path):
    keywords = {"nu": 0.5} if name == "nu_svc" else {"C": 0.7, "reduction": "sum"}
    rows = CODES < 3
    solution, votes = svmqp.solve(name, X[rows], CODES[rows], kernel=GAUSSIAN, **keywords), np.zeros((200, 3))
    for pair in combinations(range(3), 2):
        own = np.isin(CODES, pair)
        votes[
            range(200), svmqp.solve(name, X[own], CODES[own], kernel=GAUSSIAN, **keywords).predict(NEW)
        ] += 1
    assert np.array_equal(reloaded(solution, tmp_path).predict(NEW), votes.argmax(axis=1))


def test_a_primal_gets_each_pairs_part_of_its_parameters(tmp_path):
    u, K = np.linspace(0.5, 2, len(Y)), GAUSSIAN.matrix(X, X)
    solution = svmqp.solve(soft, K, Y, params={"u": u}, kernel="precomputed")
    libsvm = svm.SVC(gamma=0.5, tol=1e-9).fit(X, Y, sample_weight=u)
    assert np.array_equal(reloaded(solution, tmp_path).predict(GAUSSIAN.matrix(NEW, X)), libsvm.predict(NEW))


def test_a_class_of_weight_zero_is_left_out():
    solution = svmqp.solve("soft_margin", X, Y, sample_weight=(Y != "b") * 1.0)
    libsvm = svm.SVC(kernel="linear", tol=1e-9).fit(X[Y != "b"], Y[Y != "b"])
    assert np.array_equal(solution.predict(NEW), libsvm.predict(NEW))


def test_a_failure_names_its_pair():
    with pytest.raises(svmqp.NotSeparableError, match="For classes 1 and 2"):
        svmqp.solve("hard_margin", *load_iris(return_X_y=True))


@pytest.mark.parametrize("y", [load_diabetes().target, np.arange(30), [0.1, 0.7, 1.2, 3.5]])
def test_quantities_are_not_taken_for_classes(y):
    with pytest.raises(svmqp.InputError, match="epsilon_svr"):
        svmqp.solve("soft_margin", np.arange(len(y)), y)


def test_tune_and_path_take_many_classes():
    tuning = svmqp.tune(X, Y, C=[0.5, 5], sigma=1, reduction="sum", folds=3)
    folds, along = StratifiedKFold(3, shuffle=True, random_state=0), []
    for C, scores in zip([0.5, 5], tuning.fold_scores[:, 0], strict=True):
        assert scores == pytest.approx(cross_val_score(svm.SVC(C=C, gamma=0.5, tol=1e-9), X, Y, cv=folds))
        along.append(svm.SVC(C=C, gamma=0.5, tol=1e-9).fit(X, Y).predict(NEW))
    solutions = svmqp.path("soft_margin", X, Y, C=[0.5, 5], reduction="sum", kernel=GAUSSIAN)
    assert np.array_equal([each.predict(NEW) for each in solutions], along)


def test_the_picture_has_a_region_for_each_class():
    ax = svmqp.solve("soft_margin", X, Y).plot(ax=Figure().add_subplot())
    assert {f"region {label}" for label in "abcd"} <= {each.get_gid() for each in ax.get_children()}


def test_verify_names_its_pair_and_keeps_the_penalty():
    report = svmqp.verify(X, Y, C=23, pair=("c", "a"), claims="strong-duality")
    assert report.ok
    assert "'a' and 'c'" in report.notes[0]
    assert (report.parameters["rows"], report.parameters["price"]) == (12 + 15, 23 / 46)


def test_the_shell_refuses_an_impossible_export_before_it_solves(tmp_path):
    np.savetxt(tmp_path / "data.csv", np.column_stack([X, CODES]), delimiter=",")
    flags = ["--standardize", "--kernel", "gaussian", "--export-libsvm", str(tmp_path / "model")]
    result = CliRunner().invoke(app, ["solve", "soft_margin", str(tmp_path / "data.csv"), *flags])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "standardisation" in result.stderr
