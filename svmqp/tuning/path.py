"""svmqp.path: one formulation along a list of values of C or ν."""

import warnings
from typing import Any

import numpy as np

from svmqp.data.arrays import as_positive
from svmqp.engine.control import Control
from svmqp.errors import InputError, NotConvergedError, SvmqpWarning
from svmqp.formulations.keywords import read_task, task_on
from svmqp.formulations.table import Formulation, formulation_named
from svmqp.optimality.task import Family, Task
from svmqp.solving.progress import gap_display
from svmqp.solving.solution import Solution
from svmqp.solving.solve import read_control
from svmqp.solving.solvers import read_solver
from svmqp.tuning.walk import Walk

_LIMITS = ("tol", "time_limit", "max_iter", "cache_mb")
SOLVING_KEYWORDS = ("solver", "progress", *_LIMITS)


def path(
    name: str,
    X: Any,
    y: Any = None,
    *,
    C: Any = None,
    nu: Any = None,
    solver: str = "auto",
    progress: bool = True,
    **keywords: Any,
) -> list[Solution]:
    """Solve a formulation at each value of `C` or of `nu`, and return the solutions in the order given.

    Each step starts from the answer before it, and is certified on its own. The other keywords are those of
    `solve`; `time_limit` and `max_iter` apply to each step.
    """
    formulation = formulation_named(name)
    if not formulation.has_slack:
        raise InputError(f"{name} has no C or nu to vary. Use solve, or a formulation with slack.")
    if (C is None) == (nu is None):
        raise InputError(f"A path of {name} needs one list of values: {formulation.keywords[0]}=[...].")
    varied = "C" if nu is None else "nu"
    values = read_values(C if nu is None else nu, varied)
    solver, limits = take_solving(formulation, solver, keywords)
    control = read_control(**limits)
    first = read_task(name, X, y, keywords | {varied: values[0]}, SOLVING_KEYWORDS)
    fixed = {"reduction": first.parameters.get("reduction"), "membership": first.membership}
    tasks = {value: task_on(formulation, first.sample, **fixed, **{varied: value}) for value in values}
    overall = Control(tol=control.tol)  # the other's clock starts again at each step
    with gap_display(name, overall, enabled=progress):
        control.progress = overall.progress
        solutions = _solve_all(tasks, varied, Walk(solver, control))
    if flat := [value for value, solution in solutions.items() if _has_no_boundary(solution)]:
        message = f"w = 0 for nu ≤ {max(flat):g}: the data surround the origin, so nothing is an anomaly."
        warnings.warn(f"{message} Use svdd, or a Gaussian kernel.", SvmqpWarning, stacklevel=2)
    return [solutions[value] for value in values]


def take_solving(
    formulation: Formulation, solver: Any, keywords: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The solver's name, and the arguments of `read_control`, checked and taken out of `keywords`."""
    limits = {key: keywords.pop(key) for key in _LIMITS if key in keywords}
    read_control(**limits)
    name = read_solver(solver, formulation)
    if limits.get("cache_mb") is not None and name not in ("auto", "engine"):
        raise InputError(f"{name} does not use cache_mb: only the engine has a kernel cache.")
    return name, limits


def _has_no_boundary(solution: Solution) -> bool:
    return solution.family is Family.ONE_CLASS and solution.w is not None and not solution.w.any()


def read_values(values: Any, name: str) -> list[float]:
    """One positive number, or a flat list of them."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    listed = list(values) if np.iterable(values) and not isinstance(values, str | bytes) else [values]
    if not listed:
        raise InputError(f"{name} is empty: give at least one value.")
    return [as_positive(value, f"Each value of {name}") for value in listed]


def _solve_all(tasks: dict[float, Task], varied: str, walk: Walk) -> dict[float, Solution]:
    solutions = {}
    for value in sorted(tasks, key=lambda value: tasks[value].total_price):
        try:
            solutions[value] = walk.solve(tasks[value])
        except NotConvergedError as error:
            raise NotConvergedError(f"At {varied}={value:g}, {error}", error.best, error.gap) from None
    return solutions
