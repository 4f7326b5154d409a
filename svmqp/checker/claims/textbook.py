"""Claims about what `solve` hands to the user, checked in the textbook's formulas.

The primals and duals are written here a second time, and share nothing with the code that solves them or
recovers their variables. A course formulation's values are compared with the optimum of its declaration. For
a variant, if α is feasible and the two values meet, both are optimal by weak duality.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr, logsumexp, xlog1py

from svmqp.checker.claims.claim import EVERY_FORMULATION, Evidence, claim
from svmqp.checker.claims.every_formulation import solvable
from svmqp.checker.claims.setting import Penalties, ScaledData, Setting
from svmqp.checker.report import Comparison, Decided, compare
from svmqp.data.arrays import EPS, Dense, Vector, dense
from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError, SvmqpError
from svmqp.formulations.keywords import price_parameters, read_task, task_on
from svmqp.formulations.table import FORMULATIONS, VARIANTS, Formulation
from svmqp.kernels import Gaussian, Linear
from svmqp.kernels.sample import read_sample
from svmqp.kernels.space import space_of
from svmqp.optimality.families import Family
from svmqp.optimality.task import Task
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve_task
from svmqp.solving.solvers import can_take

ACCURACY = 1e-7  # ten times the gap that solve certifies
_OBJECTIVES = (
    r"\tfrac{1}{2}\|w\|^2 + \sum_i u_i \xi_i,\quad R^2 + \sum_i u_i \xi_i,\quad "
    r"\tfrac{1}{2}\|w\|^2 + \sum_i u_i \xi_i - \rho"
)
_EPSILON, _NU = 0.3, 0.4
# Each way to a score.
_UNDER_A_KERNEL = ("squared_hinge", "penalized_bias", "epsilon_svr", "svdd_negatives", "crammer_singer")


@dataclass(frozen=True)
class Fit:
    """A solution in the textbook's symbols. β_i is y_i α_i, or α_i − α*_i in a regression."""

    solution: Solution
    decisions: Vector  # what `decision_function` gives for the points
    predictions: NDArray[np.generic]
    Z: Dense  # the points, standardised if the solution is
    K: Dense
    y: Vector
    u: Vector
    beta: Vector
    w: Vector | None  # or c, for the points Z
    norm_squared: float
    levels: Vector  # ⟨w, φ(x_i)⟩, or ‖φ(x_i) − c‖² for a sphere
    rounding: Vector  # of each level
    at_mean: float  # the part of each level that standardising takes away
    offset: float = 0.0  # b, R² or ρ
    nu: float = 0.0

    @property
    def f(self) -> Vector:
        family = self.solution.family
        if family.is_sphere:
            return self.offset - self.levels
        return self.levels - self.offset if family.is_detector else self.levels + self.offset

    @property
    def alpha(self) -> Vector:
        return self.y * self.beta

    @property
    def quadratic(self) -> float:
        return float(self.beta @ self.K @ self.beta)

    @property
    def terms(self) -> float:
        """The size of the terms of `quadratic`, which sets its rounding error."""
        return float(np.abs(self.beta) @ np.abs(self.K) @ np.abs(self.beta))

    def shortfall(self, margin: float) -> Vector:
        return margin - self.y * self.f

    def hinge(self, margin: float = 1.0) -> float:
        return float(self.u @ np.maximum(self.shortfall(margin), 0))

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


