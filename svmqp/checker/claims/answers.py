"""A declaration's raw answer, as accurate as its solver can make it, and never refined by us."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.checker.claims.claim import Decided
from svmqp.data.examples import built_in_samples
from svmqp.formulations.building import ProblemData, declare
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels import Linear
from svmqp.kernels.space import space_of
from svmqp.optimality.task import Family
from svmqp.solving.raw import Raw, solve_declaration
from svmqp.solving.solvers import can_take, options

# A solver's residuals give a first-order estimate of its error, not a bound.
SAFETY = 4.0
# Each quantity as a power of the unit of length. Offsets and slacks are scores.
_POWERS = {
    "classifier": {"value": -2, "alpha": -2, "w": -1, "score": 0},
    "max_margin": {"value": 1, "w": 0, "score": 1},
    "detector": {"value": 2, "alpha": 0, "w": 1, "c": 1, "score": 2},
}
_CHEAP_ENTRIES = 12_000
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


def raw_answer(name: str, givens: ProblemData, solver: str) -> Solved:
    """The most accurate of a few tries at different scalings. Accuracy alone chooses, never agreement."""
    formulation = FORMULATIONS[name]
    solver = solver if can_take(solver, formulation) else "clarabel"
    # Cones stall sooner than quadratic programs, and a matrix makes each try slow.
    enough = 1e-8 if formulation.quadratic_constraints else 1e-9 if "K" in formulation.arguments else 1e-10
    if formulation.entries(givens.space) <= _CHEAP_ENTRIES:
        enough /= 100
    best = _solve_scaled(name, givens, solver, 1e-12)
    for accuracy, stretch, reweight in (
        (1e-12, 1, False),
        (1e-13, None, True),
        (1e-10, 2, False),
        (1e-9, None, False),
    ):
        if best.error <= enough * abs(best.value) or best.error <= 1e-15:
            break
        # Solvers mix absolute and relative tests, so they do best when the answer is of ordinary size.
        size = abs(best.value) if best.has_point and abs(best.value) > 1e-9 else 1.0
        unit = 1.0 if stretch is None else stretch * _balancing_unit(name, givens, best, size)
        other = _solve_scaled(name, givens, solver, accuracy, unit, 16 / size if reweight else 1.0)
        if not other.error < best.error / 2:
            enough *= 4  # probably at the limit that rounding sets
        best = other if other.error < best.error else best
    if not _is_settled(best):
        _refute_if_it_never_has_an_optimum(name, givens)
    if not best.has_point:
        raise Decided("inconclusive", f"{solver} found no answer to {name} ({best.status}); try standardize")
    return Solved(name, best)


def _balancing_unit(name: str, givens: ProblemData, raw: Raw, value: float) -> float:
    """The unit of length that would bring near 1 what is known: w, the value, or the prices."""
    if FORMULATIONS[name].family is not Family.CLASSIFIER:
        unit = math.sqrt(value)
    elif name == "max_margin":
        unit = math.sqrt(min(value, 1))
    elif not raw.has_point:
        unit = 1 / math.sqrt(givens.price.max()) if FORMULATIONS[name].has_slack else 1 / 256
    else:
        unit = 1 / max(float(np.linalg.norm(raw.variables.get("w", math.sqrt(value)))), 1e-3)
    return 2.0 ** round(math.log2(unit))


def _solve_scaled(
    name: str, givens: ProblemData, solver: str, accuracy: float, unit: float = 1.0, weight: float = 1.0
) -> Raw:
    """Solve with the points divided by `unit` and the objective times `weight`, then undo both."""
    classifier = FORMULATIONS[name].family is Family.CLASSIFIER
    price = givens.price * unit**2 if classifier else givens.price
    declaration = declare(name, replace(givens, unit=givens.unit * unit, price=price))
    if weight != 1:
        declaration = Declaration(weight * declaration.objective, declaration.constraints)
    raw = solve_declaration(declaration, solver, options(solver, accuracy))
    powers = _POWERS["max_margin" if name == "max_margin" else "classifier" if classifier else "detector"]
    # A constraint has the units of α in a dual, and of a score in a primal.
    constraint = unit ** powers["alpha" if "alpha" in raw.variables else "score"]
    value = unit ** powers["value"] / weight
    return replace(
        raw,
        value=raw.value * value,
        error=raw.error * value,
        variables={
            key: item * unit ** powers.get(key, powers["score"]) for key, item in raw.variables.items()
        },
        multipliers={
            key: item * value / constraint for key, item in raw.multipliers.items() if item is not None
        },
        infeasibility=raw.infeasibility * constraint,
        residual=raw.residual * max(1, value, constraint, value / constraint),
    )


def _is_settled(raw: Raw) -> bool:
    return raw.error <= 1e-4 * abs(raw.value) + 1e-10


def _refute_if_it_never_has_an_optimum(name: str, givens: ProblemData) -> None:
    """A failure on the user's data proves nothing, so ask two solvers on a sample that troubles none."""
    X, y = built_in_samples()["separable"]
    collapsed = FORMULATIONS[name].family is Family.SPHERE and givens.price.sum() < 1 - 1e-9
    price = np.full(len(y), (0.5 if collapsed else 4) / len(y))
    space = space_of(Linear(), X, centre=FORMULATIONS[name].family is not Family.ONE_CLASS)
    second = "osqp" if can_take("osqp", FORMULATIONS[name]) else "scs"
    for signs in (y, -y):
        control = declare(name, ProblemData(space, signs, price, np.ones(len(y))))
        answers = [
            solve_declaration(control, solver, options(solver, 1e-9)) for solver in ("clarabel", second)
        ]
        reasons = [raw.status for raw in answers if raw.status.startswith(_NO_OPTIMUM)]
        if reasons and not any(raw.status == "optimal" and _is_settled(raw) for raw in answers):
            raise Decided("refuted", f"{name} is {reasons[0]}, even on a small well-scaled sample")
