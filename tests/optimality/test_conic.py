"""No choice of units fakes a bound, or a claim that there is no optimum.

Each problem is written in the given `Units` so that its optimum stays the same. Plain CVXPY finds that
optimum in units of 1.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support import SOLVERS
from svmqp.optimality.conic import certify_conic, shows_infeasible, shows_unbounded
from svmqp.solving.cvxpy_solvers import conic_tries, solve_declaration
from svmqp.solving.solvers import options

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 3))
Y = X[:, 0] - X[:, 1] / 2 + RNG.normal(size=12) / 2 + 1
SIGNS = np.resize([1.0, -1.0, 1.0], 12)


class Units(NamedTuple):
    """`fit` gives scores and weights in the units of y, and `rule` in units of 1."""

    columns: np.ndarray = np.ones(3)
    bias: float = 1.0
    y: float = 1.0
    row: float = 1.0
    objective: float = 1.0

    def rule(self):
        w, b = cp.Variable(3), cp.Variable()
        return (X * self.columns) @ w + self.bias * b, cp.multiply(self.columns, w)

    def fit(self, targets=Y):
        scores, w = self.rule()
        return self.y * targets - scores, w


def deviations(u):
    return cp.norm1(u.fit()[0]) / u.y, []


def exact_fit(u):
    return cp.norm1(u.fit(X[:, 0] + 1)[0]) / u.y, []


def no_interior(u):
    errors, w = u.fit()
    return cp.sum_squares(errors) / u.y**2, [u.row * w[0] == 0, w[2] >= 0, w[2] <= 0]


def weights_at_the_apex(u):
    errors, w = u.fit()
    return (cp.norm(errors) + 9 * cp.norm(w[1:])) / u.y, []


def squared_norm_in_a_constraint(u):
    errors, w = u.fit()
    return cp.norm1(errors) / u.y, [u.row * cp.sum_squares(w) <= u.row * u.y**2 / 4]


def logistic(u):
    scores, w = u.rule()
    return cp.sum(cp.logistic(-cp.multiply(SIGNS, scores))) + cp.norm1(w) / 4, []


def poisson(u):
    scores = u.rule()[0]
    return cp.sum(cp.exp(scores) - cp.multiply(u.y * np.exp(Y), scores - np.log(u.y))) / u.y, []


def power(u):
    return cp.sum(cp.power(cp.abs(u.fit()[0]), 1.5, approx=False)) / u.y**1.5, []


def geometric_mean(u):
    w = u.rule()[1]
    return -cp.geo_mean(w, approx=False) / u.y, [u.row * np.abs(X) @ w <= u.row * u.y]


def nuclear_norm(u):
    (first, v), (second, w) = u.fit(), u.fit(SIGNS)
    return (cp.norm1(first) + cp.norm1(second) + 4 * cp.normNuc(cp.vstack([v, w]))) / u.y, []


def narrow_tube(u):
    errors, w = u.fit()
    return cp.norm1(w), [u.row * cp.norm(errors) <= u.row * u.y / 100]


def small_exponential_loss(u):
    scores, w = u.rule()
    return cp.norm1(w), [u.row * cp.sum(cp.exp(-cp.multiply(SIGNS, scores))) <= u.row / 2]


def rewarded_scores(u):
    errors, w = u.fit()
    return cp.norm(w) + cp.sum(errors), [u.row * errors <= 0]


def infeasible_with_a_ray(u):
    return cp.Variable(), [u.row * cp.abs(u.fit()[0]) <= u.row * u.y / 100]


def declared(problem, units):
    objective, constraints = problem(units)
    return svmqp.Declaration(cp.Minimize(units.objective * objective), dict(enumerate(constraints)), "own")


def random_units(seed):
    sizes = 10 ** np.random.default_rng(seed).uniform(-11, 9, 7)
    return Units(sizes[:3], *sizes[3:])


def require_true_bounds_until_tight(problem, units, solver):
    optimum = declared(problem, Units()).problem.solve("CLARABEL")
    allowed = 1e-6 * max(abs(optimum), 1)
    for raw in conic_tries(declared(problem, units), solver, partial(options, solver)):
        if not raw.has_point:
            assert raw.conic is None or not (shows_infeasible(raw.conic) or shows_unbounded(raw.conic))
            continue
        bounds = certify_conic(raw.conic, raw.value)
        assert bounds.lower / units.objective - allowed <= optimum <= bounds.upper / units.objective + allowed
        if bounds.gap <= 1e-8:
            assert raw.value / units.objective == pytest.approx(optimum, abs=allowed)
            return
    pytest.fail("no try reached the gap")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "problem",
    [
        *(deviations, exact_fit, no_interior, weights_at_the_apex, squared_norm_in_a_constraint),
        *(logistic, poisson, power, geometric_mean, nuclear_norm),
    ],
)
def test_every_bound_is_true_and_one_is_tight(problem, seed):
    require_true_bounds_until_tight(problem, random_units(seed), "clarabel")


@pytest.mark.parametrize(
    ("solver", "problem"),
    [("ecos", logistic), ("ecos", no_interior), ("scs", nuclear_norm), ("osqp", no_interior)],
)
def test_the_other_solvers_lay_out_their_cones_differently(solver, problem):
    if solver == "ecos" and solver not in SOLVERS:
        pytest.skip("ECOS is not installed")
    require_true_bounds_until_tight(problem, Units(np.array([0.1, 1, 10]), row=1e-7), solver)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (narrow_tube, "infeasible"),
        (small_exponential_loss, "infeasible"),
        (infeasible_with_a_ray, "infeasible"),
        (rewarded_scores, "unbounded"),
    ],
)
def test_the_lack_of_an_optimum_is_named_rightly(problem, expected, seed):
    shows = {"infeasible": shows_infeasible, "unbounded": shows_unbounded}
    for raw in conic_tries(declared(problem, random_units(seed)), "clarabel", partial(options, "clarabel")):
        assert not raw.has_point or certify_conic(raw.conic, raw.value).gap > 1e-8
        if (claim := raw.status.split("_")[0]) in shows and shows[claim](raw.conic):
            assert claim == expected
            return
    pytest.fail("no try found the evidence")


@pytest.mark.parametrize("problem", [deviations, weights_at_the_apex, logistic, power, nuclear_norm])
def test_a_spoilt_answer_gives_true_bounds_or_none(problem):
    declaration = declared(problem, Units())
    answer = solve_declaration(declaration, "clarabel", options("clarabel", 1e-10)).conic
    optimum, rng = declaration.problem.solve("CLARABEL"), np.random.default_rng(0)
    for noise in (1e-4, 1e-2, 1):
        x, z = (values + noise * rng.normal(size=len(values)) for values in (answer.x, answer.z))
        bounds = certify_conic(replace(answer, x=x, z=z), optimum)
        assert bounds.lower - 1e-6 <= optimum <= bounds.upper + 1e-6


def least_deviations(X, y):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.norm1(y - X @ w - b)))


@pytest.mark.parametrize(("across", "up"), [(1e-11, 1), (1, 1e-11), (1e9, 1e-11)])
def test_a_line_through_four_of_five_points(across, up):
    """The line y = x misses only the third point, by 1."""
    points, targets = across * np.arange(5.0), up * np.array([0.0, 1, 3, 3, 4])
    solution = svmqp.solve(least_deviations, points, targets, task="regression")
    assert solution.certificate.lower <= up <= solution.certificate.upper <= up * (1 + 1e-8)
    assert solution.predict(points) / up == pytest.approx(np.arange(5), abs=1e-6)


def test_a_large_objective_does_not_make_a_small_optimum_count_as_zero():
    """On two points at ±a the hard margin has w = 1/a."""
    w = cp.Variable()
    declaration = svmqp.Declaration(cp.Minimize(cp.square(w) + 2 * cp.pos(1 - 1e9 * w)), {}, "own")
    answers = (
        raw for raw in conic_tries(declaration, "clarabel", partial(options, "clarabel")) if raw.has_point
    )
    value = next(raw.value for raw in answers if certify_conic(raw.conic, raw.value).gap <= 1e-8)
    assert value * 1e18 == pytest.approx(1)
