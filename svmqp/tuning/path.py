"""svmqp.path: one formulation along a list of values of C or ν."""

from typing import Any

import numpy as np

from svmqp.arrays import as_positive
from svmqp.errors import InputError, NotConvergedError
from svmqp.formulations.keywords import read_task, task_on
from svmqp.formulations.table import formulation_named
from svmqp.optimality.task import Task
from svmqp.solving.progress import gap_display
from svmqp.solving.solution import Solution
from svmqp.solving.solve import read_control
from svmqp.solving.solvers import read_solver
from svmqp.tuning.walk import Walk

_OWN_KEYWORDS = ("solver", "tol", "time_limit", "max_iter", "cache_mb", "progress")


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
    limits = {key: keywords.pop(key) for key in _OWN_KEYWORDS if key in keywords}
    control, solver = read_control(**limits), read_solver(solver, formulation)
    if limits.get("cache_mb") is not None and solver not in ("auto", "engine"):
        raise InputError(f"{solver} does not use cache_mb: only the engine has a kernel cache.")
    first = read_task(name, X, y, keywords | {varied: values[0]}, _OWN_KEYWORDS)
    fixed = {"reduction": first.parameters.get("reduction"), "membership": first.membership}
    tasks = {value: task_on(formulation, first.sample, **fixed, **{varied: value}) for value in values}
    with gap_display(name, control, enabled=progress):
        solutions = _solve_all(tasks, varied, Walk(solver, control))
    return [solutions[value] for value in values]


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
