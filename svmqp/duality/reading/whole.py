"""A whole CVXPY problem: its variables, its objective and its constraints."""

import keyword
import re
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from svmqp.duality.algebra import ZERO, Poly, total
from svmqp.duality.functions import by_class, class_values, collect, sign_of
from svmqp.duality.problem import Constraint, Names, OutsideClassError, Problem
from svmqp.duality.reading.constants import Ledger
from svmqp.duality.reading.loops import families, numbered
from svmqp.duality.reading.tensors import Tensor, elementwise
from svmqp.duality.reading.tree import Reader
from svmqp.duality.symbols import LABEL, Symbol, summed_in
from svmqp.formulations.parts import attribute_bounds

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
    constraints = tuple(item for item in _over_all_points(families(found, ledger)) if item.poly)
    if any(item.poly.is_data for item in constraints):
        raise OutsideClassError("has a constraint with no variable in it")
    whole = Problem(isinstance(problem.objective, cp.Minimize), objective, constraints)
    return _with_named_data(whole, names), unknowns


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
            raise OutsideClassError(f"{subject} {error}", variable) from None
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
        raise OutsideClassError(f"has the variable {symbol.name} for one class only", variable)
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


def _over_all_points(constraints: list[tuple[Constraint, str]]) -> list[Constraint]:
    """A constraint on each class becomes one on all points: f ≥ 1 and f ≤ −1 become y f ≥ 1."""
    results, waiting = [], list(constraints)
    while waiting:
        constraint, axis = waiting.pop(0)
        if axis in ("i+", "i-"):
            others = (c for c in waiting if c[1] == f"i{'+-'[axis == 'i+']}")
            partner = next((c for c in others if c[0].equality == constraint.equality), None)
            pair = constraint.poly, waiting.pop(waiting.index(partner))[0].poly if partner else ZERO
            poly = by_class(*(pair if axis == "i+" else pair[::-1]))
            right = -poly.select(lambda term: LABEL in term.symbols and not term.is_data)
            constraint = Constraint(poly + right, right, constraint.equality)
        results.append(constraint)
    return results


def _with_named_data(problem: Problem, names: Names) -> Problem:
    """Short names for what the function computed by other means, and for penalties that differ by class."""
    computed = [symbol for symbol in problem.having("data") if not symbol.name]
    problem = problem.substitute({s: Poly.of(replace(s, name=names.fresh("p", "q", "h"))) for s in computed})
    penalties: dict[Poly, Symbol] = {}
    own = problem.objective.select(lambda term: not term.is_data and summed_in(*term.terms) == ["I0"])
    opened = total(Poly.term((f.renamed({"I0": "i0"}) for f in m), value) for m, value in own.terms.items())
    terms = []
    for unknowns, penalty in collect(opened, lambda factor: factor.symbol.is_data).items():
        values = class_values(penalty)
        if len(penalty.terms) > 1 and LABEL in penalty.symbols and any(f.indices for f in unknowns):
            if penalty not in penalties:
                sign = int(values is not None and all(sign_of(value) > 0 for value in values))
                penalties[penalty] = Symbol(names.fresh("u", "u_star"), axes="i", sign=sign, args=(penalty,))
            penalty = Poly.of(penalties[penalty])
        terms.append((penalty * Poly.term(unknowns)).sum("i0"))
    return replace(problem, objective=problem.objective - own + total(terms)) if penalties else problem
