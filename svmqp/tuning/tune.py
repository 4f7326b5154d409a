"""svmqp.tune: a formulation's parameters and the kernel's σ, chosen by cross-validation."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Literal, cast

import numpy as np

from svmqp.data.arrays import (
    Dense,
    Label,
    LabelsLike,
    MatrixLike,
    Number,
    Vector,
    VectorLike,
    as_count,
    as_matrix,
)
from svmqp.data.labels import ClassWeight, distinct_labels, read_labels
from svmqp.data.tables import encoded
from svmqp.engine.small_solver import choose_compiled
from svmqp.errors import InputError, NotConvergedError, SvmqpWarning, keyword
from svmqp.formulations.keywords import on_rows, read_formulation, require_divisible, task_on, with_params
from svmqp.formulations.table import can_move
from svmqp.kernels import Gaussian, Kernel, Polynomial
from svmqp.kernels.formulas import KernelLike, describe_kernel
from svmqp.kernels.sample import Sample
from svmqp.optimality.families import TaskName
from svmqp.optimality.task import Task
from svmqp.solving.refits import usable_fit
from svmqp.solving.solution import Solution
from svmqp.solving.solve import Primal, gap_display
from svmqp.tuning.folds import Plan, jobs_in_memory, score_folds
from svmqp.tuning.grids import (
    are_numbers,
    default_sigmas,
    fold_grid,
    in_words,
    read_grid,
    read_values,
    search_grid,
)
from svmqp.tuning.jobs import read_jobs
from svmqp.tuning.leave_one_out import LeaveOneOut
from svmqp.tuning.path import SOLVING_KEYWORDS, own_keywords, read_solving
from svmqp.tuning.result import Tuning, best_cell
from svmqp.tuning.scores import DEFAULT, Scoring, read_scoring
from svmqp.tuning.splits import Folds, Splitter, splits_of

_OWN_KEYWORDS = (
    "formulation",
    "sigma",
    "folds",
    "groups",
    "normal",
    "seed",
    "scoring",
    "n_jobs",
    *SOLVING_KEYWORDS,
)


def tune(
    X: MatrixLike,
    y: LabelsLike | None,
    *,
    formulation: str | Primal = "soft_margin",
    task: TaskName | None = None,
    params: Mapping[str, object] | None = None,
    C: VectorLike | Number | None = None,
    nu: VectorLike | Number | None = None,
    epsilon: VectorLike | Number | None = None,
    sigma: VectorLike | Number | None = None,
    gamma: VectorLike | Number | None = None,
    kernel: KernelLike | None = "gaussian",
    folds: Folds | Literal["loo"] = 5,
    groups: LabelsLike | None = None,
    normal: Label | None = None,
    seed: int = 0,
    scoring: str | Callable[..., float] = DEFAULT,
    n_jobs: int | None = None,
    reduction: str | None = None,
    sample_weight: VectorLike | None = None,
    class_weight: ClassWeight | None = None,
    membership: VectorLike | None = None,
    standardize: bool | None = None,
    impute: bool = False,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
    max_iter: int | None = None,
    cache_mb: float | None = None,
    progress: bool = True,
    **keywords: object,
) -> Tuning:
    """Cross-validate a formulation's parameters and the kernel's σ, and refit the best on every point.

    Parameters
    ----------
    X, y
        The points and their classes or real targets, as in `solve`. A detector needs two classes, which only
        score it: the larger class is the normal one.
    formulation : str or function, default "soft_margin"
        One of ``catalogue(variants=True)``, or your own primal.
    task : {"classification", "multiclass", "regression"}, optional
        What your own primal is for, as in `solve`.
    params : dict, optional
        A value, or a list of values to try, for each parameter of your own primal. Every fold gets them as
        they are. An array with a value or a row for each point is divided among the folds, and an
        m × m matrix on both axes. `Points` go to every fold. Row numbers are refused. Your function is called
        to see whether it takes a vector whole or entry by entry. If it takes both, an array is one value,
        and a list holds values to try, unless it has m entries.
    nu, epsilon : number or list, optional
        The values to try, if the formulation has them. Otherwise they keep their defaults, except that
        `nu_svc` tries six values from 0.05 to 0.7, and a detector six from 0.01 to 0.5 (a sphere's C is 1/ν).
    C, sigma : number or list, optional
        The values to try. C means what it does in `solve` on all of X, and every fold keeps that penalty per
        point. By default, σ is the median distance between two points times 1/8, 1/4, ..., 4, and C gives
        penalties from about 0.1 to 1000. These are divided by the points' variance in feature space unless
        the kernel is Gaussian, and multiplied by sd(y)/10 in a regression.
    gamma : number or list, optional
        The values of a Gaussian or polynomial kernel's γ to try, in place of `sigma`. If your own primal has
        a parameter of this name, they are its values.
    kernel : str, kernel or function, default "gaussian"
        With any other kernel, or a `Gaussian` object, σ is not tuned.
    folds : int, "loo", splitter or list, default 5
        The number of folds, which are shuffled, and stratified if there are classes. Or a scikit-learn
        splitter, or pairs (train, test) of row numbers. "loo" leaves out each point, or each group, in turn,
        and scores all their predictions together. Each fold must have every class to train on, and a number
        of folds needs as many points in each class.
    groups : array of shape (m,), optional
        Each point's group, such as its patient. No fold trains on a group that it scores.
    normal : label, optional
        A detector's normal class. It then trains on the points of this class alone.
    seed : int, default 0
        The seed that shuffles a number of folds.
    scoring : str or function, optional
        How the held-out points are scored: "accuracy" (a classifier's default), "roc_auc" (a detector's),
        "rmse" (a regression's), "mae", the name of any scikit-learn scorer, such as "average_precision", or
        a scorer ``f(model, X, y)``, for which more is better. Its `model` has `predict`, `decision_function`,
        `classes_` and `solution`. It also gets any `sample_weight=`, and a detector's y as 1 for normal and
        -1 for an anomaly. Several targets get the mean of their scores.
    n_jobs : int, optional
        joblib's number of workers. By default, a search whose kernel matrix fits in `cache_mb` uses as many
        threads as BLAS may.
    reduction, sample_weight, class_weight, membership, standardize, impute
        As in `solve`. The scaling, the filling and "balanced" come from each fold's training points alone.
        Sample weights count in the scores, and class weights do not. A point of weight 0 is never scored,
        but it is among the training rows, where `impute` counts it.
    solver : str, default "auto"
        As in `solve`, but "auto" tries the engine first, even on a small problem.
    tol, time_limit, max_iter, cache_mb, progress
        As in `solve`. The limits apply to each fit.

    Returns
    -------
    Tuning
        The scores, the best setting, and its `solution`. A fit that misses `tol` is used, with a note, if
        its certified gap is at most 1e-3. Otherwise its setting is left out. Of equal scores, the smallest C
        wins, and then the largest σ. A note says if the best value is at the edge of the grid.

    Notes
    -----
    One stored matrix for each σ serves every fold and setting. The engine solves one fit at a time for
    the linear kernel, a kernel function, over 4,000 sparse points, more than two classes, a formulation
    without slack, a smooth loss or a primal that the engine does not take; and with `time_limit`, `max_iter`
    or your own function as `scoring`. Each fold and σ is then one joblib job.

    Your own primal also goes to the engine if it has multipliers for pairs or further points, or if its score
    is not the same plane or sphere, as a formula, in every fit. Otherwise each fold's problem at each setting
    is compared with the formulas that it was read as. In each fold and at each setting, one answer is also
    put back into it, and must give the same held-out scores.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 40)
    >>> tuning = svmqp.tune(x, abs(x) > 1.5, C=[0.01, 1000], sigma=1)
    >>> tuning.best_C, tuning.solution.predict([0, 3]).tolist()
    (1000.0, [False, True])
    """
    _check_settings(folds, seed)
    n_jobs, form = read_jobs(n_jobs), read_formulation(formulation, y, task)
    if form.user is not None and form.user.takes("gamma") and gamma is not None:
        keywords, gamma = keywords | {"gamma": gamma}, None
    if form.family.is_detector and y is None:
        raise InputError(
            f"{form.name} has no labels to score held-out points with, so it cannot be tuned. "
            "Give labels that mark the anomalies, or compare its settings with svmqp.path."
        )
    if normal is not None and not form.family.is_detector:
        raise InputError(f"normal is for spheres and one-class, not for {form.name}.")
    solver, control = read_solving(form, solver, tol, time_limit, max_iter, cache_mb)
    keywords |= {"C": C, "nu": nu, "epsilon": epsilon, "kernel": kernel, "reduction": reduction}
    keywords |= {"sample_weight": sample_weight, "class_weight": class_weight}
    keywords |= {"membership": membership, "standardize": standardize}
    X = encoded(X, impute=impute)
    points = as_matrix(X)
    given, first = read_grid(
        form, with_params(keywords, params), X, None if form.family.is_detector else y, _OWN_KEYWORDS
    )
    whole, scaled = first.sample, first.sample.standardization is not None
    unscaled = replace(whole, X=points, standardization=None) if scaled else whole
    truth, classes = cast(Dense, whole.codes if whole.classes else whole.y), whole.classes
    if form.family.is_detector:
        truth, classes = _anomalies_first(y, whole, normal)
    judge = read_scoring(scoring, form, truth, classes)
    if isinstance(folds, str):
        one_out, splits = LeaveOneOut.of(unscaled, truth, classes, groups, normal=normal is not None), []
    else:
        one_out, splits = None, splits_of(unscaled, truth, classes, folds, int(seed), groups)
    rows = None if normal is None else np.flatnonzero(truth)
    if rows is not None:
        splits = [(train[truth[train] == 1], test) for train, test in splits]
        if whole.is_precomputed or not all(whole.weights[train].any() for train, _ in splits):
            raise InputError("To train on the normal points, each fold needs some, and their coordinates.")
        whole = unscaled.subset(rows).refilled()
        whole = whole.standardized(can_move=can_move(form)) if scaled else whole
    grid = search_grid(form, replace(given, fixed=own_keywords(form, given)), whole)
    settings = grid.settings
    for at, setting in enumerate(settings):
        if at == 0 or not are_numbers(list(setting.values())):
            require_divisible(form, first.sample, grid.fixed | setting)
    gammas = None if gamma is None else tuple(sorted(set(read_values(gamma, "gamma")), reverse=True))
    kernels, sigmas = _kernels(sigma, gammas, kernel, whole)
    samples = [replace(whole, kernel=each) for each in kernels]

    in_memory = 0 if judge.needs_model else jobs_in_memory(first, whole, solver, control)
    fits = len(settings) * len(samples) * (len(splits) or len(whole))
    compiled = in_memory > 0 and choose_compiled(len(whole), len(whole) * fits)
    plan = Plan(form, fold_grid(form, grid, whole), scaled, judge, solver, control, in_memory, compiled)
    if one_out is None:
        results = score_folds(unscaled, kernels, splits, plan, n_jobs, progress=progress)
        table = np.reshape([each for each, _ in results], (len(samples), len(splits), 2, len(settings)))
        fold_scores, gaps = table.transpose(2, 3, 0, 1)
        scores, refusals = fold_scores.mean(axis=2), [item for _, each in results for item in each.items()]
    else:
        cells = one_out.predict(kernels, plan, n_jobs, progress=progress)
        scores, fold_scores, gaps = one_out.score(cells, plan)
        refusals = [(at, why) for at, row in enumerate(cells) for why in row if isinstance(why, str) and why]
    refused = min(refusals, default=None)
    refusal = refused and f"At {in_words(settings[refused[0]]) or 'one setting'}, in a fold: {refused[1]}"

    row, column = _choose(scores, judge.scoring, refusal)
    chosen = grid.fixed | settings[row]
    best = task_on(form, samples[column], **(chosen if rows is None else on_rows(chosen, rows, len(truth))))
    tuning = Tuning(
        params={name: tuple(values) for name, values in grid.axes.items()},
        sigma=sigmas,
        gamma=gammas,
        scoring=judge.name,
        scale=judge.scoring,
        fold_scores=fold_scores.reshape(*grid.shape, len(samples), -1),
        solution=_refit(best, settings[row], plan, progress=progress),
        fold_gaps=gaps.reshape(*grid.shape, len(samples), -1),
        tol=control.tol,
        refusal=refusal,
        pooled=None if one_out is None else scores.reshape(*grid.shape, -1),
        left_out=None if one_out is None else one_out.report(cells[row][column]),
    )
    for note in tuning.shortfalls:
        warnings.warn(note, SvmqpWarning, stacklevel=2)
    return tuning


def _refit(task: Task, setting: Mapping[str, object], plan: Plan, *, progress: bool) -> Solution:
    control = replace(plan.control, started=time.monotonic())
    try:
        with gap_display(task.formulation, control, enabled=progress):
            return usable_fit(task, plan.solver, control)
    except NotConvergedError as error:
        best = f"{in_words(setting) or task.formulation} with the {describe_kernel(task.sample.kernel)}"
        raise NotConvergedError(
            f"The best is {best}, but on all rows {error}", error.best, error.gap
        ) from None


def _check_settings(folds: object, seed: object) -> None:
    if isinstance(folds, str) and folds != "loo":
        raise InputError(f"folds must be a whole number, or loo for leave-one-out, not {folds!r}.")
    if not isinstance(folds, Splitter | Iterable) and as_count(folds, "folds") < 2:
        raise InputError("folds must be at least 2.")
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")


def _anomalies_first(y: object, sample: Sample, normal: Label | None) -> tuple[Dense, tuple[Label, ...]]:
    """0 for each anomaly and 1 for each normal point, and the labels of the two."""
    if (count := len(distinct_labels(y, len(sample))[1])) != 2:
        raise InputError(
            f"A detector is scored by two labels, for normal points and anomalies, but y has {count}. "
            f"For a file, name the normal ones with {keyword('positive')}."
        )
    signs, classes = read_labels(y, sample.weights)
    if normal is not None and normal not in classes:
        raise InputError(f"normal is {normal!r}, but the classes are {list(classes)}.")
    sign = 1 if (signs @ sample.weights >= 0 if normal is None else normal == classes[1]) else -1
    return (signs == sign).astype(np.intp), classes[::sign]


def _kernels(
    sigma: object, gammas: tuple[float, ...] | None, given: object, sample: Sample
) -> tuple[list[Kernel], tuple[float, ...] | None]:
    """Those to try, the smoothest last, and their σ if they have one."""
    kernel = sample.kernel
    if gammas is None:
        sigmas = _sigmas(sigma, given, sample)
        is_fixed = not sigmas or isinstance(given, Gaussian)
        return [kernel] if is_fixed else [Gaussian(width) for width in sigmas or ()], sigmas
    if sigma is not None or isinstance(given, Gaussian):
        raise InputError(f"Give the kernel's width once: {keyword('gamma')} is 1/(2 sigma²).")
    if isinstance(kernel, Polynomial):
        return [replace(kernel, gamma=gamma) for gamma in gammas], None
    if not isinstance(kernel, Gaussian):
        raise InputError(f"gamma is tuned only under a Gaussian or polynomial kernel, not {kernel!r}.")
    gaussians = [Gaussian(gamma=gamma) for gamma in gammas]
    return list(gaussians), tuple(each.sigma for each in gaussians)


def _sigmas(sigma: object, kernel: object, sample: Sample) -> tuple[float, ...] | None:
    if isinstance(sample.kernel, Gaussian) and not isinstance(kernel, Gaussian):
        return tuple(sorted(set(default_sigmas(sample) if sigma is None else read_values(sigma, "sigma"))))
    if sigma is not None:
        raise InputError(f'sigma is tuned only under kernel="gaussian", not {sample.kernel!r}.')
    return (kernel.sigma,) if isinstance(kernel, Gaussian) else None


def _choose(scores: Vector, scoring: Scoring, refusal: str | None) -> tuple[int, ...]:
    if np.isnan(scores).all():
        if refusal:
            raise InputError(f"No setting has a model on every fold. {refusal}")
        raise NotConvergedError(
            "No setting was certified on every fold. Standardize, loosen tol, or raise the limits."
        )
    return best_cell(scoring.merits(scores))
