"""Why the values of a right derivation may differ."""

import math
from dataclasses import replace

from svmqp.checker.equivalence.judge import Outcome, judge, names_of, pilot_trials
from svmqp.checker.equivalence.pair import Pair
from svmqp.errors import InputError, keyword
from svmqp.formulations.user import Trial
from svmqp.solving.cvxpy_solvers import SAFETY

TINY_DIFFERENCE = 1e-5
_TINY = "The difference is tiny. A ridge added to the Gram matrix would explain it: none is needed here."
_LEAST_SAMPLES = 3  # on which a pattern must show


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
