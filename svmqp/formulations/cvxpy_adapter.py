"""The parts of a CVXPY problem. Whatever needs CVXPY's internals is here, and nowhere else."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import permutations
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.atoms import stats
from cvxpy.atoms.atom import Atom
from cvxpy.expressions.leaf import Leaf
from cvxpy.problems.objective import Objective

from svmqp.data.arrays import Dense
from svmqp.formulations.declaration import Declaration, rebuilt

Values: TypeAlias = Mapping[str, Dense | float]  # of the variables, by name
STORED_SHAPE = "_shape"  # the attribute in which an expression keeps its shape
STATISTICS = stats.__name__  # the module of cp.mean and cp.var
axis_size: Any = getattr(stats, "axis_size", None)  # how cp.mean counts its terms, in some versions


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


def all_nodes(problem: cp.Problem) -> list[cp.Expression | cp.Constraint]:
    return [node for root in (problem.objective.expr, *problem.constraints) for node in nodes(root)]


def replaced(declared: Declaration, parts: Mapping[int, cp.Expression]) -> Declaration:
    """With other expressions in place of those that have these ids."""

    def change(node: cp.Expression) -> cp.Expression | None:
        return parts.get(id(node))

    constraints = {name: rebuilt(item, change) for name, item in declared.constraints.items()}
    return Declaration(rebuilt(declared.objective, change), constraints)


def without_definitions(declared: Declaration, *, even_if_bounded: bool = False) -> Declaration:
    """With each variable replaced that only names an expression, as in f == X @ w."""
    for key, item in declared.constraints.items():
        for name, value in permutations(item.args) if isinstance(item, cp.constraints.Equality) else ():
            if not (isinstance(name, cp.Variable) and name.ndim and name.shape == value.shape):
                continue
            others = {variable.id for variable in value.variables()}
            if (
                others
                and name.id not in others
                and (even_if_bounded or np.isinf(attribute_bounds(name)).all())
            ):
                rest = replaced(declared.without(key), {id(name): value})
                return without_definitions(rest, even_if_bounded=even_if_bounded)
    return declared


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


def set_value(variable: cp.Variable, value: Dense | None) -> None:
    variable.save_value(value)


def rename(variable: cp.Variable, name: str) -> None:
    vars(variable)["_name"] = name


def is_comparison(constraint: cp.Constraint) -> bool:
    """Whether it was written with <=, >= or ==, and so has one `expr`."""
    return isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality)


def is_built(node: object) -> bool:
    """Whether this is an atom whose constructor came to its end."""
    return isinstance(node, Atom) and hasattr(node, STORED_SHAPE)


def violations(declaration: Declaration, values: Values) -> dict[str, float]:
    """Give the variables these values. By how much is each constraint, and each variable's bounds, broken?"""
    assign(declaration.variables, values)
    constraints = declaration.constraints.items()
    found = {f"its constraint {name!r}": float(np.max(item.violation())) for name, item in constraints}
    for name, variable in declaration.variables.items():
        lower, upper = attribute_bounds(variable)
        found[f"the bounds of {name}"] = float(
            np.max(np.maximum(lower - variable.value, variable.value - upper))
        )
    return found


@contextmanager
def hooked(
    count: Callable[..., object], methods: Mapping[tuple[type, str], Callable[..., object]]
) -> Iterator[None]:
    """For a while, these classes have these methods, and `count` stands in for `axis_size`."""
    changes = [(stats, "axis_size", count), *((*place, hook) for place, hook in methods.items())]
    before = [(owner, name, vars(owner).get(name)) for owner, name, _ in changes]
    for owner, name, hook in changes:
        setattr(owner, name, hook)
    try:
        yield
    finally:
        for owner, name, original in before:
            setattr(owner, name, original) if original else delattr(owner, name)


