"""Confirming a derivation: its source is run, and compared with the user's own function by a solver."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from svmqp.checker.primal_and_dual import Side, difference, scale_of
from svmqp.duality.algebra import ZERO
from svmqp.duality.derived import Derived
from svmqp.duality.evaluation import Array, Values
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.reading.samples import Params, sample
from svmqp.duality.slackness import free_points
from svmqp.errors import InputError, SvmqpError, filtering_warnings, keyword
from svmqp.formulations.cvxpy_adapter import violations
from svmqp.formulations.user import Trial, UserFunction, declare, settings

# Positive points, negative points and features: none is a size that is traced.
_SIZES = ((6, 6, 2), (5, 4, 3), (7, 8, 4))
# Of the data. The solver is reliable on the first, and the formulas need no solver.
_SOLVED_SCALES, _COMPARED_SCALES = (1, 1, 16, 1 / 16, 1), (1e-6, 1e6)
_LARGE, _LARGE_FOR_A_LOOP = (1300, 1200, 2), (110, 100, 2)
_VALUES, _POINT = 1e-7, 1e-5  # relative; a point is less accurate than its value
_TOO_ROUGH = 1e-5  # a solver's error above this decides nothing
_LEAST_SCALE = 1e-3  # for an optimum of 0
_ENOUGH, _MOST = 4, 6


def confirm(
    reading: TracedFunction, derived: Derived, dual: UserFunction, recover: UserFunction, grid: list[Params]
) -> list[float]:
    """The relative difference of the two values on each sample that has an optimum. Any failure raises."""
    _require_general(reading, grid[0])
    checks = (_Check(reading, derived, dual, recover, trial).run() for trial in _trials(reading, grid))
    enough = max(_ENOUGH, min(len(grid), _MOST))
    differences = list(islice((found for found in checks if found is not None), enough))
    if len(differences) < 2:
        given = f" with {', '.join(settings(dict(grid[0])))}" if grid[0] else ""
        raise InputError(
            f"{reading.user.label} is infeasible, unbounded or badly scaled on the samples that were "
            f"tried{given}, so its dual cannot be confirmed. Check its signs and constraints, or give other "
            f"{keyword('params')}."
        )
    return differences


def _require_general(reading: TracedFunction, params: Params) -> None:
    """The primal's formula must also hold for tiny, huge and many data, wherever its guards do."""
    rng = np.random.default_rng(3)
    trials = [_scaled(sample(reading.task, params, _SIZES[0], rng), scale) for scale in _COMPARED_SCALES]
    trials.append(sample(reading.task, params, _LARGE_FOR_A_LOOP if reading.looped else _LARGE, rng))
    for trial in trials:
        try:
            with np.errstate(all="raise", under="ignore"):
                differs = _is_covered(reading, trial) and not reading.agrees_on(trial, rng)
        except (InputError, FloatingPointError):
            continue  # these data are outside the function's domain
        if differs:
            raise OutsideClassError(
                f"{reading.user.label} cannot be read as one formula for all data: on {trial}, with "
                f"entries up to {np.abs(trial.X).max():.0e}, it builds another problem."
            )


def _is_covered(reading: TracedFunction, trial: Trial) -> bool:
    return reading.passes_guards(Values(trial.X, trial.y, trial.params))


def _scaled(trial: Trial, scale: float) -> Trial:
    y = scale * trial.y if trial.task == "regression" and trial.y is not None else trial.y
    return replace(trial, X=scale * trial.X, y=y)


