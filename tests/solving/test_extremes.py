"""Data on which a small gap alone would hide a wrong answer."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import svmqp
from support import blobs
from svmqp.kernels.sample import read_sample
from svmqp.optimality.witness import find_witness
from svmqp.solving.as_written import ConicRoute

CLOUD = np.random.default_rng(0).normal(size=(600, 2)) + np.array([3, 0])


@pytest.mark.parametrize("far", [1e8, 1e14])
def test_one_very_long_row_does_not_loosen_a_one_class_answer(far):
    # The long row is far on the normal side, so it only counts towards m.
    X = np.vstack([CLOUD, [far, 0]])
    near = svmqp.solve("one_class", np.vstack([CLOUD, [10, 0]]), solver="clarabel")
    solution = svmqp.solve("one_class", X)
    assert solution.w == pytest.approx(near.w, abs=1e-7)
    assert (solution.predict(X) == -1).sum() == (near.predict(X) == -1).sum() >= 58


def test_heavy_tails_under_a_polynomial_kernel(shared_data):
    X = svmqp.read_data(shared_data / "spam.csv").X[::6]
    solution = svmqp.solve("one_class", X, kernel=svmqp.Polynomial(3))
    alpha = solution.alpha
    assert solution.objective == pytest.approx(-alpha @ (X @ X.T + 1) ** 3 @ alpha / 2, rel=1e-8)
    assert 0.08 < (solution.predict(X) == -1).mean() <= 0.1


@pytest.mark.parametrize("kernel", [svmqp.Linear(), svmqp.Gaussian(1e-2), svmqp.Gaussian(1e-6)], ids=str)
def test_the_engine_finds_w_where_slack_is_nearly_all_of_the_value(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y, X = X[:, 0] + rng.normal(size=150) > 0.5, 1e-6 * X
    C = 1e-7 if kernel == svmqp.Gaussian(1e-6) else 1
    engine, literal = (
        svmqp.solve("dual", X, y, C=C, kernel=kernel, solver=name) for name in ("engine", "clarabel")
    )
    assert engine.margin == pytest.approx(literal.margin, rel=1e-3)


def test_a_distant_row_does_not_make_near_ones_meet():
    assert find_witness(read_sample([0, 1, 2, 1e15], [-1, -1, 1, 1])) is None
    assert find_witness(read_sample([0, 2, 1, 1e3], [-1, -1, 1, 1])) is not None


def test_sparse_rows_far_from_the_origin_keep_their_digits_under_a_gaussian_kernel():
    X, y = blobs(m=60)
    wide = sparse.hstack([sparse.csr_array(X + 1e4), sparse.csr_array((60, 20_000))])
    solution = svmqp.solve("dual", wide, y, kernel="gaussian")
    assert solution.objective == pytest.approx(
        svmqp.solve("dual", X, y, kernel="gaussian").objective, rel=1e-9
    )


@pytest.mark.filterwarnings("error")
def test_a_hard_margin_without_an_upper_bound_fails_with_no_warning():
    X, y = blobs(m=80, gap=0)
    with pytest.raises(svmqp.NotConvergedError, match="gap of inf"):
        svmqp.solve("hard_margin", X, y, kernel=svmqp.Gaussian(30), solver="engine", max_iter=1)


def test_a_useless_point_is_not_repaired_after_the_time_limit(monkeypatch):
    def sparse_primal(X, y):
        w = cp.Variable(X.shape[1])
        return cp.Problem(cp.Minimize(cp.norm1(w) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w)))))

    monkeypatch.setattr(
        "svmqp.optimality.conic.factorised", lambda _: pytest.fail("it went on after the limit")
    )
    X = np.random.default_rng(0).normal(size=(20, 3))
    with pytest.raises(svmqp.NotConvergedError, match=r"found no answer\. It stopped at time_limit"):
        svmqp.solve(sparse_primal, X, np.resize([1, -1], 20), time_limit=1e-9)


def test_a_solver_that_takes_over_from_the_engine_is_named_when_time_runs_out(monkeypatch):
    def wide_margin(X, y):  # ρ ends at its bound, where the engine hands over
        w, b, rho = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable()
        loss = cp.sum(cp.pos(rho - cp.multiply(y, X @ w + b))) / len(y)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 - 0.1 * rho + loss), [rho >= 2])

    def one_try(route, solver, control, start):
        yield next(attempts(route, solver, control, start))
        control.stopped_by = "time_limit=1"

    attempts = ConicRoute.attempts
    monkeypatch.setattr(ConicRoute, "attempts", one_try)
    monkeypatch.setattr("svmqp.solving.as_written.options_within", lambda *_: {"max_iter": 3})
    with pytest.raises(svmqp.NotConvergedError, match=r"with engine, clarabel reached .* at time_limit"):
        svmqp.solve(wide_margin, *blobs(m=80, gap=0))