def substitute(solution: Solution, setting: Setting, y: Vector, u: Vector, *, centre: bool) -> Fit:
    """The levels come from w or c on the points as the user gave them, or from α under a kernel."""
    family, sample, X = solution.family, setting.given, dense(setting.given.X)
    mean, deviation = _moments(setting)
    Z = (X - mean) / deviation
    K = space_of(sample.kernel, Z, centre=centre).gram()
    beta = np.asarray(solution.alpha) * (1 if family.has_targets else y)
    direction, w, at_mean = getattr(solution, family.direction), None, 0.0
    if direction is None:
        weights = beta / beta.sum() if family.is_sphere else beta  # c is a weighted mean
        norm_squared, sizes = (
            weights @ K @ weights,
            np.abs(K) @ np.abs(weights) + family.is_sphere * np.diag(K),
        )
        levels = np.diag(K) - 2 * K @ weights + norm_squared if family.is_sphere else K @ weights
    elif family.is_sphere:
        w, to_centre = (direction - mean) / deviation, (X - direction) / deviation
        norm_squared, levels = w @ w, np.sum(to_centre**2, axis=1)
        sizes = np.sum(np.abs(to_centre) * (np.abs(X) + np.abs(direction)) / deviation, axis=1)
    else:
        w, at_mean = direction * deviation, float(direction @ mean)
        norm_squared, levels = w @ w, X @ direction
        sizes = (np.abs(X) + np.abs(X).mean(axis=0)) @ np.abs(direction)
    diagonal = np.diag(X) if sample.is_precomputed and family.is_sphere else None
    decisions = solution.decision_function(sample.X, diagonal=diagonal)
    predictions, rounding = solution.predict(sample.X, diagonal=diagonal), 16 * EPS * sizes
    return Fit(
        solution, decisions, predictions, Z, K, y, u, beta, w, float(norm_squared), levels, rounding, at_mean
    )


def _moments(setting: Setting) -> tuple[Vector, Vector]:
    """What is taken from each column, and what it is then divided by."""
    X, weights = dense(setting.given.X), setting.given.weights
    if not setting.standardize:
        return 0 * X[0], 1 + 0 * X[0]
    varies = np.ptp(X, axis=0) > 0
    mean = np.where(varies, weights @ X / weights.sum(), X[0])
    return mean, np.where(varies, np.sqrt(weights @ (X - mean) ** 2 / weights.sum()), 1.0)


def _soft_margin(s: Fit) -> Textbook:
    return Textbook(s.norm_squared / 2 + s.hinge(), s.alpha.sum() - s.quadratic / 2, [s.balance, s.box])


def _one_class(s: Fit) -> Textbook:
    primal = s.norm_squared / 2 + s.hinge(0) - (s.offset - s.at_mean)
    return Textbook(primal, -s.quadratic / 2, [abs(s.beta.sum() - 1), s.box])


def _squared_hinge(s: Fit) -> Textbook:
    primal = s.norm_squared / 2 + float(s.u @ np.maximum(s.shortfall(1), 0) ** 2)
    return Textbook(primal, _least_squares(s).dual, [s.balance, -s.alpha.min()])


def _least_squares(s: Fit) -> Textbook:
    dual = float(s.alpha.sum() - s.quadratic / 2 - np.sum(s.alpha**2 / (4 * s.u)))
    return Textbook(s.norm_squared / 2 + float(s.u @ (s.y - s.f) ** 2), dual, [s.balance])


def _penalized_bias(s: Fit) -> Textbook:
    dual = s.alpha.sum() - s.quadratic / 2 - s.balance**2 / 2
    return Textbook(s.norm_squared / 2 + (s.offset + s.at_mean) ** 2 / 2 + s.hinge(), dual, [s.box])


def _no_bias(s: Fit) -> Textbook:
    return _soft_margin(s)._replace(constraints=[s.box])


def _nu_svc(s: Fit) -> Textbook:
    rho = max(s.solution.rho or 0.0, 0.0)
    primal = s.norm_squared / 2 - s.nu * rho + s.hinge(rho)
    return Textbook(primal, -s.quadratic / 2, [s.balance, s.box, s.nu - s.alpha.sum()])


def _l1_margin(s: Fit) -> Textbook:
    excess = (np.abs(s.Z.T @ s.beta) - 1) / (np.abs(s.Z).max(axis=0) + EPS)  # ‖Σ β_i x_i‖∞ ≤ 1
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


def _logistic(s: Fit) -> Textbook:
    share = np.clip(s.alpha / s.u, 0, 1)
    primal = s.norm_squared / 2 + float(s.u @ np.logaddexp(0, s.shortfall(0)))
    entropy = entr(share) - xlog1py(1 - share, -share)
    return Textbook(primal, float(s.u @ entropy) - s.quadratic / 2, [s.balance, s.box])


