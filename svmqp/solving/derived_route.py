"""Solving a primal through its derived dual where that fits the common shape, and as written otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Matrix, dense, is_sparse, seeded_rows
from svmqp.duality.analysis import UNREAD, Analysis, Given, analyse
from svmqp.duality.classes import ClassShape
from svmqp.duality.reading.function import TracedFunction
from svmqp.duality.shape import DerivedShape
from svmqp.engine.control import Control
from svmqp.errors import InputError
from svmqp.formulations.building import MOST_ENTRIES
from svmqp.formulations.cvxpy_adapter import stored_numbers
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.keywords import on_rows
from svmqp.formulations.table import Variant
from svmqp.formulations.user import OWN, Trial, call
from svmqp.kernels import Gaussian, Linear
from svmqp.kernels.space import LinearSpace, Space
from svmqp.optimality.certificate import Certified, certify
from svmqp.optimality.finish import polish
from svmqp.optimality.predictor import Score
from svmqp.optimality.program import Program
from svmqp.optimality.put_back import require_same_scores
from svmqp.optimality.recovery import answer_fields, optimum_at
from svmqp.optimality.task import Task
from svmqp.solving.as_written import ConicRoute
from svmqp.solving.cvxpy_solvers import solve_declaration
from svmqp.solving.function import (
    NOT_AS_READ,
    class_scores,
    declared_on,
    in_few_coordinates,
    primal_of,
    put_back_in_cvxpy,
    score_of,
    takes_kernel_matrix,
    trial_on,
    user_of,
    vectors_of,
)
from svmqp.solving.no_optimum import reach_of, require_bounded, require_feasible, require_optimum
from svmqp.solving.rotation import KernelForm, NoKernelFormError, moves_with_points
from svmqp.solving.route import FALLBACK_ENTRIES, Confirmation, Route, ShapeRoute, Written
from svmqp.solving.solution import Solution, with_task
from svmqp.solving.solvers import options_within

_NOT_TIGHT = "its dual has an inequality that is not tight"
_HOLDS_K = "it is written with the whole kernel matrix"
_FEW_POINTS = 101
_FAR = 100  # ‖the mean‖², over the largest squared distance from it


def derived_route(task: Task) -> Route:
    # A user's function meets the real points first, so that an error is reported on them.
    real = None if user_of(task) is None else _real_points(task)
    if real is not None and (m := real.shape[0]) ** 2 > MOST_ENTRIES and _builds_kernel_matrix(task):
        _require_small_enough(task, _HOLDS_K, m * m)
    declared = None if real is None else declared_on(task, real)
    route = _route(task, real, declared)
    route.substitution = None if declared is None else declared.substitution
    return route


def _route(task: Task, real: Matrix | None, declared: Declaration | None) -> Route:
    """By way of the shape if there is one, and otherwise as written."""
    sample, analysis = task.counted, _analysis(task, real, declared)
    is_linear = isinstance(sample.kernel, Linear)
    space = (sample if sample.conditional else task.whole).space()
    reading = None if real is None else analysis.reading
    written = _Function(space, reading, declared if is_linear and real is task.points else None)
    if (reason := analysis.use_of_coordinates) and not (is_linear and _has_coordinates(task)):
        return written.route(task, reason) if is_linear else written.with_coordinates(task, reason)
    # Under a conditional kernel ‖x_i‖ has no meaning, so a dual that uses it must not fit.
    diagonal = np.full(len(space), np.nan) if sample.conditional else space.diagonal
    X, y = dense(sample.X) if reason else sample.X, None if task.family.is_detector else sample.y
    shape = analysis.shape(X, y, diagonal)
    if isinstance(shape, str):
        return written.route(task, shape)
    shape, written = _about_the_mean(task, analysis, shape, written) or (shape, written)
    shaped = replace(task, shape=shape)
    return written.route(task, why) if (why := _misfit(shaped, shape)) else ShapeRoute(shaped, written)


def _analysis(task: Task, real: Matrix | None, declared: Declaration | None) -> Analysis:
    """The function as formulas. A user's must equal them on the `real` points, where it was `declared`."""
    (function, params), sample = primal_of(task), task.counted
    if takes_kernel_matrix(task):
        return Analysis(params, None, _HOLDS_K)
    if sample.y.ndim > 1:
        return Analysis(params, None, "It has more than one target.")
    if task.more_points and (sample.conditional or task.whole.conditional):
        return Analysis(params, None, "It has more points, and the kernel is not positive semidefinite.")
    if real is None or declared is None:
        for code in np.setdiff1d(
            np.arange(len(sample.classes or ()) * task.family.has_many_classes), sample.y
        ):
            raise InputError(
                f"The class {(sample.classes or ())[code]!r} has no point with a positive weight."
            )
        return analyse(function.function, task.family.task, params, built_in=True)
    analysis = analyse(function.function, task.family.task, params, given=Given(sample.y, task.more_points))
    if analysis.reading and not analysis.reading.agrees_near(None, declared, trial_on(task, real)):
        return Analysis(params, None, NOT_AS_READ)
    for name, value in analysis.params.items() if analysis.refusal.startswith(UNREAD) else ():
        if isinstance(value, np.ndarray) and real.shape[1] in value.shape:
            return Analysis(
                params, None, f"{name} has a value for each feature, which needs more than inner products."
            )
    return analysis


