"""svmqp.path: one formulation along lists of values of its parameters."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import LabelsLike, MatrixLike, Number, Vector, VectorLike
from svmqp.data.labels import ClassWeight
from svmqp.engine.control import Control
from svmqp.errors import InputError, NotConvergedError, SvmqpWarning
from svmqp.formulations.keywords import accepted_keywords, read_formulation, task_on, with_params
from svmqp.formulations.table import COMMON_KEYWORDS, Formulation
from svmqp.kernels.formulas import KernelLike
from svmqp.kernels.space import Space
from svmqp.optimality.families import TaskName
from svmqp.optimality.program import PER_MULTIPLIER, Program, make_feasible
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.route import ShapeRoute
from svmqp.solving.solution import Solution
from svmqp.solving.solve import Primal, gap_display, read_control, route_of
from svmqp.solving.solvers import read_solver
from svmqp.tuning.grids import NUMBERS, Grid, in_words, listed_values, read_grid

SOLVING_KEYWORDS = ("params", "task", "solver", "progress", "tol", "time_limit", "max_iter", "cache_mb")


def path(
    name: str | Primal,
    X: MatrixLike,
    y: LabelsLike | None = None,
    *,
    C: VectorLike | Number | None = None,
    nu: VectorLike | Number | None = None,
    epsilon: VectorLike | Number | None = None,
    params: Mapping[str, object] | None = None,
    task: TaskName | None = None,
    kernel: KernelLike | None = None,
    reduction: str | None = None,
    sample_weight: VectorLike | None = None,
    class_weight: ClassWeight | None = None,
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
    """Solve a formulation at each value of a parameter. Each step starts from the answer before it.

    Parameters
    ----------
    name : str or function
        A formulation with slack, from ``catalogue(variants=True)``, or your own primal.
    X, y
        The points, and their labels or targets, as in `solve`.
    C, nu, epsilon : number or list
        The values to solve at. Give those that the formulation uses.
    params : dict, optional
        Likewise for your own primal. An array that it takes whole is not a list of values to try.
    task, kernel, reduction, sample_weight, class_weight, membership, standardize
        As in `solve`.
    solver : str, default "auto"
        As in `solve`, but "auto" tries the engine first, even on a small problem.
    tol, time_limit, max_iter, cache_mb, progress
        As in `solve`. The limits apply to each step.

    Returns
    -------
    list of Solution
        In the order of the values, each with its own certificate. Several lists give every combination:
        the last changes fastest, and C is first.

    Notes
    -----
    The values are solved from the smallest up, or for ν from the largest down. The last α is no help to the
    CVXPY solvers, or to the interior-point method of the linear kernel with few features. A step that misses
    `tol` raises NotConvergedError, which names its value.

    Examples
    --------
    >>> solutions = svmqp.path("soft_margin", [0, 2], [-1, 1], C=[0.1, 1], reduction="sum")
    >>> [round(float(solution.w[0]), 6) for solution in solutions]
    [0.2, 1.0]
    """
    formulation = read_formulation(name, y, task)
    keywords |= {"C": C, "nu": nu, "epsilon": epsilon, "kernel": kernel, "reduction": reduction}
    keywords |= {"class_weight": class_weight}
    keywords |= {"sample_weight": sample_weight, "membership": membership, "standardize": standardize}
    keywords = with_params(keywords, params)
    _require_something_to_vary(formulation, len(listed_values(formulation, keywords)))
    grid, first = read_grid(formulation, keywords, X, y, SOLVING_KEYWORDS)
    solver, control = read_solving(formulation, solver, tol, time_limit, max_iter, cache_mb)
    settings = grid.settings
    fixed = own_keywords(formulation, grid) | (
        {} if first.membership is None else {"membership": first.membership}
    )
    tasks = [task_on(formulation, first.sample, **fixed, **setting) for setting in settings]
    overall = Control(tol=control.tol)  # the other's clock starts again at each step
    with gap_display(formulation.name, overall, enabled=progress):
        control.progress = overall.progress
        solutions = _solve_all(tasks, grid, Walk(solver, control))
    if flat := [setting for setting, each in zip(settings, solutions, strict=True) if _has_no_boundary(each)]:
        where = in_words(flat[0]) if formulation.user else f"nu ≤ {max(each['nu'] for each in flat):g}"
        message = f"w = 0 for {where}: the data surround the origin, so nothing is an anomaly."
        warnings.warn(f"{message} Use svdd, or a Gaussian kernel.", SvmqpWarning, stacklevel=2)
    return solutions


def _require_something_to_vary(formulation: Formulation, lists: int) -> None:
    name = formulation.name
    if formulation.user is None and not formulation.has_slack:
        raise InputError(f"{name} has no C or nu to vary. Use solve, or a formulation with slack.")
    takes_one = formulation.user is None and sum(each in formulation.keywords for each in NUMBERS) == 1
    if not lists or (takes_one and lists > 1):
        first = next(iter(formulation.keywords), "C")
        example = f"{first}=[...]" if formulation.user is None else f"params={{{first!r}: [...]}}"
        raise InputError(f"A path of {name} needs one list of values: {example}.")


def own_keywords(formulation: Formulation, grid: Grid) -> Parameters:
    """The fixed keywords that `task_on` takes. The sample already holds the others."""
    common = (*COMMON_KEYWORDS, *(["sample_weight"] if formulation.user is None else []))
    given = accepted_keywords(formulation, grid.fixed, SOLVING_KEYWORDS)
    return {name: value for name, value in given.items() if name not in common}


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


def _solve_all(tasks: list[Task], grid: Grid, walk: "Walk") -> list[Solution]:
    solutions, settings = {}, grid.settings
    for run in grid.runs:
        walk.restart()
        for at in run:
            try:
                solutions[at] = walk.solve(tasks[at])
            except NotConvergedError as error:
                message = f"At {in_words(settings[at])}, {error}"
                raise NotConvergedError(message, error.best, error.gap) from None
            except InputError as error:
                raise InputError(f"At {in_words(settings[at])}: {error}") from error
    return [solutions[at] for at in range(len(tasks))]


class Walk:
    """Solves one sample at one setting after another, each starting from the last answer.

    Its tasks must differ in their parameters alone. The control's limits apply to each step.
    """

    def __init__(self, solver: str, control: Control) -> None:
        self._solver, self._control = solver, control
        self._space: Space | None = None
        self._last: Solution | None = None

    def restart(self) -> None:
        """The next task is far from the last one."""
        self._last = None

    def solve(self, task: Task) -> Solution:
        control, route, start = self._control, route_of(task), None
        control.started, control.iterations, control.stopped_by = time.monotonic(), 0, None
        # Combinations of the points may change with the parameters, so nothing of them is kept.
        if isinstance(route, ShapeRoute) and task.has_one_column and not route.task.program.combined:
            route.task = self._with_shared_space(route.task)
            start = None if self._last is None else warm_start(route.task.program, self._last)
        self._last = route.solve(self._solver, control, start, engine_first=True)
        return self._last

    def _with_shared_space(self, task: Task) -> Task:
        """One space for all steps: the rows are held once, and the engine knows its kernel values again."""
        space = task.program.space
        if self._space is None or task.more_points or _placing(self._space) != _placing(space):
            self._space = space
        return task.keeping(program=replace(task.program, space=self._space))


def _placing(space: Space) -> tuple[float, bool]:
    """What a primal's parameters can change: the constant added to the kernel, and the centring."""
    return space.constant, getattr(space, "origin", None) is None