def _svdd(s: Fit) -> Textbook:
    """Without negatives, every y_i is 1."""
    dual = float(s.beta @ np.diag(s.K) - s.quadratic / s.beta.sum())
    return Textbook(s.offset + s.hinge(0), dual, [abs(s.beta.sum() - 1), s.box])


_OF_FAMILY = {Family.CLASSIFIER: _soft_margin, Family.SPHERE: _svdd, Family.ONE_CLASS: _one_class}
_OF_VARIANT = {
    "squared_hinge": _squared_hinge,
    "least_squares": _least_squares,
    "penalized_bias": _penalized_bias,
    "no_bias": _no_bias,
    "nu_svc": _nu_svc,
    "l1_margin": _l1_margin,
    "epsilon_svr": _epsilon_svr,
    "nu_svr": _nu_svr,
    "svdd_negatives": _svdd,
    "logistic": _logistic,
}


@claim(
    "solve-output",
    "the w and b, c and R, or w and ρ that solve returns give the optimal value on the points as given, "
    "with the penalties u_i; and its slacks ξ_i, multipliers α_i and scores agree with them",
    _OBJECTIVES,
    uses=("C", "nu"),
    samples=EVERY_FORMULATION,
)
def solve_output(setting: Setting) -> Evidence:
    return _every_solution(setting, standardize=False)


@claim(
    "solve-standardized",
    "with standardize, solve returns w, b, c and ρ in the coordinates of the points as given, and they are "
    "optimal for the standardised points z = (x − mean)/deviation",
    r"\langle w, x_i \rangle + b = \langle w_z, z_i \rangle + b_z,"
    r"\quad c = \text{mean} + \text{deviation} \cdot c_z",
    uses=("C", "nu"),
    samples=EVERY_FORMULATION,
)
def solve_standardized(setting: Setting) -> Evidence:
    if setting.given.is_precomputed:
        raise Decided("not applicable", "a kernel matrix has no columns to standardise")
    return _every_solution(setting, standardize=True)


def _every_solution(setting: Setting, *, standardize: bool) -> Evidence:
    few = setting.few(standardize=standardize)
    formulations = solvable(setting, few)
    if standardize:  # a dual adds nothing here: its way back is that of its primal
        formulations = {row: primal for row, primal in formulations.items() if "K" not in row.arguments}
    cases = [*((few, *pair) for pair in formulations.items()), *_other_paths(few, formulations)]
    comparisons = [comparison for case in cases for comparison in _compare_fields(*case)]
    return Evidence(f"{len(formulations)} formulations", comparisons, setting.subsampling(few.given))


def _other_paths(
    few: Setting, formulations: dict[Formulation, str]
) -> Iterator[tuple[Setting, Formulation, str]]:
    """Cases that take another way back from the program, and that the user's keywords may not reach."""
    sample, is_linear = few.given, isinstance(few.given.kernel, Linear)
    if not few.standardize:
        for C, name in ((0.6, "svdd"), (1.5, "svdd_dual")):  # on either side of the collapse at Σu = 1
            yield replace(few, penalties=Penalties(C=C), quick=True), FORMULATIONS[name], "svdd"
        if is_linear:  # the width is not linear in the program's value, so try a wide margin too
            larger = replace(few, given=replace(sample, X=16 * sample.X), quick=True)
            yield from ((larger, row, primal) for row, primal in formulations.items() if row.is_width)
    elif is_linear:
        curved = replace(_under_a_gaussian(few), quick=True)
        yield from (
            (curved, row, name) for row, name in formulations.items() if row.has_slack and row.name == name
        )


def _under_a_gaussian(setting: Setting) -> Setting:
    return replace(
        setting, given=replace(setting.given, kernel=Gaussian(math.sqrt(setting.given.X.shape[1])))
    )


def _solve(setting: Setting, formulation: Formulation) -> Solution:
    sample, membership = setting.given, setting.data_for(formulation).arrays.membership
    y = sample.signs if formulation.family.has_classes else None
    read = read_sample(
        sample.X, y, kernel=sample.kernel, sample_weight=sample.weights, standardize=setting.standardize
    )
    task = task_on(formulation, read, membership=membership, **setting.penalties)
    return solved(task, setting.solver if can_take(setting.solver, formulation) else "clarabel")


