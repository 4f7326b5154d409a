"""The jobs of a cross-validation. Each is one fold and one kernel, at every setting."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from threading import Event, Lock
from typing import TypeVar

import numpy as np

from svmqp.data.arrays import Dense, Indices, Vector, is_sparse
from svmqp.engine.control import Control
from svmqp.engine.small_fits import BYTES_PER_ENTRY, Solver, all_distances, usual_patience
from svmqp.engine.small_steps import MOST_POINTS, Singles
from svmqp.errors import InputError, NotConvergedError, NotSeparableError
from svmqp.formulations.keywords import on_rows, task_on
from svmqp.formulations.table import Formulation, can_move
from svmqp.kernels import Gaussian, Kernel, Polynomial, Precomputed
from svmqp.kernels.gram import GramBlocks
from svmqp.kernels.sample import Sample
from svmqp.kernels.threads import team, team_if
from svmqp.optimality.batch import Batch, Verdict, certify_batch, checked_decisions
from svmqp.optimality.task import Task
from svmqp.solving.route import USABLE_GAP
from svmqp.solving.solution import Solution
from svmqp.tuning.grids import Grid
from svmqp.tuning.path import Walk
from svmqp.tuning.scores import SCORINGS

Split = tuple[Indices, Indices]  # the rows to train on, and those held out
Refusals = dict[int, str]  # why a setting, by its place, has no model

_SPARSE_ROWS = 4000  # beyond this, the compiled tiles are faster than sparse products

Result = TypeVar("Result")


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
    """Stratified if there are classes. Every fold trains on all of them, so their codes stay as they are."""
    from sklearn.model_selection import KFold, StratifiedKFold

    rows = np.flatnonzero(sample.weights)
    for code, label in zip(_codes(sample), sample.classes or (), strict=True):
        count = np.count_nonzero(sample.y[rows] == code)
        if count < folds:
            remedy = f"Ask for {count} folds or fewer." if count > 1 else "Cross-validation needs at least 2."
            raise InputError(f"Class {label!r} has too few rows for {folds} folds: {count}. {remedy}")
    if len(rows) < folds:
        raise InputError(f"There are too few points for {folds} folds: {len(rows)}.")
    splitter = (StratifiedKFold if sample.classes else KFold)(folds, shuffle=True, random_state=seed)
    return [(rows[train], rows[test]) for train, test in splitter.split(rows, sample.y[rows])]


def _codes(sample: Sample) -> tuple[int, ...]:
    """What y holds for each class."""
    if sample.classes is None:
        return ()
    return (-1, 1) if sample.targets is None else tuple(range(len(sample.classes)))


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
    sample: Sample, split: Split, kernel: Kernel, plan: Plan, matrix: "SharedMatrix | None"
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
        training = replace(scaled.subset(train), classes=_codes(sample) or None)  # it predicts as y is coded
        walk = Walk(plan.solver, replace(plan.control))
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
                        found[at] = (
                            np.asarray(fit.predict(held_out, diagonal=own), float),
                            fit.certificate.gap,
                        )
                except (InputError, NotSeparableError) as error:
                    refusals[at] = str(error)
    results, scoring = np.full((2, len(settings)), np.nan), SCORINGS[plan.scoring]
    for at, (predicted, gap) in found.items():
        results[:, at] = scoring.of(predicted, sample.y[test], sample.weights[test]), gap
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
    sample: Sample, split: Split, plan: Plan, matrix: "SharedMatrix"
) -> dict[int, tuple[Vector, float]]:
    (train, test), signed_weights = split, np.zeros(len(sample))
    signed_weights[train] = (sample.signs * sample.weights)[train]
    penalties = [setting["C"] for setting in plan.grid.settings]
    with team(), np.errstate(over="ignore", invalid="ignore"):  # a held-out row may be wild
        batch, verdicts = solve_along(
            matrix, sample, signed_weights, penalties, plan.control.tol, compiled=plan.compiled
        )
        decisions = checked_decisions(batch, verdicts)
    return {
        at: (np.where(decisions[at, test] >= 0, 1, -1), verdict.certificate.gap)
        for at, verdict in enumerate(verdicts)
        if verdict.accepted
    }


# The fast way along C: one stored kernel matrix serves every fold and penalty, and predicts as well.


def jobs_in_memory(sample: Sample, solver: str, control: Control) -> int:
    """How many jobs of this method fit in `cache_mb` at once. With 0, it does not apply."""
    suits = type(sample.kernel) in (Gaussian, Polynomial, Precomputed) and not sample.conditional
    unlimited = control.max_iter is None and control.time_limit is None
    most = _SPARSE_ROWS if is_sparse(sample.X) else MOST_POINTS
    if not (suits and unlimited and solver in ("auto", "engine") and len(sample) <= most):
        return 0
    return int(control.cache_mb * 2**20 / ((8 + BYTES_PER_ENTRY) * len(sample) ** 2))


class SharedMatrix:
    """The first of its users computes it, and the last frees it. In another process it starts empty."""

    def __init__(self, users: int = 1) -> None:
        self._users, self._lock = users, Lock()
        self.abandoned = Event()  # threads cannot be killed, so after Ctrl-C they are asked to stop
        self._found: tuple[GramBlocks, Dense, Singles | None] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedMatrix, ()

    def take(self, sample: Sample, *, compiled: bool) -> tuple[GramBlocks, Dense, Singles | None]:
        with self._lock:
            if self._found is None:
                gram = GramBlocks(sample.kernel, sample.X)
                K = gram.checked_matrix()
                self._found = gram, K, all_distances(K) if compiled and self._users > 1 else None
            found, self._users = self._found, self._users - 1
            if self._users <= 0:
                self._found = None
            return found


def solve_along(
    matrix: SharedMatrix,
    sample: Sample,
    signed_weights: Vector,
    penalties: list[float],
    tol: float,
    *,
    compiled: bool,
) -> tuple[Batch, list[Verdict]]:
    """A row of the batch for each of the ascending penalties. A point of weight 0 is only scored."""
    gram, K, distances = matrix.take(sample, compiled=compiled)
    solver, patience = (
        Solver(len(K), compiled=compiled, stop=matrix.abandoned),
        usual_patience(len(K)),
    )
    bounds = np.outer(penalties, signed_weights)
    beta, batch = np.zeros(bounds.shape), Batch.empty(*bounds.shape)
    for at, penalty in enumerate(penalties):
        if at == 0:
            converged = solver.solve(K, bounds[at], tol, patience, distances=distances)
        else:
            converged = solver.raise_penalty(penalty / penalties[at - 1], bounds[at], tol, patience)
        beta[at] = solver.beta
        if not converged:  # a higher penalty would only be harder
            break
    batch.enter(slice(None), beta, bounds, *gram.scores(K, beta, gram.rounding))
    return batch, certify_batch(batch, tol)


# Running jobs through joblib, on whichever backend is configured, with a progress bar.


def read_jobs(n_jobs: object) -> int | None:
    if n_jobs is None:
        return None
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of workers, or -1 for every core, not {n_jobs!r}.")
    return int(n_jobs)


def run_jobs(
    jobs: Sequence[Callable[[], Result]], n_jobs: int | None, *, threads: int, progress: bool
) -> list[Result]:
    """The results, in the order of the jobs. Jobs that free the interpreter's lock say how many `threads`
    they can use, and then get threads unless joblib is configured otherwise."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    prefer = "threads" if threads else None
    backend, configured = get_active_backend(prefer=prefer)[0], get_active_backend()[1]
    threaded = threads > 0 and getattr(backend, "uses_threads", False)
    with team_if(threaded) as allowed:
        if threaded and n_jobs is None:
            n_jobs = configured or min(allowed, threads)
        streams = "generator" if backend.supports_return_generator else "list"
        results: Iterable[Result] = Parallel(n_jobs, prefer=prefer, return_as=streams)(
            delayed(job)() for job in jobs
        )
        if progress and sys.stderr is not None and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            results = track(
                results, "Cross-validating", len(jobs), console=Console(stderr=True), transient=True
            )
        return list(results)
