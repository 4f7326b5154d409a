"""Rounds of the interior-point method on a working set, which shrinks as rows settle and grows by violators.

A sample gives the first estimate. After each round every row is looked at again, so one that was dropped too
soon comes back, and each such setback raises the least size of the set: at worst it ends as all the rows.
"""

import math
from typing import Any

import numpy as np

from svmqp.arrays import EPS, Vector
from svmqp.blocks import add_up, each, gather
from svmqp.engine.control import Control
from svmqp.engine.linear import steps, working_set
from svmqp.engine.linear.design import design_of
from svmqp.engine.linear.finish import finish
from svmqp.engine.linear.path import Iterate, follow
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.program import Program
from svmqp.space import LinearSpace

_PROBES = 12
_BAND = 3.0
_SAMPLE = 0.6
_LOOSE = 1e-2
_KEEP = 3
_SHRINK = 3
_WARM = 2
_LEAST = 6


def suits(program: Program) -> bool:
    """Whether a factor with a row per feature is cheap beside work on pairs of rows."""
    if not isinstance(program.space, LinearSpace):
        return False
    return program.width <= 300 or program.width <= min(2000, len(program) / 2)


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    """The best certified point. `start` is not used: an interior method gains little from a vertex."""
    # Inseparable classes send α to infinity. What is not finite ends a round, and fails the certificate.
    with np.errstate(all="ignore"):
        return _Rounds(program, control).run()


class _Rounds:
    def __init__(self, program: Program, control: Control) -> None:
        self.program, self.control = program, control
        self.aim = max(control.tol / 1000, 4 * EPS)
        self.least = _LEAST * program.width + 200
        self.norms, self.total_price, binding = add_up(_totals, program)
        self.hard = not binding

    def run(self) -> Certified:
        if self.total_price <= self.program.total * (1 + 64 * EPS):
            return certify(self.program, each(_price, self.program))  # the only feasible point
        best, iterate = None, self._first_round()
        while True:
            whole = self.rows >= len(self.program)
            ended = not self._may_shrink(iterate)
            if (whole and ended) or self.control.stopped_by or iterate.relative_gap > 0.5:
                return better(best, self._finish(iterate))
            cost = self._survey(iterate)
            if ended and cost <= max(self.aim * iterate.size, iterate.gap):
                best = better(best, self._finish(iterate))
                if best.certificate.gap <= max(self.control.tol, 2 * best.certificate.rounding):
                    return best
            setback = ended or cost > iterate.gap
            if setback:
                self.least *= 2
            count = self.least if ended else max(self.least, _KEEP * iterate.unsettled)
            iterate = self._round(iterate, count, only_add=setback, cost=cost)

    def _first_round(self) -> Iterate:
        program, m = self.program, len(self.program)
        # A sample of n rows leaves a share of about √(d/n) of all the rows in doubt.
        doubt = _BAND * m * math.sqrt(program.width)
        count = self.least if self.hard else max(self.least, _SAMPLE * doubt ** (2 / 3))
        band = self.least if self.hard else max(self.least, doubt / math.sqrt(count))
        if count + band > 0.75 * m:
            self._use(each(working_set.keep_all, program), working_set.reduced, m)
            return self._follow(*self._cold_start())
        self._use(each(working_set.draw_sample, program, count / m), working_set.sampled, count)
        iterate = self._follow(*self._cold_start(), aim=_LOOSE)
        if self.control.stopped_by:
            return iterate
        self._survey(iterate)
        return self._round(iterate, band, only_add=self.hard, cost=math.inf)

    def _round(self, last: Iterate, count: float, *, only_add: bool, cost: float) -> Iterate:
        within = (
            working_set.distance_holding(count, *self.sketch) if count < len(self.program) / 2 else math.inf
        )
        places = each(working_set.select, self.places, self.seen, within, self.hard, only_add)
        rows, band = add_up(_band, self.program, places, self.seen)
        self._use(places, working_set.reduced, rows)
        if self.hard or within == math.inf:
            return self._follow(*self._cold_start())
        mu = _WARM * band / rows
        if not only_add:
            mu = min(mu, max(last.mu, cost / rows))
        return self._follow(last.v, each(steps.central_point, self.design, last.v, mu))

    def _use(self, places: Any, reduction: Any, rows: float) -> None:
        entries = int(rows * self.program.width)
        self.places, self.rows = places, rows
        self.small = each(reduction, self.program, places, entries=entries)
        self.design = each(design_of, self.small, self.hard, entries=entries)

    def _cold_start(self) -> tuple[Vector, Any]:
        v, norm = np.zeros(self.program.width + 1), self.norms / len(self.program) or 1.0
        if self.program.total:
            alpha, slack = 1 / self.rows, norm
        else:
            alpha, slack = (1 / norm if self.hard else math.inf), 1.0
        return v, each(steps.cold_point, self.design, v, alpha, slack)

    def _follow(self, v: Vector, point: Any, aim: float | None = None) -> Iterate:
        def enough(iterate: Iterate) -> bool:
            done = iterate.relative_gap <= (aim or self.aim) or (not aim and self._may_shrink(iterate))
            return done or not self.control.proceed(iterate.relative_gap)

        return follow(self.program, self.design, v, point, enough)

    def _may_shrink(self, iterate: Iterate) -> bool:
        if self.hard or not self.aim < iterate.relative_gap < _LOOSE:
            return False
        return _SHRINK * max(self.least, _KEEP * iterate.unsettled) <= self.rows

    def _survey(self, iterate: Iterate) -> float:
        """Look at every row, and return what the misplaced ones add to the gap."""
        noise = np.random.default_rng(0).standard_normal((len(iterate.v), _PROBES))
        probes = np.linalg.solve(iterate.factor.T, noise) if np.isfinite(iterate.factor).all() else noise
        self.seen = each(working_set.survey, self.program, self.places, iterate.v, probes, self.hard)
        most = self.program.total or (2 * iterate.size if self.hard else math.inf)
        costs, *sketch = zip(
            *gather(working_set.survey_sums, self.program, self.places, self.seen, most), strict=True
        )
        self.sketch = [np.concatenate(part) for part in sketch]
        return sum(costs)

    def _finish(self, iterate: Iterate) -> Certified:
        return finish(self.program, self.places, self.small, self.design, iterate, self.control)


def _totals(program: Program) -> tuple[float, float, int]:
    """Σ‖x‖², Σu, and how many prices can bind: Σα = 1 already keeps α within a price of 1."""
    binding = np.count_nonzero(program.price < (program.total or math.inf))
    return float(program.space.diagonal.sum()), float(program.price.sum()), int(binding)


def _price(program: Program) -> Vector:
    return program.price


def _band(program: Program, places: working_set.Places, seen: working_set.Survey) -> tuple[int, float]:
    kept = np.flatnonzero(places == working_set.KEPT)
    return len(kept), float(program.price[kept] @ np.abs(seen.shortfall[kept]))