def solved(task: Task, solver: str) -> Solution:
    try:
        return solve_task(task, solver, Control())
    except SvmqpError as error:
        raise Decided(
            "inconclusive" if isinstance(error, NotConvergedError) else "refuted", str(error)
        ) from None


def _compare_fields(setting: Setting, formulation: Formulation, primal: str) -> Iterator[Comparison]:
    family, data = formulation.family, setting.data_for(formulation)
    solution, declared = _solve(setting, formulation), data.solve(primal)
    unit = data.unit ** (2 * family.unit_power)
    optimum, scale = declared.value * unit, data.value_scale(declared.value) * unit
    limit, penalty = declared.error * unit + ACCURACY * scale, _penalties(data, formulation, optimum)
    y = setting.given.signs if family.has_classes else np.ones(len(penalty))
    fit, textbook = substitute(solution, setting, y, penalty, centre=family.can_move), _OF_FAMILY[family]

    def field(name: str, discrepancy: ArrayLike, allowed: ArrayLike, size: float) -> Comparison:
        return compare(f"{name} of {formulation.name}", discrepancy, allowed, size)

    offset = getattr(solution, family.offset) ** family.scale  # R², for a sphere
    ends = [end for end in getattr(solution, family.interval) if math.isfinite(end)]
    margin = 0 if family.is_detector else 1
    for level in (offset, *ends):
        at = replace(fit, offset=level)
        has_slack = at.shortfall(margin) > -fit.rounding
        rounding = penalty @ (fit.rounding * has_slack) + fit.rounding.max() * family.balance
        value = textbook(at).primal
        yield field(f"{family.direction} and {family.offset}", value - optimum, limit + rounding, scale)

    fit = replace(fit, offset=offset)
    scores, shortfall = fit.f, fit.shortfall(margin)
    size = max(float(np.abs(scores).max()), scale if family.is_detector else 1)
    allowed = fit.rounding.max() + 10 * ACCURACY * size
    yield field("the scores", fit.decisions - scores, allowed, size)
    yield field("the slacks", solution.slack - np.maximum(shortfall, 0), allowed, size)
    yield field("the offset's place in its interval", offset - np.mean(ends), allowed, size)

    alpha = np.asarray(solution.alpha)
    # A detector must accept every point on its boundary, however the score is rounded.
    on_boundary = family.is_detector & (alpha < (1 - 1e-9) * penalty) & (np.abs(scores) <= allowed)
    sure, expected = (np.abs(scores) > allowed) | on_boundary, np.where((scores > 0) | on_boundary, 1, -1)
    yield field("the predictions", np.any((fit.predictions != expected)[sure]), 0, 1)
    outside = [max(fit.box, 0), *np.delete(alpha, np.asarray(solution.support))]
    yield field("α's bounds and support", outside, 0, float(alpha.max()) or 1.0)
    yield field("α's dual value", textbook(fit).dual - optimum, limit + 16 * EPS * fit.terms, scale)

    # The formulation's own value, such as R²/2 or the width, comes from its own declaration.
    own, bounds = data.solve(formulation.name), solution.certificate
    unit = data.unit if formulation.is_width else unit
    own_scale = data.value_scale(own.value) * unit
    reported = np.array([solution.objective, bounds.lower, bounds.upper]) - own.value * unit
    yield field("the objective", reported, own.error * unit + ACCURACY * own_scale, own_scale)
    beyond = [max(reported[1], 0), min(reported[2], 0)]
    yield field(
        "the certificate", beyond, own.error * unit + 16 * EPS * fit.terms * own_scale / scale, own_scale
    )

    yield field("the parameters", solution.parameters["standardize"] != setting.standardize, 0, 1)
    if "margin" in formulation.fields:
        implied = 4 / solution.margin**2 if solution.margin else 0.0
        yield field("the margin", implied - fit.norm_squared, limit + 16 * EPS * fit.terms, scale)
    if family.is_sphere and "rho" in formulation.fields:  # Elzinga and Hearn's own variables
        rhos = np.array([solution.rho, *(solution.rho_interval or ())]) - (fit.norm_squared - offset) / 2
        yield field("ρ", rhos, allowed, size + fit.norm_squared)
        yield field("w", not np.array_equal(np.asarray(solution.w), np.asarray(solution.center)), 0, 1)


