"""The user's dual against the derived one, as formulas. This explains a verdict, and never sets one."""

import re
from dataclasses import replace

from svmqp.checker.equivalence.pair import KERNEL_MATRIX, Pair
from svmqp.data.arrays import Dense
from svmqp.duality.comparison import Match, compare
from svmqp.duality.derived import derive_dual
from svmqp.duality.reading.function import TracedFunction, read
from svmqp.duality.reading.samples import Params, with_defaults
from svmqp.errors import InputError
from svmqp.formulations.user import UserFunction

_MOST_READINGS = 3
_MOST_DIFFERENCES = 4
# A function may clip its data or branch on their size, which a small and tame sample does not show.
_WILD_SAMPLES = (((3, 4, 2), 1e12), ((4, 3, 2), 1e-12), ((520, 510, 1), 1.0), ((2, 2, 300), 1.0))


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
    """None where either problem cannot be read."""
    try:
        first, second = (
            read(_on_points(user, params), task, with_defaults(user, params))
            for user in (pair.primal, pair.dual)
        )
        derived, written = derive_dual(first.problem, first.taken), second.problem
        is_primal = written.minimises == first.problem.minimises and not pair.negated
        if is_primal and any(variable.axes == "k" for variable in written.variables):
            match = compare(derived, derive_dual(written, second.taken).problem)
            return (match, [first, second]) if match and not match.differences else None
    except InputError:
        return None
    match = compare(derived, written)
    if match is None or (is_primal and not match.differences):
        return None
    return match, [first, second]


def _on_points(user: UserFunction, params: Params) -> UserFunction:
    """A function of the kernel matrix, as one of the points."""
    if KERNEL_MATRIX not in user.required or KERNEL_MATRIX in params:
        return user

    def function(X: Dense, y: object, **given: object) -> object:
        return user.function(X, y, K=X @ X.T, **{name: given[name] for name in given if user.takes(name)})

    return replace(user, function=function)
