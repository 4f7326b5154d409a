"""The jobs of a cross-validation. Each is one fold and one kernel, at every setting."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from svmqp.data.arrays import Dense, Indices, Vector
from svmqp.engine.control import Control
from svmqp.errors import InputError, NotConvergedError, NotSeparableError
from svmqp.formulations.keywords import on_rows, task_on
from svmqp.formulations.table import Formulation, can_move
from svmqp.kernels import Kernel
from svmqp.kernels.sample import Sample
from svmqp.kernels.threads import team
from svmqp.optimality.batch import checked_decisions
from svmqp.optimality.task import Task
from svmqp.solving.route import USABLE_GAP
from svmqp.solving.solution import Solution
from svmqp.tuning.jobs import run_jobs
from svmqp.tuning.scorings import SCORINGS
from svmqp.tuning.settings import Grid
from svmqp.tuning.stored import SharedMatrix, solve_along
from svmqp.tuning.walk import Walk

Split = tuple[Indices, Indices]  # the rows to train on, and those held out
Refusals = dict[int, str]  # why a setting, by its place, has no model


@dataclass(frozen=True)
class Plan:
    """What every job of one search shares, apart from the data."""

    formulation: Formulation
    grid: Grid  # a named formulation's C is per unit of weight here: the same whatever the size of a fold
    standardize: bool
    scoring: str
    solver: str
    control: Control  # each job works on a copy
    in_memory: int  # how many jobs with a stored matrix fit at once; 0 for the general solvers
    compiled: bool  # which twin steps along a stored matrix


def splits_of(sample: Sample, folds: int, seed: int) -> list[Split]:
    """Stratified if there are classes."""
    from sklearn.model_selection import KFold, StratifiedKFold

    rows = np.flatnonzero(sample.weights)
    for sign, label in zip((-1, 1), sample.classes or (), strict=False):
        count = np.count_nonzero(sample.signs[rows] == sign)
        if count < folds:
            remedy = f"Ask for {count} folds or fewer." if count > 1 else "Cross-validation needs at least 2."
            raise InputError(f"Class {label!r} has too few rows for {folds} folds: {count}. {remedy}")
    if len(rows) < folds:
        raise InputError(f"There are too few points for {folds} folds: {len(rows)}.")
    splitter = (StratifiedKFold if sample.classes else KFold)(folds, shuffle=True, random_state=seed)
    return [(rows[train], rows[test]) for train, test in splitter.split(rows, sample.signs[rows])]


def score_folds(
    sample: Sample,
    kernels: list[Kernel],
    splits: list[Split],
    plan: Plan,
    n_jobs: int | None,
    *,
    progress: bool,
) -> list[tuple[Dense, Refusals]]:
    """`score_fold` for each kernel and, within it, each split."""
    jobs, matrices = {}, []
    for row, kernel in enumerate(kernels):
        shared = SharedMatrix(len(splits))
        for column, split in enumerate(splits):
            matrices.append(SharedMatrix() if plan.standardize else shared)  # each fold has its own scaling
            jobs[row, column] = partial(
                score_fold, sample, split, kernel, plan, matrices[-1] if plan.in_memory else None
            )
    # Given the memory, a kernel's first job starts early, so that no other thread waits for its matrix.
    order = sorted(jobs, key=lambda job: job[0] - 1.5 * (job[1] == 0 and plan.in_memory > 2))
    threads = plan.in_memory if plan.compiled else min(plan.in_memory, 1)
    try:
        results = run_jobs([jobs[job] for job in order], n_jobs, threads=threads, progress=progress)
    finally:
        for matrix in matrices:
            matrix.abandoned.set()
    by_job = dict(zip(order, results, strict=True))
    return [by_job[job] for job in jobs]


def score_fold(
    sample: Sample, split: Split, kernel: Kernel, plan: Plan, matrix: SharedMatrix | None
) -> tuple[Dense, Refusals]:
    """For each setting, the held-out score and the fit's gap, or NaN for a fit that cannot be used.

    `sample` is unscaled. Without a `matrix`, and wherever it fails, the general solvers work.
    """
    (train, test), scaled = split, replace(sample, kernel=kernel)
    if plan.standardize:
        scaled = scaled.standardized(train, can_move=can_move(plan.formulation))
    found = {} if matrix is None else _from_matrix(scaled, split, plan, matrix)
    settings, refusals = plan.grid.settings, {}
    if len(found) < len(settings):
        training, walk = scaled.subset(train), Walk(plan.solver, replace(plan.control))
        held_out = sample.X[np.ix_(test, train)] if sample.is_precomputed else sample.X[test]
        fixed = on_rows(plan.grid.fixed, train, len(sample))
        for run in plan.grid.runs:
            walk.restart()
            for at in (at for at in run if at not in found):
                if matrix is not None and matrix.abandoned.is_set():
                    break
                keywords = fixed | on_rows(settings[at], train, len(sample))
                try:
                    if fit := _usable_fit(walk, task_on(plan.formulation, training, **keywords)):
                        needed = fit.predictor.needs_given_diagonal
                        own = sample.X.diagonal()[test] if needed else None
                        found[at] = fit.predictor.decisions(held_out, own), fit.certificate.gap
                except (InputError, NotSeparableError) as error:
                    refusals[at] = str(error)
    results, measure = np.full((2, len(settings)), np.nan), SCORINGS[plan.scoring].measure
    for at, (decisions, gap) in found.items():
        results[:, at] = measure(decisions, sample.y[test], sample.weights[test]), gap
    return results, refusals


def _usable_fit(walk: Walk, task: Task) -> Solution | None:
    try:
        return walk.solve(task)
    except NotConvergedError as error:
        return usable_best(error)


def usable_best(error: NotConvergedError) -> Solution | None:
    """The best answer of a fit that missed `tol`, if it is near enough to be used with a note."""
    return error.best if error.gap <= USABLE_GAP and isinstance(error.best, Solution) else None


def _from_matrix(
    sample: Sample, split: Split, plan: Plan, matrix: SharedMatrix
) -> dict[int, tuple[Vector, float]]:
    (train, test), signed_weights = split, np.zeros(len(sample))
    signed_weights[train] = (sample.signs * sample.weights)[train]
    prices = [setting["C"] for setting in plan.grid.settings]
    with team(), np.errstate(over="ignore", invalid="ignore"):  # a held-out row may be wild
        batch, verdicts = solve_along(
            matrix, sample, signed_weights, prices, plan.control.tol, compiled=plan.compiled
        )
        decisions = checked_decisions(batch, verdicts)
    return {
        at: (decisions[at, test], verdict.certificate.gap)
        for at, verdict in enumerate(verdicts)
        if verdict.accepted
    }