def _penalties(data: ScaledData, formulation: Formulation, optimum: float) -> Vector:
    """In the user's units. A penalty above Σα never binds, so twice that stands for a hard constraint."""
    membership = 1 if data.arrays.membership is None else data.arrays.membership
    penalty = membership * data.penalty * data.unit ** (data.family.unit_power - 1)
    if data.family.is_detector:
        return np.minimum(penalty, 2) if formulation.has_slack else np.full(len(penalty), 2.0)
    return penalty if formulation.has_slack else np.full(len(penalty), 4 * optimum)


@claim(
    "variants",
    "for each variant, the textbook's primal at the scores f(x_i) that solve returns equals the textbook's "
    "dual at its multipliers α_i, which are feasible; so both are optimal",
    r"\text{primal}(f) = \text{dual}(\alpha),\quad f(x) = \sum_i \alpha_i y_i k(x_i, x) + b",
    samples=EVERY_FORMULATION,
)
def variants(setting: Setting) -> Evidence:
    """A variant's dual is derived from its declaration, so a wrong declaration is certified all the same."""
    few = setting.few(standardize=setting.standardize)
    sample, is_linear = few.given, isinstance(few.given.kernel, Linear)
    names = [name for name, row in VARIANTS.items() if sample.classes is not None or row.family.has_targets]
    cases = [(few, name) for name in names if is_linear or name != "l1_margin"]
    detail = f"{len(cases)} variants"
    if is_linear:
        curved = replace(_under_a_gaussian(few), standardize=True)
        cases += [(curved, name) for name in names if name in _UNDER_A_KERNEL]
    comparisons = [
        each for case, name in cases if name in _OF_VARIANT for each in _compare_values(case, name)
    ]
    comparisons += [each for case, name in cases if name in _RIVALS for each in _compare_classes(case, name)]
    return Evidence(detail, comparisons, setting.subsampling(sample))


def _example(setting: Setting, name: str) -> tuple[Vector, Vector, dict[str, float]]:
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


def _solve_variant(setting: Setting, name: str, y: Vector, keywords: dict[str, float]) -> Solution:
    sample = setting.given
    reading = {"kernel": sample.kernel, "sample_weight": sample.weights, "standardize": setting.standardize}
    with np.errstate(all="ignore"):  # on data that are beyond it, the engine may overflow before it gives up
        return solved(read_task(name, sample.X, y, keywords | reading), "auto")


def _compare_values(setting: Setting, name: str) -> Iterator[Comparison]:
    family, (y, u, keywords) = VARIANTS[name].family, _example(setting, name)
    solution = _solve_variant(setting, name, y, keywords)
    if solution.alpha is None:
        raise Decided("inconclusive", f"{name} was solved as written, which gives it no multipliers")
    fit, is_sphere = substitute(solution, setting, y, u, centre=False), family.is_sphere
    f, beta, terms = fit.decisions, fit.beta, fit.terms
    # The offset is read from the scores. Without a bias, it only undoes the standardising.
    offset = -fit.at_mean if name == "no_bias" else float(np.mean(f - fit.f))
    fit = replace(fit, offset=offset, nu=keywords.get("nu", 0.0))
    book = _OF_VARIANT[name](fit)

    def field(what: str, discrepancy: Vector | list[float], rounding: float, size: float) -> Comparison:
        # Only the interior-point α of the linear program is not refined.
        accuracy = ACCURACY * (100 if name == "l1_margin" else 1)
        return compare(f"{what} of {name}", discrepancy, accuracy * size + rounding, size)

    rounding = float(fit.rounding.max())
    # These two can have the optimum 0. Their α sums to about 1, so `terms` has the size of the data.
    scale = max(abs(solution.objective), 1e-3 * terms * (is_sphere or name == "nu_svc")) or 1.0
    bounds = solution.certificate
    values = np.array([book.primal, book.dual, bounds.lower, bounds.upper]) - solution.objective
    yield field("the optimal value", values, rounding * u.sum() + 16 * EPS * terms, scale)
    yield field("α's constraints", np.maximum(book.constraints, 0), 0, float(np.abs(beta).sum() or u.sum()))
    yield field("the scores", f - fit.f, rounding, max(float(np.abs(f).max()), scale / u.sum()))
    wrong = fit.predictions != f if family.has_targets else (fit.predictions != np.sign(f)) & (f != 0)
    yield field("the predictions", [wrong.any()], 0, 1)


