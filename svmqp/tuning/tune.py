"""svmqp.tune: C and σ of the soft margin, chosen by cross-validation."""

import time
import warnings
from dataclasses import replace
from numbers import Integral

import numpy as np

from svmqp.data.arrays import LabelsLike, MatrixLike, Number, Vector, VectorLike, as_count, as_matrix
from svmqp.engine.small.method import choose_compiled
from svmqp.errors import InputError, NotConvergedError, SvmqpWarning, unknown_name
from svmqp.formulations.keywords import price_parameters, read_task, task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels import Gaussian
from svmqp.kernels.compiled.threads import team
from svmqp.kernels.formulas import KernelLike, describe_kernel
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import SMALL_ROWS
from svmqp.optimality.feasible import make_feasible
from svmqp.optimality.task import Family, Task
from svmqp.solving.engine_first import solve_engine_first
from svmqp.solving.progress import gap_display
from svmqp.solving.solution import Solution
from svmqp.tuning.folds import SCORINGS, Plan, score_folds, stratified_splits, usable_best
from svmqp.tuning.grids import default_Cs, default_sigmas
from svmqp.tuning.jobs import read_jobs
from svmqp.tuning.path import SOLVING_KEYWORDS, read_solving, read_values
from svmqp.tuning.result import Tuning, best_cell
from svmqp.tuning.stored import SharedMatrix, jobs_in_memory, solve_along

_NAME = "soft_margin"
_OWN_KEYWORDS = ("sigma", "folds", "seed", "scoring", "n_jobs", *SOLVING_KEYWORDS)


def tune(
    X: MatrixLike,
    y: LabelsLike,
    *,
    C: VectorLike | Number | None = None,
    sigma: VectorLike | Number | None = None,
    kernel: KernelLike | None = "gaussian",
    folds: int = 5,
    seed: int = 0,
    scoring: str = "accuracy",
    n_jobs: int | None = None,
    reduction: str | None = None,
    sample_weight: VectorLike | None = None,
    standardize: bool | None = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
    max_iter: int | None = None,
    cache_mb: float | None = None,
    progress: bool = True,
    **keywords: object,
) -> Tuning:
    """Cross-validate `soft_margin` over C and the Gaussian kernel's σ, and refit the best on every point.

    Parameters
    ----------
    X, y
        The points and their two classes, as in `solve`.
    C, sigma : number or list, optional
        The values to try. A list that is left out is chosen from the data. C means what it does in `solve`
        on all of X, and every fold keeps that penalty per point.
    kernel : str, kernel or function, default "gaussian"
        With any other kernel, or a `Gaussian` object, only C is tuned.
    folds, seed : int, default 5 and 0
        The number of stratified folds, and the seed that shuffles them.
    scoring : "accuracy" or "balanced_accuracy", default "accuracy"
        How the held-out points are scored.
    n_jobs : int, optional
        joblib's number of workers. By default, a search whose kernel matrix fits in `cache_mb` uses as many
        threads as BLAS may.
    reduction, sample_weight, standardize
        As in `solve`. The scaling is fitted on each fold's training points alone.
    solver : str, default "auto"
        As in `solve`, but "auto" tries the engine first, even on a small problem.
    tol, time_limit, max_iter, cache_mb, progress
        As in `solve`. The limits apply to each fit.

    Returns
    -------
    Tuning
        The scores, the best setting, and its `solution`. A fit that misses `tol` is used, with a note, if
        its certified gap is at most 1e-3. Otherwise its setting is left out.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 40)
    >>> tuning = svmqp.tune(x, abs(x) > 1.5, C=[0.01, 1000], sigma=1)
    >>> tuning.best_C, tuning.solution.predict([0, 3]).tolist()
    (1000.0, [False, True])
    """
    _check_settings(folds, seed, scoring)
    n_jobs = read_jobs(n_jobs)
    solver, control = read_solving(FORMULATIONS[_NAME], solver, tol, time_limit, max_iter, cache_mb)
    keywords |= {
        "kernel": kernel,
        "reduction": reduction,
        "sample_weight": sample_weight,
        "standardize": standardize,
    }
    task = read_task(_NAME, X, y, keywords, _OWN_KEYWORDS)
    whole, reduction = task.sample, str(task.parameters["reduction"])
    sigmas = _sigmas(sigma, kernel, whole)
    samples = [replace(whole, kernel=Gaussian(width)) for width in sigmas] if sigmas else [whole]
    Cs = sorted(set(default_Cs(whole, reduction) if C is None else read_values(C, "C")))
    scaled = whole.standardization is not None
    unscaled = replace(whole, X=as_matrix(X), standardization=None) if scaled else whole
    splits = stratified_splits(unscaled, int(folds), int(seed))

    threads = jobs_in_memory(whole, solver, control)
    compiled = threads > 0 and choose_compiled(len(whole), len(whole) * len(Cs) * len(samples) * len(splits))
    plan = Plan(_prices(whole, Cs, reduction), scaled, scoring, solver, control, threads, compiled)
    results = score_folds(
        unscaled, [sample.kernel for sample in samples], splits, plan, n_jobs, progress=progress
    )
    fold_scores, gaps = np.reshape(results, (len(samples), len(splits), 2, len(Cs))).transpose(2, 3, 0, 1)

    row, column = _choose(fold_scores.mean(axis=2))
    best = task_on(FORMULATIONS[_NAME], samples[column], C=Cs[row], reduction=reduction)
    solution = _refit(best, plan, progress=progress)
    tuning = Tuning(
        C=tuple(Cs),
        sigma=sigmas,
        scoring=scoring,
        fold_scores=fold_scores,
        solution=solution,
        fold_gaps=gaps,
        tol=control.tol,
    )
    for note in tuning.shortfalls:
        warnings.warn(note, SvmqpWarning, stacklevel=2)
    return tuning


