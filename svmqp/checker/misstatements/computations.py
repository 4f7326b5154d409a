"""Each statement put to the test on its counterexample: as misstated, or corrected if `right`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from svmqp.checker.comparison import Comparison
from svmqp.checker.equivalence.judge import judge
from svmqp.checker.equivalence.pair import read_pair
from svmqp.checker.equivalence.report import finding_of
from svmqp.checker.equivalence.values import Side
from svmqp.checker.misstatements.pairs import Keywords
from svmqp.data.arrays import Dense, Vector
from svmqp.formulations.building import build
from svmqp.formulations.user import Trial
from svmqp.kernels import Gaussian, Polynomial, gram
from svmqp.solving.cvxpy_solvers import SAFETY
from svmqp.solving.solve import solve

_ROUNDING = 1e-12
_LINE = np.array([[0.0], [1.0]])


class Observation(NamedTuple):
    comparison: Comparison
    detail: str


def _observed(measured: float, limit: float, detail: str) -> Observation:
    return Observation(
        Comparison("confirmed" if measured <= limit else "refuted", float(measured), limit), detail
    )


def on_sample(
    pair: Callable[[bool], Keywords], X: list[float], y: list[float] | None, **params: float
) -> Callable[[bool], Observation]:
    """The test of a pair on one sample, by the same judge as any user's pair."""
    labels = None if y is None else np.array(y, dtype=float)
    trial = Trial("a counterexample", "", np.array(X, dtype=float)[:, None], labels, params)

    def test(right: bool) -> Observation:
        given = pair(right)
        outcome = judge(read_pair(given["primal"], given["dual"], given.get("recover")), trial)
        return Observation(outcome.on("recovery" if "recover" in given else "values"), finding_of(outcome))

    return test


def missing_bias(right: bool) -> Observation:
    x, y = np.array([1.0, 3.0]), np.array([-1, 1])
    solution = solve("hard_margin_dual", x, y, solver="clarabel")
    scores = np.outer(x, x) @ (solution.alpha * y) + (solution.b if right else 0)
    labels = np.where(scores >= 0, 1, -1)
    return _observed(
        np.sum(labels != y), 0, f"x = 1 is labelled {labels[0]:+} and x = 3 is labelled {labels[1]:+}"
    )


def unique_dual(right: bool) -> Observation:
    X = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    y = X[:, 0]
    declared = build("dual", X, y, C=1, reduction="sum")
    best = Side(declared).answer("clarabel")
    ends = [
        Side(declared.subject_to(pin=declared.variables["alpha"][0] == s)).answer("clarabel")
        for s in (0, 0.5)
    ]
    error = SAFETY * (best.error + sum(end.error for end in ends))
    if not all(abs(end.value - best.value) <= error < 1e-6 for end in ends):
        return Observation(Comparison("inconclusive"), "the two points were not shown to be optimal")
    alphas = [end.variables["alpha"] for end in ends]
    name, (first, second) = ("w", [X.T @ (y * alpha) for alpha in alphas]) if right else ("α", alphas)
    detail = f"two optimal points have {name} = {_shown(first)} and {name} = {_shown(second)}"
    return _observed(np.abs(first - second).max(), 2 * math.sqrt(2 * error), detail)


def five_features(right: bool) -> Observation:
    def features(x: tuple[int, int], c: float) -> Vector:
        root = math.sqrt(2 * c)
        if right:
            return np.array([c, x[0] ** 2, x[1] ** 2, root * x[0], root * x[1], math.sqrt(2) * x[0] * x[1]])
        return np.array([c, x[0] ** 2, root * x[0], root * x[1], root * x[0] * x[1]])

    # The second point shows the factor on x₁x₂, which c = 1 hides.
    cases = [((0, 1), 1), ((1, 2), 3)]
    values = [(float(features(x, c) @ features(x, c)), Polynomial(2, c)([x]).item()) for x, c in cases]
    detail = "⟨φ(x), φ(x)⟩ = {:g} and k(x, x) = {:g}".format(*values[0])
    return _observed(max(abs(product / kernel - 1) for product, kernel in values), _ROUNDING, detail)


def gamma_sigma(right: bool) -> Observation:
    sigma = 1.0
    by_gamma = Gaussian(gamma=1 / (2 * sigma**2) if right else 1 / sigma**2)(_LINE)[0, 1]
    by_sigma = math.exp(-1 / (2 * sigma**2))
    return _observed(
        abs(by_gamma - by_sigma), _ROUNDING, f"γ gives {by_gamma:.3f} and σ gives {by_sigma:.3f}"
    )


def positive_exponent(right: bool) -> Observation:
    return _semidefinite(np.exp((-1 if right else 1) * (_LINE - _LINE.T) ** 2))


def negative_constant(right: bool) -> Observation:
    return _semidefinite((_LINE @ _LINE.T + (1 if right else -1)) ** 2)


def _semidefinite(K: Dense) -> Observation:
    detail = (
        f"K has the eigenvalues {_shown(np.linalg.eigvalsh(K))} and the determinant {np.linalg.det(K):.4g}"
    )
    return _observed(gram.negative_part(K), gram.DOUBLE_TOLERANCE, detail)


def margin_means_support(right: bool) -> Observation:
    # The three points are affinely independent, so α is unique.
    X, y = np.array([[-1.0, 0.0], [1.0, 0.0], [1.0, 1.0]]), np.array([-1, 1, 1])
    solution = solve("hard_margin_dual", X, y, solver="clarabel")
    margins, alpha = y * solution.decision_function(X), np.asarray(solution.alpha)
    on_margin, supports = np.abs(margins - 1) <= 1e-6, alpha > 0
    exceptions = supports & ~on_margin if right else on_margin & ~supports
    return _observed(exceptions.sum(), 0, f"y f(x) = {_shown(margins)} and α = {_shown(alpha)}")


def _shown(values: ArrayLike) -> str:
    return f"({', '.join(f'{value + 0.0:g}' for value in np.round(np.asarray(values), 4))})"
