"""A declaration's raw answer, as accurate as its solver can make it, and never refined by us."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.checker.claims.claim import Decided
from svmqp.files.samples import built_in_samples
from svmqp.formulations.building import Givens, declare
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality.task import Family
from svmqp.solving.raw import Raw, solve_declaration
from svmqp.solving.solvers import can_take, options
from svmqp.space import LinearSpace

# A solver's residuals give a first-order estimate of its error, not a bound.
SAFETY = 4.0
_GOOD_ENOUGH = 1e-10
_NO_OPTIMUM = ("infeasible", "unbounded", "refused")


@dataclass(frozen=True)
class Solved:
    """`solved["w"]` is a variable's value. Every accuracy here is that of the problem as it was declared."""

    name: str
    raw: Raw

    @property
    def value(self) -> float:
        return self.raw.value

    @property
    def error(self) -> float:
        return SAFETY * self.raw.error

    @property
    def infeasibility(self) -> float:
        return SAFETY * self.raw.infeasibility

    @property
    def residual(self) -> float:
        return SAFETY * self.raw.residual

    @property
    def distance(self) -> float:
        """How far w or c can be from the optimum: the value grows as ½‖w − w*‖², or as ‖c − c*‖²."""
        squared_radius = FORMULATIONS[self.name].family is Family.SPHERE and self.name != "elzinga_hearn"
        return math.sqrt(self.error if squared_radius else 2 * self.error)

    def __getitem__(self, variable: str) -> Any:
        if variable not in self.raw.variables:
            raise Decided("refuted", f"{self.name} has no variable {variable}")
        return self.raw.variables[variable]

    def multiplier(self, constraint: str) -> Any:
        if self.raw.multipliers.get(constraint) is None:
            raise Decided("refuted", f"{self.name} has no constraint {constraint!r}")
        return self.raw.multipliers[constraint]


def raw_answer(name: str, givens: Givens, solver: str) -> Solved:
    """The most accurate of up to three tries. Accuracy alone chooses, never agreement."""
    solver = solver if can_take(solver, FORMULATIONS[name]) else "clarabel"
    declaration = declare(name, givens)
    best = solve_declaration(declaration, solver, options(solver, 1e-12))
    for accuracy in (1e-13, 1e-9):
        if best.error <= _GOOD_ENOUGH * abs(best.value) or best.error <= 1e-15:
            break
        # Solvers mix absolute and relative tests, so they do best when the value is of ordinary size.
        weight = 16 / abs(best.value) if best.has_point and abs(best.value) > 1e-9 else 1.0
        other = _solve_weighted(declaration, weight, solver, accuracy)
        best = other if other.error < best.error else best
    if not best.has_point:
        raise _explain_failure(name, givens, best)
    return Solved(name, best)


def _solve_weighted(declaration: Declaration, weight: float, solver: str, accuracy: float) -> Raw:
    weighted = Declaration(weight * declaration.objective, declaration.constraints)
    raw = solve_declaration(weighted, solver, options(solver, accuracy))
    multipliers = {name: value / weight for name, value in raw.multipliers.items() if value is not None}
    return replace(
        raw,
        value=raw.value / weight,
        error=raw.error / weight,
        residual=raw.residual / min(weight, 1),
        multipliers=multipliers,
    )


def _explain_failure(name: str, givens: Givens, raw: Raw) -> Decided:
    """A status on the user's data proves nothing, so ask again on a sample that troubles no solver."""
    X, y = built_in_samples()["separable"]
    collapsed = FORMULATIONS[name].family is Family.SPHERE and givens.price.sum() < 1 - 1e-9
    price = np.full(len(y), (0.5 if collapsed else 4) / len(y))
    control = declare(name, Givens(LinearSpace(X), y, price, np.ones(len(y))))
    statuses = [
        solve_declaration(control, solver, options(solver, 1e-8)).status for solver in ("clarabel", "scs")
    ]
    if all(status.startswith(_NO_OPTIMUM) for status in statuses):
        return Decided("refuted", f"{name} is {statuses[0]}, even on a small well-scaled sample")
    return Decided("inconclusive", f"{raw.solver} found no answer to {name} ({raw.status}); try standardize")
