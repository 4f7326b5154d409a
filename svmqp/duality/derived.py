"""The steps of a derivation, run in order."""

from dataclasses import dataclass

from svmqp.duality.dual import Dual
from svmqp.duality.elimination import Move, simplified
from svmqp.duality.functions import class_values, spelled_out
from svmqp.duality.lagrangian import Lagrangian, lagrangian_of
from svmqp.duality.problem import Names, OutsideClassError, Problem
from svmqp.duality.slacks import Rewrite, standard_form


@dataclass(frozen=True, eq=False)
class Derived:
    primal: Problem
    rewrites: list[Rewrite]
    lagrangian: Lagrangian
    moves: list[Move]
    dual: Dual

    @property
    def problem(self) -> Problem:
        """The dual."""
        return self.dual.problem(self.primal.minimises)


def derive_dual(primal: Problem, taken: frozenset[str]) -> Derived:
    names = Names(set(taken))
    standard, rewrites = standard_form(primal, names)
    lagrangian = lagrangian_of(standard, names)
    for item in lagrangian.stationary:
        if not all(class_values(spelled_out(item.curvature)) or ()):
            raise OutsideClassError(
                f"squares {item.variable.name} on one class only. Leave out the slack variable, and write "
                "each class's loss with pos"
            )
    dual, moves = simplified(Dual.of(lagrangian), names)
    if not dual.multipliers:
        raise OutsideClassError("has no constraint and no term that ties its variables together")
    for item in dual.squares:
        if item.curvature.free and not item.curvature.is_data:
            raise OutsideClassError(f"has a constraint for each point on the square of {item.variable.name}")
    return Derived(primal, rewrites, lagrangian, moves, dual)
