"""The jobs of a cross-validation. Each is one fold and one kernel, at every setting."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from threading import Event, Lock
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from svmqp.data.arrays import Dense, Indices, Label, Matrix, Vector, is_sparse
from svmqp.data.labels import class_weights, distinct_labels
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
from svmqp.tuning.scores import Fitted, Judge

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
    judge: Judge
    solver: str
    control: Control  # each job works on a copy
    in_memory: int  # how many jobs with a stored matrix fit at once; 0 for the general solvers
    compiled: bool  # which twin steps along a stored matrix


@runtime_checkable
class Splitter(Protocol):
    """Such as scikit-learn's `TimeSeriesSplit`."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[Split]: ...


Folds: TypeAlias = int | Splitter | Iterable[Split]


def splits_of(
    sample: Sample, truth: Dense, classes: tuple[Label, ...] | None, folds: Folds, seed: int, groups: object
) -> list[Split]:
    """`truth` holds the targets, or places in `classes`. No point of weight 0 is in any part."""
    m, rows = len(sample), np.flatnonzero(sample.weights)
    group_of = None if groups is None else _read_groups(groups, m)
    try:
        if isinstance(folds, Integral):
            own = None if group_of is None else group_of[rows]
            splitter = _usual_splitter(truth[rows], classes, int(folds), seed, own)
            splits = [(rows[train], rows[test]) for train, test in splitter.split(rows, truth[rows], own)]
        else:
            y = truth if classes is None else np.array(classes)[truth.astype(np.intp)]
            pairs = folds.split(sample.X, y, group_of) if isinstance(folds, Splitter) else folds
            splits = [(_counted(train, sample), _counted(test, sample)) for train, test in pairs]  # type: ignore[union-attr]
    except InputError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"folds does not split the points into pairs (train, test): {error}") from error
    if not splits:
        raise InputError("folds gives no split.")
    for number, (train, test) in enumerate(splits, 1):
        if not (len(train) and len(test)):
            raise InputError(f"Fold {number} has no point to train on, or none to score. Use fewer folds.")
        if group_of is not None and np.isin(group_of[test], group_of[train]).any():
            raise InputError(
                f"Fold {number} trains on a group that it scores. Give a splitter that uses groups, such as "
                "GroupKFold, or a number of folds."
            )
        for code in np.setdiff1d(np.arange(len(sample.classes or ())), truth[train] if classes else ()):
            raise InputError(f"Fold {number} has no point of class {(classes or ())[code]!r} to train on.")
    return splits


def _usual_splitter(
    truth: Dense, classes: tuple[Label, ...] | None, folds: int, seed: int, groups: Indices | None
) -> Splitter:
    """Shuffled, and stratified if there are classes."""
    from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

    for code, label in enumerate(classes or ()):
        count = int(np.count_nonzero(truth == code))
        if count < folds:
            remedy = f"Ask for {count} folds or fewer." if count > 1 else "Cross-validation needs at least 2."
            raise InputError(f"Class {label!r} has too few rows for {folds} folds: {count}. {remedy}")
    what, count = ("points", len(truth)) if groups is None else ("groups", len(np.unique(groups)))
    if count < folds:
        raise InputError(f"There are too few {what} for {folds} folds: {count}.")
    plain, stratified = (KFold, StratifiedKFold) if groups is None else (GroupKFold, StratifiedGroupKFold)
    return (stratified if classes else plain)(folds, shuffle=True, random_state=seed)


def _read_groups(groups: object, m: int) -> Indices:
    return np.unique(distinct_labels(groups, m, "groups")[0], return_inverse=True)[1]


def _counted(part: Indices, sample: Sample) -> Indices:
    rows = np.arange(len(sample))[np.asarray(part)] if len(part) else np.empty(0, np.intp)
    if len(np.unique(rows)) < len(rows):
        raise InputError("folds names a point twice in one part. Use sample_weight to count it twice.")
    return rows[sample.weights[rows] > 0]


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
            matrices.append(SharedMatrix() if plan.standardize or sample.encoder else shared)  # its own X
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
    sample = sample.encoded_by(split[0])
    (train, test), scaled = split, replace(sample, kernel=kernel)
    if plan.standardize:
        scaled = scaled.standardized(train, can_move=can_move(plan.formulation))
    found = {} if matrix is None else _from_matrix(scaled, split, plan, matrix)
    held_out = sample.X[np.ix_(test, train)] if sample.is_precomputed else sample.X[test]
    score = partial(plan.judge.score, X=held_out, rows=test, weights=sample.weights[test])
    scored = {at: (score(model), gap) for at, (model, gap) in found.items()}
    settings, refusals = plan.grid.settings, {}
    if len(found) < len(settings):
        training, walk = scaled.subset(train), Walk(plan.solver, replace(plan.control))
        fixed = on_rows(plan.grid.fixed, train, len(sample))
        for run in plan.grid.runs:
            walk.restart()
            for at in (at for at in run if at not in found):
                if matrix is not None and matrix.abandoned.is_set():
                    break
                keywords = fixed | on_rows(settings[at], train, len(sample))
                try:
                    if not (fit := _usable_fit(walk, task_on(plan.formulation, training, **keywords))):
                        continue
                    own = sample.X.diagonal()[test] if fit.predictor.needs_given_diagonal else None
                    model = _fitted(fit, held_out, own)
                except (InputError, NotSeparableError) as error:
                    refusals[at] = str(error)
                    continue
                scored[at] = score(model), fit.certificate.gap
    results = np.full((2, len(settings)), np.nan)
    for at, score_and_gap in scored.items():
        results[:, at] = score_and_gap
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


def _known(decisions: Vector) -> Fitted:
    """A model of which only the held-out scores are known."""
    return Fitted(lambda _: (decisions >= 0).astype(np.intp), lambda _: decisions)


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
) -> dict[int, tuple[Fitted, float]]:
    (train, test), signed_weights = split, np.zeros(len(sample))
    signed_weights[train] = (sample.signs * sample.weights)[train]
    if (class_weight := plan.grid.fixed.get("class_weight")) is not None:
        factors = class_weights(class_weight, sample.classes or (), np.bincount(sample.codes[train]))
        signed_weights *= np.take(factors, sample.codes)
    penalties = [setting["C"] for setting in plan.grid.settings]
    with team(), np.errstate(over="ignore", invalid="ignore"):  # a held-out row may be wild
        batch, verdicts = solve_along(
            matrix, sample, signed_weights, penalties, plan.control.tol, compiled=plan.compiled
        )
        decisions = checked_decisions(batch, verdicts)
    return {
        at: (_known(decisions[at, test]), verdict.certificate.gap)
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
