"""Try solvers in turn, and return only what a certificate has accepted."""

import warnings
from typing import Any

import numpy as np

from svmqp.data.arrays import Vector, as_count, as_positive
from svmqp.data.blocks import is_dask
from svmqp.engine.control import Control
from svmqp.errors import InputError, SvmqpWarning
from svmqp.formulations.keywords import accepted_keywords, read_task
from svmqp.formulations.table import formulation_named
from svmqp.optimality.task import Task
from svmqp.solving.course_route import CourseRoute
from svmqp.solving.progress import gap_display
from svmqp.solving.solution import Solution
from svmqp.solving.solvers import read_solver

_OWN_KEYWORDS = ("solver", "tol", "time_limit", "max_iter", "cache_mb", "progress")


def solve(
    name: str,
    X: Any,
    y: Any = None,
    *,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
    max_iter: int | None = None,
    cache_mb: float | None = None,
    progress: bool = True,
    **keywords: Any,
) -> Solution:
    """Solve a formulation of `catalogue()`, and certify the answer to the relative gap `tol`.

    Leave y out for the spheres and one-class. The keywords that define the problem are `C`, `reduction`,
    `nu`, `sample_weight`, `membership`, `kernel` and `standardize`. `solver` is "auto", "engine" or a CVXPY
    solver. `time_limit` (seconds) and `max_iter` stop the solver, `cache_mb` bounds the engine's kernel
    cache, and `progress=False` keeps a long run silent on a terminal.

    X may be a Dask array or DataFrame under the linear kernel; docs/cluster.md describes that.

    Raises InputError, NotSeparableError (with `.witness`) or NotConvergedError (with `.best` and `.gap`).
    """
    control = read_control(tol=tol, time_limit=time_limit, max_iter=max_iter, cache_mb=cache_mb)
    formulation = formulation_named(name)
    solver = read_solver(solver, formulation)
    if cache_mb is not None and solver not in ("auto", "engine"):
        raise InputError(f"{solver} does not use cache_mb: only the engine has a kernel cache.")
    with gap_display(name, control, enabled=progress):
        if is_dask(X):
            from svmqp.solving.on_dask.solve import solve_spread

            given = accepted_keywords(formulation, keywords, _OWN_KEYWORDS)
            solution = solve_spread(formulation, X, y, given, solver, control)
        else:
            solution = solve_task(read_task(name, X, y, keywords, _OWN_KEYWORDS), solver, control)
    if not formulation.family.can_move and _w_is_zero(solution):
        warnings.warn(
            "w = 0: the data surround the origin, so every score is 0 and nothing is an anomaly. "
            "Use svdd, or a Gaussian kernel.",
            SvmqpWarning,
            stacklevel=2,
        )
    return solution


def _w_is_zero(solution: Solution) -> bool:
    return solution.point.scores.norm_squared == 0 if solution.point else not np.any(solution.w)


def read_control(
    *, tol: Any = 1e-8, time_limit: Any = None, max_iter: Any = None, cache_mb: Any = None
) -> Control:
    control = Control(tol=as_positive(tol, "tol"))
    if control.tol >= 1:
        raise InputError(f"tol is a relative gap, so it must be below 1, not {control.tol:g}.")
    if time_limit is not None:
        control.time_limit = as_positive(time_limit, "time_limit")
    if max_iter is not None:
        control.max_iter = as_count(max_iter, "max_iter")
    if cache_mb is not None:
        control.cache_mb = as_positive(cache_mb, "cache_mb")
    return control


def solve_task(task: Task, solver: str, control: Control, start: Vector | None = None) -> Solution:
    """`solver` has been through `read_solver`. `start` is a feasible α over `task.rows`, for the engine."""
    return CourseRoute(task).solve(solver, control, start)
