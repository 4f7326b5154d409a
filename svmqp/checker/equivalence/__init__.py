"""Whether a user's primal and dual are equivalent, and a small counterexample if they are not."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from joblib import Parallel, delayed

from svmqp.checker.equivalence.judge import Outcome, is_negated, judge
from svmqp.checker.equivalence.pair import read_pair
from svmqp.checker.equivalence.parameters import read_parameters
from svmqp.checker.equivalence.report import EquivalenceReport, summarise
from svmqp.checker.equivalence.samples import generated_trials, own_trials, read_task
from svmqp.checker.equivalence.shrink import smallest_counterexample
from svmqp.errors import InputError

_FIRST_ROUND = 4  # most wrong pairs fail at once, and the other samples are then not needed


def check_equivalence(
    primal: Callable[..., Any],
    dual: Callable[..., Any],
    X: Any = None,
    y: Any = None,
    *,
    task: str = "classification",
    params: Mapping[str, Any] | None = None,
    recover: Callable[..., Any] | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> EquivalenceReport:
    """Compare two problems' optimal values on generated samples, and on X and y if they are given.

    Each function is called as `f(X, y, **params)`, and returns a `cvxpy.Problem` or a `Declaration`. `task`
    is "classification" (y is ±1), "regression" or "unlabelled" (y is None). A list in `params` holds values
    to try. `recover(X, y, ...)` takes the dual's variables and the parameters by name, and returns primal
    variables by name. `n_jobs` goes to joblib.

    A disagreement is shrunk into the report's `counterexample`. Passing is evidence, not proof.
    """
    _require_settings(seed, n_jobs)
    task = read_task(task)
    pair = read_pair(primal, dual, recover)
    choices, grid = read_parameters(params, pair)
    own, notes = own_trials(X, y, task, grid)
    trials = generated_trials(task, grid, seed, own[0].X.shape[1] if own else None)
    pair = replace(pair, negated=is_negated(pair, trials))

    outcomes: list[Outcome] = []
    with Parallel(n_jobs=n_jobs) as parallel:
        for batch in (trials[:_FIRST_ROUND] + own, trials[_FIRST_ROUND:]):
            if not any(outcome.values.differ for outcome in outcomes):
                outcomes += parallel(delayed(judge)(pair, trial) for trial in batch)
    parameters = {"task": task, "params": choices, "seed": seed}
    return summarise(pair, outcomes, smallest_counterexample(pair, outcomes), parameters, notes)


def _require_settings(seed: Any, n_jobs: Any) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of processes, or -1 for every core, not {n_jobs!r}.")
