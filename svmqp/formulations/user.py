"""The user's functions: calling them, and saying where they went wrong."""

import inspect
import re
import traceback
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix, Vector, dense
from svmqp.errors import InputError
from svmqp.formulations.blackboard import chain_in, convex, slip_in
from svmqp.formulations.cvxpy_adapter import (
    line_in,
    named_constraints,
    place_of,
    python_name,
    rename,
    watching,
)
from svmqp.formulations.declaration import Declaration, Model
from svmqp.formulations.substitution import substituted, substitution_of

OWN = "your data"
# In the second place these are parameters, or a dual's variables. Any other name there stands for y.
_NOT_LABELS = re.compile(
    r"(C|K|nu|ν|λ|lam|lamb?da?_?|lmbda|eps|epsilon|gamma|penalty|(sample_)?weights?|alpha|α|w|rho)(\d|_\w+)?"
)


class SlipError(InputError):
    """The function runs, but CVXPY reads one of its lines otherwise than its author meant."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One sample, with one value of each parameter."""

    kind: str
    task: str
    X: Matrix
    y: Vector | None
    params: dict[str, Any]

    def __str__(self) -> str:
        name = OWN if self.kind == OWN else f"a generated sample, {self.kind}"
        return f"{name} ({', '.join(['X is {} × {}'.format(*self.X.shape), *settings(self.params)])})"


def settings(params: dict[str, Any]) -> list[str]:
    shown = {
        name: (v, "a vector", "a matrix")[min(len(getattr(v, "shape", ())), 2)] for name, v in params.items()
    }
    return [f"{name} = {getattr(value, '__name__', value)}" for name, value in shown.items()]


@dataclass(frozen=True)
class UserFunction:
    """`file` and `line` are kept here because a function loses its file's name on the way to a worker."""

    role: str
    function: Callable[..., Any]
    file: str = ""
    line: int = 0

    @property
    def takes_y(self) -> bool:
        """A function for points without labels may leave y out, as sphere(X) and sphere(X, C) do."""
        listed = inspect.signature(self.function).parameters.values()
        placed = [item for item in listed if item.kind <= item.VAR_POSITIONAL][:2]
        if len(placed) < 2:
            return any(item.kind is item.VAR_POSITIONAL for item in placed)
        name, default = placed[1].name, placed[1].default
        return name == "y" or not (_NOT_LABELS.fullmatch(name) or isinstance(default, int | float))

    @property
    def default_task(self) -> str:
        return "classification" if self.takes_y else "unlabelled"

    def require_task(self, task: str) -> None:
        if not self.takes_y and task != "unlabelled":
            raise InputError(
                f"{self.label} takes no y, so it is for points without labels, and not for {task}. "
                "Leave y out, or make y the function's second parameter."
            )

    @property
    def keywords(self) -> dict[str, inspect.Parameter]:
        """What it takes by name, after X and y."""
        listed = list(inspect.signature(self.function).parameters.values())
        data = [item.name for item in listed[: 1 + self.takes_y] if item.kind <= item.POSITIONAL_OR_KEYWORD]
        named = (item for item in listed if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY))
        return {item.name: item for item in named if item.name not in data}

    @property
    def required(self) -> list[str]:
        return [name for name, item in self.keywords.items() if item.default is item.empty]

    def takes(self, name: str) -> bool:
        listed = inspect.signature(self.function).parameters.values()
        return name in self.keywords or any(item.kind is item.VAR_KEYWORD for item in listed)

    @property
    def label(self) -> str:
        return f"{self.role} ({self.file}, line {self.line})" if self.file else self.role

    def __call__(self, trial: Trial, **extra: Any) -> Any:
        keywords = {name: value for name, value in (trial.params | extra).items() if self.takes(name)}
        # Copies, so that a function that writes to its arguments cannot change the other's data.
        X, y = trial.X.copy(), None if trial.y is None else trial.y.copy()
        try:
            return self.function(*(X, y)[: 1 + self.takes_y], **keywords)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            cause = describe_error(error, frames[0].filename if frames else "", self.file)
            raise InputError(f"{self.role} failed on {trial}. {cause}") from error


