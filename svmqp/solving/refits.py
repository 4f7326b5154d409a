"""The scores that points get when they are left out of a fit. The other points keep their penalties.

A point that lies strictly beyond the margin has α_i = 0 and no loss. The solution on all the points is then
optimal without it too, and has the same certificate. Only the other points need a refit.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Dense, Indices, Mask, Vector
from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError
from svmqp.kernels.sample import Sample
from svmqp.optimality.program import Program, make_feasible
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.route import USABLE_GAP
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve_task


def usable_fit(task: Task, solver: str, control: Control, start: Vector | None = None) -> Solution:
    """It may have missed `tol`, if it is near enough to be used with a note. The limits start again."""
    control = replace(control, started=time.monotonic(), iterations=0, stopped_by=None)
    try:
        return solve_task(task, solver, control, start, engine_first=True)
    except NotConvergedError as error:
        if error.gap <= USABLE_GAP and isinstance(error.best, Solution):
            return error.best
        raise


def scores_on(solution: Solution, sample: Sample, rows: Indices, trained: Indices) -> Dense:
    """Of these rows of a sample, from a solution that was `trained` on others."""
    predictor = replace(solution.predictor, standardization=None, encoder=None, feature_names=None)
    X = sample.X[np.ix_(rows, trained)] if sample.is_precomputed else sample.X[rows]
    return predictor.scores(X, sample.X.diagonal()[rows] if predictor.needs_given_diagonal else None)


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
    if point is None:  # a vector for each class has no offsets, and any other such optimum may not be unique
        is_known = task.family.has_many_classes and solution.alpha is not None
        return np.asarray(solution.alpha) != 0 if is_known else np.ones(len(task.sample), bool)
    program = task.program
    matters, breakpoints = point.alpha != 0, program.breakpoints(point.scores.values)
    doubt = program.at_multipliers(point.scores.error)
    for ends in np.reshape(point.intervals, (-1, 2)).T:
        matters |= program.signs * (breakpoints - program.offset_of(ends)) >= -doubt
    return task.on_every_row(program.per_point(matters.astype(float))) > 0


def refits(
    full: Solution, rows: Indices, solver: str, control: Control
) -> Iterator[tuple[int, Dense, float]]:
    """Each of these rows, its score from a fit without it, and that fit's gap. Each starts at `full`."""
    task = full.task
    assert task is not None
    for row in rows.tolist():
        kept = np.delete(np.arange(len(task.sample)), row)
        membership = None if task.membership is None else task.membership[kept]
        parameters = parameters_for(task, task.penalty[kept].sum())
        rest = Task(task.form, task.sample.subset(kept), task.penalty[kept], parameters, membership)
        start = None if full.point is None else _start(task.program, full.point.alpha, task.rows != row)
        fit = usable_fit(rest, solver, control, start)
        yield row, scores_on(fit, task.sample, np.array([row]), kept)[0], fit.certificate.gap


def _start(program: Program, alpha: Vector, stays: Mask) -> Vector:
    kept = np.flatnonzero(program.at_multipliers(stays))
    return make_feasible(program.subset(kept), alpha[kept])
