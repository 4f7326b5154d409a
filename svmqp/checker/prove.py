"""prove: the optimum of a solved problem in exact fractions, or between rigorous bounds."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from flint import fmpq

from svmqp.data.arrays import as_positive
from svmqp.errors import InputError
from svmqp.optimality.certificate import Certified
from svmqp.optimality.exact.agreement import Truth, errors
from svmqp.optimality.exact.budget import Budget, Unproved
from svmqp.optimality.exact.optimum import Optimum, enclosure
from svmqp.optimality.exact.problem import read_exactly
from svmqp.optimality.exact.proof import Proof
from svmqp.optimality.exact.rationals import as_fractions, rational
from svmqp.optimality.exact.search import search
from svmqp.optimality.exact.textbook import Fields, Textbook
from svmqp.optimality.task import Task, TextbookShape
from svmqp.solving.solution import Solution, solution_of

VALUE_LIMIT = 1e-6
VARIABLE_LIMIT = 1e-3  # a variable is only as good as the root of the value's error
_ROUNDING = 1e-13
_TIE = fmpq(1, 10**11)


def prove(solution: Solution, *, time_limit: float = 60.0) -> Proof:
    """Find the exact optimum of the problem that `solution` answers, and check the solution against it.

    Linear, polynomial and precomputed kernels give fractions; the Gaussian kernel gives `lower` and `upper`.
    Fractions, Decimals and text such as "1/3" are exact. A float is read as its shortest decimal, so 0.01 is
    1/100.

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
    if solution.task is not None and solution.point is None:
        reason = "Its dual does not have the engine's shape, and there is no exact method for any other."
        return Proof(formulation=solution.formulation, proved=False, reason=reason)
    task, point = solution.training("prove")
    try:
        reading, certified = _read(task, point, solution.solver, budget)
        problem, (beta, offsets) = reading.problem, reading.start(point)
        if problem.gram.error:
            bounds = enclosure(
                problem.dual, problem.gram, beta, rational(point.scale), offsets, reading.allows
            )
            optimum, found = None, reading.value_fields(*bounds)
            truth = _vouched_for(certified) | _floats(found)
        else:
            optimum = Optimum(problem.dual, problem.gram, search(problem.dual, problem.gram, beta, budget))
            found, truth = _in_fractions(reading, optimum, certified)
    except Unproved as failure:
        return Proof(formulation=task.formulation, proved=False, reason=str(failure))
    exact: dict[str, Any] = {name: as_fractions(value) for name, value in found.items() if name != "ranges"}
    working = reading.working(optimum)
    proof = Proof(formulation=task.formulation, proved=False, notes=problem.notes, working=working, **exact)
    return _judged(proof, task, solution, certified, truth)


def _read(task: Task, point: Certified, solver: str, budget: Budget) -> tuple[Textbook, Solution]:
    """The problem in fractions, and the solution as it was when it was certified."""
    if isinstance(task.shape, TextbookShape):
        return Textbook(read_exactly(task, budget)), solution_of(task, point, solver)
    from svmqp.checker.prove_primal import read_primal  # this loads CVXPY

    return read_primal(task, point, solver, budget)


def _vouched_for(certified: Solution) -> Truth:
    """Where there are only bounds, they are the values of the certified point, so that is the truth."""
    truth = vars(certified) | {"margin_squared": certified.margin and certified.margin**2}
    if (variables := certified.primal_variables) is not None:
        truth["ranges"] = {name: (value, value) for name, value in variables.items() if not np.ndim(value)}
    return truth


def _in_fractions(reading: Textbook, optimum: Optimum, certified: Solution) -> tuple[Fields, Truth]:
    """The proof's fields, and the floats that a right solution has."""
    found = reading.fields(optimum)
    truth = _floats(found)
    if not _worst(errors(reading.problem.task, certified, truth)) <= VARIABLE_LIMIT:
        # With ν = 0.3333333333333333 the exact offset is one point, where floats rightly see an interval.
        truth = _floats(reading.fields(optimum, _TIE))
    if not reading.exact_intervals(optimum):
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
    found, expected = errors(task, solution, truth), errors(task, certified, truth)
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