def _misfit(task: Task, shape: DerivedShape) -> str:
    """Why the engine cannot take this shape on these data, or "". Raises if no solver can."""
    sample, rows = task.counted, shape.combinations
    if rows and isinstance(sample.kernel, Linear) and is_sparse(sample.X):  # a row that holds a mean is dense
        with_means = np.count_nonzero(np.diff(rows.mixing[:, rows.means.shape[1] :].indptr))
        _require_small_enough(task, "it makes sparse points dense", int(with_means) * sample.X.shape[1])
    if sample.conditional and not shape.can_move(task):
        return "it has no free bias"
    if (reach := reach_of(task.program)) < 1 - 1e-12:
        require_bounded(task, reach)
        return _NOT_TIGHT
    return ""


def _about_the_mean(
    task: Task, analysis: Analysis, shape: DerivedShape, written: "_Function"
) -> tuple[DerivedShape, "_Function"] | None:
    """A sphere on centred points. Far from the origin, ‖x‖² would take the digits of R²."""
    if not shape.is_sphere or (user_of(task) is not None and written.declared is None):
        return None
    space = task.whole.space(centre=True)
    if not isinstance(space, LinearSpace) or space.origin is None:
        return None
    if not 0 < _FAR * space.diagonal.max() < space.origin @ space.origin:
        return None
    try:
        centred = declared_on(task, space.X)
        real = written.declared  # svmqp's own sphere is known to move with the points
        if real and not moves_with_points(primal_of(task)[0], real, centred, space, shape.vector):
            return None
    except InputError:  # it may divide by ‖x‖
        return None
    trial = trial_on(task, space.X)
    moved = replace(analysis, params={**analysis.params, **trial.params}).shape(
        trial.X, trial.y, space.diagonal
    )
    if isinstance(moved, str):
        return None
    return replace(moved, is_centred=True), replace(written, centred=centred)


def _builds_kernel_matrix(task: Task) -> bool:
    """Seen on a few points, since on all of them the function may use up the memory."""
    m, (user, params) = len(task.rows), primal_of(task)
    if takes_kernel_matrix(task) or task.more_points:
        return takes_kernel_matrix(task)
    rows = seeded_rows(m, _FEW_POINTS)
    X, y = np.random.default_rng(0).normal(size=(len(rows), 3)), task.counted.y[rows]
    trial = Trial(OWN, task.family.task, X, None if task.family.is_detector else y, on_rows(params, rows, m))
    try:
        tables = [dense(item.value) for item in call(user, trial).problem.constants() if item.ndim == 2]
    except InputError:
        return False
    return any(min(t.shape) >= len(rows) and np.count_nonzero(t) > t.size / 2 for t in tables)


def _has_coordinates(task: Task) -> bool:
    """Whether X, as an ordinary array, holds the points. A function may make a row for each of its pairs."""
    sample = task.counted
    lengths = (len(v) for v in task.parameters.values() if isinstance(v, np.ndarray) and v.ndim)
    rows, d = max([len(sample), *lengths]), sample.X.shape[1]
    return not (sample.is_precomputed or (is_sparse(sample.X) and rows * d > MOST_ENTRIES and d > 3))


