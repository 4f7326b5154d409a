"""The jobs of a cross-validation. Each is one fold and one kernel, at every setting."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from threading import Event, Lock
from typing import NamedTuple, cast

import numpy as np

from svmqp.data.arrays import Dense, Indices, Matrix, Vector, is_sparse
from svmqp.engine.control import Control
from svmqp.engine.small_fits import StoredMatrix, matrices_in_memory
from svmqp.errors import InputError, NotConvergedError, NotSeparableError
from svmqp.formulations.keywords import on_rows, task_on
from svmqp.formulations.table import Formulation, can_move
from svmqp.kernels import Gaussian, Kernel, Polynomial, Precomputed
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import KernelSpace
from svmqp.kernels.threads import team
from svmqp.optimality.certificate import Certified, midpoint
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Score
from svmqp.optimality.program import Program
from svmqp.optimality.recovery import Accuracy
from svmqp.optimality.task import Parameters, Task, Variables
from svmqp.solving.refits import as_new_points, stored_route, usable_best
from svmqp.solving.route import Confirmation, ShapeRoute
from svmqp.solving.solution import Solution
from svmqp.tuning.grids import Grid
from svmqp.tuning.jobs import Stop, run_jobs
from svmqp.tuning.path import Walk, have_same_multipliers
from svmqp.tuning.scores import Fitted, Judge
from svmqp.tuning.splits import Split

Refusals = dict[int, str]  # why a setting, by its place, has no model

_SPARSE_ROWS = 4000  # beyond this, the compiled tiles are faster than sparse products
_KEPT_NUMBERS = 20_000_000  # in the programs and answers of the folds that are solved together
_COMPARED = 5  # held-out points


class Fit(NamedTuple):
    """Places in a search's lists."""

    kernel: int
    fold: int
    setting: int


@dataclass(frozen=True)
class Plan:
    """What every job of one search shares, apart from the data."""

    formulation: Formulation
    grid: Grid  # a named formulation's C is per unit of weight here: the same whatever the size of a fold
    standardize: bool
    judge: Judge
    solver: str
    control: Control  # each job works on a copy
    in_memory: int  # how many jobs with a stored matrix fit at once; 0 for the general solvers
    compiled: bool  # which twin steps along a stored matrix

    @property
    def stored_threads(self) -> int:
        """For jobs that only solve programs. NumPy's twin holds the interpreter's lock."""
        return self.in_memory if self.compiled else min(self.in_memory, 1)

    @property
    def threads(self) -> int:
        """For jobs that also read the formulation. CVXPY is not safe in threads."""
        return 0 if self.formulation.is_derived else self.stored_threads


