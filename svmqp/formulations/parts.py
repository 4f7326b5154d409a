"""The parts of a CVXPY problem, by name."""

from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Dense
from svmqp.formulations.declaration import Declaration

Values: TypeAlias = Mapping[str, Dense | float]  # of the variables, by name


def named_constraints(problem: Declaration | cp.Problem) -> dict[str, cp.Constraint]:
    """By a declaration's names, else by CVXPY's labels, else by position from 0."""
    if isinstance(problem, Declaration):
        return dict(problem.constraints)
    names = [constraint.label or str(at) for at, constraint in enumerate(problem.constraints)]
    return dict(zip(distinct(names), problem.constraints, strict=True))


def distinct(names: list[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name}#{at}" for at, name in enumerate(names)]


def nodes(part: cp.Expression | cp.Constraint) -> Iterator[cp.Expression | cp.Constraint]:
    yield part
    for argument in part.args:
        yield from nodes(argument)


def atom_name(node: cp.Expression) -> str:
    """Its class's name, made the same in every version of CVXPY: 1.9's `huber` is 1.10's `HuberAtom`."""
    name = type(node).__name__.removesuffix("Approx")
    return name.removesuffix("Atom").lower() if name.endswith("Atom") else name


def attribute_bounds(variable: cp.Variable) -> tuple[Dense, Dense]:
    """The lower and upper bounds that `nonneg=`, `nonpos=` and `bounds=` set, in the variable's shape."""
    lower, upper = (getattr(end, "value", end) for end in variable.attributes["bounds"] or (None, None))
    lower = np.maximum(-np.inf if lower is None else lower, 0 if variable.is_nonneg() else -np.inf)
    upper = np.minimum(np.inf if upper is None else upper, 0 if variable.is_nonpos() else np.inf)
    return np.broadcast_to(lower, variable.shape), np.broadcast_to(upper, variable.shape)


def assign(variables: Mapping[str, cp.Variable], values: Values) -> None:
    """Give each variable its value, or 0. Unlike `.value =`, this accepts one outside its bounds."""
    for name, variable in variables.items():
        value = np.asarray(values[name], float).reshape(variable.shape) if name in values else None
        variable.save_value(np.zeros(variable.shape) if value is None else value)


def slack_variables(problem: cp.Problem, counts: Collection[int]) -> set[str]:
    """Those with one of these numbers of entries, each of which stands alone: no matrix mixes them."""
    mixed = {
        variable.name()
        for root in (problem.objective, *problem.constraints)
        for node in nodes(root)
        if atom_name(node) == "MulExpression" and any(map(_mixes, node.args, (1, 0)))
        for variable in node.variables()
    }
    return {v.name() for v in problem.variables() if v.size > 1 and v.size in counts} - mixed


def _mixes(factor: cp.Expression, axis: int) -> bool:
    return factor.ndim == 2 and factor.is_constant() and bool((factor.value != 0).sum(axis=axis).max() > 1)
