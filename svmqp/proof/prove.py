"""prove: the optimum of a solved problem in exact fractions, or between rigorous bounds."""

import math
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from flint import fmpq

from svmqp.data.arrays import Vector, as_positive
from svmqp.errors import InputError
from svmqp.optimality.answer import Answer
from svmqp.optimality.recovery import optimum_at, score_of_shape
from svmqp.optimality.task import Task
from svmqp.proof.answer_key import MOST_WRITTEN_OUT, AnswerKey
from svmqp.proof.exact_dual import Optimum, enclosure
from svmqp.proof.exact_problem import read_exactly
from svmqp.proof.exact_recovery import ExactRecovery, Fields, simple_fraction
from svmqp.proof.exact_search import search
from svmqp.proof.proof import Proof
from svmqp.proof.rationals import ZERO, Budget, Unproved, as_fraction, as_fractions, rational, square_root
from svmqp.solving.solution import Solution, solution_of

if TYPE_CHECKING:
    from svmqp.formulations.substitution import Rescaling, Substitution

VALUE_LIMIT = 1e-6
VARIABLE_LIMIT = 1e-3  # a variable is only as good as the root of the value's error
_ROUNDING = 1e-13
_TIE = fmpq(1, 10**11)
# Floats, or arrays of them, under the names of a Proof's fields. What does not apply is None or missing.
Truth: TypeAlias = dict[str, Any]
_TINY = 1e-300


def prove(solution: Solution, *, time_limit: float = 60.0) -> Proof:
    """Find the exact optimum of the problem that `solution` answers, and check the solution against it.

    Linear, polynomial and precomputed kernels give fractions. The Gaussian kernel gives only `lower` and
    `upper`, in interval arithmetic. It takes the course formulations, every variant but `l1_margin`,
    `logistic` and those for many classes, and a primal of yours that the engine solves, if its loss is made
    of linear and quadratic pieces.

    Parameters
    ----------
    solution : Solution
        What `solve` returned.
    time_limit : float, default 60
        In seconds. A step that would not finish within it is not started.

    Returns
    -------
    Proof
        If there is no proof, or the solution is wrong, `proved` is False and `reason` says why.

    Notes
    -----
    The search starts from the solution's support vectors, and solves their KKT equations in fractions. It
    adds and removes points until none violates a condition. A separate check then requires a feasible α and
    a feasible primal point whose values are exactly equal.

    Fractions, Decimals, long integers and text such as "1/3" are exact, in X, the targets, the weights and
    all parameters. A float is read as its shortest decimal: 0.01 is 1/100, and Python's 1/3 is not one third.
    The numbers of a data file, and memberships that `fuzzy` computed, are floats. The penalties are computed
    exactly from C, ν and the weights, and so is γ = 1/(2σ²). With `standardize`, the data are the
    standardised table as rounded to floats, and `w`, `b` and `center` are converted back.

    For a variant or your own primal, the proof trusts the derivation of the dual. A constant in your function
    that is within rounding of a simple fraction is read as that fraction.

    There is no proof in these cases:

    - The solution is wrong. Its value must be within a relative 1e-6 of the optimum and its variables within
      1e-3, and no field may have a larger error than the solver's own answer.
    - The problem is too large for `time_limit` or for 1 GB. The time grows with the number of free
      multipliers, and with the digits in the data.
    - There is no exact method: the kernel is a function, the dual has a coefficient such as √2, or a
      precomputed matrix is not exactly semidefinite (or conditionally so), as is usual for a rounded
      singular one.
    - Read exactly, there is no optimum: `svdd_dual` with three penalties of 0.3333333333333333 is infeasible.

    Examples
    --------
    >>> import svmqp
    >>> proof = svmqp.prove(svmqp.solve("one_class", [1, 2, 4, 5, 7, 8], nu="1/3"))
    >>> proof.proved, proof.objective, proof.rho_interval
    (True, Fraction(-9, 8), (Fraction(3, 1), Fraction(6, 1)))
    """
    if not isinstance(solution, Solution):
        raise InputError(
            f"prove takes what svmqp.solve returns, not a {type(solution).__name__}. "
            "For somebody else's model, use svmqp.audit."
        )
    budget = Budget(as_positive(time_limit, "time_limit"))
    if solution.task is not None and solution.pairs is None:
        if solution.family.has_many_classes:
            reason = "There is no exact method for a model of many classes."
            return Proof(formulation=solution.formulation, proved=False, reason=reason)
        if solution.point is None:
            reason = "Its dual does not have the engine's shape, and there is no exact method for any other."
            return Proof(formulation=solution.formulation, proved=False, reason=reason)
    if solution.substituted:
        return _after_substitution(solution, solution.substituted, time_limit)
    task, point = solution.training("prove")
    try:
        problem, certified = read_exactly(task, budget), solution_of(task, point, solution.solver)
        recovery = ExactRecovery(problem, score_of_shape(task, optimum_at(task, point)))
        dual, gram, (beta, offsets) = problem.dual, problem.gram, problem.start(point)
        if gram.error:
            bounds = enclosure(dual, gram, beta, rational(point.scale), offsets, recovery.allows)
            found = recovery.value_fields(*bounds)
            truth, working = _vouched_for(certified) | _floats(found), _rounded_key(recovery, beta, budget)
        else:
            optimum = Optimum(dual, gram, search(dual, gram, beta, budget))
            found, truth = _in_fractions(recovery, optimum, certified)
            working = recovery.working(optimum)
    except Unproved as failure:
        return Proof(formulation=task.formulation, proved=False, reason=str(failure))
    exact: dict[str, Any] = {name: as_fractions(value) for name, value in found.items() if name != "ranges"}
    proof = Proof(formulation=task.formulation, proved=False, notes=problem.notes, working=working, **exact)
    return _judged(proof, task, solution, certified, truth)


