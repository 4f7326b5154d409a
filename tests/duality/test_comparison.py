"""What check_equivalence says of a dual's formula, and the blackboard's notation."""

import re

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support.primals import PRIMALS, margins, minimise, variables
from svmqp.checker.equivalence import differences, identity
from svmqp.checker.misstatements import MISSTATEMENTS
from svmqp.checker.primal_and_dual import read_pair
from svmqp.formulations.user import Trial, declare, read_function


def soft_margin(X, y, C):
    w, b, xi = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.mean(xi), margins(X, y, w, b) >= 1 - xi, xi >= 0)


def squared_hinge(X, y, C):
    w, b, xi = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum_squares(xi), margins(X, y, w, b) >= 1 - xi)


def usual(a, X, y):
    return cp.sum_squares(X.T @ cp.multiply(y, a)) / 2


def box(a, y, C):
    return [a >= 0, a <= C / len(y), y @ a == 0]


def dual_with(quadratic=usual, constraints=box, extra=lambda a, C: 0):
    def dual(X, y, C):
        alpha = cp.Variable(len(y))
        value = cp.sum(alpha) - quadratic(alpha, X, y) - extra(alpha, C)
        return cp.Problem(cp.Maximize(value), constraints(alpha, y, C))

    return dual


def gram(X, y):
    return np.outer(y, y) * (X @ X.T)


def double_sum(a, X, y):
    pairs = ((i, j) for i in range(len(y)) for j in range(len(y)))
    return sum(a[i] * a[j] * y[i] * y[j] * (X[i] @ X[j]) for i, j in pairs) / 2


BLACKBOARD = {
    "product": lambda a, X, y: 0.5 * a.T @ gram(X, y) @ a,
    "outer": lambda a, X, y: cp.sum(cp.multiply(cp.outer(a, a), gram(X, y))) / 2,
    "double sum": double_sum,
}


@pytest.mark.parametrize(
    ("primal", "dual", "expected"),
    [
        (
            soft_margin,
            dual_with(constraints=lambda a, y, C: [a >= 0, a <= C, y @ a == 0]),
            "your bound is α_i ≤ C; stationarity in ξ gives α_i ≤ C/m",
        ),
        (
            soft_margin,
            dual_with(constraints=lambda a, y, C: box(a, y, C)[:2]),
            "Σ_i α_i y_i = 0 is missing; it comes from b, by stationarity",
        ),
        (
            soft_margin,
            dual_with(constraints=lambda a, y, C: box(a, y, C)[1:]),
            "α_i ≥ 0 is missing; it comes from an inequality of the primal",
        ),
        (
            soft_margin,
            dual_with(lambda a, X, y: 2 * usual(a, X, y)),
            "the coefficient of Σ_i Σ_j α_i α_j y_i y_j ⟨x_i, x_j⟩ is −½, and you have −1",
        ),
        (
            squared_hinge,
            dual_with(constraints=lambda a, y, C: [a >= 0, y @ a == 0], extra=lambda a, C: a @ a / (2 * C)),
            "the coefficient of Σ_i α_i² is −1/(4C), and you have −1/(2C)",
        ),
        (
            squared_hinge,
            dual_with(extra=lambda a, C: cp.sum_squares(a) / (4 * C)),
            "your constraint α_i ≤ C/m does not follow from the primal",
        ),
    ],
)
def test_the_differing_term_is_named(primal, dual, expected):
    assert differences(read_pair(primal, dual), "classification", {"C": 2}) == (expected,)
    assert not identity(read_pair(primal, dual), "classification", [{"C": 2}])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("unsigned-balance", "your constraint is Σ_i α_i = 0; stationarity in b gives Σ_i α_i y_i = 0"),
        ("unconstrained-gram", "α_i ≤ C is missing; it comes from ξ, by stationarity"),
        ("missing-slack-cost", "your bound is α_i ≤ 0; stationarity in ξ gives α_i ≤ C"),
        ("free-radius", "your constraint is Σ_i α_i ≤ 1; stationarity in t gives Σ_i α_i = 1"),
    ],
)
def test_each_wrong_dual_among_the_misstatements_is_explained(name, expected):
    for right in (False, True):
        given = MISSTATEMENTS[name].pair(right)
        pair, task = read_pair(given["primal"], given["dual"]), given.get("task", "classification")
        if right:
            assert identity(pair, task, [{"C": 0.5}, {"C": 4}]) == "all data"
        else:
            assert expected in differences(pair, task, {"C": 0.5})


