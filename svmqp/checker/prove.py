"""prove: the optimum of a solved problem in exact fractions, or between rigorous bounds."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from flint import fmpq

from svmqp.data.arrays import as_positive
from svmqp.errors import InputError
from svmqp.formulations.keywords import price_parameters
from svmqp.kernels import FunctionKernel, Gaussian
from svmqp.optimality.exact.agreement import errors
from svmqp.optimality.exact.budget import Budget, Unproved
from svmqp.optimality.exact.dual import dual_of
from svmqp.optimality.exact.enclosure import enclosure
from svmqp.optimality.exact.gram import Table, gram_of
from svmqp.optimality.exact.optimum import Optimum
from svmqp.optimality.exact.proof import Proof
from svmqp.optimality.exact.rationals import as_fractions, decimal, decimals, short_text
from svmqp.optimality.exact.search import search
from svmqp.optimality.task import Family, Task
from svmqp.solving.solution import Solution, solution_of

VALUE_LIMIT = 1e-6
VARIABLE_LIMIT = 1e-3  # a variable is only as good as the root of the value's error
_ROUNDING = 1e-13
_TIE = fmpq(1, 10**11)


def prove(solution: Solution, *, time_limit: float = 60.0) -> Proof:
    """Find the exact optimum of the problem that `solution` answers, and check the solution against it.

    Linear, polynomial and precomputed kernels give fractions; the Gaussian kernel gives `.lower` and
    `.upper`. Each float is read as its shortest decimal, so 0.01 is 1/100. If there is no proof within
    `time_limit` seconds, or the solution is wrong, `.proved` is False and `.reason` says why.
    """
    if not isinstance(solution, Solution):
        raise InputError(
            f"prove takes what svmqp.solve returns, not a {type(solution).__name__}. "
            "For somebody else's model, use svmqp.audit."
        )
    budget = Budget(as_positive(time_limit, "time_limit"))
    task, point = solution.training("prove")
    certified = solution_of(task, point, solution.solver)
    try:
        prices, notes = _read_exactly(task)
        found, truth = _optimum(certified, prices, budget)
    except Unproved as failure:
        return Proof(formulation=task.formulation, proved=False, reason=str(failure))
    exact = {name: as_fractions(value) for name, value in found.items()}
    proof = Proof(formulation=task.formulation, proved=False, notes=notes, **exact)
    return _judged(proof, task, solution, certified, truth)


def _optimum(
    certified: Solution, prices: list[fmpq] | None, budget: Budget
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The proof's fields, and the floats that a right solution has."""
    task, point = certified.training("prove")
    kernel = task.sample.kernel
    if isinstance(kernel, FunctionKernel):
        raise Unproved("A kernel given as a function has no exact values: use one of svmqp's kernels.")
    table = Table(task.sample.subset(task.rows).X, budget)
    if isinstance(kernel, Gaussian):
        dual = dual_of(task, prices, [fmpq(1)] * len(task.rows))
        found = enclosure(task, dual, table, kernel.gamma, point, budget)
        # The bounds are the values of the certified point, so that is what they vouch for.
        margin_squared = certified.margin and certified.margin**2
        return found, vars(certified) | {"margin_squared": margin_squared} | _floats(found)
    gram = gram_of(kernel, table, budget)
    dual = dual_of(task, prices, gram.diagonal())
    beta = search(dual, gram, dual.feasible_near(certified.alpha[task.rows]), budget)
    optimum = Optimum(task, dual, gram, beta)
    found = optimum.fields()
    truth = _floats(found)
    if not _worst(errors(task, certified, truth)) <= VARIABLE_LIMIT:
        # With ν = 0.3333333333333333 the exact offset is one point, where floats rightly see an interval.
        truth = _floats(optimum.fields(_TIE))
    return found, truth


def _worst(found: dict[str, float]) -> float:
    return float(np.max(list(found.values())))


def _floats(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: np.array(value, float)[()] for name, value in fields.items() if value is not None}


def _judged(
    proof: Proof, task: Task, solution: Solution, certified: Solution, truth: dict[str, Any]
) -> Proof:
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


def _read_exactly(task: Task) -> tuple[list[fmpq] | None, tuple[str, ...]]:
    """The price of each row that counts, and the notes that say which problem is proved."""
    notes = ["Each float is read as its shortest decimal, so 0.01 is 1/100."]
    if isinstance(task.sample.kernel, Gaussian):
        notes.append(f"The kernel has γ = {task.sample.kernel.gamma!r}.")
    if task.sample.standardization is not None:
        notes.append(
            "The proof is about the standardised table, as rounded to floats. "
            "Coordinates are converted back with its means and deviations."
        )
    if np.isinf(task.price).all():
        return None, tuple(notes)
    weights = decimals(task.sample.weights[task.rows])
    unit = _unit_price(task, sum(weights, fmpq(0)))
    prices = [unit * weight for weight in weights]
    notes.append(f"A row of weight 1 pays {short_text(as_fractions(unit))} for a unit of slack.")
    if task.membership is not None:
        prices = [u * share for u, share in zip(prices, decimals(task.membership[task.rows]), strict=True)]
        notes.append("The memberships are the floats in solution.membership, even if they were computed.")
    return prices, tuple(notes)


def _unit_price(task: Task, total_weight: fmpq) -> fmpq:
    """From C or ν, since the task's own price has been rounded: C/3 is no decimal."""
    parameters = task.parameters
    if task.family is Family.ONE_CLASS:
        return 1 / (decimal(parameters["nu"]) * total_weight)
    reduction = parameters["reduction"]
    if (
        parameters["C"]
        == price_parameters(task.family, float(task.sample.weights.sum()), reduction=reduction)["C"]
    ):
        # A C that was left out has been rounded too. At a total weight of 1 it is not.
        default = decimal(price_parameters(task.family, 1.0)["price"])
        return default if task.family is Family.CLASSIFIER else default / total_weight
    return decimal(parameters["C"]) / (total_weight if reduction == "mean" else 1)