def _rounded_key(recovery: ExactRecovery, beta: list[fmpq], budget: Budget) -> AnswerKey:
    """For a few points, the method is shown on the kernel's rounded values. That proves nothing."""
    if len(gram := copy(recovery.problem.gram)) <= MOST_WRITTEN_OUT:
        gram.error = ZERO
        with suppress(Unproved):
            optimum = Optimum(recovery.dual, gram, search(recovery.dual, gram, beta, budget))
            return recovery.working(optimum)
    return recovery.working(None)


def _after_substitution(solution: Solution, substitution: "Substitution", time_limit: float) -> Proof:
    """The proof of the convex problem, with the objective and the variables as they were written."""
    task, point = solution.training("prove")
    length = abs(task.shape.multiple) * math.sqrt(task.shape.weights(task, point).norm_squared)
    values = substitution.solved(solution.variables, {task.shape.vector: length})
    convex = replace(solution, substituted=None, primal_variables=values)
    if (objective := substitution.objective) is not None:
        lower, upper = sorted(
            map(objective.inverse, (solution.certificate.lower, solution.certificate.upper))
        )
        bounds = replace(solution.certificate, lower=lower, upper=upper)
        convex = replace(convex, objective=objective.inverse(solution.objective), certificate=bounds)
    proof = prove(convex, time_limit=time_limit)
    try:
        found = _written_value(proof, objective) | _written_radii(proof, substitution)
    except Unproved as failure:
        return Proof(formulation=task.formulation, proved=False, reason=str(failure))
    working = proof.working and replace(proof.working, substitution=substitution.in_words(typeset=True))
    notes = (*proof.notes, f"The problem was solved with {substitution}.")
    return replace(proof, **found, working=working, notes=notes)


def _written_value(proof: Proof, objective: "Rescaling | None") -> dict[str, Any]:
    if objective is None or proof.lower is None or proof.upper is None:
        return {}
    twice, factor = 2 * objective.exponent, simple_fraction(objective.factor)
    if not twice.is_integer() or (twice < 0 and proof.lower <= 0):
        raise Unproved(f"There is no exact method for the value of {objective.written}.")
    ends = (
        rational(objective.multiple) * rational(max(end, Fraction())) for end in (proof.lower, proof.upper)
    )
    values = [factor * root for end in ends for root in square_root(end ** int(twice))]
    lower, upper = as_fraction(min(values)), as_fraction(max(values))
    return {"objective": lower if lower == upper else None, "lower": lower, "upper": upper}


