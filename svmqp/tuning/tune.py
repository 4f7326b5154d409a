"""svmqp.tune: C and σ of the soft margin, chosen by cross-validation."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from svmqp.arrays import as_count
from svmqp.errors import InputError, NotConvergedError, SvmqpWarning, unknown_name
from svmqp.formulations.keywords import price_parameters, read_task, task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels import Gaussian, Kernel
from svmqp.optimality.task import Family
from svmqp.sample import Sample, read_sample
from svmqp.solving.engine_first import solve_engine_first
from svmqp.solving.progress import gap_display
from svmqp.solving.solve import read_control
from svmqp.solving.solvers import read_solver
from svmqp.tuning.folds import SCORINGS, Plan, score_fold, stratified_splits
from svmqp.tuning.grids import default_Cs, default_sigmas
from svmqp.tuning.jobs import read_jobs, run_jobs
from svmqp.tuning.path import read_values
from svmqp.tuning.result import Tuning, best_cell

_NAME = "soft_margin"
_LIMITS = ("tol", "time_limit", "max_iter", "cache_mb")
_OWN_KEYWORDS = ("sigma", "folds", "seed", "scoring", "n_jobs", "solver", "progress", *_LIMITS)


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
    limits = {key: keywords.pop(key) for key in _LIMITS if key in keywords}
    read_control(**limits)
    n_jobs, solver = read_jobs(n_jobs), read_solver(solver, FORMULATIONS[_NAME])
    task = read_task(_NAME, X, y, keywords | {"kernel": kernel}, _OWN_KEYWORDS)
    whole, reduction = task.sample, task.parameters["reduction"]
    sigmas = _sigmas(sigma, kernel, whole)
    kernels: list[Kernel] = [Gaussian(width) for width in sigmas] if sigmas else [whole.kernel]
    Cs = sorted(set(default_Cs(whole, reduction) if C is None else read_values(C, "C")))
    total = float(whole.weights.sum())
    prices = [price_parameters(Family.CLASSIFIER, total, C=C, reduction=reduction)["price"] for C in Cs]
    plan = Plan(prices, whole.standardization is not None, scoring, solver, limits)

    unscaled = (
        read_sample(X, y, kernel=whole.kernel, sample_weight=whole.weights) if plan.standardize else whole
    )
    splits = stratified_splits(unscaled, int(folds), int(seed))
    jobs = [(unscaled, split, each, plan) for each in kernels for split in splits]
    results = run_jobs(score_fold, jobs, n_jobs, progress=progress)
    fold_scores = np.reshape(results, (len(kernels), len(splits), len(Cs))).transpose(2, 0, 1)

    row, column = _choose(fold_scores.mean(axis=2))
    task = task_on(
        FORMULATIONS[_NAME], replace(whole, kernel=kernels[column]), C=Cs[row], reduction=reduction
    )
    control = read_control(**limits)
    with gap_display(_NAME, control, enabled=progress):
        try:
            solution = solve_engine_first(task, solver, control)
        except NotConvergedError as error:
            chosen = f"C={Cs[row]:g}" + (f", sigma={sigmas[column]:g}" if sigmas else "")
            raise NotConvergedError(
                f"The best setting is {chosen}, but on all rows {error}", error.best, error.gap
            ) from None
    return Tuning(C=tuple(Cs), sigma=sigmas, scoring=scoring, fold_scores=fold_scores, solution=solution)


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
        message = (
            f"{failed.sum()} of {failed.size} settings had a fit that was not certified, and are left out."
        )
        warnings.warn(message, SvmqpWarning, stacklevel=3)
    return best_cell(scores)
