"""The jobs of a cross-validation. Each is one fold and one kernel, along every price."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from svmqp.data.arrays import Dense, Indices, Vector
from svmqp.engine.control import Control
from svmqp.errors import InputError, NotConvergedError
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels import Kernel
from svmqp.kernels.compiled.threads import team
from svmqp.kernels.sample import Sample, Standardization
from svmqp.solving.engine_first import USABLE_GAP
from svmqp.solving.solution import Solution
from svmqp.tuning.jobs import run_jobs
from svmqp.tuning.stored import SharedMatrix, solve_along
from svmqp.tuning.walk import Walk

SCORINGS = ("accuracy", "balanced_accuracy")
Split = tuple[Indices, Indices]  # the rows to train on, and those held out


@dataclass(frozen=True)
class Plan:
    """What every job of one search shares, apart from the data."""

    prices: list[float]  # ascending, per unit of weight: the same whatever the size of a fold
    standardize: bool
    scoring: str
    solver: str
    control: Control  # each job works on a copy
    in_memory: int  # how many jobs with a stored matrix fit at once; 0 for the general solvers
    compiled: bool  # which twin steps along a stored matrix


def stratified_splits(sample: Sample, folds: int, seed: int) -> list[Split]:
    from sklearn.model_selection import StratifiedKFold

    rows = np.flatnonzero(sample.weights)
    for sign, label in zip((-1, 1), sample.classes or (), strict=True):
        count = np.count_nonzero(sample.signs[rows] == sign)
        if count < folds:
            remedy = f"Ask for {count} folds or fewer." if count > 1 else "Cross-validation needs at least 2."
            raise InputError(f"Class {label!r} has too few rows for {folds} folds: {count}. {remedy}")
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    return [(rows[train], rows[test]) for train, test in splitter.split(rows, sample.signs[rows])]


def score_folds(
    sample: Sample,
    kernels: list[Kernel],
    splits: list[Split],
    plan: Plan,
    n_jobs: int | None,
    *,
    progress: bool,
) -> list[Dense]:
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
) -> Dense:
    """For each price, the held-out score and the fit's gap, or NaN for a fit that cannot be used.

    `sample` is unscaled. Without a `matrix`, and wherever it fails, the general solvers work.
    """
    (train, test), scaled = split, replace(sample, kernel=kernel)
    if plan.standardize:
        scaling = Standardization.fit(sample.X[train], sample.weights[train])
        scaled = replace(scaled, X=scaling.apply(sample.X), standardization=scaling)
    found = {} if matrix is None else _from_matrix(scaled, split, plan, matrix)
    if missing := [at for at in range(len(plan.prices)) if at not in found]:
        training, walk = scaled.subset(train), Walk(plan.solver, replace(plan.control))
        held_out = sample.X[np.ix_(test, train)] if sample.is_precomputed else sample.X[test]
        for at in missing:
            if matrix is not None and matrix.abandoned.is_set():
                break
            try:
                fit = walk.solve(
                    task_on(FORMULATIONS["soft_margin"], training, C=plan.prices[at], reduction="sum")
                )
            except NotConvergedError as error:
                if (best := usable_best(error)) is None:
                    continue
                fit = best
            found[at] = fit.decision_function(held_out), fit.certificate.gap
    results = np.full((2, len(plan.prices)), np.nan)
    for at, (decisions, gap) in found.items():
        results[:, at] = _score(decisions, sample.signs[test], sample.weights[test], plan.scoring), gap
    return results


def usable_best(error: NotConvergedError) -> Solution | None:
    """The best answer of a fit that missed `tol`, if it is near enough to be used with a note."""
    return error.best if error.gap <= USABLE_GAP and isinstance(error.best, Solution) else None


def _from_matrix(
    sample: Sample, split: Split, plan: Plan, matrix: SharedMatrix
) -> dict[int, tuple[Vector, float]]:
    (train, test), signed_weights = split, np.zeros(len(sample))
    signed_weights[train] = (sample.signs * sample.weights)[train]
    with team(), np.errstate(over="ignore", invalid="ignore"):  # a held-out row may be wild
        batch, verdicts = solve_along(
            matrix, sample, signed_weights, plan.prices, plan.control.tol, compiled=plan.compiled
        )
    return {
        at: (verdict.scale * batch.scores[at, test] + verdict.b, verdict.certificate.gap)
        for at, verdict in enumerate(verdicts)
        if verdict.accepted
    }


def _score(decisions: Vector, signs: Vector, weights: Vector, scoring: str) -> float:
    right = (decisions >= 0) == (signs > 0)
    groups = [weights] if scoring == "accuracy" else [weights * (signs == sign) for sign in (-1, 1)]
    return sum(float((group * right).sum() / group.sum()) for group in groups) / len(groups)