def _written_radii(proof: Proof, substitution: "Substitution") -> dict[str, Any]:
    """R where it is a fraction, and otherwise R²."""
    if proof.lower is not None and proof.variables is None and any(r.centre for r in substitution.radii):
        raise Unproved("Without exact values, it cannot be shown that the answer has R² ≥ 0.")
    if proof.variables is None:
        return {}
    variables = dict(proof.variables)
    for radius in substitution.radii:
        square: object = variables.pop(radius.new)
        if isinstance(centre := variables.get(radius.centre), tuple) and isinstance(square, Fraction):
            square += sum(c * c for c in centre)
        elif radius.centre:
            square = proof.radius_squared
        if not isinstance(square, Fraction) or square < 0:
            raise Unproved(f"It cannot be shown that the answer has {radius.name}² ≥ 0.")
        lower, upper = square_root(rational(square))
        variables |= {radius.name: as_fraction(lower)} if lower == upper else {f"{radius.name}²": square}
    return {"variables": variables}


def _vouched_for(certified: Solution) -> Truth:
    """Where there are only bounds, they are the values of the certified point, so that is the truth."""
    truth = vars(certified) | {"margin_squared": certified.margin and certified.margin**2}
    if (variables := certified.primal_variables) is not None:
        truth["ranges"] = {name: (value, value) for name, value in variables.items() if not np.ndim(value)}
    return truth


def _in_fractions(recovery: ExactRecovery, optimum: Optimum, certified: Solution) -> tuple[Fields, Truth]:
    """The proof's fields, and the floats that a right solution has."""
    found = recovery.fields(optimum)
    truth = _floats(found)
    if not _worst(_errors(recovery.task, certified, truth)) <= VARIABLE_LIMIT:
        # With ν = 0.3333333333333333 the exact offset is one point, where floats rightly see an interval.
        truth = _floats(recovery.fields(optimum, _TIE))
    if not recovery.has_exact_intervals(optimum):
        found = {name: value for name, value in found.items() if not name.endswith("_interval")}
    return found, truth


def _worst(found: dict[str, float]) -> float:
    return float(np.max(list(found.values())))


def _floats(fields: Mapping[str, object]) -> Truth:
    return {
        name: _floats(value) if isinstance(value, dict) else np.array(value, float)[()]
        for name, value in fields.items()
        if value is not None
    }


def _judged(proof: Proof, task: Task, solution: Solution, certified: Solution, truth: Truth) -> Proof:
    """No field may be further from the optimum than the fixed limits, nor than the solver left it."""
    found, expected = _errors(task, solution, truth), _errors(task, certified, truth)
    scale = max(abs(truth["lower"]), abs(truth["upper"]), task.program.gap_floor) or 1.0
    if (width := (truth["upper"] - truth["lower"]) / scale) > VALUE_LIMIT:
        return replace(
            proof, reason=f"The bounds are a relative {width:.1e} apart: solve with a smaller tol."
        )
    for name, error in found.items():
        limit = VALUE_LIMIT if name in ("objective", "certificate") else VARIABLE_LIMIT
        if not error <= min(limit, 2 * expected[name] + _ROUNDING):
            amount = f": it is off by a relative {error:.1e}" if math.isfinite(error) else ""
            return replace(proof, reason=f"The solution's {name} is not that of the optimum{amount}.")
    return replace(proof, proved=True, discrepancy=max(float(width), _worst(found)))


@np.errstate(all="ignore")
def _errors(task: Task, answer: Answer, truth: Truth) -> dict[str, float]:
    """How far the answer's floats are from the proved optimum, field by field, each on its own scale."""
    scale = max(abs(truth["lower"]), abs(truth["upper"]), task.program.gap_floor, _TINY)
    bounds = answer.certificate.lower, answer.certificate.upper
    found = {
        "objective": _outside(answer.objective, (truth["lower"], truth["upper"])) / scale,
        "certificate": max(
            _outside(truth["upper"], (bounds[0], math.inf)), _outside(truth["lower"], (-math.inf, bounds[1]))
        )
        / scale,
        "alpha": _alpha_error(task, answer.alpha, truth["alpha"], in_box="ranges" not in truth),
        "support": 0.0
        if np.array_equal(np.asarray(answer.support), np.flatnonzero(np.asarray(answer.alpha)))
        else math.inf,
    }
    length = 2 / scale if task.form.is_width else math.sqrt(scale)
    truth = _for_its_alpha(task, answer, truth) if task.sample.conditional else truth
    return found | _geometry_errors(task, answer, truth, length)


