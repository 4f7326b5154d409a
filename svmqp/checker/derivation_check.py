"""Confirming a derivation: its source is run, and compared with the user's own function by a solver."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from svmqp.duality.derived import Derived
from svmqp.duality.evaluation import Array, Values
from svmqp.duality.reading.function import Params, Reading, sample
from svmqp.duality.slackness import free_points
from svmqp.errors import InputError, SvmqpError, keyword
from svmqp.formulations.parts import attribute_bounds
from svmqp.formulations.user import Trial, UserFunction, declare, settings
from svmqp.solving.raw import Raw, solve_declaration
from svmqp.solving.solvers import options

# Positive points, negative points and features: none is a size that is traced.
_SIZES = ((6, 6, 2), (5, 4, 3), (7, 8, 4))
_VALUES, _POINT = 1e-7, 1e-5  # relative; a point is less accurate than its value
_TOO_ROUGH = 1e-5  # a solver's error above this decides nothing
_ENOUGH = 3


@dataclass(frozen=True)
class Confirmation:
    samples: int
    largest_difference: float  # between the two optimal values, relative to their size


def confirm(
    reading: Reading, derived: Derived, dual: UserFunction, recover: UserFunction, grid: list[Params]
) -> Confirmation:
    """Raises unless the values agree and the rule gives an optimal point, wherever there is an optimum."""
    differences = []
    for trial in _trials(reading, grid):
        found = _difference(reading, derived, dual, recover, trial)
        differences += [] if found is None else [found]
        if len(differences) >= max(_ENOUGH, min(len(grid), 2 * _ENOUGH)):
            break
    if len(differences) < 2:
        given = f" with {', '.join(settings(dict(grid[0])))}" if grid[0] else ""
        raise InputError(
            f"{reading.user.label} is infeasible, unbounded or badly scaled on the samples that were "
            f"tried{given}, "
            "so its dual cannot be confirmed. Check its signs and constraints, or give other "
            f"{keyword('params')}."
        )
    return Confirmation(len(differences), max(differences))


def _trials(reading: Reading, grid: list[Params]) -> Iterator[Trial]:
    """Classes that overlap, then classes that are apart. C = 1 would hide a misplaced C, so values vary."""
    rng = np.random.default_rng(2)
    for at in range(max(12, len(grid))):
        params, size = grid[at % len(grid)], _SIZES[at % len(_SIZES)]
        moved = reading.scaled(params, (1, 0.83, 1, 0.83, 4.1, 0.21)[at // len(grid) % 6])
        trial = sample(reading.task, moved if reading.covers(moved) else params, size, rng)
        if trial.y is not None and reading.task == "classification" and at % 4:
            trial.X[:, 0] += (at % 4 != 2 or at > 4) * trial.y * (np.ptp(trial.X[:, 0]) / 2 + 0.2)
        yield trial


def _difference(
    reading: Reading, derived: Derived, dual: UserFunction, recover: UserFunction, trial: Trial
) -> float | None:
    """None if the sample decides nothing."""
    try:
        declared = declare(reading.user, trial)
    except InputError:
        return None  # a parameter was moved out of its range
    try:
        first, second = (
            solve_declaration(d, "clarabel", options("clarabel", 1e-10))
            for d in (declared, declare(dual, trial))
        )
    except InputError as error:
        raise _failure(trial, str(error)) from error
    scale = max([1e-3, *(abs(raw.value) for raw in (first, second) if raw.has_point)])
    exact = [raw for raw in (first, second) if raw.has_point and raw.error <= _TOO_ROUGH * scale]
    if len(exact) == 1 and scale < 1e4 and {first.status, second.status} & {"infeasible", "unbounded"}:
        raise _failure(trial, f"the primal is {first.status} and the dual is {second.status}")
    if len(exact) < 2:
        return None
    difference, error = abs(first.value - second.value), first.error + second.error
    if difference > _VALUES * scale + 10 * error:
        raise _failure(trial, f"the primal's value is {first.value:.9g} and the dual's is {second.value:.9g}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            point = recover(trial, **second.variables)
        except InputError as failed:
            raise _failure(trial, str(failed)) from failed
    limit = _POINT + 10 * math.sqrt(error / scale)
    _require_optimal(
        declared.problem,
        point,
        first,
        second,
        _values(reading, derived, trial, second, point),
        limit,
        trial,
        derived,
    )
    return difference / scale


def _values(reading: Reading, derived: Derived, trial: Trial, answer: Raw, point: dict[str, Array]) -> Values:
    values = Values(trial.X, trial.y, trial.params)
    values.known |= {symbol: answer.variables[symbol.name] for symbol in derived.dual.multipliers}
    for unknown in (item for item in reading.unknowns if item.symbol.axes != "i"):
        values.known[unknown.symbol] = np.reshape(point[unknown.name], [-1] * len(unknown.symbol.axes))
    return values


def _require_optimal(
    problem: cp.Problem,
    point: dict[str, Array],
    first: Raw,
    second: Raw,
    values: Values,
    limit: float,
    trial: Trial,
    derived: Derived,
) -> None:
    size = max([1.0, *(float(np.abs(value).max()) for value in point.values())]) * (1 + np.abs(trial.X).max())
    excess = [0.0]
    for variable in problem.variables():
        variable.save_value(value := np.reshape(point[variable.name()], variable.shape))
        lower, upper = attribute_bounds(variable)
        excess += [np.max(lower - value), np.max(value - upper)]
    excess += [np.max(constraint.violation()) for constraint in problem.constraints]
    if not np.max(excess) <= limit * size:
        raise _failure(trial, f"the recovered point breaks a constraint by {np.max(excess):.3g}")
    # An error in a constraint costs its multiplier, and the largest multiplier sets the scale.
    multipliers = [*second.variables.values(), *map(values, derived.dual.eliminated.values())]
    cost = max(abs(first.value), 1e-3) + max(float(np.abs(value).max()) for value in multipliers)
    if not abs(problem.objective.value - first.value) <= limit * cost * size:
        raise _failure(
            trial, f"the recovered point has the value {problem.objective.value:.9g}, not {first.value:.9g}"
        )
    for free in free_points(derived):  # the formula that the steps print for b
        alpha = values.known[free.multiplier]
        room = [
            np.abs(alpha),
            *(abs(alpha - values(end, "i")) for end in (free.low, free.high) if end is not None),
        ]
        inside = np.min(room, axis=0) > 0.05 * max(np.abs(alpha).max(), 1e-3)
        if not np.abs(values(free.equation, "i")[inside]).max(initial=0) <= 20 * limit * size:
            raise _failure(trial, "a point between its bounds does not meet its equation")


def _failure(trial: Trial, finding: str) -> SvmqpError:
    return SvmqpError(f"The derivation failed its own check, so it is not shown. On {trial}, {finding}.")
