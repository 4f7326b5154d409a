"""The report of `check_equivalence`, and its counterexample: a few points of small whole numbers."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from svmqp.checker.primal_and_dual import Outcome, Pair, judge, names_of
from svmqp.checker.report import Check, Report, Verdict
from svmqp.data.arrays import Indices, Matrix, Vector
from svmqp.errors import InputError, encodable
from svmqp.formulations.user import OWN, Trial, settings
from svmqp.solving.cvxpy_solvers import SAFETY, Raw

_STATEMENTS = {
    "values": "{0} and {1} have the same optimal value",
    "recovery": "an optimal point of {1} gives an optimal point of {0}",
}
_NEGATED = (
    "The dual is written as the negative of a dual, so its value was compared with the sign changed. "
    "For equal values, write cp.Maximize(-cost) in place of cp.Minimize(cost), or the reverse."
)
_EVIDENCE = "Passing is evidence, not proof: the pair was tried on these samples only."
_PROOF = (
    "Samples are evidence, not proof, so the formulas were compared too. Both problems lead to the "
    "same dual, term by term. So their values are equal for {}, by strong duality."
)
TINY_DIFFERENCE = 1e-5
_MOST_SHOWN = 60
_MOST_ATTEMPTS = 120
_MOST_STARTS = 3
_SMALL = 9
Move = Callable[[Trial], Iterator[Trial]]


@dataclass(frozen=True, eq=False, repr=False)
class Counterexample:
    """A sample on which `check` fails. A value is ±inf where its problem is infeasible or unbounded.

    The sample is `X`, `y` and `params`, in small whole numbers if those show the error. `finding` is the
    reason in words, and the `solvers` agree on the values `primal` and `dual`.
    Where the recovery rule fails, `recovered` is what it gave and `optimal` is a solver's point.
    """

    check: str
    X: Matrix
    y: Vector | None
    params: dict[str, object]
    primal: float
    dual: float
    recovered: dict[str, Vector]
    optimal: dict[str, Vector]
    solvers: tuple[str, ...]
    finding: str

    @property
    def sample(self) -> str:
        """The points and the parameters, as text."""
        arrays = {"X": self.X} if self.y is None else {"X": self.X, "y": self.y}
        return ", ".join([_assignments(arrays, digits=17), *settings(self.params)])

    def __repr__(self) -> str:
        solvers = " and ".join(self.solvers)
        return encodable(f"Counterexample: {self.sample}\nThere {self.finding} ({solvers} agree).")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EquivalenceReport(Report):
    """`samples` is how many were tried, not counting the search for a smaller counterexample."""

    counterexample: Counterexample | None
    samples: int
    differences: tuple[str, ...] = ()  # between the dual and the derived one
    equal_for: str = ""  # "all data", if the dual is the derived one as a formula


def summarise(
    pair: Pair,
    outcomes: list[Outcome],
    smallest: Outcome | None,
    parameters: dict[str, object],
    notes: list[str],
    remarks: list[str],
    *,
    differences: tuple[str, ...],
    equal_for: str,
) -> EquivalenceReport:
    """`notes` come before the verdict in words, and `remarks` after it."""
    by_values, notes = pair.compare == "values", [*notes, *_sample_notes(outcomes)]
    values = (
        check_of("values", outcomes, smallest)
        if by_values
        else _left_out("values", outcomes, "only the solutions were compared")
    )
    if by_values and (pair.recover is None or values.verdict == "refuted"):
        recovery = _left_out(
            "recovery", outcomes, "no rule was given" if pair.recover is None else "the values differ"
        )
    else:
        recovery = check_of("recovery", outcomes, smallest)
        notes = [*notes, *_rule_failures(outcomes)]
    found = None if smallest is None else counterexample_of(smallest)
    if found:
        ending = repr(found).splitlines()
        for at, text in enumerate(differences):
            ending[-1] += f" {'Also' if at else 'Compared with the derived dual'}, {text}."
    elif equal_for:
        ending = [_PROOF.format(equal_for)]
    else:
        ending = [_EVIDENCE] * ("confirmed" in (values.verdict, recovery.verdict))
    own = " and your data" if any(outcome.trial.kind == OWN for outcome in outcomes) else ""
    generated = sum(outcome.trial.kind != OWN for outcome in outcomes)
    first, second = names_of(outcomes)
    return EquivalenceReport(
        title=f"{first.capitalize()} against {second}, on {generated} generated samples{own}",
        checks=(values, recovery),
        parameters=parameters,
        notes=(*notes, *[_NEGATED] * pair.negated, *ending, *remarks),
        counterexample=found,
        samples=len(outcomes),
        differences=differences,
        equal_for=equal_for,
    )


def _sample_notes(outcomes: list[Outcome]) -> list[str]:
    """What was skipped or changed."""
    notes = []
    if refusals := [outcome.refusal for outcome in outcomes if outcome.refusal]:
        notes.append(f"{len(refusals)} of the samples were skipped, as svmqp refuses them: {refusals[0]}")
    changed = {(outcome.trial.kind == OWN, outcome.change): None for outcome in outcomes if outcome.change}
    return notes + [
        f"{'Your data as given were' if own else 'Some samples were'} beyond the solvers' accuracy, "
        f"so they were checked with {change}."
        for own, change in changed
    ]


def _rule_failures(outcomes: list[Outcome]) -> list[str]:
    failures = [outcome.recovery.failure for outcome in outcomes if outcome.recovery.failure]
    if failures and not any(outcome.recovery.point for outcome in outcomes):
        raise InputError(failures[0])
    return [f"The rule gave nothing on {len(failures)} of the samples: {failures[0]}"] if failures else []


def _statement(name: str, outcomes: list[Outcome]) -> str:
    return _STATEMENTS[name].format(*names_of(outcomes))


def _left_out(name: str, outcomes: list[Outcome], reason: str) -> Check:
    return Check(name, _statement(name, outcomes), "not applicable", detail=reason)


def check_of(name: str, outcomes: list[Outcome], smallest: Outcome | None) -> Check:
    if smallest is not None and (failed := smallest.on(name)).differ:
        own = any(outcome.on(name).differ for outcome in outcomes if outcome.trial.kind == OWN)
        count = sum(outcome.on(name).differ for outcome in outcomes)
        detail = f"fails on {count} of {len(outcomes)} samples{', your data among them' if own else ''}"
        return Check(name, _statement(name, outcomes), "refuted", failed.measured, failed.limit, detail)
    agreed = [outcome.on(name) for outcome in outcomes if outcome.on(name).agree and outcome.is_finite]
    undecided = [outcome for outcome in outcomes if outcome.on(name).verdict == "inconclusive"]
    doubt = _doubt(name, outcomes, len(agreed), undecided)
    verdict: Verdict = "inconclusive" if doubt else "confirmed"
    counts = {
        "holds on {}": len(agreed),
        "no optimum on either side on {}": sum(
            not outcome.is_finite and not (outcome.is_undecided or outcome.refusal) for outcome in outcomes
        ),
        "the rule leaves a value out on {}": sum(
            bool(outcome.recovery.undefined) for outcome in outcomes if name == "recovery"
        ),
        "solvers too inaccurate on {}": len(undecided),
    }
    detail = "; ".join(filter(None, [doubt, *(text.format(n) for text, n in counts.items() if n)]))
    worst = max(agreed, key=lambda comparison: comparison.measured / comparison.limit, default=None)
    measured, limit = (worst.measured, worst.limit) if worst else (None, None)
    return Check(name, _statement(name, outcomes), verdict, measured, limit, detail)


def _doubt(name: str, outcomes: list[Outcome], agreed: int, undecided: list[Outcome]) -> str:
    """Why the samples do not confirm the check, if they do not."""
    if name == "recovery":
        tested = {key for outcome in outcomes if outcome.on(name).agree for key in outcome.recovery.point}
        if never := {key for outcome in outcomes for key in outcome.recovery.undefined} - tested:
            return f"the rule never gave a value for {', '.join(sorted(never))}"
        if sum(bool(outcome.recovery.failure) for outcome in outcomes) > agreed:
            return "the rule gave no value more often than it passed"
    if not agreed:
        return "no sample gave a finite pair of values" if not undecided else "no sample could be decided"
    if own := [outcome.trial for outcome in undecided if outcome.trial.kind == OWN]:
        return f"undecided on {own[0]}, even after standardising"
    return "too few samples could be decided" if len(undecided) > agreed else ""


def counterexample_of(outcome: Outcome) -> Counterexample:
    check = "values" if outcome.values.differ else "recovery"
    recovered, optimal = outcome.recovery.point, outcome.recovery.optimal
    trial = outcome.trial
    primal, dual = _value(outcome.primal), _value(outcome.dual)
    solvers = outcome.on(check).solvers
    return Counterexample(
        check, trial.X, trial.y, trial.params, primal, dual, recovered, optimal, solvers, finding_of(outcome)
    )


def finding_of(outcome: Outcome) -> str:
    """Both values, and what the rule gave."""
    digits = 11 if outcome.values.differ and outcome.values.measured < TINY_DIFFERENCE else 7
    values = " and ".join(
        f"{name} {'has the value' if outcome.same_sense and raw.has_point else 'is'} {_state(raw, digits)}"
        for name, raw in zip(names_of([outcome]), (outcome.primal, outcome.dual), strict=True)
    )
    if not (point := outcome.recovery.point):
        return values
    given = _assignments({name: np.round(value, 4) for name, value in point.items()})
    if outcome.recovery.comparison.agree:
        return f"{values}; the rule gives {given}, which is optimal"
    optimal = _assignments({name: np.round(value, 4) for name, value in outcome.recovery.optimal.items()})
    if outcome.recovery.by_name:
        return f"{values}; one has the solution {given}, but the other has {optimal}"
    return f"{values}; the rule gives {given}, but an optimal point has {optimal}"


def _value(raw: Raw) -> float:
    return 0.0 if raw.has_point and abs(raw.value) <= SAFETY * raw.error else raw.value


def _state(raw: Raw, digits: int) -> str:
    return f"{_value(raw):.{digits}g}" if math.isfinite(raw.value) else raw.status.replace("_", ", ")


def _assignments(arrays: Mapping[str, ArrayLike], digits: int = 7) -> str:
    return ", ".join(f"{name} = {_listed(np.asarray(array), digits)}" for name, array in arrays.items())


def _listed(array: Vector, digits: int) -> str:
    if array.size > _MOST_SHOWN:
        return f"<{' × '.join(map(str, array.shape))} numbers>"
    if array.ndim == 0:
        return repr(float(f"{array + 0.0:.{digits}g}")).removesuffix(".0")
    return f"[{', '.join(_listed(item, digits) for item in array)}]"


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