def score_folds(
    sample: Sample,
    kernels: list[Kernel],
    splits: list[Split],
    plan: Plan,
    n_jobs: int | None,
    *,
    progress: bool,
) -> list[tuple[Dense, Refusals]]:
    """For each kernel and, within it, each split: the held-out score and the fit's gap at each setting.

    They are NaN for a fit that cannot be used. `sample` is unscaled.
    """
    count, refusals = len(plan.grid.settings), dict[tuple[int, int], Refusals]()
    table = np.full((len(kernels), len(splits), 2, count), np.nan)
    at_once = max(1, _KEPT_NUMBERS // (len(sample) * (sample.X.shape[1] + 4 * count * (len(kernels) + 4))))
    for first in range(0, len(splits) if plan.in_memory else 0, at_once):
        search = _StoredSearch(sample, kernels, splits[first : first + at_once], plan)
        with _reading_once(plan.formulation):
            for (row, column, at), found in search.scores(n_jobs, progress=progress).items():
                table[row, first + column, :, at] = found
    stop, jobs = Stop(), {}
    for row, column in np.argwhere(np.isnan(table[:, :, 1]).any(axis=2)).tolist():
        known = table[row, column]
        jobs[row, column] = partial(score_fold, sample, splits[column], kernels[row], plan, known, stop)
    with stop:
        results = run_jobs(list(jobs.values()), n_jobs, plan.threads, progress=progress)
    for job, result in zip(jobs, results, strict=True):
        table[job], refusals[job] = result
    return [(table[job], refusals.get(job, {})) for job in np.ndindex(len(kernels), len(splits))]


def _reading_once(formulation: Formulation) -> AbstractContextManager[None]:
    if formulation.user is None:
        return nullcontext()
    from svmqp.duality.analysis import reading_once  # this loads CVXPY

    return reading_once()


def _fold(sample: Sample, train: Indices, plan: Plan) -> tuple[Sample, Sample]:
    """All the points, encoded as these training points decide; and the same, also scaled."""
    sample = sample.encoded_by(train)
    if not plan.standardize:
        return sample, sample
    return sample, sample.standardized(train, can_move=can_move(plan.formulation))


def _task_at(training: Sample, train: Indices, m: int, plan: Plan, setting: Parameters) -> Task:
    return task_on(plan.formulation, training, **on_rows(plan.grid.fixed | setting, train, m))


def score_fold(
    sample: Sample, split: Split, kernel: Kernel, plan: Plan, known: Dense, stop: Event
) -> tuple[Dense, Refusals]:
    """The general solvers fill in the scores and gaps that are not `known`."""
    (train, test), results, settings, refusals = split, known.copy(), plan.grid.settings, {}
    sample, scaled = _fold(replace(sample, kernel=kernel), train, plan)
    training, walk = scaled.subset(train), Walk(plan.solver, replace(plan.control))
    for run in plan.grid.runs:
        walk.restart()
        for at in (at for at in run if np.isnan(known[1, at]) and not stop.is_set()):
            try:
                task = _task_at(training, train, len(sample), plan, settings[at])
                if not (fit := _usable_step(walk, task)):
                    continue
                held_out, diagonal = as_new_points(fit, sample, test, train)
                model = _fitted(fit, held_out, diagonal)
            except (InputError, NotSeparableError) as error:
                refusals[at] = str(error)
                continue
            results[:, at] = (
                plan.judge.score(model, held_out, test, sample.weights[test]),
                fit.certificate.gap,
            )
    return results, refusals


def _fitted(fit: Solution, held_out: Matrix, diagonal: Vector | None) -> Fitted:
    def predicted(X: Matrix) -> Dense:
        values = fit.predict(X, diagonal=diagonal)
        if fit.family.has_targets and not fit.classes:
            return np.asarray(values, float)
        return np.asarray(np.searchsorted(np.array(fit.classes or (-1, 1)), values))

    known = predicted(held_out)  # now, so that a model that cannot predict counts as a failed fit
    return Fitted(
        lambda X: known if X is held_out else predicted(X),
        partial(fit.decision_function, diagonal=diagonal),
        fit,
    )


def _known_scores(decisions: Vector, family: Family) -> Fitted:
    """A model of which only the held-out scores are known."""
    predicted = decisions if family.has_targets else cast(Vector, (decisions >= 0).astype(np.intp))
    return Fitted(lambda _: predicted, lambda _: decisions)


def _usable_step(walk: Walk, task: Task) -> Solution | None:
    try:
        return walk.solve(task)
    except NotConvergedError as error:
        return usable_best(error)


# The fast way: one stored kernel matrix serves every fold and setting, and predicts as well.


def jobs_in_memory(first: Task, sample: Sample, solver: str, control: Control) -> int:
    """How many jobs of this method fit in `cache_mb` at once. With 0, it does not apply."""
    suits = type(sample.kernel) in (Gaussian, Polynomial, Precomputed) and not sample.conditional
    if not (suits and solver in ("auto", "engine")) or (is_sparse(sample.X) and len(sample) > _SPARSE_ROWS):
        return 0
    count = matrices_in_memory(len(sample), control)
    try:
        return count if count and stored_route(first) else 0
    except InputError:  # another setting may do, and the general solvers report this one
        return count


class SharedMatrix:
    """The first of its users computes it, and the last frees it. In another process it starts empty."""

    def __init__(self, users: int = 1) -> None:
        self._users, self._lock = users, Lock()
        self._found: StoredMatrix | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedMatrix, ()

    def take(self, kernel: Kernel, X: Matrix, *, compiled: bool) -> StoredMatrix:
        with self._lock, team(), np.errstate(over="ignore", invalid="ignore"):  # a held-out row may be wild
            found, self._users = self._found or StoredMatrix(kernel, X, compiled=compiled), self._users - 1
            self._found = found if self._users > 0 else None
            return found


def _solve_runs(
    matrix: Callable[[], StoredMatrix], runs: list[dict[int, Program]], tol: float, stop: Event
) -> dict[int, Certified]:
    stored = matrix()
    solved = (zip(run, stored.solve(list(run.values()), tol, stop=stop), strict=True) for run in runs)
    return {at: point for run in solved for at, point in run if point is not None}


class _StoredSearch:
    """Only the programs go to other threads. Whatever calls a user's function stays in this one."""

    def __init__(self, sample: Sample, kernels: list[Kernel], splits: list[Split], plan: Plan) -> None:
        self._kernels, self._splits, self._plan, self._settings = kernels, splits, plan, plan.grid.settings
        self._folds = [_fold(replace(sample, kernel=kernels[0]), train, plan) for train, _ in splits]
        self._training = [
            scaled.subset(train) for (_, scaled), (train, _) in zip(self._folds, splits, strict=True)
        ]
        self._routes: dict[Fit, ShapeRoute | None] = {}
        self._share_points = sample.encoder is None and not plan.standardize  # or each fold has its own X
        # A program sees its kernel through k(x, x), which is 1 for every Gaussian, and through memberships.
        is_gaussian = all(isinstance(kernel, Gaussian) for kernel in kernels)
        self._share_programs = is_gaussian and "membership" not in plan.formulation.keywords

    def scores(self, n_jobs: int | None, *, progress: bool) -> dict[Fit, tuple[float, float]]:
        """The held-out score and the gap of each fit that was certified."""
        points, scored = self._solve(n_jobs, progress=progress), {}
        if (rule := self._confirmed_rule(points)) is None:
            return {}
        for fit, point in points.items():
            (sample, _), test = self._folds[fit.fold], self._splits[fit.fold][1]
            if (variables := self._variables(fit, point)) is None:
                continue
            task, decisions = self._task(fit), self._decisions(fit, point, variables, rule)
            gap = task.shape.value(task, point)[1].gap
            if gap <= self._plan.control.tol and np.isfinite(decisions).all():
                model = _known_scores(decisions, task.family)
                scored[fit] = self._plan.judge.score(model, test[:, None], test, sample.weights[test]), gap
        return scored

    def _route(self, fit: Fit) -> ShapeRoute | None:
        if fit not in self._routes:
            train, m = self._splits[fit.fold][0], len(self._folds[0][0])
            training = self._training[fit.fold]
            training = replace(training, kernel=self._kernels[fit.kernel]) if fit.kernel else training
            try:
                self._routes[fit] = stored_route(
                    _task_at(training, train, m, self._plan, self._settings[fit.setting])
                )
            except InputError:
                self._routes[fit] = None
        return self._routes[fit]

    def _task(self, fit: Fit) -> Task:
        """Whose program this fit has solved."""
        route = self._route(Fit(0, fit.fold, fit.setting) if self._share_programs else fit)
        assert route is not None
        return route.task

    def _runs(self, kernel: int, fold: int) -> list[dict[int, Program]]:
        """Programs with the same multipliers, whose points are rows of the whole sample, by setting."""
        runs: list[dict[int, Program]] = []
        for run in self._plan.grid.runs:
            last = None
            for at in run:
                if (route := self._route(Fit(kernel, fold, at))) is not None:
                    program, rows = route.task.program, self._splits[fold][0][route.task.rows]
                    if last is None or not have_same_multipliers(last, program):
                        runs.append({})
                    runs[-1][at], last = replace(program, points=program.at_multipliers(rows)), program
        return runs

    def _solve(self, n_jobs: int | None, *, progress: bool) -> dict[Fit, Certified]:
        plan, stop, jobs, runs_of = self._plan, Stop(), {}, cache(self._runs)
        for row, kernel in enumerate(self._kernels):
            shared = SharedMatrix(len(self._splits))
            for fold, (_, scaled) in enumerate(self._folds):
                matrix = shared if self._share_points else SharedMatrix()
                take = partial(matrix.take, kernel, scaled.X, compiled=plan.compiled)
                runs = runs_of(0 if self._share_programs else row, fold)
                jobs[row, fold] = partial(_solve_runs, take, runs, plan.control.tol, stop)
        # Given the memory, a kernel's first job starts early, so that no other thread waits for its matrix.
        order = sorted(jobs, key=lambda job: job[0] - 1.5 * (job[1] == 0 and plan.in_memory > 2))
        with stop:
            results = run_jobs([jobs[job] for job in order], n_jobs, plan.stored_threads, progress=progress)
        return {
            Fit(*job, at): point
            for job, found in zip(order, results, strict=True)
            for at, point in found.items()
        }

    def _on_training(self, fit: Fit, task: Task, point: Certified) -> Certified:
        rows, scores = self._splits[fit.fold][0][task.rows], point.scores
        return replace(point, scores=replace(scores, values=scores.values[rows], error=scores.error[rows]))

    def _confirmed_rule(self, points: dict[Fit, Certified]) -> Score | None:
        """The score as a formula in the variables. A fit that is put back into the written problem shows it.

        A user's rule might change with the data or the parameters, so each fold and each setting has such a
        fit. Its model must give the same held-out scores, by the kernel's plain formula.
        """
        rule, folds, settings = None, set[int](), set[int]()
        for fit in sorted(points, key=lambda fit: (fit.kernel, (fit.setting - fit.fold) % len(self._splits))):
            if rule and (
                self._plan.formulation.user is None or (fit.fold in folds and fit.setting in settings)
            ):
                continue
            if (variables := self._variables(fit, points[fit])) is None:
                continue
            if (solution := self._solution(fit, points[fit])) is None:
                return None
            task, point = solution.training("score")
            own = task.shape.score(task, variables, point.scores.norm_squared)
            if not (isinstance(own, Score) and own.is_plain and own.vectors and own.rest is not None):
                return None
            rule, folds, settings = rule or own, folds | {fit.fold}, settings | {fit.setting}
            (sample, _), (train, test) = self._folds[fit.fold], self._splits[fit.fold]
            few, found = test[:_COMPARED], self._decisions(fit, points[fit], variables, rule)
            X, diagonal = as_new_points(solution, sample, few, train)
            plain = solution.decision_function(X, diagonal=diagonal)
            error = 1e-9 * np.abs(plain).max() + 1e3 * abs(own.multiple) * points[fit].scores.error[few]
            if not (np.abs(found[:_COMPARED] - plain) <= error).all():
                return None
        return rule

    def _solution(self, fit: Fit, point: Certified) -> Solution | None:
        if (route := self._route(fit)) is None:
            return None
        point = self._on_training(fit, route.task, point)
        try:
            found = route.written.at(route.task, point, "engine", self._plan.control.tol)
            if not isinstance(found, Confirmation):
                return None
            found.put_back(solution := found.solution())
        except InputError:
            return None
        return solution

    def _variables(self, fit: Fit, point: Certified) -> Variables | None:
        """Those that are numbers, unless they break a bound that the program leaves out."""
        task = self._task(fit)
        shape, point = task.shape, self._on_training(fit, task, point)
        offsets = tuple(map(midpoint, shape.optimal_offsets(task, point)))
        variables = shape.variables(task, point, offsets, slacks=False)
        return variables if shape.holds(variables) else None

    def _decisions(self, fit: Fit, point: Certified, variables: Variables, rule: Score) -> Vector:
        """At the held-out points."""
        task, test = self._task(fit), self._splits[fit.fold][1]
        weights, multiple = task.shape.weights(task, point), rule.multiple * task.shape.multiple
        offset = sum(slope * float(np.sum(variables[name])) for name, slope in rule.slopes.items() if slope)
        decisions = multiple * (point.scores.values[test] - weights.bias) + offset
        if rule.columns.curvature[0]:
            diagonal = KernelSpace(self._kernels[fit.kernel], self._folds[fit.fold][1].X).diagonal[test]
            decisions += (rule.rest or 0) * multiple**2 * weights.norm_squared / 4 - diagonal
        if task.family.is_detector:
            point = self._on_training(fit, task, point)
            accuracy = Accuracy.of(task.program, point, tuple(map(midpoint, point.intervals)))
            decisions[np.abs(decisions) <= abs(multiple) * accuracy.boundary(task.program, point)] = 0
        return decisions
