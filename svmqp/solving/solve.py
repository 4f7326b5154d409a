"""Try solvers in turn, and return only what a certificate has accepted."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Literal, Never, TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, LabelsLike, MatrixLike, Number, Vector, VectorLike, as_count, as_positive
from svmqp.data.blocks import is_dask
from svmqp.data.labels import ClassWeight
from svmqp.data.tables import encoded
from svmqp.engine.control import Control
from svmqp.errors import InputError, SvmqpWarning
from svmqp.formulations.keywords import accepted_keywords, read_formulation, read_task, with_params
from svmqp.formulations.table import Formulation
from svmqp.kernels.formulas import KernelLike
from svmqp.optimality.families import TaskName
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.route import Declared, Route, ShapeRoute
from svmqp.solving.solution import Solution
from svmqp.solving.solvers import read_solver

if TYPE_CHECKING:
    from rich.status import Status

    from svmqp.formulations.declaration import Declaration
    from svmqp.solving.one_against_one import PairsRoute

Primal: TypeAlias = Callable[..., object]
_OWN_KEYWORDS = ("task", "params", "solver", "tol", "time_limit", "max_iter", "cache_mb", "progress")
_QUIET_SECONDS = 2.0


def solve(
    name: "str | Primal | Declaration | Formulation",
    X: MatrixLike | None = None,
    y: LabelsLike | None = None,
    *,
    C: Number | None = None,
    reduction: Literal["mean", "sum"] | None = None,
    nu: Number | None = None,
    epsilon: Number | None = None,
    sample_weight: VectorLike | None = None,
    class_weight: ClassWeight | None = None,
    membership: VectorLike | None = None,
    kernel: KernelLike | None = None,
    standardize: bool | None = None,
    impute: bool = False,
    task: TaskName | None = None,
    params: Mapping[str, object] | None = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
    max_iter: int | None = None,
    cache_mb: float | None = None,
    progress: bool = True,
    **mistyped: Never,
) -> Solution:
    """Solve a formulation, and return the answer only with a certificate that it is right.

    Parameters
    ----------
    name : str, function or Declaration
        One of ``catalogue(variants=True)``; or your own primal, a function ``f(X, y, **params)`` that
        returns a `cvxpy.Problem`; or a declaration from `build`, which carries its data.
    X : array, sparse matrix or frame of shape (m, d)
        The m training points. Under the linear kernel it may be a Dask array or DataFrame.
        A frame's columns of text or of the type `category` become indicators, which `standardize` scales
        too. In `predict`, a new category is 0 in all of them, with a warning. Booleans are 0 and 1.
    y : array of shape (m,), optional
        The classes, or the real targets of a regression. Leave it out for the spheres and one-class.
        With more than two classes, a formulation for two is solved on each pair, and the pairs vote.
    C : number, optional
        The weight of slack. **C means C/m**: each point has the penalty u_i = C/m, in each of its
        pairs of classes. Only some textbooks divide by m: see `reduction`. The default gives u_i = 1; for a
        sphere, Σ u_i = 10; for a regression, u_i = sd(y), the targets' weighted standard deviation. If they
        are all equal, sd(y) is their absolute value, or else 1. Your own primal receives C as it is.
    reduction : {"mean", "sum"}, default "mean"
        With "sum", u_i = C, as in scikit-learn.
    nu : number in (0, 1], optional
        The largest fraction of points with slack. The default is 0.1 for one-class, and 0.5 otherwise.
    epsilon : number, default sd(y)/10
        Half the width of the tube of `epsilon_svr`.
    sample_weight : array of shape (m,), optional
        A point of weight 2 counts as two points, and one of weight 0 is left out. So the m of C/m and of
        1/(νm) is the total weight, and `standardize` and the defaults use the weights.
    class_weight : dict or "balanced", optional
        A factor on the penalties of each class, by label, as in scikit-learn. "balanced" is m/(k m_c), for
        k classes with m_c points in class c. Each point of positive weight counts once there. The factors
        change neither the m of C/m nor `standardize`. For `nu_svc` only their ratio counts. Your own primal
        gets them in its parameter `sample_weight`.
    membership : array of shape (m,), optional
        The μ_i of `fuzzy`, in (0, 1]. The default is 1 − d_i/(1.001 r), where d_i is the distance in feature
        space from point i to the weighted mean of its class, and r is the largest d_i of that class.
    kernel : kernel, str or function, default linear
        `Gaussian`, `Polynomial`, their names, "precomputed", or a function k(x, z). The name "gaussian"
        takes its width from the data: 2σ² is the sum of the columns' variances, after `standardize`.
        Your own K is refused if, with 1 on its diagonal, λ_min < −1e-10 λ_max (1e-6 in single precision).
        That test takes at most 2,000 points, or 500 for a function of two points.
    standardize : bool, default False
        Solve on columns of mean 0 and variance 1. w, b and the centre still apply to your own columns, but
        the `rho` of `elzinga_hearn` does not. A sparse X becomes dense, up to 10⁸ values. Above 10⁷ it is
        only scaled, where that gives the same model: under the Gaussian kernel, and under the linear kernel
        for the named formulations, except those that depend on the origin, such as one-class.
    task : {"classification", "multiclass", "regression", "unlabelled"}, optional
        What your own primal is for. The default is "classification", or "unlabelled" without y.
        With "multiclass", `logistic` is multinomial on two classes too.
    params : dict, optional
        The values of your own primal's parameters. `Points` marks one that holds more points. The function's
        second parameter is taken for y unless it has a usual name such as C, or follows a ``*``.
    impute : bool, default False
        Fill the missing cells of X with their column's mean or most frequent category, also in `predict`.
    solver : str, default "auto"
        "engine", or a CVXPY solver such as "clarabel".
    tol : float, default 1e-8
        The largest relative gap between the certificate's two bounds.
    time_limit, max_iter : optional
        The seconds and the iterations after which the solver stops. The seconds are for all pairs of classes
        together, and the iterations for each.
    cache_mb : float, default 1024
        The memory for the engine's kernel values, in MB.
    progress : bool, default True
        Whether a long run shows its gap on a terminal.

    Returns
    -------
    Solution
        The optimum, its certificate and the trained model.

    Raises
    ------
    InputError
        The input cannot be used, or the problem is infeasible or unbounded.
    NotSeparableError
        There is no hard margin, because the classes overlap. See its `witness`.
    NotConvergedError
        No answer reached `tol`. See its `best` and `gap`.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve("soft_margin", [[0, 0], [2, 0]], ["no", "yes"], C=4)
    >>> solution.w.round(6).tolist(), round(solution.b, 6)
    ([1.0, 0.0], -1.0)
    >>> solution.predict([[3, 1]]).tolist()
    ['yes']
    """
    control = read_control(tol=tol, time_limit=time_limit, max_iter=max_iter, cache_mb=cache_mb)
    keywords: Parameters = {"C": C, "reduction": reduction, "nu": nu, "epsilon": epsilon, **mistyped}
    keywords |= {"class_weight": class_weight}
    keywords |= {"sample_weight": sample_weight, "membership": membership}
    keywords |= {"kernel": kernel, "standardize": standardize}
    keywords, X = with_params(keywords, params), encoded(X, impute=impute)
    if hasattr(name, "objective") and hasattr(name, "constraints"):
        return _warned(_solve_declared(name, {"X": X, "y": y, "task": task} | keywords, solver, control))
    formulation = read_formulation(name, y, task)
    solver = read_solver(solver, formulation)
    if cache_mb is not None and solver not in ("auto", "engine"):
        raise InputError(f"{solver} does not use cache_mb: only the engine has a kernel cache.")
    with gap_display(formulation.name, control, enabled=progress):
        if is_dask(X):
            from svmqp.cluster.route import dask_route

            given = accepted_keywords(formulation, keywords, _OWN_KEYWORDS)
            solution = dask_route(formulation, X, y, given, solver).solve(solver, control)
        else:
            read = read_task(formulation, X, y, keywords, _OWN_KEYWORDS, pairs=True)
            solution = solve_task(read, solver, control)
    return _warned(solution)


def _warned(solution: Solution) -> Solution:
    """A model that ignores its input can be the true optimum, but it is seldom what was wanted."""
    if solution.classes is not None and solution.rho is not None and _has_no_margin(solution):
        message = (
            "The optimum has w = 0 and ρ = 0, so the model is empty and its predictions mean nothing. "
            "The classes overlap too much: raise nu, or use a narrower kernel."
        )
    elif solution.is_constant:
        message = why_constant(solution)
    else:
        return solution
    warnings.warn(message, SvmqpWarning, stacklevel=3)
    return solution


def why_constant(solution: Solution) -> str:
    """With only the remedies that can work. ‖w‖² has slope 0 at w = 0, so there no C gives another w."""
    if solution.family.is_detector:
        return (
            "w = 0: the data surround the origin, so every score is 0 and nothing is an anomaly. "
            "Use svdd, or a Gaussian kernel."
        )
    has_squared_norm = (
        solution.primal_variables is None or solution.point is not None or is_dask(solution.slack)
    )
    remedy = "another kernel" if has_squared_norm else "a larger C"
    if not solution.family.has_targets:
        what, advice = "label", f"Try {remedy}, or more weight on the smaller class."
    elif solution.task is not None and np.ptp(y := solution.task.counted.y) <= 8 * EPS * abs(y[0]):
        what, advice = "prediction", "All the targets are equal."
    else:
        narrower = "a larger nu, or " if "nu" in solution.parameters else "a narrower tube, or "
        start = "If the targets differ, try" if solution.task is None else "Try"  # Dask's are not kept
        what, advice = "prediction", f"{start} {narrower * bool(solution.epsilon)}{remedy}."
    return f"w = 0, so the model is a constant: every point gets the same {what}. {advice}"


def _solve_declared(declaration: object, keywords: Parameters, solver: str, control: Control) -> Solution:
    from svmqp.solving.as_written import edited_route

    route = edited_route(declaration)
    if given := [keyword for keyword, value in keywords.items() if value is not None]:
        raise InputError(
            f"A declaration carries its data and parameters. Give {given[0]} to build, not to solve."
        )
    return route.solve(read_solver(solver), control)


def _has_no_margin(solution: Solution) -> bool:
    """With ρ as a variable, w = ρ = 0 has the value 0, and any margin gives a better one."""
    bounds = solution.certificate
    return bounds.lower <= 0 <= bounds.upper or (solution.margin is None and solution.rho == 0)


def read_control(
    *, tol: object = 1e-8, time_limit: object = None, max_iter: object = None, cache_mb: object = None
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


def solve_task(
    task: Task, solver: str, control: Control, start: Vector | None = None, *, engine_first: bool = False
) -> Solution:
    """`solver` has been through `read_solver`. `start` is a feasible α over `task.rows`, for the engine."""
    return route_of(task).solve(solver, control, start, engine_first=engine_first)


def route_of(task: Task) -> "Route | PairsRoute":
    if task.is_pairwise:
        from svmqp.solving.one_against_one import PairsRoute

        return PairsRoute(task, solve_task)
    if not (isinstance(task.form, Formulation) and task.form.is_derived):
        return ShapeRoute(task, Declared())
    from svmqp.solving.derived_route import derived_route  # this loads CVXPY

    return derived_route(task)


@contextmanager
def gap_display(name: str, control: Control, *, enabled: bool) -> Iterator[None]:
    """Show the current gap on a terminal, for a run that lasts long enough to wonder."""
    if not (enabled and sys.stderr is not None and sys.stderr.isatty()):
        yield
        return
    with ExitStack() as stack:
        status: Status | None = None

        def show(gap: float) -> None:
            nonlocal status
            seconds = time.monotonic() - control.started
            if seconds < _QUIET_SECONDS:
                return
            text = f"{name}: gap {gap:.1e}, aiming at {control.tol:g}, {seconds:.0f} s"
            if status is None:
                from rich.console import Console

                status = stack.enter_context(Console(stderr=True).status(text))
            status.update(text)

        control.progress = show
        yield