def read_function(role: str, function: Any) -> UserFunction:
    if not callable(function):
        raise InputError(
            f"{role} must be a function of X and y, so that it can be tried on other samples, "
            f"not a {type(function).__name__}."
        )
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    file, line = (Path(code.co_filename).name, code.co_firstlineno) if code else ("", 0)
    user = UserFunction(role, function, file, line)
    if not _takes_data_first(user):
        raise InputError(f"{user.label} must take X and y first. Without labels, y may be left out.")
    return user


def _takes_data_first(user: UserFunction) -> bool:
    try:
        first = list(inspect.signature(user.function).bind_partial(*[None] * (1 + user.takes_y)).arguments)
    except (TypeError, ValueError):
        return False
    return first[0] != "y" and "C" not in first and not user.keywords.keys() & {"X", "y"}


def describe_error(error: BaseException, filename: str, shown: str = "") -> str:
    """The error, after the last line of the user's file that it passed through."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in stack if frame.filename == filename]
    place = f"{line_in(filename, frames[-1].lineno, shown)}: " if frames else ""
    for asking, asked in pairwise(stack):
        if asked.name == "__bool__" and "cvxpy" in Path(asked.filename).parts and (cause := chain_in(asking)):
            return place + cause
    return f"{place}{type(error).__name__}: {str(error).strip()}"


def call(user: UserFunction, trial: Trial) -> Declaration:
    """The function's problem, after any substitution. A variable without a name gets its name in Python."""
    with watching() as origins:
        declared = _as_declaration(user, user(trial))
    for origin in origins.values():
        if slip := slip_in(origin):
            raise SlipError(f"{place_of(origin.made, origins, user.file)}: {slip}")
    taken = set(declared.variables)
    for at, variable in enumerate(_unnamed(declared), 1):
        name = python_name(variable, origins)
        taken.add(name := name if name and name not in taken else f"{name or 'variable'}_{at}")
        rename(variable, name)
    return substituted(declared)


def _unnamed(declared: Declaration) -> list[cp.Variable]:
    return [variable for variable in declared.problem.variables() if variable.name() == f"var{variable.id}"]


def _as_declaration(user: UserFunction, result: object) -> Declaration:
    if isinstance(result, Model):
        declared = copy(_as_declaration(user, result.problem))
        declared.model = result
        return declared
    if isinstance(result, Declaration):
        return result
    if not isinstance(result, cp.Problem):
        found = "nothing" if result is None else f"a {type(result).__name__}"
        raise InputError(f"{user.label} must return a cvxpy.Problem, but returned {found}.")
    return Declaration(result.objective, named_constraints(result))


def declare(user: UserFunction, trial: Trial) -> Declaration:
    """The function's problem on this sample, known to be convex."""
    declared = call(user, trial)
    problem = declared.problem
    if not problem.variables():
        raise InputError(f"{user.label} returned a problem with no variables.")
    if problem.is_mixed_integer():
        raise InputError(f"{user.label} has integer variables, so it is not convex.")
    if unset := [parameter.name() for parameter in problem.parameters() if parameter.value is None]:
        raise InputError(f"{user.label} leaves the Parameter {unset[0]} without a value.")
    if any(np.isnan(dense(constant.value)).any() for constant in problem.constants()):
        raise InputError(f"{user.label} has NaN or None among its constants, on {trial}.")
    checking = partial(convex, where=str(trial), cause=substitution_of(declared).obstacle)
    constraints = {
        name: checking(constraint, f"The constraint {name!r} of {user.label}")
        for name, constraint in declared.constraints.items()
    }
    checked = Declaration(checking(problem.objective, f"The objective of {user.label}"), constraints)
    checked.model, checked.substitution = declared.model, declared.substitution
    return checked
