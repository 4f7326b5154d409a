"""One pair on one sample. This is the unit of work that joblib spreads."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from svmqp.checker.equivalence.pair import Pair
from svmqp.checker.equivalence.recovery import RecoveredPoint, check_recovery, same_solutions
from svmqp.checker.equivalence.values import Side, compare_values, panel
from svmqp.checker.report import Comparison, is_well_scaled
from svmqp.errors import InputError
from svmqp.formulations.user import OWN, Trial, declare
from svmqp.kernels.sample import Standardization
from svmqp.solving.cvxpy_solvers import Raw

# The user's functions may share CVXPY variables, which a solve writes to, so threads take turns.
_ONE_AT_A_TIME = threading.RLock()
_PILOT_SAMPLES = 8
_MODERATE = 1e3  # of the data and the parameters; solvers' own residuals can be trusted within it
_SKIPPED = Comparison("not applicable")


@dataclass(frozen=True, eq=False)
class Outcome:
    """`change` is what was done to a sample beyond the solvers, and `refusal` why one was skipped."""

    trial: Trial
    primal: Raw
    dual: Raw
    values: Comparison = _SKIPPED
    recovery: RecoveredPoint = RecoveredPoint(_SKIPPED)  # noqa: RUF009 - it is frozen
    change: str = ""
    refusal: str = ""
    same_sense: bool = False  # both minimise or both maximise, so the second is not the first's dual

    @property
    def is_finite(self) -> bool:
        return self.primal.has_point and self.dual.has_point

    @property
    def is_undecided(self) -> bool:
        return "inconclusive" in (self.values.verdict, self.recovery.comparison.verdict)

    def on(self, check: str) -> Comparison:
        return self.values if check == "values" else self.recovery.comparison


def names_of(outcomes: list[Outcome]) -> tuple[str, str]:
    """What a report calls the two problems."""
    same_sense = any(outcome.same_sense for outcome in outcomes)
    return ("the first problem", "the second problem") if same_sense else ("the primal", "the dual")


def decide(pair: Pair, trial: Trial) -> Outcome:
    """As `judge`, but a sample that is beyond the solvers is simplified until it is not."""
    outcome = judge(pair, trial)
    if outcome.is_undecided and (trial.kind == OWN or not _is_moderate(trial)):
        for change, simpler in _simplified(trial):
            if not (other := judge(pair, simpler)).is_undecided and not other.refusal:
                return replace(other, change=change)
    return outcome


def judge(pair: Pair, trial: Trial) -> Outcome:
    with _ONE_AT_A_TIME:
        pair, posed = pair.in_feature_space(trial)
        try:
            primal, dual = _sides(pair, posed)
        except InputError as error:
            # svmqp's own functions refuse some parameters, as svdd_dual does a small C.
            if not isinstance(error.__cause__, InputError):
                raise
            return Outcome(trial, Raw("", "refused"), Raw("", "refused"), refusal=str(error))
        moderate = _is_moderate(trial) and np.abs(posed.X).max(initial=0) <= _MODERATE
        values = compare_values(primal, dual, moderate=moderate)
        if values.agree and not primal.best.has_point and trial.kind == OWN and not _is_moderate(trial):
            values = Comparison("inconclusive")  # in extreme units, solvers miss an optimum that exists
        outcome = Outcome(trial, primal.best, dual.best, values if pair.compare == "values" else _SKIPPED)
        outcome = replace(outcome, same_sense=primal.minimises == dual.minimises and not pair.negated)
        if pair.compare == "solutions" and not outcome.is_finite:
            return replace(outcome, recovery=RecoveredPoint(values))
        if pair.compare == "solutions" and pair.recover is None:
            recovery = same_solutions(posed, primal, dual, moderate=moderate)
        elif pair.recover is not None and outcome.is_finite and (values.agree or pair.compare == "solutions"):
            recovery = check_recovery(pair.recover, posed, primal, dual, moderate=moderate)
        else:
            return outcome
        return replace(outcome, recovery=recovery)


def _sides(pair: Pair, trial: Trial) -> tuple[Side, Side]:
    return Side(declare(pair.primal, trial)), Side(declare(pair.dual, trial), pair.negated)


def _sizes(trial: Trial) -> dict[str, float]:
    numbers = {name: float(value) for name, value in trial.params.items() if isinstance(value, Real)}
    return {name: number for name, number in numbers.items() if 0 < abs(number) < np.inf}


def _is_moderate(trial: Trial) -> bool:
    """A classifier's penalty acts as C‖x‖², so the parameters and the data count together."""
    arrays = [trial.X] if trial.y is None else [trial.X, trial.y[:, None]]
    sizes = np.abs([1.0, *_sizes(trial).values()])
    together = sizes.max() * max(np.abs(trial.X).max(), 1) ** 2
    in_range = sizes.min() >= _MODERATE**-2 and together <= 100 * _MODERATE**2
    return in_range and all(is_well_scaled(array, within=_MODERATE) for array in arrays)


def _simplified(trial: Trial) -> Iterator[tuple[str, Trial]]:
    def standardised(X: np.ndarray) -> np.ndarray:
        return Standardization.fit(X, np.ones(len(X))).apply(X)

    changes = []
    if trial.kind == OWN:
        y = (
            standardised(trial.y[:, None])[:, 0]
            if trial.task == "regression" and trial.y is not None
            else trial.y
        )
        changes.append("the columns standardised")
        yield changes[0], (trial := replace(trial, X=standardised(trial.X), y=y))
    extreme = {
        name: size for name, size in _sizes(trial).items() if not 1 / _MODERATE <= abs(size) <= _MODERATE
    }
    if extreme:
        clipped = {
            name: float(np.sign(size) * np.clip(abs(size), 1 / _MODERATE, _MODERATE))
            for name, size in extreme.items()
        }
        changes += [f"{name} = {value:g} in place of {extreme[name]:g}" for name, value in clipped.items()]
        yield " and ".join(changes), replace(trial, params=trial.params | clipped)


def pilot_trials(trials: list[Trial]) -> list[Trial]:
    """A few, which still cover the range of the parameters."""
    return trials[:: max(len(trials) // _PILOT_SAMPLES, 1)]


def is_negated(pair: Pair, trials: list[Trial]) -> bool:
    """Whether both problems minimise, or both maximise, and their values mostly have opposite signs."""
    votes = 0
    with _ONE_AT_A_TIME:
        for trial in pilot_trials(trials):
            try:
                sides = _sides(*pair.in_feature_space(trial))
            except InputError:  # `judge` says what to do about it
                continue
            if sides[0].minimises != sides[1].minimises:
                return False
            p, d = (side.answer(panel()[0]) for side in sides)
            if all(raw.has_point and abs(raw.value) > 1e3 * raw.error for raw in (p, d)):
                votes += 1 if p.value * d.value < 0 else -1
    return votes > 0