def _prices(whole: Sample, Cs: list[float], reduction: str) -> list[float]:
    total = float(whole.weights.sum())
    return [price_parameters(Family.CLASSIFIER, total, C=C, reduction=reduction)["price"] for C in Cs]


def _refit(task: Task, plan: Plan, *, progress: bool) -> Solution:
    control = replace(plan.control, started=time.monotonic())
    try:
        with gap_display(_NAME, control, enabled=progress):
            return solve_engine_first(task, plan.solver, control, _start(task, plan))
    except NotConvergedError as error:
        if (usable := usable_best(error)) is not None:
            return usable
        best = f"C={task.parameters['C']:g} with the {describe_kernel(task.sample.kernel)}"
        raise NotConvergedError(
            f"The best is {best}, but on all rows {error}", error.best, error.gap
        ) from None


def _start(task: Task, plan: Plan) -> Vector | None:
    """The general engine compiles nothing for a small problem, so it is quicker to hand it the answer."""
    sample = task.sample
    if not plan.in_memory or len(sample) > SMALL_ROWS:
        return None
    with team():
        bounds, tol = sample.signs * task.price, plan.control.tol / 4
        batch, _ = solve_along(SharedMatrix(), sample, bounds, [1.0], tol, compiled=plan.compiled)
    return make_feasible(task.program, np.abs(batch.beta[0, task.rows]))


def _check_settings(folds: object, seed: object, scoring: object) -> None:
    if as_count(folds, "folds") < 2:
        raise InputError("folds must be at least 2.")
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    if not isinstance(scoring, str) or scoring not in SCORINGS:
        raise unknown_name("scoring", scoring, SCORINGS)


def _sigmas(sigma: object, kernel: object, sample: Sample) -> tuple[float, ...] | None:
    if isinstance(sample.kernel, Gaussian) and not isinstance(kernel, Gaussian):
        return tuple(sorted(set(default_sigmas(sample) if sigma is None else read_values(sigma, "sigma"))))
    if sigma is not None:
        raise InputError(f'sigma is tuned only under kernel="gaussian", not {sample.kernel!r}.')
    return (kernel.sigma,) if isinstance(kernel, Gaussian) else None


def _choose(scores: np.ndarray) -> tuple[int, int]:
    if np.isnan(scores).all():
        raise NotConvergedError(
            "No setting was certified on every fold. Standardize, loosen tol, or raise the limits."
        )
    return best_cell(scores)
