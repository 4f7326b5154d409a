"""From a sample on which a pair fails, to a few points of small whole numbers on which it still does."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from svmqp.checker.equivalence.judge import Outcome, judge
from svmqp.checker.equivalence.pair import Pair
from svmqp.data.arrays import Indices, Matrix
from svmqp.errors import InputError
from svmqp.formulations.user import OWN, Trial

_MOST_ATTEMPTS = 120
_MOST_STARTS = 3
_SMALL = 9

Move = Callable[[Trial], Iterator[Trial]]


def smallest_counterexample(pair: Pair, outcomes: list[Outcome]) -> Outcome | None:
    """Unequal values come first: a recovery rule means nothing without equal ones."""
    for check, tested in (("values", replace(pair, recover=None)), ("recovery", pair)):
        failures = sorted((outcome for outcome in outcomes if outcome.on(check).differ), key=_untidiness)
        shrunk = []
        for failure in failures[:_MOST_STARTS]:
            shrunk.append(_Shrinker(tested, check, failure).run())
            if _is_tidy(shrunk[-1].trial):
                break
        if shrunk:
            return min(shrunk, key=_untidiness)
    return None


def _untidiness(outcome: Outcome) -> tuple[bool, bool, int]:
    return not _is_tidy(outcome.trial), outcome.trial.kind == OWN, outcome.trial.X.size


class _Shrinker:
    def __init__(self, pair: Pair, check: str, failure: Outcome) -> None:
        self.pair, self.check, self.failure = pair, check, failure
        self.seen: set[tuple[tuple[int, ...], bytes]] = set()

    def run(self) -> Outcome:
        moves = (_fewer_rows, _fewer_columns, _whole_numbers, _nearer_zero)
        while any([self._exhaust(move) for move in moves]):  # noqa: C419 - every move has its turn
            pass
        return self.failure

    def _exhaust(self, move: Move) -> bool:
        before = self.failure
        while any(self._still_fails(trial) for trial in move(self.failure.trial)):
            pass
        return self.failure is not before

    def _still_fails(self, trial: Trial) -> bool:
        key = trial.X.shape, trial.X.tobytes() + (b"" if trial.y is None else trial.y.tobytes())
        if key in self.seen or len(self.seen) >= _MOST_ATTEMPTS or not self._is_worth_trying(trial):
            return False
        self.seen.add(key)
        try:
            outcome = judge(self.pair, trial)
        except InputError:  # the functions need not take every shape
            return False
        if outcome.on(self.check).differ:
            self.failure = outcome
        return self.failure is outcome

    def _is_worth_trying(self, trial: Trial) -> bool:
        """Two classes stay two, and points that all coincide would teach nothing."""
        if trial.task == "classification" and len(np.unique(np.asarray(trial.y))) < 2:
            return False
        return _distinct(trial) >= max(1, min(2, _distinct(self.failure.trial)))


def _distinct(trial: Trial) -> int:
    return len(np.unique(trial.X, axis=0))


def _without_runs(count: int) -> Iterator[Indices]:
    """What is left after dropping each half, then each quarter, and so on down to each one."""
    parts = 1
    while parts < count:
        parts = min(2 * parts, count)
        for run in np.array_split(np.arange(count), parts):
            yield np.delete(np.arange(count), run)


def _fewer_rows(trial: Trial) -> Iterator[Trial]:
    for rows in _without_runs(len(trial.X)):
        yield replace(trial, X=trial.X[rows], y=None if trial.y is None else trial.y[rows])


def _fewer_columns(trial: Trial) -> Iterator[Trial]:
    for columns in _without_runs(trial.X.shape[1]):
        yield replace(trial, X=trial.X[:, columns])


def _numbers(trial: Trial) -> dict[str, Matrix]:
    """The arrays whose entries may be changed: labels may not."""
    return {"X": trial.X, "y": trial.y} if trial.task == "regression" else {"X": trial.X}


def _rounded(trial: Trial, numbers: dict[str, Matrix]) -> Trial:
    whole = {name: part.round() + 0.0 for name, part in numbers.items()}
    return replace(trial, X=whole.get("X", trial.X), y=whole.get("y", trial.y))


def _is_tidy(trial: Trial) -> bool:
    return all(np.all((part == part.round()) & (np.abs(part) <= _SMALL)) for part in _numbers(trial).values())


def _whole_numbers(trial: Trial) -> Iterator[Trial]:
    if _is_tidy(trial):
        return
    given = _numbers(trial)
    shifted = {name: part - part.min(axis=0) for name, part in given.items()}
    if all(np.abs(part).max() <= _SMALL for part in given.values()):
        yield _rounded(trial, given)
    for largest in (3, 5, _SMALL):
        for parts in (given, shifted):
            scaled = {name: part * largest / (np.abs(part).max() or 1) for name, part in parts.items()}
            yield _rounded(trial, scaled)


def _nearer_zero(trial: Trial) -> Iterator[Trial]:
    if not _is_tidy(trial):
        return
    for name, part in _numbers(trial).items():
        for smaller in _smaller_arrays(part):
            candidate = _rounded(trial, {name: smaller})
            if np.abs(smaller).sum() < np.abs(part).sum() and _distinct(candidate) >= _distinct(trial):
                yield candidate


def _smaller_arrays(part: Matrix) -> Iterator[Matrix]:
    yield part - part.min(axis=0)
    yield np.trunc(part / 2)
    for place in np.ndindex(part.shape):
        for value in (0, part[place] - np.sign(part[place])):
            smaller = part.copy()
            smaller[place] = value
            yield smaller
