"""`refute`: statements about SVMs that are often printed and are false, refuted by computation.

Each has a function of `right`, which gives the statement as it is misstated, or corrected if `right`. A wrong
problem or recovery rule is written as a user would bring it, in the keywords of `check_equivalence`. Any
other statement is computed on its counterexample. The table at the end lists them all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from svmqp.checker.counterexample import EquivalenceReport, finding_of
from svmqp.checker.equivalence import check_equivalence
from svmqp.checker.primal_and_dual import Side, judge, read_pair
from svmqp.checker.report import Check, Comparison, Report
from svmqp.data.arrays import Dense, Mask, Matrix, Vector
from svmqp.errors import unknown_name
from svmqp.formulations import dual, kernel_dual, one_class, soft_margin, svdd, svdd_dual
from svmqp.formulations.building import build
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.user import Trial
from svmqp.kernels import Gaussian, Polynomial, gram
from svmqp.solving.cvxpy_solvers import SAFETY, solve_declaration
from svmqp.solving.solve import solve
from svmqp.solving.solvers import options

_CORRECTED = ":corrected"
_ROUNDING = 1e-12
_LINE = np.array([[0.0], [1.0]])
_TWO_POINTS = "x = (1, 3), y = (−, +)"


@dataclass(frozen=True)
class Misstatement:
    """`test` and `pair` take whether to use the corrected statement. `pair` is for the unaided search."""

    wrong: str
    right: str
    sample: str
    test: Callable[[bool], Observation]
    pair: Callable[[bool], Keywords] | None = None


class Observation(NamedTuple):
    comparison: Comparison
    detail: str


class Keywords(TypedDict):
    primal: Callable[..., Declaration]
    dual: Callable[..., Declaration]
    recover: NotRequired[Callable[..., object]]
    task: NotRequired[str]
    params: NotRequired[dict[str, object]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RefutationReport(Report):
    @property
    def ok(self) -> bool:
        """Every misstatement is refuted, and every correction is confirmed."""
        return bool(self.checks) and all(
            check.verdict == ("confirmed" if check.name.endswith(_CORRECTED) else "refuted")
            for check in self.checks
        )


def refute(name: str | None = None) -> RefutationReport:
    """Refute one misstatement, or all thirteen.

    Parameters
    ----------
    name : str, optional
        A name in the table of misstatements in docs/claims.md.

    Returns
    -------
    Report
        The check NAME is the misstatement on its counterexample, and "NAME:corrected" the right statement
        under the same test. For a wrong problem or recovery rule, "NAME:search" is what `check_equivalence`
        finds by itself. The report is `ok` when each has the verdict expected of it.

    Notes
    -----
    A quick test can miss these errors. Symmetric data have b = 0, which hides `missing-bias`. A large C hides
    `free-radius`, and c = 1 hides the wrong factor on x₁x₂ in `five-features`.

    Examples
    --------
    >>> import svmqp
    >>> report = svmqp.refute("gamma-sigma")
    >>> [check.verdict for check in report.checks]
    ['refuted', 'confirmed']
    """
    if name is not None and (not isinstance(name, str) or name not in MISSTATEMENTS):
        raise unknown_name("misstatement", name, MISSTATEMENTS)
    names = list(MISSTATEMENTS) if name is None else [name]
    return RefutationReport(
        title="Misstatements and their corrections",
        checks=tuple(check for key in names for check in _checks(key, MISSTATEMENTS[key])),
        notes=("Each misstatement should be refuted, and each correction confirmed.",),
    )


def _checks(name: str, entry: Misstatement) -> Iterator[Check]:
    wrong, right = entry.test(False), entry.test(True)
    yield _check(name, entry.wrong, wrong.comparison, f"{entry.sample}: {wrong.detail}")
    if entry.pair is not None:
        yield _search(f"{name}:search", entry.wrong, check_equivalence(**entry.pair(False)))
    yield _check(name + _CORRECTED, entry.right, right.comparison, f"{entry.right}: {right.detail}")


def _check(name: str, statement: str, found: Comparison, detail: str) -> Check:
    measured, limit = (None, None) if found.verdict == "inconclusive" else (found.measured, found.limit)
    return Check(name, statement, found.verdict, measured, limit, detail)


def _search(name: str, statement: str, report: EquivalenceReport) -> Check:
    if (found := report.counterexample) is None:
        return Check(name, statement, "inconclusive", detail="the search found no counterexample")
    check = report[found.check]
    detail = "; ".join([f"{found.sample}: {found.finding}", *report.differences])
    return Check(name, statement, "refuted", check.measured, check.limit, detail)


def _soft_margin(X: Matrix, y: Vector, C: float) -> Declaration:
    return soft_margin.declare(X, y, np.full(len(y), C))


def _kernel_dual(X: Matrix, y: Vector, C: float) -> Declaration:
    return kernel_dual.declare(X @ X.T, y, np.full(len(y), C))


def unsigned_balance(right: bool) -> Keywords:
    def stated(X: Matrix, y: Vector, C: float) -> Declaration:
        declared = _kernel_dual(X, y, C)
        alpha = declared.variables["alpha"]
        return declared.subject_to(balance=(y @ alpha if right else cp.sum(alpha)) == 0)

    return {"primal": _soft_margin, "dual": stated}


def unconstrained_gram(right: bool) -> Keywords:
    def stated(X: Matrix, y: Vector, C: float) -> Declaration:
        declared = _kernel_dual(X, y, C)
        return Declaration(declared.objective, declared.constraints if right else {})

    return {"primal": _soft_margin, "dual": stated}


def missing_slack_cost(right: bool) -> Keywords:
    def stated(X: Matrix, y: Vector, C: float) -> Declaration:
        # The Lagrangian is bounded in ξ only if α + β equals the cost of ξ in it.
        declared = dual.declare(X, y, np.full(len(y), C))
        alpha, beta = declared.variables["alpha"], cp.Variable(len(y), name="beta")
        return declared.subject_to(box=alpha + beta == (C if right else 0), beta=beta >= 0)

    return {"primal": _soft_margin, "dual": stated}


def _bias(X: Matrix, y: Vector, alpha: Vector, rows: Mask) -> float:
    return float(np.sum((y - X @ (X.T @ (alpha * y)))[rows]) / np.sum(rows))


def missing_bias(right: bool) -> Keywords:
    def recover(X: Matrix, y: Vector, alpha: Vector, balance: float) -> dict[str, object]:
        return {"w": X.T @ (alpha * y), "b": balance if right else 0}

    return {"primal": _soft_margin, "dual": _kernel_dual, "recover": recover}


def average_bias(right: bool) -> Keywords:
    def recover(X: Matrix, y: Vector, alpha: Vector, C: float) -> dict[str, object]:
        return {"b": _bias(X, y, alpha, (alpha > 0) & (alpha < C) if right else alpha > 0)}

    return {"primal": _soft_margin, "dual": _kernel_dual, "recover": recover}


def free_radius(right: bool) -> Keywords:
    def stated(X: Matrix, y: None, C: float) -> Declaration:
        declared = svdd.declare(X, np.full(len(X), C / len(X)))
        kept = {name: rule for name, rule in declared.constraints.items() if right or name != "radius"}
        return Declaration(declared.objective, kept)

    def dual_for_any_price(X: Matrix, y: None, C: float) -> Declaration:
        # The multiplier of t ≥ 0 turns Σα = 1 into Σα ≤ 1, and the centre is Σ α_i x_i / Σα.
        alpha = cp.Variable(len(X), name="alpha")
        value = (X**2).sum(axis=1) @ alpha - cp.quad_over_lin(X.T @ alpha, cp.sum(alpha))
        constraints = {"nonnegative": alpha >= 0, "box": alpha <= C / len(X), "total": cp.sum(alpha) <= 1}
        return Declaration(cp.Maximize(value), constraints)

    return {"primal": stated, "dual": dual_for_any_price, "task": "unlabelled", "params": {"C": [0.5, 4]}}


def _on_unit_sphere(X: Matrix) -> Matrix:
    lifted = np.column_stack([X, np.ones(len(X))])
    return lifted / np.linalg.norm(lifted, axis=1, keepdims=True)


def svdd_is_one_class(right: bool) -> Keywords:
    points: Callable[[Matrix], Matrix] = _on_unit_sphere if right else partial(np.asarray, dtype=float)

    def penalty(X: Matrix, nu: float) -> Vector:
        return np.full(len(X), 1 / (nu * len(X)))

    def recover(X: Matrix, y: None, nu: float) -> dict[str, object]:
        declared = one_class.declare(points(X), penalty(X, nu))
        return {"c": solve_declaration(declared, "clarabel", options("clarabel", 1e-10)).variables.get("w")}

    return {
        "primal": lambda X, y, nu: svdd.declare(points(X), penalty(X, nu)),
        "dual": lambda X, y, nu: svdd_dual.declare(points(X) @ points(X).T, penalty(X, nu)),
        "recover": recover,
        "task": "unlabelled",
        "params": {"nu": 0.5},
    }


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


def labels_without_bias(right: bool) -> Observation:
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


def _on_two_points(wrong: str, right: str, pair: Callable[[bool], Keywords]) -> Misstatement:
    return Misstatement(wrong, right, f"{_TWO_POINTS}, u = 1", on_sample(pair, [1, 3], [-1, 1], C=1), pair)


MISSTATEMENTS = {
    "unsigned-balance": _on_two_points(
        "the equality in the kernel dual is Σ α_i = 0",
        "the equality is Σ y_i α_i = 0",
        unsigned_balance,
    ),
    "missing-bias": Misstatement(
        "a kernel classifier predicts the sign of Σ α_i y_i k(x, x_i)",
        "it predicts the sign of Σ α_i y_i k(x, x_i) + b",
        _TWO_POINTS,
        labels_without_bias,
        missing_bias,
    ),
    "unique-dual": Misstatement(
        "the dual has a single solution, because G is semidefinite",
        "every solution of the dual gives the same w",
        "the corners (±1, ±1), y = x₁, u = 1",
        unique_dual,
    ),
    "unconstrained-gram": _on_two_points(
        "the dual maximises Σ α_i − ½ αᵀGα with no constraint",
        "it does so subject to 0 ≤ α ≤ u and Σ y_i α_i = 0",
        unconstrained_gram,
    ),
    "missing-slack-cost": _on_two_points(
        "the soft margin's Lagrangian has no term Σ u_i ξ_i",
        "the Lagrangian includes Σ u_i ξ_i, which gives α + β = u",
        missing_slack_cost,
    ),
    "five-features": Misstatement(
        "(⟨x, z⟩ + c)² has the features (c, x₁², √(2c) x₁, √(2c) x₂, √(2c) x₁x₂)",
        "its features are (c, x₁², x₂², √(2c) x₁, √(2c) x₂, √2 x₁x₂)",
        "x = (0, 1), c = 1",
        five_features,
    ),
    "gamma-sigma": Misstatement(
        "exp(−‖x − z‖²/(2σ²)) has γ = 1/σ²",
        "it has γ = 1/(2σ²)",
        "‖x − z‖ = 1, σ = 1",
        gamma_sigma,
    ),
    "positive-exponent": Misstatement(
        "exp(+‖x − z‖²/σ²) is a kernel",
        "exp(−‖x − z‖²/σ²) is a kernel",
        "the points 0 and 1, σ = 1",
        positive_exponent,
    ),
    "negative-constant": Misstatement(
        "(⟨x, z⟩ + c)^p is a kernel whatever c is",
        "it is a kernel for c ≥ 0, such as c = 1",
        "the points 0 and 1, p = 2, c = −1",
        negative_constant,
    ),
    "margin-means-support": Misstatement(
        "a point on the margin has α > 0",
        "under a hard margin, a point with α > 0 is on the margin",
        "(−1, 0), (1, 0), (1, 1), y = (−, +, +)",
        margin_means_support,
    ),
    "average-bias": Misstatement(
        "b is the mean of y_i − ⟨w, x_i⟩ over all the support vectors",
        "b is y_i − ⟨w, x_i⟩ at the points with 0 < α_i < u_i",
        "x = (0, 4, 5, 6), y = (−, +, −, +), u = 1",
        on_sample(average_bias, [0, 4, 5, 6], [-1, 1, -1, 1], C=1),
        average_bias,
    ),
    "free-radius": Misstatement(
        "SVDD can leave t = R² free in sign",
        "SVDD needs the constraint t ≥ 0",
        "x = (0, 1, 5), u = 1/6",
        on_sample(free_radius, [0, 1, 5], None, C=0.5),
        free_radius,
    ),
    "svdd-is-one-class": Misstatement(
        "on any data, SVDD's centre c is the one-class SVM's w",
        "c = w when K_ii is constant, as for the points (x, 1) scaled to unit norm",
        "x = (1, 3, 7), ν = ½",
        on_sample(svdd_is_one_class, [1, 3, 7], None, nu=0.5),
        svdd_is_one_class,
    ),
}
