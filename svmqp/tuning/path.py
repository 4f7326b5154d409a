"""svmqp.path: one formulation along a list of values of C or ν."""

import warnings
from collections.abc import Iterable

import numpy as np

from svmqp.data.arrays import LabelsLike, MatrixLike, Number, VectorLike, as_positive
from svmqp.engine.control import Control
from svmqp.errors import InputError, NotConvergedError, SvmqpWarning
from svmqp.formulations.keywords import read_task, task_on
from svmqp.formulations.table import Formulation, formulation_named
from svmqp.kernels.formulas import KernelLike
from svmqp.optimality.task import Task
from svmqp.solving.progress import gap_display
from svmqp.solving.solution import Solution
from svmqp.solving.solve import read_control
from svmqp.solving.solvers import read_solver
from svmqp.tuning.walk import Walk

SOLVING_KEYWORDS = ("solver", "progress", "tol", "time_limit", "max_iter", "cache_mb")


def path(
    name: str,
    X: MatrixLike,
    y: LabelsLike | None = None,
    *,
    C: VectorLike | Number | None = None,
    nu: VectorLike | Number | None = None,
    kernel: KernelLike | None = None,
    reduction: str | None = None,
    sample_weight: VectorLike | None = None,
    membership: VectorLike | None = None,
    standardize: bool | None = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
    max_iter: int | None = None,
    cache_mb: float | None = None,
    progress: bool = True,
    **keywords: object,
) -> list[Solution]:
    """Solve a formulation at each value of C or of ν. Each step starts from the answer before it.

    Parameters
    ----------
    name : str
        A formulation with slack, from `catalogue()`.
    X, y
        The points, and a classifier's labels, as in `solve`.
    C, nu : number or list
        The values to solve at. Give the one that the formulation uses.
    kernel, reduction, sample_weight, membership, standardize
        As in `solve`.
    solver : str, default "auto"
        As in `solve`, but "auto" tries the engine first, even on a small problem.
    tol, time_limit, max_iter, cache_mb, progress
        As in `solve`. The limits apply to each step.

    Returns
    -------
    list of Solution
        In the order of the values, each with its own certificate.

    Examples
    --------
    >>> solutions = svmqp.path("soft_margin", [0, 2], [-1, 1], C=[0.1, 1], reduction="sum")
    >>> [round(float(solution.w[0]), 6) for solution in solutions]
    [0.2, 1.0]
    """
    formulation = formulation_named(name)
    if not formulation.has_slack:
        raise InputError(f"{name} has no C or nu to vary. Use solve, or a formulation with slack.")
    if (C is None) == (nu is None):
        raise InputError(f"A path of {name} needs one list of values: {formulation.keywords[0]}=[...].")
    varied = "C" if nu is None else "nu"
    values = read_values(C if nu is None else nu, varied)
    solver, control = read_solving(formulation, solver, tol, time_limit, max_iter, cache_mb)
    keywords |= {"kernel": kernel, "reduction": reduction, "sample_weight": sample_weight}
    keywords |= {"membership": membership, "standardize": standardize}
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


def read_solving(
    formulation: Formulation,
    solver: str,
    tol: float,
    time_limit: float | None,
    max_iter: int | None,
    cache_mb: float | None,
) -> tuple[str, Control]:
    control = read_control(tol=tol, time_limit=time_limit, max_iter=max_iter, cache_mb=cache_mb)
    name = read_solver(solver, formulation)
    if cache_mb is not None and name not in ("auto", "engine"):
        raise InputError(f"{name} does not use cache_mb: only the engine has a kernel cache.")
    return name, control


def _has_no_boundary(solution: Solution) -> bool:
    return not solution.family.can_move and solution.w is not None and not solution.w.any()


def read_values(values: object, name: str) -> list[float]:
    """One positive number, or a flat list of them."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    listed = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]
    )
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
