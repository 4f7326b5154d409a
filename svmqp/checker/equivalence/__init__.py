"""Whether a user's primal and dual are equivalent, and a small counterexample if they are not."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Literal

from joblib import Parallel, delayed

from svmqp.checker.equivalence.formulas import differences, identity
from svmqp.checker.equivalence.hints import constant_factor, hints
from svmqp.checker.equivalence.judge import Outcome, decide, is_negated
from svmqp.checker.equivalence.pair import read_kernel, read_pair
from svmqp.checker.equivalence.parameters import read_parameters
from svmqp.checker.equivalence.report import EquivalenceReport, summarise
from svmqp.checker.equivalence.samples import generated_trials, own_trials, read_task
from svmqp.checker.equivalence.shrink import smallest_counterexample
from svmqp.data.arrays import LabelsLike, MatrixLike
from svmqp.errors import InputError
from svmqp.formulations.user import OWN
from svmqp.kernels.formulas import Kernel, KernelFunction

_FIRST_ROUND = 4  # most wrong pairs fail at once, and the other samples are then not needed


def check_equivalence(
    primal: Callable[..., object],
    dual: Callable[..., object],
    X: MatrixLike | None = None,
    y: LabelsLike | None = None,
    *,
    task: str = "classification",
    params: Mapping[str, object] | None = None,
    recover: Callable[..., object] | None = None,
    compare: Literal["values", "solutions"] = "values",
    kernel: Kernel | KernelFunction | str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> EquivalenceReport:
    """Compare two problems on generated samples, and on X and y if they are given.

    Parameters
    ----------
    primal, dual : callable
        Called as ``f(X, y, **params)``. Each returns a `cvxpy.Problem` or a `Declaration`. A function with
        a parameter `K` is also given the kernel matrix. Two primals can be compared as well.
    X, y : array, optional
        Your own data.
    task : {"classification", "regression", "unlabelled"}
        y is ±1, real numbers, or None.
    params : dict, optional
        The parameters' values. A list holds values to try.
    recover : callable, optional
        ``recover(X, y, ...)`` takes the dual's variables and the parameters by name, and returns a
        dictionary of the primal's variables by name.
    compare : {"values", "solutions"}
        "solutions" lets the optimal values differ. It checks `recover` or, without one, that the variables
        with the same name have the same optimal values.
    kernel : Kernel, str or callable, optional
        The functions then get, as X, a factor F of the kernel matrix K, with FFᵀ = K.
    seed : int
        Chooses the generated samples.
    n_jobs : int, optional
        The number of processes, as in joblib.

    Returns
    -------
    Report
        With the checks "values" and "recovery". A disagreement is reduced to a `counterexample`.
        Passing is evidence, not proof. Where both problems can be read as formulas, `differences` names the
        terms in which a wrong dual departs from the derived one, and `equal_for` is "all data" for a
        right one.

    Examples
    --------
    >>> import svmqp
    >>> def primal(X, y, C):
    ...     return svmqp.build("soft_margin", X, y, C=C)
    >>> def dual(X, y, C):
    ...     return svmqp.build("dual", X, y, C=C)
    >>> svmqp.check_equivalence(primal, dual).ok
    True
    """
    _require_settings(seed, n_jobs)
    task = read_task(task)
    pair = read_pair(primal, dual, recover, compare)
    choices, grid = read_parameters(params, pair)
    own, notes = own_trials(X, y, task, grid)
    trials = generated_trials(task, grid, seed, own[0].X.shape[1] if own else None)
    pair = replace(pair, kernel=read_kernel(kernel, (own or trials)[0]))
    pair = replace(pair, negated=compare == "values" and is_negated(pair, trials))

    decisive = "values" if compare == "values" else "recovery"
    outcomes: list[Outcome] = []
    with Parallel(n_jobs=n_jobs) as parallel:
        for batch in (trials[:_FIRST_ROUND] + own, trials[_FIRST_ROUND:]):
            if not any(outcome.on(decisive).differ for outcome in outcomes):
                outcomes += parallel(delayed(decide)(pair, trial) for trial in batch)
    _require_some_accepted(outcomes)
    if any(outcome.values.differ for outcome in outcomes):
        remarks = hints(pair, outcomes, trials)
    else:
        remarks = constant_factor(outcomes) if compare == "solutions" else []
    parameters = {
        "task": task,
        "params": choices,
        "seed": seed,
        "compare": compare,
        "kernel": repr(pair.kernel),
    }
    smallest = smallest_counterexample(pair, outcomes)
    report = summarise(pair, outcomes, smallest, parameters, notes, remarks)
    if report["values"].verdict == "refuted" and smallest is not None:
        return report.explained(differences(pair, task, smallest.trial.params))
    if report["values"].verdict == "confirmed":
        return report.generalised(identity(pair, task, [*grid]))
    return report


def _require_some_accepted(outcomes: list[Outcome]) -> None:
    """A function that refuses every generated sample, or the user's data at every setting, is at fault."""
    for own in (False, True):
        refusals = [outcome.refusal for outcome in outcomes if (outcome.trial.kind == OWN) == own]
        if refusals and all(refusals):
            raise InputError(refusals[0])


def _require_settings(seed: object, n_jobs: object) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of processes, or -1 for every core, not {n_jobs!r}.")