def _trials(reading: TracedFunction, grid: list[Params]) -> Iterator[Trial]:
    """Classes that overlap and that are apart, in turn. C = 1 would hide a misplaced C, so values vary."""
    rng = np.random.default_rng(2)
    for at in range(max(12, len(grid))):
        params, size = grid[at % len(grid)], _SIZES[at % len(_SIZES)]
        moved = reading.scaled(params, (1, 0.83, 1, 0.83, 4.1, 0.21)[at // len(grid) % 6])
        trial = sample(reading.task, moved if reading.covers(moved) else params, size, rng)
        if trial.y is not None and reading.task == "classification" and at % 2:
            trial.X[:, 0] += trial.y * (np.ptp(trial.X[:, 0]) / 2 + 0.2)
        if trial.y is not None and reading.task == "regression" and at % 2:
            trial.y[:] -= np.median(trial.y) + 0.1  # targets of both signs
        if _is_covered(reading, trial := _scaled(trial, _SOLVED_SCALES[at % len(_SOLVED_SCALES)])):
            yield trial


@dataclass(frozen=True)
class _Check:
    """One solver's doubt is enough to withhold a derivation, where it takes two to refute a user's dual."""

    reading: TracedFunction
    derived: Derived
    dual: UserFunction
    recover: UserFunction
    trial: Trial

    def run(self) -> float | None:
        """The relative difference of the values, or None if the sample decides nothing."""
        try:
            with np.errstate(all="ignore"):
                primal = Side(declare(self.reading.user, self.trial))
        except InputError:
            return None  # a parameter or a target was moved out of its range
        try:
            with np.errstate(all="ignore"):
                return self._compare(primal, Side(declare(self.dual, self.trial)))
        except InputError as error:
            raise self._failure(str(error)) from error

    def _compare(self, primal: Side, dual: Side) -> float | None:
        found, p, d = difference(primal, dual, "clarabel", _VALUES), primal.best, dual.best
        scale = max(_LEAST_SCALE, scale_of(p.value, d.value))
        accurate = sum(raw.has_point and raw.error <= _TOO_ROUGH * scale for raw in (p, d))
        if accurate == 1 and scale < 1e4 and {p.status, d.status} & {"infeasible", "unbounded"}:
            raise self._failure(f"the primal is {p.status} and the dual is {d.status}")
        if accurate == 2 and found.differ:
            raise self._failure(f"the primal's value is {p.value:.9g} and the dual's is {d.value:.9g}")
        if accurate < 2 or not found.agree:
            return None
        self._require_recovery(primal, dual, scale)
        return abs(p.value - d.value) / scale

    def _require_recovery(self, primal: Side, dual: Side, scale: float) -> None:
        """The derived rule gives every variable, so its point goes straight into the primal."""
        answer, optimum, error = dual.best.variables, primal.best.value, primal.best.error + dual.best.error
        with filtering_warnings("ignore", "Solution may be inaccurate"):  # the point is checked below
            point = self.recover(self.trial, **answer)
        largest = max([1.0, *(np.abs(value).max() for value in point.values())])
        limit = (_POINT + 10 * math.sqrt(error / scale)) * largest * (1 + np.abs(self.trial.X).max())
        if missing := primal.declaration.variables.keys() - point.keys():
            raise self._failure(f"the recovered point has no {min(missing)}")
        if not (excess := np.max([0.0, *violations(primal.declaration, point).values()])) <= limit:
            raise self._failure(f"the recovered point breaks a constraint by {excess:.3g}")
        values = Values(self.trial.X, self.trial.y, self.trial.params)
        values.known |= {symbol: answer[symbol.name] for symbol in self.derived.dual.multipliers}
        # An error in a constraint costs as much as its multiplier.
        multipliers = [*answer.values(), *map(values, self.derived.dual.eliminated.values())]
        cost = scale + max(np.abs(value).max() for value in multipliers)
        if not abs((found := primal.declaration.objective.value) - optimum) <= limit * cost:
            raise self._failure(f"the recovered point has the value {found:.9g}, not {optimum:.9g}")
        self._require_printed_rule(values, point, 20 * limit)

    def _require_printed_rule(self, values: Values, point: dict[str, Array], limit: float) -> None:
        """The steps give b from one point whose multiplier is between its bounds."""
        for unknown in (item for item in self.reading.unknowns if item.symbol.axes != "i"):
            values.known[unknown.symbol] = np.reshape(point[unknown.name], [-1] * len(unknown.symbol.axes))
        for free in free_points(self.derived):
            alpha = values.known[free.multiplier]
            ends = [ZERO, *(end for end in (free.low, free.high) if end is not None)]
            room = np.min([abs(alpha - values(end, "i")) for end in ends], axis=0)
            inside = room > 0.05 * max(np.abs(alpha).max(), _LEAST_SCALE)
            if not np.abs(values(free.equation, "i")[inside]).max(initial=0) <= limit:
                raise self._failure("a point between its bounds does not meet its equation")

    def _failure(self, finding: str) -> SvmqpError:
        return SvmqpError(
            f"The derivation failed its own check, so it is not shown. On {self.trial}, {finding}."
        )
