"""A declaration's raw answer, as accurate as its solver can make it, and never refined by us."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from svmqp.checker.comparison import Decided
from svmqp.data.arrays import Vector
from svmqp.formulations.table import FORMULATIONS, ProblemData
from svmqp.solving.cvxpy_solvers import SAFETY, OnData, Raw, most_accurate, tries
from svmqp.solving.solvers import can_take, options

_CHEAP_ENTRIES = 12_000
_PER_POINT = ("alpha", "xi", "margin", "inside", "slack")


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
        return math.sqrt(2 * self.error / FORMULATIONS[self.name].value_scale)

    def __getitem__(self, variable: str) -> Vector:
        if variable not in self.raw.variables:
            raise Decided("refuted", f"{self.name} has no variable {variable}")
        return self.raw.variables[variable]

    def number(self, variable: str) -> float:
        return float(self[variable])

    def multiplier(self, constraint: str) -> Vector:
        if constraint not in self.raw.multipliers:
            raise Decided("refuted", f"{self.name} has no constraint {constraint!r}")
        return self.raw.multipliers[constraint]


def raw_answer(name: str, arrays: ProblemData, solver: str, *, quick: bool) -> Solved:
    """The most accurate of a few tries at different scalings."""
    formulation = FORMULATIONS[name]
    solver = solver if can_take(solver, formulation) else "clarabel"
    # Cones stall sooner than quadratic programs, and a matrix makes each try slow.
    enough = 1e-8 if formulation.quadratic_constraints else 1e-9 if "K" in formulation.arguments else 1e-10
    if formulation.entries(arrays.space) <= _CHEAP_ENTRIES:
        enough /= 100
    problem = OnData(formulation, arrays)
    best = most_accurate(tries(problem, solver, partial(options, solver), 1e-12), 1e-8 if quick else enough)
    if not best.error <= 1e-4 * abs(best.value) + 1e-10:
        # Asked for every digit, a solver may run off along a ray without saying that there is one.
        last = best if best.has_no_optimum else problem.solve("clarabel", options("clarabel", 1e-9), 1.0, 1.0)
        if last.has_no_optimum:
            raise Decided("refuted", f"{last.solver} reports that {name} is {last.status}")
    if not best.has_point:
        raise Decided("inconclusive", f"{solver} found no answer to {name} ({best.status})")
    for part, values in (best.variables | best.multipliers).items():
        if part in _PER_POINT and np.size(values) != len(arrays.y):
            raise Decided("refuted", f"{name} has {part} for {np.size(values)} of {len(arrays.y)} points")
    return Solved(name, best)
