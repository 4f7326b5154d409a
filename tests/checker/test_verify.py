import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

import svmqp
from support import SOLVERS, blobs
from svmqp.checker.claims import CLAIMS, setting
from svmqp.checker.report import compare
from svmqp.solving import cvxpy_solvers
from svmqp.solving.cvxpy_solvers import Raw

HARD = ["margin-width", "hard-duality", "soft-to-hard"]


def named(report, verdict):
    return [check.name for check in report.checks if check.verdict == verdict]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.usefixtures("shared_answers")
def test_the_built_in_samples_confirm_every_claim(solver):
    report = svmqp.verify(solver=solver)
    assert len(named(report, "confirmed")) == len(CLAIMS) >= 27
    assert all(check.measured <= check.limit <= 1e-3 for check in report.checks)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["ok"] is True


@pytest.mark.parametrize(
    ("file", "skipped"), [("heart_scale", HARD), ("ionosphere.csv", HARD), ("sonar.csv", ["hard-infeasible"])]
)
@pytest.mark.usefixtures("shared_answers")
def test_real_files(shared_data, file, skipped):
    data = svmqp.read_data(shared_data / file)
    report = svmqp.verify(data.X, data.y, C=100)
    assert report.ok
    assert named(report, "not applicable") == skipped


@pytest.mark.usefixtures("shared_answers")
def test_unscaled_breast_cancer_is_separable_after_a_stated_change():
    report = svmqp.verify(*load_breast_cancer(return_X_y=True))
    assert report.ok
    assert "standardised" in report["hard-duality"].detail


@pytest.mark.usefixtures("shared_answers")
def test_without_labels_only_the_classifier_claims_are_left_out():
    report = svmqp.verify(blobs()[0])
    assert report.ok
    assert named(report, "confirmed") == ["kernel-psd", *list(CLAIMS)[16:]]


@pytest.mark.parametrize(
    "kernel", [svmqp.Gaussian(0.7), svmqp.Polynomial(3, 0.5, 0.1), lambda x, z: np.exp(-np.abs(x - z).sum())]
)
@pytest.mark.usefixtures("shared_answers")
def test_kernels_and_weights(kernel):
    X, y = blobs(m=20)
    assert svmqp.verify(X, y, kernel=kernel, sample_weight=np.arange(20) % 4, C=30, nu=0.3).ok


@pytest.mark.usefixtures("shared_answers")
def test_a_precomputed_kernel():
    X, y = blobs(m=20)
    assert svmqp.verify(svmqp.Gaussian()(X), y, kernel="precomputed").ok
    X, y = blobs(m=20, gap=0)
    assert svmqp.verify(X @ X.T, y, kernel="precomputed", claims="hard-infeasible").ok


@settings(max_examples=8, phases=[Phase.explicit, Phase.generate])  # shrinking a failure takes minutes
@given(st.integers(0, 999), st.integers(2, 14), st.integers(1, 3), st.sampled_from([0.1, 10, 1000]))
@example(0, 2, 1, 0.1)  # a class of one point
@pytest.mark.usefixtures("shared_answers")
def test_a_true_claim_is_never_refuted_on_degenerate_data(seed, m, d, C):
    X, y = blobs(seed, m, d)
    assert named(svmqp.verify(X.round(), y, C=C), "refuted") == []


def test_a_large_matrix_claim_says_that_it_was_subsampled(monkeypatch):
    monkeypatch.setattr(setting, "MATRIX_ROWS", 25)
    report = svmqp.verify(*blobs(m=60), claims=["strong-duality", "linear-kernel"])
    assert report.ok
    assert "subsample of 25 of 60" in report["linear-kernel"].detail
    assert "subsample" not in report["strong-duality"].detail


def test_an_inaccurate_solver_is_inconclusive(monkeypatch):
    solve = cvxpy_solvers.solve_declaration
    monkeypatch.setattr(cvxpy_solvers, "solve_declaration", lambda *given: replace(solve(*given), error=1.0))
    report = svmqp.verify(*blobs(), claims="strong-duality")
    assert report["strong-duality"].verdict == "inconclusive"
    assert not report.ok


def test_a_solver_that_fails_on_the_data_alone_refutes_nothing(monkeypatch):
    solve = cvxpy_solvers.OnData.solve

    def failing(problem, *given):
        return Raw("clarabel", "infeasible") if len(problem.data.y) == 30 else solve(problem, *given)

    monkeypatch.setattr(cvxpy_solvers.OnData, "solve", failing)
    assert named(svmqp.verify(*blobs(), claims="strong-duality"), "inconclusive") == ["strong-duality"]


def test_one_wide_limit_among_many_is_inconclusive():
    assert compare("x", [0, 0], [1e-9, 0.1], 1).verdict == "inconclusive"


def test_nothing_confirmed_is_not_ok():
    assert not svmqp.verify(*blobs(gap=0), claims="hard-duality").ok


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"claims": ["strong-dualty"]}, "Did you mean 'strong-duality'"),
        ({"claims": []}, "empty"),
        ({"solver": "engine"}, "residuals"),
        ({"tol": 1e-3}, "Unknown keyword 'tol'"),
        ({"C": 0}, "C must be positive"),
        ({"nu": 2}, "nu"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.verify(*blobs(), **keywords)
