"""The scores that points get when they are left out of a fit. The other points keep their penalties.

A point that lies strictly beyond the margin has α_i = 0 and no loss. The solution on all the points is then
optimal without it too, and has the same certificate. Only the other points need a refit.

They are refitted on one stored matrix, and certified in batches. The engine refits them if that does not fit
in `cache_mb`, under `time_limit` or `max_iter`, without slack, and for one problem on many classes.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svmqp.data.arrays import Dense, Indices, Mask, Matrix, Vector, seeded_rows
from svmqp.engine.control import Control
from svmqp.engine.small_fits import NO_POINTS, StoredMatrix, matrices_in_memory, solve_small, takes
from svmqp.engine.small_solver import choose_compiled
from svmqp.errors import NotConvergedError
from svmqp.kernels.formulas import FunctionKernel, Linear, Precomputed
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import KernelSpace
from svmqp.optimality.certificate import Certified, midpoint
from svmqp.optimality.program import Program, make_feasible
from svmqp.optimality.recovery import Accuracy
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.route import USABLE_GAP, Confirmation, ShapeRoute
from svmqp.solving.solution import Solution
from svmqp.solving.solve import route_of

_FIRST_BATCH, _BATCH = 4, 64  # of refits that are certified together
_COMPARED = 20  # points


def stored_route(task: Task, route: object = None) -> ShapeRoute | None:
    """The task's route, which may be given, if a stored matrix can solve its program."""
    if task.is_pairwise or task.more_points or not task.has_one_column:
        return None
    route = route or route_of(task)
    if isinstance(route, ShapeRoute) and not route.substitution and takes(route.task.program):
        return route
    return None


def usable_best(error: NotConvergedError) -> Solution | None:
    """The best answer of a fit that missed `tol`, if it is near enough to be used with a note."""
    return error.best if error.gap <= USABLE_GAP and isinstance(error.best, Solution) else None


def usable_fit(task: Task, solver: str, control: Control, start: Vector | None = None) -> Solution:
    """By the fastest method. It may have missed `tol`, as `usable_best` allows. The limits start again."""
    control = replace(control, started=time.monotonic(), iterations=0, stopped_by=None)
    route, tol = route_of(task), control.tol
    small = stored_route(task, route) if start is None and solver in ("auto", "engine") else None
    if small and (answer := solve_small(small.task.program, replace(control, tol=tol / 4))):
        start, found = answer.point.alpha, small.written.at(small.task, answer.point, "engine", tol)
        if isinstance(found, Confirmation) and (solution := found.solution()).certificate.gap <= tol:
            found.put_back(solution)
            return solution
    try:
        return route.solve(solver, control, start, engine_first=True)
    except NotConvergedError as error:
        if (best := usable_best(error)) is None:
            raise
        return best


def scores_on(solution: Solution, sample: Sample, rows: Indices, trained: Indices) -> Dense:
    """Of these rows of a sample, from a solution that was `trained` on others."""
    predictor = replace(solution.predictor, standardization=None, encoder=None, feature_names=None)
    return predictor.scores(*as_new_points(solution, sample, rows, trained))


def as_new_points(
    solution: Solution, sample: Sample, rows: Indices, trained: Indices
) -> tuple[Matrix, Vector | None]:
    """The X and the `diagonal` that the solution needs to score these rows."""
    X = sample.X[np.ix_(rows, trained)] if sample.is_precomputed else sample.X[rows]
    return X, sample.X.diagonal()[rows] if solution.predictor.needs_given_diagonal else None


def parameters_for(task: Task, total_penalty: float) -> Parameters:
    """The task's, for more or fewer points. The tube of `nu_svr` keeps its cost, which is ν Σ u_i."""
    given = task.parameters
    has_tube = {"C", "nu"} <= given.keys()
    return given | {"nu": given["nu"] * task.total_penalty / total_penalty} if has_tube else given


def may_matter(solution: Solution) -> Mask:
    """The points without which w or an offset might be different.

    These are the support vectors and, where b is an interval, the points that set its ends: such a point
    may have α_i = 0, but without it the interval is wider, and its middle moves.
    """
    task, point = solution.task, solution.point
    assert task is not None
    if point is None:  # w may not be unique
        return np.ones(len(task.sample), bool)
    program = task.program
    matters, breakpoints = point.alpha != 0, program.breakpoints(point.scores.values)
    doubt = program.at_multipliers(point.scores.error)
    for ends in np.reshape(point.intervals, (-1, 2)).T:
        matters |= program.signs * (breakpoints - program.offset_of(ends)) >= -doubt
    return np.isin(np.arange(len(task.sample)), _rows_of(task)[matters])


