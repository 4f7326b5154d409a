"""Claims about what `solve` hands to the user.

Its fields go into the textbook's formulas on the points as the user gave them, and the result is compared
with the raw optimum of a declaration.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from svmqp.checker.claims.claim import EVERY_FORMULATION, Evidence, claim
from svmqp.checker.claims.order import solvable
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.checker.claims.setting import Penalties, Setting
from svmqp.checker.claims.textbook import substitute
from svmqp.checker.comparison import Comparison, Decided, compare
from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError, SvmqpError
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS, Formulation
from svmqp.kernels import Gaussian, Linear
from svmqp.kernels.sample import read_sample
from svmqp.optimality.task import Task
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve_task
from svmqp.solving.solvers import can_take

ACCURACY = 1e-7  # ten times the gap that solve certifies
_OBJECTIVES = (
    r"\tfrac{1}{2}\|w\|^2 + \sum_i u_i \xi_i,\quad R^2 + \sum_i u_i \xi_i,\quad "
    r"\tfrac{1}{2}\|w\|^2 + \sum_i u_i \xi_i - \rho"
)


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
        gaussian = Gaussian(math.sqrt(sample.X.shape[1]))
        curved = replace(few, given=replace(sample, kernel=gaussian), quick=True)
        yield from (
            (curved, row, name) for row, name in formulations.items() if row.has_slack and row.name == name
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
    book = substitute(solution, setting.given, standardize=setting.standardize)
    unit = data.unit ** (2 * family.unit_power)
    optimum, scale = declared.value * unit, data.value_scale(declared.value) * unit
    limit, price = declared.error * unit + ACCURACY * scale, _penalties(data, formulation, optimum)

    def field(name: str, discrepancy: ArrayLike, allowed: ArrayLike, size: float) -> Comparison:
        return compare(f"{name} of {formulation.name}", discrepancy, allowed, size)

    offset = getattr(solution, family.offset) ** family.scale  # R², for a sphere
    ends = [end for end in getattr(solution, family.interval) if math.isfinite(end)]
    for level in (offset, *ends):
        fixed, _, shortfall = book.at(level)
        rounding = (
            price @ (book.rounding * (shortfall > -book.rounding)) + book.rounding.max() * family.balance
        )
        value = fixed + price @ np.maximum(shortfall, 0)
        yield field(f"{family.direction} and {family.offset}", value - optimum, limit + rounding, scale)

    _, scores, shortfall = book.at(offset)
    size = max(float(np.abs(scores).max()), scale if family.is_detector else 1)
    allowed = book.rounding.max() + 10 * ACCURACY * size
    X = setting.given.X
    diagonal = np.diag(X) if setting.given.is_precomputed and family.is_sphere else None
    yield field("the scores", solution.decision_function(X, diagonal=diagonal) - scores, allowed, size)
    yield field("the slacks", solution.slack - np.maximum(shortfall, 0), allowed, size)
    yield field("the offset's place in its interval", offset - np.mean(ends), allowed, size)

    alpha = np.asarray(solution.alpha)
    # A detector must accept every point on its boundary, however the score is rounded.
    on_boundary = family.is_detector & (alpha < (1 - 1e-9) * price) & (np.abs(scores) <= allowed)
    sure, expected = (np.abs(scores) > allowed) | on_boundary, np.where((scores > 0) | on_boundary, 1, -1)
    yield field("the predictions", np.any((solution.predict(X, diagonal=diagonal) != expected)[sure]), 0, 1)
    outside = [
        np.maximum(-alpha, alpha - price).max(initial=0),
        *np.delete(alpha, np.asarray(solution.support)),
    ]
    yield field("α's bounds and support", outside, 0, float(alpha.max()) or 1.0)
    yield field("α's dual value", book.dual - optimum, limit + book.dual_rounding, scale)

    # The formulation's own value, such as R²/2 or the width, comes from its own declaration.
    own, bounds = data.solve(formulation.name), solution.certificate
    unit = data.unit if formulation.is_width else unit
    own_scale = data.value_scale(own.value) * unit
    reported = np.array([solution.objective, bounds.lower, bounds.upper]) - own.value * unit
    yield field("the objective", reported, own.error * unit + ACCURACY * own_scale, own_scale)
    beyond = [max(reported[1], 0), min(reported[2], 0)]
    yield field(
        "the certificate", beyond, own.error * unit + book.dual_rounding * own_scale / scale, own_scale
    )

    yield field("the parameters", solution.parameters["standardize"] != setting.standardize, 0, 1)
    if "margin" in formulation.fields:
        implied = 4 / solution.margin**2 if solution.margin else 0.0
        yield field("the margin", implied - book.norm_squared, limit + book.dual_rounding, scale)
    if family.is_sphere and "rho" in formulation.fields:  # Elzinga and Hearn's own variables
        rhos = np.array([solution.rho, *(solution.rho_interval or ())]) - (book.norm_squared - offset) / 2
        yield field("ρ", rhos, allowed, size + book.norm_squared)
        yield field("w", not np.array_equal(np.asarray(solution.w), np.asarray(solution.center)), 0, 1)


def _penalties(data: ScaledData, formulation: Formulation, optimum: float) -> Vector:
    """In the user's units. A penalty above Σα never binds, so twice that stands for a hard constraint."""
    membership = 1 if data.arrays.membership is None else data.arrays.membership
    price = membership * data.price * data.unit ** (data.family.unit_power - 1)
    if data.family.is_detector:
        return np.minimum(price, 2) if formulation.has_slack else np.full(len(price), 2.0)
    return price if formulation.has_slack else np.full(len(price), 4 * optimum)
