"""The nine variants against their textbook primals and duals, which are written here a second time.

A variant's dual is derived from its declaration, so a wrong declaration is solved and certified without
complaint. Here the scores of `decision_function` go into the primal, and α into the dual. If α is feasible
and the two values meet, both are optimal by weak duality.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmqp.checker.claims.claim import EVERY_FORMULATION, Evidence, claim
from svmqp.checker.claims.output import ACCURACY, solved
from svmqp.checker.claims.setting import Setting
from svmqp.checker.claims.textbook import moments
from svmqp.checker.comparison import Comparison, compare
from svmqp.data.arrays import EPS, Dense, Vector, dense
from svmqp.formulations.keywords import price_parameters, read_task
from svmqp.formulations.table import VARIANTS
from svmqp.kernels import Gaussian, Linear
from svmqp.kernels.space import space_of
from svmqp.optimality.families import Family
from svmqp.solving.solution import Solution

_EPSILON, _NU = 0.3, 0.4
_UNDER_A_KERNEL = ("squared_hinge", "penalized_bias", "epsilon_svr", "svdd_negatives")  # each way to a score


@dataclass(frozen=True)
class Fit:
    """A solution, for the standardised points. β_i is y_i α_i, or α_i − α*_i in a regression."""

    solution: Solution
    X: Dense
    K: Dense
    y: Vector
    u: Vector
    nu: float
    f: Vector
    beta: Vector
    w: Vector | None  # or c
    norm_squared: float
    offset: float  # b, or R²

    @property
    def alpha(self) -> Vector:
        return self.y * self.beta

    @property
    def quadratic(self) -> float:
        return float(self.beta @ self.K @ self.beta)

    def hinge(self, margin: float = 1.0) -> float:
        return float(self.u @ np.maximum(margin - self.y * self.f, 0))

    def tube(self, epsilon: float) -> float:
        return float(self.u @ np.maximum(np.abs(self.y - self.f) - epsilon, 0))

    @property
    def balance(self) -> float:
        return abs(float(self.beta.sum()))

    @property
    def box(self) -> float:
        return float(np.maximum(-self.alpha, self.alpha - self.u).max())


class Textbook(NamedTuple):
    """Each of the dual's `constraints` says that a number, in the units of α, is ≤ 0."""

    primal: float
    dual: float
    constraints: list[float]


def _squared_hinge(s: Fit) -> Textbook:
    primal = s.norm_squared / 2 + float(s.u @ np.maximum(1 - s.y * s.f, 0) ** 2)
    return Textbook(primal, _least_squares(s).dual, [s.balance, -s.alpha.min()])


def _least_squares(s: Fit) -> Textbook:
    dual = float(s.alpha.sum() - s.quadratic / 2 - np.sum(s.alpha**2 / (4 * s.u)))
    return Textbook(s.norm_squared / 2 + float(s.u @ (s.y - s.f) ** 2), dual, [s.balance])


def _penalized_bias(s: Fit) -> Textbook:
    dual = s.alpha.sum() - s.quadratic / 2 - s.balance**2 / 2
    return Textbook(s.norm_squared / 2 + s.offset**2 / 2 + s.hinge(), dual, [s.box])


def _no_bias(s: Fit) -> Textbook:
    return Textbook(s.norm_squared / 2 + s.hinge(), s.alpha.sum() - s.quadratic / 2, [s.box])


def _nu_svc(s: Fit) -> Textbook:
    rho = max(s.solution.rho or 0.0, 0.0)
    primal = s.norm_squared / 2 - s.nu * rho + s.hinge(rho)
    return Textbook(primal, -s.quadratic / 2, [s.balance, s.box, s.nu - s.alpha.sum()])


def _l1_margin(s: Fit) -> Textbook:
    excess = (np.abs(s.X.T @ s.beta) - 1) / (np.abs(s.X).max(axis=0) + EPS)  # ‖Σ β_i x_i‖∞ ≤ 1
    primal = np.abs(np.asarray(s.w)).sum() + s.hinge()
    return Textbook(primal, s.alpha.sum(), [s.balance, s.box, excess.max()])


def _epsilon_svr(s: Fit) -> Textbook:
    dual = s.y @ s.beta - _EPSILON * np.abs(s.beta).sum() - s.quadratic / 2
    return Textbook(s.norm_squared / 2 + s.tube(_EPSILON), dual, [s.balance, (np.abs(s.beta) - s.u).max()])


def _nu_svr(s: Fit) -> Textbook:
    epsilon, total = max(s.solution.epsilon or 0.0, 0.0), s.nu * s.u.sum()
    constraints = [s.balance, (np.abs(s.beta) - s.u).max(), np.abs(s.beta).sum() - total]
    primal = s.norm_squared / 2 + total * epsilon + s.tube(epsilon)
    return Textbook(primal, float(s.y @ s.beta) - s.quadratic / 2, constraints)


def _svdd_negatives(s: Fit) -> Textbook:
    dual = float(s.beta @ np.diag(s.K)) - s.quadratic
    return Textbook(s.offset + s.hinge(0), dual, [abs(s.beta.sum() - 1), s.box])


_TEXTBOOK: dict[str, Callable[[Fit], Textbook]] = {
    "squared_hinge": _squared_hinge,
    "least_squares": _least_squares,
    "penalized_bias": _penalized_bias,
    "no_bias": _no_bias,
    "nu_svc": _nu_svc,
    "l1_margin": _l1_margin,
    "epsilon_svr": _epsilon_svr,
    "nu_svr": _nu_svr,
    "svdd_negatives": _svdd_negatives,
}


