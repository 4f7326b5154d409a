"""`check_equivalence`: a pair of problems on many samples, and why their values differ if they do."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import cycle, product
from numbers import Integral
from typing import Literal

import numpy as np
from joblib import Parallel, delayed

from svmqp.checker.counterexample import (
    TINY_DIFFERENCE,
    EquivalenceReport,
    check_of,
    smallest_counterexample,
    summarise,
)
from svmqp.checker.primal_and_dual import (
    Outcome,
    Pair,
    decide,
    is_negated,
    judge,
    names_of,
    pilot_trials,
    read_kernel,
    read_pair,
    with_substitutions,
)
from svmqp.data.arrays import (
    Dense,
    LabelsLike,
    Matrix,
    MatrixLike,
    Vector,
    as_matrix,
    as_vector,
    dense,
    seeded_rows,
)
from svmqp.data.labels import read_labels
from svmqp.duality.algebra import FEATURE
from svmqp.duality.comparison import Match
from svmqp.duality.comparison import compare as compare_formulas
from svmqp.duality.derived import derive_dual
from svmqp.duality.reading.function import Params, TracedFunction, read, with_defaults
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.formulations.keywords import KERNEL_MATRIX
from svmqp.formulations.user import OWN, Trial, UserFunction
from svmqp.kernels.formulas import Kernel, KernelFunction
from svmqp.kernels.sample import Points
from svmqp.solving.cvxpy_solvers import SAFETY

_FIRST_ROUND = 4  # most wrong pairs fail at once, and the other samples are then not needed
SEVERAL_C = [2, 0.25, 20]  # C = 1 hides a misplaced C, and a large C hides the box
MOST_COMBINATIONS = 500
TASKS = ("classification", "regression", "unlabelled")
MOST_ROWS = 1000  # a dual holds a matrix of this size squared
_LEAST_TRIALS = 24
_WIDEST_COPIED = 5
# The signs of X and y. Were w or b to keep one sign, an inequality would pass for an equality.
_MIRRORS = ((1, 1), (1, -1), (-1, 1))
_TINY = "The difference is tiny. A ridge added to the Gram matrix would explain it: none is needed here."
_LEAST_SAMPLES = 3  # on which a pattern must show
_MOST_READINGS = 3
_MOST_DIFFERENCES = 4
# A function may clip its data or branch on their size, which a small and tame sample does not show.
_WILD_SAMPLES = (((3, 4, 2), 1e12), ((4, 3, 2), 1e-12), ((520, 510, 1), 1.0), ((2, 2, 300), 1.0))


def check_equivalence(
    primal: Callable[..., object],
    dual: Callable[..., object],
    X: MatrixLike | None = None,
    y: LabelsLike | None = None,
    *,
    task: str | None = None,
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
        Your own data. At most 1,000 points are used.
    task : {"classification", "regression", "unlabelled"}, optional
        y is ±1, real numbers, or None. The default is "classification", or "unlabelled" if the primal takes
        no y.
    params : dict, optional
        The parameters' values. A list holds values to try, in at most 500 combinations. To pass a vector as
        one value, put it in a list. A `C` that is left out takes 2, 0.25 and 20.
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
        The number of processes. By default an enclosing `joblib.parallel_config` decides.

    Returns
    -------
    Report
        With the checks "values" and "recovery". A disagreement is reduced to a `counterexample`.
        Passing is evidence, not proof. Where both problems can be read as formulas, `differences` names the
        terms in which a wrong dual departs from the derived one, and `equal_for` is "all data" for a
        right one.

    Notes
    -----
    The samples have 4 to 20 points and 1 to 5 features, and some are degenerate or far from the origin. The
    values p and d agree if |p − d| ≤ 4e + 10⁻⁹ |p| ≤ 10⁻³ |p|, where e is the solver's error. An infeasible
    problem agrees with an unbounded one. A dual may be written as the minimum of its negative.

    To refute, two of Clarabel, ECOS, OSQP and SCS must agree. Each solve but ECOS's has 20 seconds. On a
    badly scaled sample, as with a value above 1,000, each value also needs certified bounds, and a rule is
    never refuted. A sample that is not decided is tried again standardised, and with moderate parameters.
    The verdict is inconclusive if no sample has two finite values, if your own data stay undecided, or if
    more samples are undecided than agree.

    A recovered point v₀ passes if adding ½‖v − v₀‖² to the primal raises its optimum by at most a relative
    10⁻⁶. A sample is skipped if the rule gives only None or NaN, or raises IndexError, ValueError,
    ZeroDivisionError or StopIteration. If more are skipped than pass, the verdict is inconclusive.

    The formulas never change a verdict. A dual may keep the multipliers of ξ ≥ 0, or a copy of w, but one in
    other variables, such as mα, is judged on the samples alone. The formulas miss a branch that no sample of
    up to 1,030 points or 300 features takes.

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
    pair = read_pair(primal, dual, recover, compare)
    task = read_task(pair.primal.default_task if task is None else task)
    choices, grid = read_parameters(params, pair)
    own, notes = own_trials(X, y, task, grid)
    trials = generated_trials(task, grid, seed, own[0].X.shape[1] if own else None)
    pair = replace(pair, kernel=read_kernel(kernel, (own or trials)[0]))
    pair, substitutions = with_substitutions(pair, trials)
    notes += substitutions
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
    # The formulas explain a verdict, and never set one.
    verdict = check_of("values", outcomes, smallest).verdict
    terms = differences(pair, task, smallest.trial.params) if smallest and verdict == "refuted" else ()
    equal_for = identity(pair, task, [*grid]) if verdict == "confirmed" else ""
    return summarise(
        pair, outcomes, smallest, parameters, notes, remarks, differences=terms, equal_for=equal_for
    )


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


def read_parameters(params: object, pair: Pair) -> tuple[dict[str, list[object]], list[dict[str, object]]]:
    """Each parameter's values, and every combination of them."""
    params = {} if params is None else params
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise InputError(f"params must be a dictionary such as {{'C': [0.5, 10]}}, not {params!r}.")
    choices = {name: _values(name, value) for name, value in params.items()}
    if "C" in pair.primal.keywords | pair.dual.keywords:
        choices.setdefault("C", list(SEVERAL_C))
    users = [user for user in (pair.primal, pair.dual, pair.recover) if user is not None]
    for name in choices:
        if not any(user.takes(name) for user in users):
            raise InputError(f"params has {name!r}, which none of the functions takes after X and y.")
    for user in (pair.primal, pair.dual):
        if missing := [name for name in user.required if name not in (*choices, KERNEL_MATRIX)]:
            raise InputError(f"{user.label} needs {missing[0]!r}: give its value, or a list, in params.")
    if (count := math.prod(map(len, choices.values()))) > MOST_COMBINATIONS:
        raise InputError(f"params has {count:,} combinations of values; the limit is {MOST_COMBINATIONS}.")
    return choices, [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _values(name: str, value: object) -> list[object]:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = value.tolist()
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not values:
        raise InputError(f"params has no value for {name!r}.")
    if any(isinstance(item, float) and math.isnan(item) for item in values):
        raise InputError(f"params has NaN for {name!r}.")
    if any(isinstance(item, Points) for item in values):
        raise InputError(
            f"params has Points for {name!r}, which the generated samples would not fit. "
            "derive checks the dual of such a primal, and solve certifies its answer."
        )
    return values


@dataclass(frozen=True)
class _Kind:
    """None is symmetric about the origin, because b = 0 hides slips."""

    name: str
    rows: int
    columns: int
    positives: int
    separable: bool = False
    repeated: int = 0
    whole: bool = False
    deviation: float = 1.5
    centre: float = 1.0


_KINDS = (
    _Kind("overlapping", 9, 2, 4),
    _Kind("separable", 8, 2, 3, separable=True),
    _Kind("on a line", 7, 1, 3, whole=True, deviation=3),
    _Kind("lopsided", 15, 3, 3),
    _Kind("with repeated points", 10, 2, 6, repeated=3, whole=True),
    _Kind("off centre", 12, 2, 7, separable=True, centre=6),
    _Kind("with more features than points", 4, 5, 2, separable=True),
    _Kind("closely packed", 20, 2, 9, deviation=0.4),
)


def read_task(task: object) -> str:
    task = "unlabelled" if task == "unlabeled" else task
    if task not in TASKS:
        raise unknown_name("task", task, TASKS)
    return str(task)


def generated_trials(task: str, grid: list[dict[str, object]], seed: int, columns: int | None) -> list[Trial]:
    """Every combination of parameters meets several kinds of sample. They are as wide as narrow user data."""
    rng = np.random.default_rng(seed)
    width = columns if columns and columns <= _WIDEST_COPIED else None
    each = max(3, math.ceil(_LEAST_TRIALS / len(grid)))
    trials = []
    repeated = [params for params in grid for _ in range(each)]
    for kind, (x_sign, y_sign), params in zip(cycle(_KINDS), cycle(_MIRRORS), repeated):
        X, y = _draw(kind, task, width or kind.columns, rng)
        trials.append(Trial(kind.name, task, x_sign * X, None if y is None else y_sign * y, params))
    return trials


def _draw(kind: _Kind, task: str, columns: int, rng: np.random.Generator) -> tuple[Matrix, Vector | None]:
    signs = rng.permutation(np.where(np.arange(kind.rows) < kind.positives, 1.0, -1.0))
    X = kind.deviation * rng.normal(size=(kind.rows, columns))
    X[:, 0] = signs * (np.abs(X[:, 0]) + 0.5) if kind.separable else X[:, 0] + 0.4 * kind.deviation * signs
    X += kind.centre * rng.uniform(0.5, 1.5, columns)
    noise = 0.02 if kind.separable else 1.0
    targets = X @ rng.normal(size=columns) + 2 + noise * rng.normal(size=kind.rows)
    if kind.whole:
        X, targets = X.round(), targets.round()
    if kind.repeated:
        X[-kind.repeated :] = X[: kind.repeated]
    return X, {"classification": signs, "regression": targets, "unlabelled": None}[task]


def own_trials(
    X: object, y: object, task: str, grid: list[dict[str, object]]
) -> tuple[list[Trial], list[str]]:
    """The user's data under every combination of parameters, and what must be said about their reading."""
    if X is None and y is None:
        return [], []
    X = as_matrix(X)
    m = X.shape[0]
    y, notes = _read_targets(y, task, m)
    rows = np.arange(m)
    if m > MOST_ROWS:
        rows = seeded_rows(m, MOST_ROWS)
        if y is not None and np.ptp(y[rows]) == 0:  # a rare class must not be lost
            rows[0] = np.argmax(y != y[rows[0]])
        notes.append(f"Of your {m:,} points, a random {MOST_ROWS:,} were used.")
    X, y = np.array(dense(X[rows])), None if y is None else y[rows]
    return [Trial(OWN, task, X, y, params) for params in grid], notes


def _read_targets(y: object, task: str, m: int) -> tuple[Vector | None, list[str]]:
    if task == "unlabelled":
        if y is not None:
            raise InputError("y was given, but the task is 'unlabelled'.")
        return None, []
    if y is None:
        raise InputError(f"The task is {task!r}, which needs y. Without labels, the task is 'unlabelled'.")
    if task == "regression":
        return as_vector(y, "y", m), []
    signs, (negative, positive) = read_labels(y, np.ones(m))
    if (negative, positive) == (-1, 1):
        return signs, []
    return signs, [f"Your labels {negative!r} and {positive!r} were passed as -1 and +1."]


def hints(pair: Pair, outcomes: list[Outcome], trials: list[Trial]) -> list[str]:
    """For a pair whose values differ on some of the outcomes."""
    found = [
        f"{user.label} does not take {name}, so only the other problem was given it."
        for name in trials[0].params
        for user, other in ((pair.primal, pair.dual), (pair.dual, pair.primal))
        if other.takes(name) and not user.takes(name)
    ]
    if max(outcome.values.measured for outcome in outcomes if outcome.values.differ) < TINY_DIFFERENCE:
        return [*found, _TINY]
    if _solutions_agree(pair, trials):
        rule = "the rule gave an optimal point" if pair.recover else "the two problems had the same solution"
        found.append(
            f"The values differ, but on each of several samples {rule}. "
            f"To check the solutions alone, give {keyword('compare', 'solutions')}."
        )
    if constant_factor(outcomes):
        # The first outcomes share their parameters, so the factor may still be a function of them.
        found += constant_factor(
            outcomes + [judge(replace(pair, recover=None), trial) for trial in pilot_trials(trials)]
        )
    return found


def constant_factor(outcomes: list[Outcome]) -> list[str]:
    """A note, if the primal's value is always the same multiple of the dual's, other than 1."""
    ratios = []
    for outcome in outcomes:
        p, d = outcome.primal, outcome.dual
        if math.isinf(p.value) != math.isinf(d.value):
            return []
        if all(abs(raw.value) > 1e7 * SAFETY * raw.error for raw in (p, d)):
            ratios.append(p.value / d.value)
        elif (abs(p.value) > 1e3 * p.error + 1e-6) != (abs(d.value) > 1e3 * d.error + 1e-6):
            return []
    if len(ratios) < _LEAST_SAMPLES or abs(ratios[0] - 1) < TINY_DIFFERENCE:
        return []
    if not all(math.isclose(ratio, ratios[0], rel_tol=1e-6) for ratio in ratios):
        return []
    first, second = names_of(outcomes)
    return [f"The values differ by a constant factor: {first}'s is {ratios[0]:.6g} times {second}'s."]


def _solutions_agree(pair: Pair, trials: list[Trial]) -> bool:
    by_solutions, agreed = replace(pair, compare="solutions", negated=False), 0
    for trial in pilot_trials(trials):
        try:
            outcome = judge(by_solutions, trial)
        except InputError:  # no variable in common, or a faulty rule
            return False
        if outcome.recovery.comparison.differ:
            return False
        agreed += outcome.is_finite and outcome.recovery.comparison.agree
    return agreed >= _LEAST_SAMPLES


def differences(pair: Pair, task: str, params: Params) -> tuple[str, ...]:
    """Where the dual departs from the derived one, for these values of the parameters."""
    found = _match(pair, task, params)
    if found is None:
        return ()
    match = found[0]
    if match.condition and not match.differences:
        return (f"yours is right only where {match.condition}; in general, t ≥ 0 gives Σ_i α_i ≤ 1",)
    return match.differences[:_MOST_DIFFERENCES]


def identity(pair: Pair, task: str, grid: list[Params]) -> str:
    """The data for which the two are equal as formulas, such as "all data"; or "" if that is not shown."""
    readings: list[list[TracedFunction]] = []
    conditions = set()
    for params in grid:
        if any(all(_holds(reading, params) for reading in both) for both in readings):
            continue
        found = _match(pair, task, params) if len(readings) < _MOST_READINGS else None
        if found is None or found[0].differences or not all(_is_general(r, params) for r in found[1]):
            return ""
        readings.append(found[1])
        conditions.add(found[0].condition)
    return "all data" + "".join(f" with {condition}" for condition in sorted(conditions) if condition)


def _holds(reading: TracedFunction, params: Params) -> bool:
    params = with_defaults(reading.user, params)
    try:
        return reading.covers(params) and reading.agrees(params, ((4, 5, 3),))
    except InputError:
        return False


def _is_general(reading: TracedFunction, params: Params) -> bool:
    if any(re.search(r"\b[Xymd]\b", test) for test in reading.guards):
        return False
    params, wild = with_defaults(reading.user, params), _WILD_SAMPLES[: 2 if reading.looped else None]
    try:
        return all(reading.agrees(params, (size,), scale) for size, scale in wild)
    except InputError:
        return False


def _match(pair: Pair, task: str, params: Params) -> tuple[Match, list[TracedFunction]] | None:
    """None where either problem cannot be read, or the formulas are not those whose values were compared."""
    if pair.as_written:
        return None
    try:
        first, second = (
            read(_on_points(user, params), task, with_defaults(user, params))
            for user in (pair.primal, pair.dual)
        )
        derived, written = derive_dual(first.problem, first.taken), second.problem
        is_primal = written.minimises == first.problem.minimises and not pair.negated
        if is_primal and any(variable.axes == FEATURE for variable in written.variables):
            match = compare_formulas(derived, derive_dual(written, second.taken).problem)
            return (match, [first, second]) if match and not match.differences else None
    except InputError:
        return None
    match = compare_formulas(derived, written)
    if match is None or (is_primal and not match.differences):
        return None
    return match, [first, second]


def _on_points(user: UserFunction, params: Params) -> UserFunction:
    """A function of the kernel matrix, as one of the points."""
    if KERNEL_MATRIX not in user.required or KERNEL_MATRIX in params:
        return user

    def function(X: Dense, y: object, **given: object) -> object:
        keywords = {name: given[name] for name in given if user.takes(name)}
        return user.function(*(X, y)[: 1 + user.takes_y], K=X @ X.T, **keywords)

    return replace(user, function=function)
