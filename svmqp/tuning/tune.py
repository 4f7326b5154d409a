"""svmqp.tune: C and σ of the soft margin, chosen by cross-validation."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from svmqp.data.arrays import as_count, as_matrix
from svmqp.errors import InputError, NotConvergedError, SvmqpWarning, unknown_name
from svmqp.formulations.keywords import price_parameters, read_task, task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels import Gaussian
from svmqp.kernels.formulas import describe_kernel
from svmqp.kernels.sample import Sample
from svmqp.optimality.task import Family, Task
from svmqp.solving.engine_first import solve_engine_first
from svmqp.solving.progress import gap_display
from svmqp.solving.solution import Solution
from svmqp.solving.solve import read_control
from svmqp.tuning.folds import SCORINGS, Plan, score_fold, stratified_splits
from svmqp.tuning.grids import default_Cs, default_sigmas
from svmqp.tuning.jobs import read_jobs, run_jobs
from svmqp.tuning.path import SOLVING_KEYWORDS, read_values, take_solving
from svmqp.tuning.result import Tuning, best_cell, failure_note

_NAME = "soft_margin"
_OWN_KEYWORDS = ("sigma", "folds", "seed", "scoring", "n_jobs", *SOLVING_KEYWORDS)


def tune(
    X: Any,
    y: Any,
    *,
    C: Any = None,
    sigma: Any = None,
    kernel: Any = "gaussian",
    folds: int = 5,
    seed: int = 0,
    scoring: str = "accuracy",
    n_jobs: int | None = None,
    solver: str = "auto",
    progress: bool = True,
    **keywords: Any,
) -> Tuning:
    """Cross-validate `soft_margin` over the lists `C` and `sigma`, and refit the best setting on every row.

    A list that is left out is chosen from the data. With a kernel other than "gaussian", only C is tuned.
    C means what it does in `solve` on all of X, and every fold keeps that price per row. `scoring` is
    "accuracy" or "balanced_accuracy", and `n_jobs` is joblib's. `reduction`, `sample_weight`, `standardize`,
    `tol`, `time_limit`, `max_iter` and `cache_mb` are as in `solve`, and apply to each fit.
    """
    _check_settings(folds, seed, scoring)
    n_jobs = read_jobs(n_jobs)
    solver, limits = take_solving(FORMULATIONS[_NAME], solver, keywords)
    task = read_task(_NAME, X, y, keywords | {"kernel": kernel}, _OWN_KEYWORDS)
    whole, reduction = task.sample, task.parameters["reduction"]
    sigmas = _sigmas(sigma, kernel, whole)
    samples = [replace(whole, kernel=Gaussian(width)) for width in sigmas] if sigmas else [whole]
    Cs = sorted(set(default_Cs(whole, reduction) if C is None else read_values(C, "C")))
    plan = Plan(_prices(whole, Cs, reduction), whole.standardization is not None, scoring, solver, limits)

    unscaled = replace(whole, X=as_matrix(X), standardization=None) if plan.standardize else whole
    splits = stratified_splits(unscaled, int(folds), int(seed))
    jobs = [(unscaled, split, sample.kernel, plan) for sample in samples for split in splits]
    results = run_jobs(score_fold, jobs, n_jobs, progress=progress)
    fold_scores = np.reshape(results, (len(samples), len(splits), len(Cs))).transpose(2, 0, 1)

    row, column = _choose(fold_scores.mean(axis=2))
    best = task_on(FORMULATIONS[_NAME], samples[column], C=Cs[row], reduction=reduction)
    solution = _refit(best, plan, progress=progress)
    return Tuning(C=tuple(Cs), sigma=sigmas, scoring=scoring, fold_scores=fold_scores, solution=solution)


def _prices(whole: Sample, Cs: list[float], reduction: str) -> list[float]:
    total = float(whole.weights.sum())
    return [price_parameters(Family.CLASSIFIER, total, C=C, reduction=reduction)["price"] for C in Cs]


def _refit(task: Task, plan: Plan, *, progress: bool) -> Solution:
    control = read_control(**plan.limits)
    try:
        with gap_display(_NAME, control, enabled=progress):
            return solve_engine_first(task, plan.solver, control)
    except NotConvergedError as error:
        best = f"C={task.parameters['C']:g} with the {describe_kernel(task.sample.kernel)}"
        raise NotConvergedError(
            f"The best is {best}, but on all rows {error}", error.best, error.gap
        ) from None


def _check_settings(folds: Any, seed: Any, scoring: Any) -> None:
    if as_count(folds, "folds") < 2:
        raise InputError("folds must be at least 2.")
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    if not isinstance(scoring, str) or scoring not in SCORINGS:
        raise unknown_name("scoring", scoring, SCORINGS)


def _sigmas(sigma: Any, kernel: Any, sample: Sample) -> tuple[float, ...] | None:
    if isinstance(sample.kernel, Gaussian) and not isinstance(kernel, Gaussian):
        return tuple(sorted(set(default_sigmas(sample) if sigma is None else read_values(sigma, "sigma"))))
    if sigma is not None:
        raise InputError(f'sigma is tuned only under kernel="gaussian", not {sample.kernel!r}.')
    return (kernel.sigma,) if isinstance(kernel, Gaussian) else None


def _choose(scores: np.ndarray) -> tuple[int, int]:
    failed = np.isnan(scores)
    if failed.all():
        raise NotConvergedError(
            "No setting was certified on every fold. Standardize, loosen tol, or raise the limits."
        )
    if failed.any():
        warnings.warn(failure_note(scores), SvmqpWarning, stacklevel=3)
    return best_cell(scores)