class Reduction(NamedTuple):
    """CVXPY's steps from a problem to a solver's arrays, and back."""

    problem: cp.Problem
    data: dict[str, Any]
    chain: Any
    inverse: list[Any]

    @property
    def constant(self) -> float:
        """Of the objective, which the solver does not get."""
        return float(self.inverse[-1]["offset"])

    def run(self, data: dict[str, Any], options: Mapping[str, object]) -> Any:
        return self.chain.solve_via_data(self.problem, data, False, False, dict(options))

    def status(self, result: Any) -> str:
        return str(self.chain.solver.invert(result, self.inverse[-1]).status)

    def unpack(self, result: Any) -> None:
        """Give the problem's variables and multipliers their values."""
        self.problem.unpack(self.chain.invert(result, self.inverse))


def slack_variables(problem: cp.Problem, counts: Collection[int]) -> set[str]:
    """Those with one of these numbers of entries, each of which stands alone: no matrix mixes them."""
    mixed = {
        variable.name()
        for node in all_nodes(problem)
        if atom_name(node) == "MulExpression" and any(map(_mixes, node.args, (1, 0)))
        for variable in node.variables()
    }
    return {v.name() for v in problem.variables() if v.size > 1 and v.size in counts} - mixed


def stored_numbers(problem: cp.Problem) -> int:
    """About how many a solver holds: each matrix, once for every vector that it multiplies."""
    count = 0
    for node in {id(node): node for node in all_nodes(problem)}.values():
        if atom_name(node) == "MulExpression":
            left, right = node.args
            for matrix, other, inner in ((left, right, -1), (right, left, 0)):
                if matrix.ndim and matrix.is_constant():
                    count += int((matrix.value != 0).sum()) * other.size // matrix.shape[inner]
    return count


def _mixes(factor: cp.Expression, axis: int) -> bool:
    return factor.ndim == 2 and factor.is_constant() and bool(np.any((factor.value != 0).sum(axis=axis) > 1))


# Where in the user's code each CVXPY object was made, and what the code called it.
#
# CVXPY keeps no such record, so its constructors are wrapped. Outside `watching` they are unchanged.


class Origin(NamedTuple):
    made: object  # kept, so that its id stays its own
    frame: FrameType
    line: int
    by_star: bool  # whether the operator * made it


Origins = dict[int, Origin]  # by id
_LIBRARIES = ("cvxpy.", "numpy.", "svmqp.duality.", __name__)
_WATCHED: ContextVar[Origins | None] = ContextVar("origins", default=None)


def _noting(construct: Callable[..., None]) -> Callable[..., None]:
    @wraps(construct)
    def noted(made: object, *arguments: object, **keywords: object) -> None:
        if (origins := _WATCHED.get()) is not None:
            frame, by_star = sys._getframe(1), False
            while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
                frame, by_star = frame.f_back, by_star or frame.f_code.co_name == "__mul__"
            origins[id(made)] = Origin(made, frame, frame.f_lineno, by_star)
        construct(made, *arguments, **keywords)

    return noted


for _kind in (Atom, Leaf, cp.Constraint, Objective):
    _kind.__init__ = _noting(_kind.__init__)


@contextmanager
def watching() -> Iterator[Origins]:
    outer, origins = _WATCHED.get(), Origins()
    token = _WATCHED.set(origins)
    try:
        yield origins
    finally:
        _WATCHED.reset(token)
        if outer is not None:
            outer |= origins


def place_of(made: object, origins: Origins, shown: str) -> str:
    """Its file and line, or "" if it was not made in view."""
    origin = origins.get(id(made))
    return "" if origin is None else line_in(origin.frame.f_code.co_filename, origin.line, shown)


def line_in(file: str, line: int | None, shown: str) -> str:
    """`shown` stands in for a file that has no name."""
    return f"{shown if shown and file.startswith('<') else Path(file).name}, line {line}"


def python_name(made: object, origins: Origins) -> str:
    """The first local name that holds it, or ""."""
    names = origins[id(made)].frame.f_locals.items() if id(made) in origins else ()
    return next((name for name, value in names if value is made), "")
