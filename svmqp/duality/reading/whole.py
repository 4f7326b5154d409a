"""A whole CVXPY problem: its variables, its objective and its constraints."""

import keyword
import re
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from svmqp.duality.algebra import ZERO, Poly
from svmqp.duality.problem import Constraint, Names, OutsideClassError, Problem
from svmqp.duality.reading.classes import over_all_points, with_penalties
from svmqp.duality.reading.constants import Ledger
from svmqp.duality.reading.loops import families, numbered
from svmqp.duality.reading.tensors import Tensor, elementwise
from svmqp.duality.reading.tree import Reader
from svmqp.duality.symbols import Symbol
from svmqp.formulations.cvxpy_adapter import attribute_bounds

_READ_ATTRIBUTES = ("nonneg", "nonpos", "pos", "neg", "bounds")


@dataclass(frozen=True)
class Unknown:
    """One of the user's variables. Two that each cover one class share a symbol."""

    name: str
    symbol: Symbol
    axes: tuple[str, ...]

    def entries(self, value: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        """Its own entries, in its own shape, from those of its symbol."""
        if y is not None and ("i+" in self.axes or "i-" in self.axes):
            value = value[y > 0 if "i+" in self.axes else y < 0]
        return np.reshape(value, [1 if axis == "1" else -1 for axis in self.axes])


def read_problem(problem: cp.Problem, ledger: Ledger, names: Names) -> tuple[Problem, list[Unknown]]:
    variables = problem.variables()
    unknowns = _unknowns(variables, ledger, names)
    tensors = [
        Tensor(Poly.of(unknown.symbol), tuple(a for a in unknown.axes if a != "1")).reshaped(unknown.axes)
        for unknown in unknowns
    ]
    read = Reader(ledger, dict(zip(map(id, variables), tensors, strict=True)))
    objective = read(problem.objective.expr).poly
    if numbered(objective):
        raise OutsideClassError(
            "has an objective that singles out some points or features", problem.objective
        )
    found = [_constraint(constraint, read) for constraint in problem.constraints]
    for variable, tensor in zip(variables, tensors, strict=True):
        for is_upper, bound in enumerate(attribute_bounds(variable)):
            if np.isfinite(bound).any():
                sides = ledger.form(np.array(bound, dtype=float)), tensor
                found.append(_relation(*(sides[::-1] if is_upper else sides), False, variable))
    constraints = tuple(item for item in over_all_points(families(found, ledger)) if item.poly)
    if any(item.poly.is_data for item in constraints):
        raise OutsideClassError("has a constraint with no variable in it")
    whole = Problem(isinstance(problem.objective, cp.Minimize), objective, constraints)
    return with_penalties(_with_named_data(whole, names), names), unknowns


def _unknowns(variables: list[cp.Variable], ledger: Ledger, names: Names) -> list[Unknown]:
    unknowns: list[Unknown] = []
    unpaired: list[tuple[str, Symbol, cp.Variable]] = []
    for variable in variables:
        subject = f"has the variable {variable.name()}, which"
        if any(unknown.name == variable.name() for unknown in unknowns):
            raise OutsideClassError(f"has two variables named {variable.name()}", variable)
        if other := [a for a, value in variable.attributes.items() if value and a not in _READ_ATTRIBUTES]:
            raise OutsideClassError(f"{subject} is declared {other[0]}", variable)
        try:
            axes = ledger.axes(variable.shape)
        except OutsideClassError as error:
            raise OutsideClassError(
                f"{subject} {error}. A bias needs a variable of its own", variable
            ) from None
        long = [axis for axis in axes if axis != "1"]
        if len(long) > 1:
            raise OutsideClassError(f"{subject} is a matrix", variable)
        axis = "".join(long)
        if partner := next((item for item in unpaired if len(axis) == 2 and item[0] != axis), None):
            unpaired.remove(partner)
            symbol = partner[1]
        else:
            name = _identifier(variable.name())
            name = re.sub(r"_?(pos|neg|plus|minus)$", "", name) or name if len(axis) == 2 else name
            symbol = Symbol(names.fresh(name, f"{name}_"), "variable", axis[:1])
            unpaired += [(axis, symbol, variable)] * (len(axis) == 2)
        unknowns.append(Unknown(variable.name(), symbol, axes))
    for _, symbol, variable in unpaired:
        raise OutsideClassError(
            f"has the variable {symbol.name} for one class only. Give it an entry for every point", variable
        )
    return unknowns


def _identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name.replace("*", "_star").replace("'", "_prime")).strip("_")
    return name + "_" * keyword.iskeyword(name) if name.isidentifier() else f"x{name}"


def _constraint(constraint: cp.Constraint, read: Reader) -> tuple[Constraint, str]:
    kind = type(constraint).__name__
    if kind not in ("Inequality", "Equality", "NonNeg", "NonPos", "Zero"):
        raise OutsideClassError(
            f"has a constraint of the kind {kind}. Write it with <=, >= or ==", constraint
        )
    sides = [*map(read, constraint.args), Tensor(ZERO)][:2]
    left, right = sides[::-1] if kind == "NonNeg" else sides
    return _relation(left, right, kind in ("Equality", "Zero"), constraint)


def _relation(left: Tensor, right: Tensor, equality: bool, node: object) -> tuple[Constraint, str]:
    both = elementwise(Poly.__sub__, left, right)
    if len(both.long_axes) > 1:
        raise OutsideClassError(
            "has a constraint on a whole matrix. Is a column broadcast against a row?", node
        )
    sides = (Tensor(side.poly, both.axes).reshaped(both.long_axes).poly for side in (left, right))
    return Constraint(next(sides), next(sides), equality), "".join(both.long_axes)


def _with_named_data(problem: Problem, names: Names) -> Problem:
    """Short names for what the function computed by means that the algebra lacks."""
    computed = [symbol for symbol in problem.having("data") if not symbol.name]
    return problem.substitute({s: Poly.of(replace(s, name=names.fresh("p", "q", "h"))) for s in computed})