def _real_points(task: Task) -> Matrix:
    """Or, where a function cannot be given those, as many others."""
    if _has_coordinates(task):
        return task.points
    return np.random.default_rng(0).normal(size=(task.points.shape[0], 3))


@dataclass(frozen=True, eq=False)
class _Function(Written):
    """A variant or a user's primal, as a function of X and y."""

    space: Space  # of the points as given: neither centred, nor with a constant
    reading: TracedFunction | None  # of a user's function
    declared: Declaration | None  # on the real points, if it has been already
    centred: Declaration | None = None  # on the program's points, if the shape is centred

    def route(self, task: Task, why: str) -> ConicRoute:
        """For when the engine cannot take it."""
        space = self.space
        if task.sample.conditional:
            raise InputError(
                "The kernel matrix is not positive semidefinite. It is so where the coefficients sum to 0, "
                "which is enough only for a model with a free bias whose dual the engine takes. "
                f"{task.formulation} is not one."
            )
        if isinstance(task.form, Variant):  # unlike a user's function, it takes sparse rows as they are
            scores = len(task.sample.classes or ()) if task.family.has_many_classes else 1
            _require_small_enough(task, why, task.form.entries(space) * scores)
            return ConicRoute(task, declared_on(task, space.features), space, why)
        _require_small_enough(task, why, _entries(space))
        if isinstance(space, LinearSpace):
            declared = self.declared or declared_on(task, space.features)
            _require_small_enough(task, why, stored_numbers(declared.problem))
            return ConicRoute(task, declared, space, why)
        form = KernelForm.of(task)
        _require_small_enough(task, why, form.stored_numbers(len(space)))
        return ConicRoute(task, declared_on(task, space.features), space, why, form)

    def with_coordinates(self, task: Task, why: str) -> ConicRoute:
        """For formulas that have no kernel form. A user's function may have one all the same."""
        try:
            if self.reading is not None:
                return self.route(task, why)
        except NoKernelFormError:  # the formulas name the cause better
            pass
        raise NoKernelFormError(task, why)

    def instead(self, task: Task) -> Route | None:
        """With pairs or classes, the dual is no smaller than the problem as it is written."""
        return None if _shape(task).is_basic else self.route(task, "another solver was asked for")

    def entries(self, task: Task) -> int:
        """About how many numbers a CVXPY solver would hold."""
        rows = len(self.space) if _shape(task).is_basic else max(len(self.space), len(task.program))
        return _entries(self.space) // len(self.space) * rows

    def solvers(self, task: Task, solver: str) -> list[str]:
        if solver == "auto":
            return ["engine"] if self.entries(task) > FALLBACK_ENTRIES else ["engine", "clarabel"]
        if solver != "engine" and self.entries(task) > MOST_ENTRIES:
            raise InputError(f"{task.formulation} is too large for {solver} on these data. Use the engine.")
        return [solver]

    def require_optimum(self, task: Task, *, quick: bool) -> None:
        if not task.has_one_column:  # each rival has a slack
            return
        require_feasible(task, _shape(task), quick=quick)
        is_gaussian = isinstance(task.sample.kernel, Gaussian)  # its factor drops what rounding hides
        is_hidden = is_gaussian and not task.program.combined
        if not (quick or is_hidden) and self.entries(task) <= FALLBACK_ENTRIES:
            require_optimum(task.formulation, declared_on(task, self.space.features))

    def points(self, task: Task, solver: str, control: Control) -> Iterator[Certified]:
        for accuracy in (1e-9, 1e-12):
            raw = solve_declaration(_dual(task.program), solver, options_within(solver, control, accuracy))
            if raw.status == "refused" and task.program.loss is not None:
                raise InputError(
                    f"{solver} cannot take the smooth loss of {task.formulation}. Use the engine."
                )
            if raw.has_point:
                yield polish(task.program, certify(task.program, raw.variables["alpha"]), control.out_of_time)
            if control.out_of_time():
                return

    def at(self, task: Task, point: Certified, solver: str, tol: float) -> Confirmation | Route | None:
        if solver != "engine" and task.program.combined and not point.certificate.gap <= tol:
            return self.route(task, "its constraints on combinations of the points were not met")
        if not np.isfinite(point.certificate.gap):
            return None
        shape, optimum, diagonal = _shape(task), optimum_at(task, point), self.space.diagonal
        if point.certificate.gap <= tol and not shape.holds(optimum.variables):
            return self.route(task, _NOT_TIGHT)
        X, values, weights = task.points, optimum.variables, shape.weights(task, point)
        if weights.v is None or not _has_coordinates(task):
            X, v = in_few_coordinates(weights.scores, weights.norm_squared, diagonal)
            others = {name: value for name, value in values.items() if name != shape.vector}
            values = shape.with_vector(others, shape.multiple * v)
        declared = self.declared or declared_on(task, X)
        if self.centred is not None:
            space = task.program.space
            assert isinstance(space, LinearSpace)
            declared, X, diagonal = self.centred, space.X, space.diagonal
        if self.reading and not self.reading.agrees_near(values, declared, trial_on(task, X)):
            return self.route(task, NOT_AS_READ)

        def solution() -> Solution:
            own = {name: value for name, value in values.items() if name in declared.variables}
            vectors = vectors_of(shape.unknown, declared.variables[shape.vector].shape)
            rule = partial(class_scores, shape) if isinstance(shape, ClassShape) and shape.is_plain else None
            # A few of the points would not have all the pairs, or a member of each subset.
            score = score_of(task, declared, X, own, vectors, is_formula=shape.is_basic, rule=rule)
            scored = task.keeping(shape=replace(shape, rule=score))
            shown = replace(optimum, variables={k: v for k, v in optimum.variables.items() if k in own})
            found = with_task(answer_fields(scored, shown, score), scored, point, solver)
            if isinstance(score, Score):
                require_same_scores(found, score, task.sample.X[task.rows[score.rows]], diagonal[score.rows])
            if self.centred is not None and user_of(task) is None:  # its ρ = R² − ‖c‖² moves with c
                before, after = (float(np.sum(np.square(each["c"]))) for each in (own, found.variables))
                rho = float(own["rho"]) + before - after
                return replace(found, primal_variables=found.variables | {"rho": rho})
            return found

        return Confirmation(
            solution, partial(put_back_in_cvxpy, declared=declared, values=values, task=task, point=point)
        )


