from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

from support import labels_for
from svmqp.formulations.keywords import read_task
from svmqp.kernels import Linear
from svmqp.proof.exact_dual import ExactDual, Optimum, enclosure
from svmqp.proof.exact_gram import RationalMatrix, gram_of
from svmqp.proof.exact_problem import read_exactly
from svmqp.proof.exact_search import search
from svmqp.proof.rationals import Budget, Unproved


def problem(name, X, y, penalty):
    found = read_exactly(read_task(name, X, labels_for(name, y), {}), Budget(30))
    return replace(found.dual, upper=[penalty] * len(X)), found.gram


def optimum_from(alpha, dual, gram):
    return Optimum(dual, gram, search(dual, gram, dual.feasible_near(np.array(alpha)), Budget(30)))


@given(st.lists(st.sampled_from([0, 0.3, 0.5, 1]), min_size=4, max_size=4))
def test_any_guess_is_corrected(alpha):
    found = optimum_from(alpha, *problem("soft_margin", [0, 4, 5, 6], [-1, 1, -1, 1], fmpq(1)))
    assert (found.value, found.w) == (fmpq(43, 18), [fmpq(1, 3)])


@given(st.integers(0, 10**6), st.sampled_from(["soft_margin", "svdd", "one_class"]))
def test_degenerate_problems_end_at_one_optimum_from_any_start(seed, name):
    rng = np.random.default_rng(seed)
    parts = problem(name, rng.integers(0, 3, (14, 2)), np.arange(14) % 2, fmpq(1, 4))
    first, second = (optimum_from(rng.choice([0, 0.1, 0.25], 14), *parts) for _ in range(2))
    assert (first.value, first.w, first.offsets) == (second.value, second.w, second.offsets)


@pytest.mark.parametrize(
    "beta", [[0, 0], [fmpq(-1, 2) + fmpq(1, 10**40), fmpq(1, 2) - fmpq(1, 10**40)], [-1, 1]]
)
@pytest.mark.parametrize(("name", "penalty"), [("soft_margin", fmpq(1)), ("hard_margin", None)])
def test_the_check_has_no_tolerance(name, penalty, beta):
    parts = problem(name, [1, 3], [-1, 1], penalty)
    assert Optimum(*parts, [fmpq(-1, 2), fmpq(1, 2)]).value == fmpq(1, 2)
    with pytest.raises(Unproved, match="KKT"):
        Optimum(*parts, list(map(fmpq, beta)))


def test_classes_that_meet_have_no_optimum():
    with pytest.raises(Unproved, match="cannot be separated"):
        optimum_from([0, 0, 0], *problem("hard_margin", [0, 1, 2], [1, -1, 1], None))


def test_a_huge_table_is_refused_before_it_is_read():
    with pytest.raises(Unproved, match="too large"):
        RationalMatrix(np.broadcast_to(0.0, (10**6, 10**4)), Budget(60))


def shape(signs, q, sums, lower=0, upper=None, d=0, points=None, groups=None):
    def each(values):
        values = values if isinstance(values, list) else [values] * len(signs)
        return [None if value is None else fmpq(value) for value in values]

    groups = groups or [0 if sums else -1] * len(signs)
    points = points or range(len(signs))
    return ExactDual(signs, each(q), each(lower), each(upper), each(d), points, groups, list(map(fmpq, sums)))


def linear(X):
    return gram_of(
        Linear(), RationalMatrix(np.reshape(X, (len(X), -1)).astype(float), Budget(30)), Budget(30)
    )


def optimum(dual, X, alpha=0.0):
    gram, start = linear(X), dual.feasible_near(np.broadcast_to(alpha, len(dual)))
    return Optimum(dual, gram, search(dual, gram, start, Budget(30)))


HALF = fmpq(1, 2)
TWICE = {"signs": [1, 1, -1, -1], "points": [0, 1, 0, 1]}