@claim(
    "variants",
    "for each variant, the textbook's primal at the scores f(x_i) that solve returns equals the textbook's "
    "dual at its multipliers α_i, which are feasible; so both are optimal",
    r"\text{primal}(f) = \text{dual}(\alpha),\quad f(x) = \sum_i \alpha_i y_i k(x_i, x) + b",
    samples=EVERY_FORMULATION,
)
def variants(setting: Setting) -> Evidence:
    few = setting.few(standardize=setting.standardize)
    sample, is_linear = few.given, isinstance(few.given.kernel, Linear)
    names = [name for name, row in VARIANTS.items() if sample.classes is not None or row.family.has_targets]
    cases = [(few, name) for name in names if is_linear or name != "l1_margin"]
    detail = f"{len(cases)} variants"
    if is_linear:
        gaussian = Gaussian(math.sqrt(sample.X.shape[1]))
        curved = replace(few, given=replace(sample, kernel=gaussian), standardize=True)
        cases += [(curved, name) for name in names if name in _UNDER_A_KERNEL]
    comparisons = [comparison for case in cases for comparison in _compare(*case)]
    return Evidence(detail, comparisons, setting.subsampling(sample))


def _posed(setting: Setting, name: str) -> tuple[Vector, Vector, dict[str, float]]:
    """y, the penalties u, and keywords with which the variant has an optimum."""
    y, weights, family = setting.given.signs, setting.given.weights, VARIANTS[name].family
    share, mean = weights[y > 0].sum() / weights.sum(), weights / weights.sum()
    if name == "nu_svc":  # near the largest ν, as a small one gives w = 0 on classes that overlap
        return y, mean, {"nu": 1.7 * min(share, 1 - share)}
    if family.is_sphere:  # the penalties of the points inside must sum to more than 1
        return y, 2.5 / share * mean, {"C": 2.5 / share}
    C = price_parameters(Family.CLASSIFIER, weights.sum(), **setting.penalties)["price"] * weights.sum()
    if family.has_targets:
        width = {"nu": _NU} if name == "nu_svr" else {"epsilon": _EPSILON}
        return 2 + y + np.cos(np.arange(len(y))), C * mean, {"C": C, **width}
    return y, C * mean, {"C": C}


def _compare(setting: Setting, name: str) -> Iterator[Comparison]:
    sample, family, (y, u, keywords) = setting.given, VARIANTS[name].family, _posed(setting, name)
    reading = {"kernel": sample.kernel, "sample_weight": sample.weights, "standardize": setting.standardize}
    with np.errstate(all="ignore"):  # on data that are beyond it, the engine may overflow before it gives up
        solution = solved(read_task(name, sample.X, y, keywords | reading), "auto")
    X, is_sphere = dense(sample.X), family.is_sphere
    diagonal = np.diag(X) if sample.is_precomputed and is_sphere else None
    f = solution.decision_function(sample.X, diagonal=diagonal)
    predicted = solution.predict(sample.X, diagonal=diagonal)

    mean, deviation = moments(X, sample.weights, standardize=setting.standardize)
    X = (X - mean) / deviation
    K = space_of(sample.kernel, X, centre=False).gram()
    beta = np.asarray(solution.alpha) * (1 if family.has_targets else y)
    w = getattr(solution, family.direction)
    if w is None:
        products, norm_squared, sizes = K @ beta, beta @ K @ beta, np.abs(K) @ np.abs(beta)
    else:
        w = (w - mean) / deviation if is_sphere else w * deviation
        products, norm_squared, sizes = X @ w, w @ w, (np.abs(X) + np.abs(mean / deviation)) @ np.abs(w)
    offsets = f + np.diag(K) - 2 * products + norm_squared if is_sphere else f - products
    offset = 0.0 if name == "no_bias" else float(offsets.mean())
    nu = keywords.get("nu", 0.0)
    book = _TEXTBOOK[name](Fit(solution, X, K, y, u, nu, f, beta, w, float(norm_squared), offset))

    def field(what: str, discrepancy: Vector | list[float], rounding: float, size: float) -> Comparison:
        # Only the interior-point α of the linear program is not refined.
        accuracy = ACCURACY * (100 if name == "l1_margin" else 1)
        return compare(f"{what} of {name}", discrepancy, accuracy * size + rounding, size)

    rounding = 64 * EPS * float(sizes.max() + is_sphere * np.diag(K).max())
    terms = float(np.abs(beta) @ np.abs(K) @ np.abs(beta))
    # These two can have the optimum 0. Their α sums to about 1, so `terms` has the size of the data.
    scale = max(abs(solution.objective), 1e-3 * terms * (is_sphere or name == "nu_svc")) or 1.0
    bounds = solution.certificate
    values = np.array([book.primal, book.dual, bounds.lower, bounds.upper]) - solution.objective
    yield field("the optimal value", values, rounding * u.sum() + 16 * EPS * terms, scale)
    yield field("α's constraints", np.maximum(book.constraints, 0), 0, float(np.abs(beta).sum() or u.sum()))
    yield field("the scores", offsets - offset, rounding, max(float(np.abs(f).max()), scale / u.sum()))
    wrong = predicted != f if family.has_targets else (predicted != np.sign(f)) & (f != 0)
    yield field("the predictions", [wrong.any()], 0, 1)
