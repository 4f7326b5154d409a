"""One pair on one sample. This is the unit of work that joblib spreads."""

import threading
from dataclasses import dataclass

from svmqp.checker.equivalence.pair import Pair
from svmqp.checker.equivalence.recovery import Recovery, check_recovery
from svmqp.checker.equivalence.values import Comparison, Side, compare_values, panel
from svmqp.formulations.user import Trial, declare
from svmqp.solving.raw import Raw

# The user's functions may share CVXPY variables, which a solve writes to, so threads take turns.
_ONE_AT_A_TIME = threading.RLock()
_PILOT_SAMPLES = 8


@dataclass(frozen=True, eq=False)
class Outcome:
    trial: Trial
    primal: Raw
    dual: Raw
    values: Comparison
    recovery: Recovery

    @property
    def is_finite(self) -> bool:
        return self.primal.has_point and self.dual.has_point

    def on(self, check: str) -> Comparison:
        return self.values if check == "values" else self.recovery.comparison


def judge(pair: Pair, trial: Trial) -> Outcome:
    with _ONE_AT_A_TIME:
        primal, dual = Side(declare(pair.primal, trial)), Side(declare(pair.dual, trial), pair.negated)
        values = compare_values(primal, dual)
        best = primal.best, dual.best
        recovery = Recovery(Comparison("skipped"))
        if pair.recover is not None and values.agree and primal.best.has_point:
            recovery = check_recovery(pair.recover, trial, primal, dual)
        return Outcome(trial, *best, values, recovery)


def is_negated(pair: Pair, trials: list[Trial]) -> bool:
    """Whether both problems minimise, or both maximise, and their values mostly have opposite signs."""
    votes = 0
    with _ONE_AT_A_TIME:
        for trial in trials[:: len(trials) // _PILOT_SAMPLES]:
            sides = Side(declare(pair.primal, trial)), Side(declare(pair.dual, trial))
            if sides[0].minimises != sides[1].minimises:
                return False
            p, d = (side.answer(panel()[0]) for side in sides)
            if all(raw.has_point and abs(raw.value) > 1e3 * raw.error for raw in (p, d)):
                votes += 1 if p.value * d.value < 0 else -1
    return votes > 0