def _rows_of(task: Task) -> Indices:
    """The point of each multiplier."""
    program = task.program
    return program.at_multipliers(task.rows if program.classes is None else task.rows[program.classes.points])


def refits(
    full: Solution, rows: Indices, solver: str, control: Control
) -> Iterator[tuple[int, Dense, float]]:
    """Each of these rows, its score from a fit without it, and that fit's gap. Each starts at `full`."""
    task = full.task
    assert task is not None
    stored = _Stored.of(full, len(rows), control) if solver in ("auto", "engine") else None
    for batch in np.split(rows, range(_FIRST_BATCH, len(rows), _BATCH)):
        found = stored.refits(batch, control.tol) if stored else {}
        stored = stored if found else None  # the problem is too hard for it
        for row in batch.tolist():
            yield row, *(found.get(row) or _refit(task, full.point, row, solver, control))


def _refit(
    task: Task, full: Certified | None, row: int, solver: str, control: Control
) -> tuple[Dense, float]:
    kept = np.delete(np.arange(len(task.sample)), row)
    membership = None if task.membership is None else task.membership[kept]
    parameters = parameters_for(task, task.penalty[kept].sum())
    rest = Task(task.form, task.sample.subset(kept), task.penalty[kept], parameters, membership)
    stays = np.flatnonzero(_rows_of(task) != row) if full else kept
    start = None if full is None else make_feasible(task.program.subset(stays), full.alpha[stays])
    fit = usable_fit(rest, solver, control, start)
    return scores_on(fit, task.sample, np.array([row]), kept)[0], fit.certificate.gap


@dataclass(frozen=True, eq=False)
class _Stored:
    """The fast way: one stored kernel matrix, on which a point that is left out has the bounds 0."""

    task: Task
    full: Certified
    matrix: StoredMatrix

    @classmethod
    def of(cls, solution: Solution, count: int, control: Control) -> "_Stored | None":
        task, full = solution.task, solution.point
        if task is None or full is None or not (count and task.has_one_column and takes(task.program)):
            return None
        space, m = task.program.space, len(task.sample)
        if not matrices_in_memory(m, control) or len(task.rows) < m or task.sample.conditional:
            return None
        kernel, X = space.kernel if isinstance(space, KernelSpace) else Linear(), space.X
        if isinstance(kernel, FunctionKernel):
            kernel, X = Precomputed(), kernel.matrix(X, X)
        stored = cls(task, full, StoredMatrix(kernel, X, compiled=choose_compiled(m, m * count)))
        # The formula for the score is used only if it gives that of the solution's own model.
        rows = seeded_rows(m, _COMPARED)
        plain = scores_on(solution, task.sample, rows, task.rows)
        own = stored._scores(task.program, full)[rows]
        error = 1e-9 * np.abs(plain).max() + 1e3 * full.scores.error[rows]
        return stored if (np.abs(own - plain) <= error).all() else None

    def refits(self, rows: Indices, tol: float) -> dict[int, tuple[Dense, float]]:
        """The scores and gaps of those that were certified."""
        task, shape, found = self.task, self.task.shape, {}
        programs = [self._without(row) for row in rows]
        points = self.matrix.solve(programs, tol, start=self.full)
        for row, program, point in zip(rows.tolist(), programs, points, strict=True):
            if point is not None and (gap := shape.value(task, point)[1].gap) <= tol:
                offsets = tuple(map(midpoint, point.intervals))
                # Of two offsets, the difference is a width, whose bound the program leaves out.
                if len(offsets) < 2 or shape.holds(shape.variables(task, point, offsets, slacks=False)):
                    found[row] = self._scores(program, point)[row], gap
        return found

    def _without(self, row: int) -> Program:
        program, stays = self.task.program, _rows_of(self.task) != row
        lower = None if program.lower is None else np.where(stays, program.lower, 0.0)
        # Under the linear kernel, a constant is a column of X already.
        space = NO_POINTS if program.is_linear else program.space
        return replace(program, space=space, upper=np.where(stays, program.upper, 0.0), lower=lower)

    def _scores(self, program: Program, point: Certified) -> Vector:
        task, offsets = self.task, tuple(map(midpoint, point.intervals))
        b = sum(offsets) / max(len(offsets), 1) + task.shape.level()
        scores = task.family.score(point.scores.values + b, diagonal := task.program.space.diagonal)
        if task.family.is_detector:
            boundary = Accuracy.of(program, point, offsets).boundary(program, point, diagonal.max())
            scores[np.abs(scores) <= task.family.scale * boundary] = 0
        return scores