def warm_start(program: Program, last: Solution) -> Vector | None:
    """The last α, in which the multipliers that were at a bound still are. None if it is no guide."""
    if last.task is None or last.point is None or not have_same_multipliers(program, last.task.program):
        return None
    before, alpha = last.task.program, last.point.alpha
    paying = (alpha >= before.upper) & np.isfinite(program.upper)
    lowest = (alpha <= before.least) & np.isfinite(program.least)
    if program.sums_bound_alpha:
        grows = sum(map(abs, program.sums)) > sum(map(abs, before.sums))
    else:
        # A classifier's free rows must balance those that pay. Near a hard margin few do, and α hardly moves.
        grows = alpha[paying].sum() > np.abs(alpha).sum() / 2
    if grows:
        finite = np.isfinite(program.upper) & np.isfinite(before.upper) & (before.upper > 0)
        alpha = alpha * np.divide(program.upper, before.upper, out=np.ones(len(alpha)), where=finite)
    guess = np.where(paying, program.upper, np.where(lowest, program.least, alpha))
    if program.sums_bound_alpha:
        slack = program.at_multipliers(last.slack[last.task.rows])
        for members, total in zip(program.members, map(abs, program.sums), strict=True):
            # This α has a fixed sum, so at a higher penalty fewer rows pay: those with least slack stop.
            rows, excess = np.arange(len(guess))[members], guess[members].sum() - total
            if excess < -total / 2:
                return None
            rows = rows[paying[rows]][np.argsort(slack[rows][paying[rows]], kind="stable")]
            guess[rows] = np.clip(np.cumsum(guess[rows]) - excess, 0, guess[rows])
    return make_feasible(program, guess)


def have_same_multipliers(one: Program, other: Program) -> bool:
    pairs = ((one.signs, other.signs), (one.points, other.points), (one.group_of, other.group_of))
    alike = all((getattr(one, name) is None) == (getattr(other, name) is None) for name in PER_MULTIPLIER)
    return alike and all(np.array_equal(np.asarray(a), np.asarray(b)) for a, b in pairs)