def _for_its_alpha(task: Task, answer: Answer, truth: Truth) -> Truth:
    """Under a conditional kernel, the scores of two optimal α may differ by a constant, which b takes up."""
    change = task.sample.signs * (truth["alpha"] - _like(answer.alpha, truth["alpha"]))
    shift = task.sample.X[task.rows[task.program.space.diagonal.argmin()]] @ change
    moved = {"b_interval": truth["b_interval"] + shift} if "b_interval" in truth else {}
    if "b" in truth.get("ranges", ()):
        moved["ranges"] = truth["ranges"] | {"b": truth["ranges"]["b"] + shift}
    return truth | moved


def _geometry_errors(task: Task, answer: Answer, truth: Truth, length: float) -> dict[str, float]:
    """`length` is the scale on which the optimum pins down w or the center."""
    standardization, program = task.sample.standardization, task.program
    units = 1.0 if standardization is None else standardization.scale
    if task.family.is_sphere:
        units, level = 1 / units, float(program.space.diagonal.max())
    else:
        level = max(
            length * math.sqrt(program.space.diagonal.max()), float(np.abs(program.linear_term).max())
        )
    found = {}
    for name in ("w", "center"):
        if truth.get(name) is not None:
            error = np.linalg.norm((_like(getattr(answer, name), truth[name]) - truth[name]) * units)
            found[name] = float(error / max(length, float(np.linalg.norm(truth[name] * units))))
    for name, interval_name in (
        ("b", "b_interval"),
        ("rho", "rho_interval"),
        ("radius", "radius_squared_interval"),
    ):
        if (interval := truth.get(interval_name)) is not None:
            size = max(level, _TINY, *(abs(end) for end in interval if math.isfinite(end)))
            value = _like(getattr(answer, name), 0.0)
            found[name] = _outside(value * abs(value) if name == "radius" else value, interval) / size
            given = getattr(answer, interval_name)
            # The interval of a derived primal need only lie within the true one.
            wanted = np.clip(_like(given, interval), *interval) if "ranges" in truth else interval
            found[interval_name] = _distance(given, wanted) / size
    for name, ends in truth.get("ranges", {}).items():
        size = max(level, _TINY, *(abs(end) for end in ends if math.isfinite(end)))
        field = getattr(answer, name) if name in {"rho", "epsilon"} - {task.family.offset} else None
        values = [np.squeeze(answer.variables.get(name, np.nan)), *([] if field is None else [field])]
        found[f"variable {name}"] = max(_outside(value, ends) for value in values) / size
    found["slack"] = _distance(answer.slack, truth["slack"]) / max(level, float(truth["slack"].max()), _TINY)
    if truth.get("margin_squared"):
        margin = _like(answer.margin, 0.0) if answer.margin is not None else math.inf
        found["margin"] = abs(2 / float(margin or _TINY) - 2 / math.sqrt(truth["margin_squared"])) / length
    return found


def _alpha_error(task: Task, given: object, optimal: Vector, *, in_box: bool) -> float:
    """α need not be unique. It is optimal if it is feasible and has the same w and the same linear term.

    A derived primal reports one α for each point, which may stand for several multipliers.
    Unless `in_box`, only its w is checked.
    """
    program, alpha = task.program, _like(given, optimal)
    if not np.isfinite(alpha).all():
        return math.inf
    change, mass = (alpha - optimal)[task.rows], max(float(np.abs(optimal).sum()), _TINY)
    reach = max(float(program.space.diagonal.max()), _TINY)
    moved = np.abs(program.space.scores(task.counted.signs * change).values).max() / reach
    if not in_box:
        return float(moved / mass)
    outside = np.maximum(-alpha, alpha - task.on_every_row(task.alpha_scale * program.upper)).max()
    gained = abs(program.linear_term @ change) / max(program.linear_term.max(), _TINY)
    return float(max(outside, moved, gained, abs(program.signs @ change)) / mass)


def _like(value: object, model: Vector | float) -> Vector:
    """`value` as floats, or NaN if it is missing or has the wrong shape."""
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    return array if array.shape == np.shape(model) else np.full(np.shape(model), np.nan)


def _distance(value: object, wanted: Vector) -> float:
    found = _like(value, wanted)
    return float(np.abs(np.where(found == wanted, 0, found - wanted)).max())


def _outside(value: object, interval: tuple[float, float]) -> float:
    number = float(_like(value, 0.0))
    return max(interval[0] - number, number - interval[1], 0.0) if not math.isnan(number) else math.inf