def test_the_report_gives_the_reason_or_the_proof():
    wrong = svmqp.check_equivalence(soft_margin, dual_with(constraints=lambda a, y, C: box(a, y, C)[:2]))
    assert "it comes from b" in wrong.notes[1]
    right = svmqp.check_equivalence(soft_margin, dual_with(BLACKBOARD["product"]), kernel=svmqp.Gaussian(2))
    assert right.ok
    assert "equal for all data" in right.notes[-1]


def with_slack_multiplier_and_w(X, y, C):
    w, beta, a = cp.Variable(X.shape[1]), cp.Variable(len(y), nonneg=True), cp.Variable(len(y), nonneg=True)
    constraints = [w == X.T @ cp.multiply(a, y), len(y) * (a + beta) == C, 0 == cp.sum(cp.multiply(a, y))]  # noqa: SIM300
    return cp.Problem(cp.Maximize(cp.sum(a) - cp.norm(w) ** 2 / 2), constraints)


def of_the_kernel_matrix(X, y, K, C):
    a = cp.Variable(len(y))
    return cp.Problem(cp.Maximize(cp.sum(a) - cp.quad_form(cp.multiply(y, a), K) / 2), box(a, y, C))


def hinge(X, y, C):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.mean(cp.pos(1 - margins(X, y, w, b))))


@pytest.mark.parametrize(
    "dual",
    [*map(dual_with, BLACKBOARD.values()), with_slack_multiplier_and_w, of_the_kernel_matrix, hinge],
    ids=[*BLACKBOARD, "beta and w", "K", "another primal"],
)
def test_a_right_dual_is_equal_for_all_data_in_any_spelling(dual):
    assert identity(read_pair(soft_margin, dual), "classification", [{"C": 2}]) == "all data"


def test_equality_is_not_claimed_beyond_where_it_holds():
    def clipped(X, y, C):
        return dual_with()(np.minimum(np.asarray(X), 50), y, C)

    def only_for_few(X, y, C):
        return dual_with()(X, y, C if len(y) < 100 else 2 * C)

    def only_for_large_penalties(X, y, C):
        return dual_with()(X, y, max(float(C), 1))

    for dual in (clipped, only_for_few, only_for_large_penalties):
        assert not identity(read_pair(soft_margin, dual), "classification", [{"C": 2}, {"C": 0.5}])

    def textbook(X, y, nu):
        a, u = cp.Variable(len(X)), 1 / (nu * len(X))
        value = (X**2).sum(axis=1) @ a - cp.sum_squares(X.T @ a)
        return cp.Problem(cp.Maximize(value), [a >= 0, a <= u, cp.sum(a) == 1])

    pair = read_pair(PRIMALS["sphere_with_pos"][0], textbook)
    assert identity(pair, "unlabelled", [{"nu": 0.5}]) == "all data with 1/ν ≥ 1"


def declared(function):
    trial = Trial("two points", "classification", np.array([[1.0], [3]]), np.array([-1.0, 1]), {"C": 10})
    return declare(read_function("dual", function), trial).problem


@pytest.mark.parametrize("name", BLACKBOARD)
def test_a_semidefinite_product_is_accepted(name):
    # The margin is 2 wide, so w = 1 and the value is ½.
    assert declared(dual_with(BLACKBOARD[name])).solve(solver="CLARABEL") == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (dual_with(lambda a, X, y: a[0] * a[1]), "indefinite"),
        (dual_with(lambda a, X, y: -double_sum(a, X, y)), "wrong sign"),
    ],
)
def test_what_is_not_convex_gets_its_own_advice(function, advice):
    with pytest.raises(svmqp.InputError, match=re.escape(advice)):
        declared(function)