def _shape(task: Task) -> DerivedShape:
    assert isinstance(task.shape, DerivedShape)
    return task.shape


def _require_small_enough(task: Task, why: str, entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise InputError(
            f"The engine cannot take {task.formulation}: {why.rstrip('.')}. And it is too large for a "
            f"CVXPY solver: it would hold {entries:,} numbers, and the limit is {MOST_ENTRIES:,}."
        )


def _entries(space: Space) -> int:
    return len(space) * (
        space.X.shape[1] if isinstance(getattr(space, "kernel", Linear()), Linear) else len(space)
    )


def _dual(program: Program) -> Declaration:
    """The common shape in CVXPY, for a solver other than the engine."""
    alpha = cp.Variable(len(program), name="alpha")
    signed, features = cp.multiply(program.signs, alpha), program.at_multipliers(program.space.features)
    value = program.linear_term @ alpha - cp.sum_squares(features.T @ signed) / 2
    if program.diagonal_term is not None:
        value -= program.diagonal_term @ cp.square(alpha) / 2
    if program.loss is not None:
        loss, weight, rate, shift = program.smooth_terms
        names = {"cp": cp, "a": (alpha - shift) / (rate * weight)}
        value -= (
            float(loss.conjugate_factor)
            * weight
            @ eval(loss.written_conjugate.source.replace("$x", "a"), names)
        )
    constraints = {
        f"sum {at}": cp.sum(signed[rows]) == program.sums[at] for at, rows in enumerate(program.members)
    }
    for name, sign, bound in (("lower", -1, program.least + 0 * program.signs), ("upper", 1, program.upper)):
        if (finite := np.isfinite(bound)).any():
            constraints[name] = sign * alpha[finite] <= sign * bound[finite]
    return Declaration(cp.Maximize(value), constraints)