def _entropy(alpha: Dense, u: Vector) -> float:
    shares = np.clip(alpha / u[:, None], 0, 1)
    rest = np.minimum(shares.sum(axis=1), 1)
    return float(u @ (entr(shares).sum(axis=1) - xlog1py(1 - rest, -rest)))


class Rivals(NamedTuple):
    """A variant for many classes. Each table has a row for each point, and a column for each rival."""

    loss: Callable[[Dense], Vector]  # from each rival's score less that of the own class
    bounded: Callable[..., Vector]  # what of a point's multipliers is at most u_i
    gain: Callable[[Dense, Vector], float] = lambda alpha, u: float(alpha.sum())  # the dual, but for ‖W‖
    has_bias: bool = False


_RIVALS = {
    "logistic": Rivals(lambda z: np.logaddexp(0, logsumexp(z, axis=1)), np.sum, _entropy, has_bias=True),
    "crammer_singer": Rivals(lambda z: np.maximum(1 + z, 0).max(axis=1), np.sum),
    "weston_watkins": Rivals(lambda z: np.maximum(1 + z, 0).sum(axis=1), np.max),
}


def _compare_classes(setting: Setting, name: str) -> Iterator[Comparison]:
    """w_c = Σ A_ic φ(x_i), where A_ic is −α_ic for a rival c, and the sum of those α_ic for the own class."""
    sample, (signs, u, keywords), book = setting.given, _example(setting, name), _RIVALS[name]
    y = np.where(signs > 0, 2 - np.cumsum(signs > 0) % 2, 0)  # the second class is split in two
    if y.max() < 2 and name in _OF_VARIANT:  # one point cannot be split, and two classes were compared there
        return
    solution = _solve_variant(setting, name, y, keywords)
    mean, deviation = _moments(setting)
    Z = (dense(sample.X) - mean) / deviation
    K = space_of(sample.kernel, Z).gram()
    own, f = y[:, None] == np.arange(y.max() + 1), solution.decision_function(sample.X)
    alpha = np.where(own, 0, solution.multipliers["alpha"])
    A = own * alpha.sum(axis=1, keepdims=True) - alpha
    W, sizes = solution.variables.get("W"), np.abs(K) @ np.abs(A)
    quadratic, rounding = float(np.sum(A * (K @ A))), 16 * EPS * float(sizes.max())
    slack = book.loss((f - f[own][:, None])[~own].reshape(len(y), -1))
    primal = (quadratic if W is None else float(np.sum(np.square(W)))) / 2 + u @ slack
    scale, bounds = abs(solution.objective) or 1.0, solution.certificate
    # An interior-point α, where the engine fell short, is not refined.
    accuracy = ACCURACY * (1 if solution.solver == "engine" else 100)
    values = (
        np.array([primal, book.gain(alpha, u) - quadratic / 2, bounds.lower, bounds.upper])
        - solution.objective
    )
    yield compare(
        f"the optimal value of {name}", values, accuracy * scale + 4 * rounding * u.sum() * len(A.T), scale
    )
    excess = np.maximum(
        [-alpha.min(), np.max(book.bounded(alpha, axis=1) - u), *np.abs(A.sum(axis=0)) * book.has_bias], 0
    )
    yield compare(f"α's constraints of {name}", excess, accuracy * u.max(), float(u.max()))
    size = max(float(np.abs(f).max()), 1.0)
    expected = K @ A if W is None else Z @ W
    expected = expected + book.has_bias * np.mean(f - expected, axis=0)  # the biases are read from the scores
    yield compare(f"the scores of {name}", f - expected, accuracy * size + rounding, size)
    yield compare(f"the predictions of {name}", np.any(solution.predict(sample.X) != f.argmax(axis=1)), 0, 1)