@pytest.mark.parametrize(
    ("dual", "X", "value", "w", "offsets"),
    [
        # Squared hinge: ½w² + 2(1 − w)² is least at w = 4/5.
        (shape([-1, 1], 1, [0], d=HALF), [-1, 1], fmpq(2, 5), fmpq(4, 5), [0]),
        # Least squares: ½w² + 2(1 − w)² + 2(1 − 3w)² is least at w = 16/41.
        (shape([-1, 1] * 2, 1, [0], None, d=HALF), [-1, 1, -3, 3], fmpq(36, 41), fmpq(16, 41), [0]),
        # No bias: ½w² + [1 + w]₊ + [1 − 4w]₊ is least at w = 1/4.
        (shape([-1, 1], 1, [], upper=1), [1, 4], fmpq(41, 32), fmpq(1, 4), []),
        # Regression on (0, 0) and (2, 3) with ε = 1/2: the flattest line in the tube is x + 1/2.
        (shape(q=[-HALF, 3 - HALF, -HALF, -3 - HALF], sums=[0], upper=9, **TWICE), [0, 2], HALF, 1, [HALF]),
        # ν = 1/2: each class has α = 1/4, so w = 1/2, and the offsets are minus the two scores.
        (
            shape([-1, 1], 0, [fmpq(1, 4), fmpq(-1, 4)], upper=HALF, groups=[1, 0]),
            [1, 3],
            fmpq(-1, 8),
            HALF,
            [-3 * HALF, -HALF],
        ),
        # Equalities with no slack, one of them repeated: f(x) = x.
        (shape([-1, 1, 1], 1, [0], None), [-1, 1, 1], HALF, 1, [0]),
    ],
)
@pytest.mark.parametrize("start", [0.0, 0.123])
def test_worked_shapes(dual, X, value, w, offsets, start):
    found = optimum(dual, X, start)
    assert (found.value, found.w, found.offsets) == (value, [w], [(b, b) for b in offsets])
    assert max(beta.q for beta in found.beta) < 100
    assert enclosure(dual, linear(X), found.beta, fmpq(1), offsets) == (value, value)
    with pytest.raises(Unproved, match="KKT"):
        Optimum(dual, linear(X), [beta * (1 - fmpq(1, 10**30)) for beta in found.beta])


def test_equalities_that_contradict_each_other():
    with pytest.raises(Unproved, match="unbounded"):
        optimum(shape([-1, 1, 1], 1, [0], None), [-1, 1, 2])


@given(st.integers(0, 10**6))
def test_random_shapes_agree_with_clarabel(seed):
    rng, n = np.random.default_rng(seed), 9
    X, points = rng.integers(-1, 2, (5, 2)), rng.integers(0, 5, n)
    signs, q, d = rng.choice([-1, 1], n), rng.integers(-2, 3, n), rng.choice([0, 0, 0, 3], n) * (seed % 2)
    lower, upper = rng.choice([-1, 0], n), rng.choice([0, 1, 2], n)
    count = rng.integers(3)
    groups = rng.integers(-1, count, n)
    sums = [int((signs * rng.integers(lower, upper + 1))[groups == group].sum()) for group in range(count)]
    lower, upper = (np.where(d > 0, None, ends).tolist() for ends in (lower, upper))
    dual = shape(signs.tolist(), q.tolist(), sums, lower, upper, d.tolist(), points.tolist(), groups.tolist())
    alpha = cp.Variable(n)
    beta = cp.multiply(signs, alpha)
    constraints = [(groups == group) @ beta == total for group, total in enumerate(sums)]
    constraints += [c for k in np.flatnonzero(d == 0) for c in (alpha[k] >= lower[k], alpha[k] <= upper[k])]
    objective = q @ alpha - cp.sum_squares(beta @ X[points]) / 2 - d @ cp.square(alpha) / 2
    expected = cp.Problem(cp.Maximize(objective), constraints).solve("CLARABEL")
    assert float(optimum(dual, X, rng.choice([0, 0.3, 1], n)).value) == pytest.approx(expected, abs=1e-6)
