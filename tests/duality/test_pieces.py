"""Convex losses made of linear and quadratic pieces go to the engine, however they are typed."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp

NUMBERS = st.sampled_from([0.25, 0.5, 1.0, 2.0, 3.0])
LINES = st.lists(st.tuples(st.sampled_from([-0.5, 0.5, 1.0, 2.0, 4.0]), NUMBERS), min_size=1, max_size=3)
COSTS = {
    "linear": lambda xi, C, D: C * xi,
    "square": lambda xi, C, D: D * cp.square(xi),
    "both": lambda xi, C, D: C * xi + D * cp.square(xi),
    "huber and linear": lambda xi, C, D: C * xi + cp.huber(xi, D),
    "late square": lambda xi, C, D: C * xi + cp.square(cp.pos(xi - D)),
    "steeper": lambda xi, C, D: cp.maximum(C * xi, (C + D) * xi - 1),
}
TERMS = st.lists(
    st.tuples(LINES, st.sampled_from(list(COSTS)), NUMBERS, NUMBERS, st.booleans()), min_size=1, max_size=2
)


def sample(task, m=24):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(m, 2)), np.resize([1.0, -1.0, 1.0], m)
    if task == "classification":
        return X + 0.5 * y[:, None], y
    return (X, X[:, 0] + 2 * rng.normal(size=m)) if task == "regression" else (X + 2, None)


def primal_of(task, terms):
    """Each term is a cost of the largest of 0 and some lines, typed with a slack variable or without."""

    def primal(X, y, weight):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
        f = X @ w + b
        error = -cp.multiply(y, f) if task == "classification" else -f if y is None else y - f
        objective, constraints = cp.sum_squares(w) / 2 + (b if y is None else 0), []
        for at, (lines, cost, C, D, has_variable) in enumerate(terms):
            pieces = [slope * error + level - 1 for slope, level in lines]
            if has_variable:
                xi = cp.Variable(X.shape[0], name=f"xi{at}", nonneg=True)
                constraints += [xi >= piece for piece in pieces]
            else:
                xi = cp.maximum(0, *pieces)
            objective += cp.sum(cp.multiply(weight, COSTS[cost](xi, C, D)))
        # It keeps the primal bounded, and w away from 0.
        objective += cp.sum(cp.abs(error) if task == "regression" else cp.pos(1 + error))
        return cp.Problem(cp.Minimize(objective), constraints)

    return primal


@pytest.mark.filterwarnings("ignore::svmqp.SvmqpWarning")
@settings(max_examples=8)
@given(st.sampled_from(["classification", "regression", "unlabelled"]), TERMS, st.booleans())
def test_random_losses_reach_the_optimum_of_plain_cvxpy(task, terms, is_weighted):
    (X, y), primal = sample(task), primal_of(task, terms)
    weight = np.linspace(0.5, 2, len(X)) if is_weighted else np.ones(len(X))
    solution = svmqp.solve(primal, X, y, task=task, params={"weight": weight}, solver="engine")
    assert solution.objective == pytest.approx(
        primal(X, y, weight).solve(solver="CLARABEL"), rel=1e-6, abs=1e-6
    )


def hinge_and_square(X, y, C, D):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    objective = cp.sum_squares(w) / 2 + C * cp.sum(xi) + D * cp.sum_squares(xi)
    return cp.Problem(cp.Minimize(objective), [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0])


def steep_when_wrong(X, y, C, D):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    z = cp.multiply(y, X @ w + b)
    return cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), [xi >= 1 - z / D, xi >= 1 - z, xi >= 0]
    )


def tube_with_both(X, y, C, D):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    objective = cp.sum_squares(w) / 2 + cp.square(b) + C * cp.sum(xi) + D * cp.sum_squares(xi)
    return cp.Problem(cp.Minimize(objective), [cp.abs(y - X @ w - b) <= 0.5 + xi, xi >= 0])


def capped_slack(X, y, C, D):
    problem = hinge_and_square(X, y, C, D)
    (xi,) = problem.constraints[1].variables()
    return cp.Problem(problem.objective, [*problem.constraints, xi <= 1.25])


@pytest.mark.parametrize("primal", [hinge_and_square, steep_when_wrong, tube_with_both, capped_slack])
def test_under_a_kernel_alpha_and_the_slack_keep_their_meaning_and_are_proved(primal):
    task = "regression" if primal is tube_with_both else "classification"
    (X, y), params = sample(task, 12), {"C": 0.125, "D": 0.25}
    X = X.round(1)
    K = (X @ X.T + 1) ** 2
    values, vectors = np.linalg.eigh(K)
    problem = primal(vectors[:, -6:] * np.sqrt(values[-6:]), y, **params)
    solution = svmqp.solve(primal, K, y, task=task, params=params, kernel="precomputed", solver="engine")
    assert solution.objective == pytest.approx(problem.solve(solver="CLARABEL"), rel=1e-6)
    xi = next(variable.value for variable in problem.variables() if variable.size == len(y))
    assert solution.slack == pytest.approx(xi, abs=1e-4)
    assert solution.variables["xi"] == pytest.approx(xi, abs=1e-4)
    assert sum(np.sum(each) for each in solution.multipliers.values()) == pytest.approx(
        sum(np.sum(each.dual_value) for each in problem.constraints), rel=1e-3
    )
    signs = y if task == "classification" else 1
    assert K @ (solution.alpha * signs) + solution.b == pytest.approx(solution.decision_function(K))
    assert svmqp.prove(svmqp.solve(primal, X, y, task=task, params=params)).proved


def test_a_hinge_and_its_square_on_two_points():
    # ½w² + 2 (ξ/4 + ξ²/2) with ξ = 1 − w is least at w = 5/6.
    proof = svmqp.prove(svmqp.solve(hinge_and_square, [-1, 1], [-1, 1], params={"C": 0.25, "D": 0.5}))
    assert proof.proved
    assert (proof.objective, proof.w, proof.slack) == (
        Fraction(11, 24),
        (Fraction(5, 6),),
        (Fraction(1, 6),) * 2,
    )


def test_a_loss_for_each_class_on_dask():
    def primal(X, y):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        z = cp.multiply(y, X @ w + b)
        loss = cp.sum(cp.pos(1 - z[y > 0])) + cp.sum(cp.maximum(0, 1 - z[y < 0], 1 - 3 * z[y < 0]))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss))

    X, y = sample("classification")
    expected = pytest.approx(primal(X, y).solve(solver="CLARABEL"), rel=1e-6)
    assert svmqp.solve(primal, X, y, solver="engine").objective == expected
    da = pytest.importorskip("dask.array")
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        assert svmqp.solve(primal, da.from_array(X, ((1, 10, 13), 2)), y).objective == expected
