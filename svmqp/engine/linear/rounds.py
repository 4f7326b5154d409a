"""Rounds of the interior-point method on a working set, which shrinks as rows settle and grows by violators.

A sample gives the first estimate. After each round every row is looked at again, so one that was dropped too
soon comes back. Each such setback doubles the least size of the set: at worst it ends as all the rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.data.blocks import PerBlock, add_up, each, gather
from svmqp.engine.control import Control
from svmqp.engine.linear import steps, working_set
from svmqp.engine.linear.design import design_of
from svmqp.engine.linear.finish import Round, fetched, finish
from svmqp.engine.linear.path import Iterate, follow
from svmqp.engine.linear.traits import traits_of
from svmqp.engine.without_w import answer_without_w
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.program import Program

_PROBES = 8
_FETCHED_PER_FEATURE = 100  # so few rows are less to send than the summaries of a round's steps
_DOUBT = 3.0  # a sample of n rows leaves about this many times √(d/n) of all the rows in doubt
_LOOSE_GAP = 0.1  # from here on, an iterate says which rows have settled
_SHRINKAGE = 3  # a new working set is worth its making when it is this many times smaller


def suits(program: Program) -> bool:
    """Whether a factor with a row per feature is cheap beside work on pairs of rows."""
    if not program.is_linear:
        return False
    return program.width <= 300 or program.width <= min(2000, len(program) / 2)


def solve(program: Program, control: Control, start: Vector | None = None) -> Certified:
    """The best certified point. `start` is not used: an interior method gains little from a vertex."""
    if (trivial := answer_without_w(program, control.tol)) is not None:
        return trivial
    # Inseparable classes send α to infinity. What is not finite ends a round, and fails the certificate.
    with np.errstate(all="ignore"):
        return _Rounds(program, control).run()


@dataclass(frozen=True, eq=False)
class _Estimate:
    """The end of a round, and how all the rows lie at that point."""

    round: Round
    survey: PerBlock[working_set.Survey]
    sketch: Matrix
    value: float  # the primal objective
    misplaced: float  # what the wrongly merged rows add to the gap


class _Rounds:
    def __init__(self, program: Program, control: Control) -> None:
        self.program, self.control = program, control
        self.aim = max(control.tol / 1000, 4 * EPS)
        self.least = 4.0 * program.width + 200
        self.traits = traits_of(program)
        self.hard = self.traits.hard

    def run(self) -> Certified:
        program, control = self.program, self.control
        if self.traits.forced:
            return certify(program, each(attrgetter("upper"), program.terms))
        best, (centre, latest) = None, self._first_rounds()
        while True:
            iterate, ended = latest.iterate, not self._may_shrink(latest.iterate, latest.rows)
            hopeless = not iterate.relative_gap < 0.5
            if control.stopped_by or (ended and latest.rows >= len(program)) or (hopeless and self.hard):
                return better(best, finish(program, latest, control, self.traits.unit or 1.0))
            estimate = self._estimate(latest)
            negligible = max(self._aim_for(iterate, len(program)) * iterate.size, iterate.gap)
            if ended and estimate.misplaced <= negligible:
                best = better(best, finish(program, latest, control, self.traits.unit or 1.0))
                if best.certificate.gap <= max(control.tol, 2 * best.certificate.rounding):
                    return best
            centre, latest = self._next_round(centre, estimate, ended)

    def _first_rounds(self) -> tuple[_Estimate | None, Round]:
        program, m = self.program, len(self.program)
        doubt = 0 if self.hard else _DOUBT * m * math.sqrt(program.width)
        count = max(self.least, 0.6 * doubt ** (2 / 3))  # about half the rows that it leaves in doubt
        if 3 * count > m or not self.traits.shrinks:
            return None, self._round(each(working_set.keep_all, program.terms), m)
        places = each(working_set.draw_sample, program.terms, count / m, program.width)
        sample = self._round(places, count, is_sample=True)
        if self.control.stopped_by:
            return None, sample
        centre = self._estimate(sample)
        return centre, self._round_near(
            centre, 2 * self.least if self.hard else max(self.least, doubt / math.sqrt(count))
        )

    def _next_round(self, centre: _Estimate | None, new: _Estimate, ended: bool) -> tuple[_Estimate, Round]:
        iterate, rows = new.round.iterate, new.round.rows
        if not ended and new.misplaced <= iterate.gap:
            count = max(self.least, 2 * iterate.unsettled)
            return new, self._round_near(new, count)
        self.least *= 2
        if centre and not self.hard and not new.value - new.misplaced / 2 < centre.value:
            # Too narrow a band lets w run off, and the point that it was drawn around is the better guide.
            return centre, self._round_near(centre, max(self.least, 3 * rows))
        return new, self._round_near(
            new, self.least if self.hard else max(self.least, rows), only_add=self.hard or ended
        )

    def _round_near(self, centre: _Estimate, count: float, *, only_add: bool = False) -> Round:
        program, last = self.program, centre.round
        within = working_set.distance_holding(count, centre.sketch) if count < len(program) else math.inf
        places = each(working_set.select, last.places, centre.survey, within, self.hard, only_add)
        rows, worth = add_up(working_set.band_sums, program.terms, places, centre.survey)
        if rows > 2 * count:  # rows that tie cannot be told apart, so no later set can be smaller
            self.least = max(self.least, rows)
        # Smoothing the hinge over the whole band leaves its rows free to change sides.
        mu = 0.7 * worth / max(rows, 1)
        cold = self.hard or self.least >= len(program) or not 0 < mu < math.inf
        return self._round(places, rows, None if cold else (last.iterate.v, mu))

    def _round(
        self,
        places: PerBlock[working_set.Places],
        rows: float,
        warm: tuple[Vector, float] | None = None,
        *,
        is_sample: bool = False,
    ) -> Round:
        reduction: Callable[..., Program] = working_set.sampled if is_sample else working_set.reduced
        entries = int(rows * self.program.width)
        small = each(reduction, self.program, places, entries=entries)
        if rows <= _FETCHED_PER_FEATURE * (self.program.width + 10):
            small, sizes = fetched(small)
        else:
            sizes = gather(len, small)
        design = each(design_of, small, self.traits.priced, entries=entries)
        v = warm[0] if warm else np.zeros(self.program.width + len(self.program.sums))
        if warm:
            point = each(steps.central_point, design, *warm)
        else:
            point = each(steps.cold_point, design, v, *self._cold_sizes(rows))

        rough = _LOOSE_GAP**3 if self.hard else _LOOSE_GAP

        def enough(iterate: Iterate) -> bool:
            aim = rough if is_sample else self._aim_for(iterate, rows)
            done = iterate.relative_gap <= aim or self._may_shrink(iterate, rows)
            return done or not self.control.proceed(iterate.relative_gap)

        return Round(places, rows, small, sizes, design, follow(self.program, design, v, point, enough))

    def _aim_for(self, iterate: Iterate, rows: float) -> float:
        # A few rows hold all of the gap, so it must be smaller before it tells which of them are at a bound.
        aim, w = self.aim * rows / len(self.program), iterate.v[: self.program.width]
        if not any(self.program.sums):
            # At a low price the value is nearly all slack, and only a gap below ‖w‖² pins w down.
            aim *= min(1, 1000 * float(w @ w) / iterate.size)
        return max(aim, min(self.aim, 8 * EPS))

    def _cold_sizes(self, rows: float) -> tuple[float, float]:
        """An α and a slack in the units of the data."""
        sums, unit = self.program.sums, self.traits.unit or 1.0
        mass = sum(map(abs, sums))
        if not (self.hard or mass):
            return math.inf, unit
        if not sum(sums) and self.traits.unit and mass:  # w can be 0, so the scores have the size of q
            return mass / rows, unit
        norm = sum(gather(_squared_norm, self.program)) / len(self.program) or 1.0
        return (mass / rows, mass * norm) if mass else (unit / norm, unit)

    def _may_shrink(self, iterate: Iterate, rows: float) -> bool:
        if self.hard or not self.traits.shrinks or not self.aim < iterate.relative_gap < _LOOSE_GAP:
            return False
        return _SHRINKAGE * max(self.least, 2 * iterate.unsettled) <= rows

    def _estimate(self, latest: Round) -> _Estimate:
        program, places, iterate = self.program, latest.places, latest.iterate
        probes = np.random.default_rng(0).standard_normal((len(iterate.v), _PROBES))
        if np.isfinite(iterate.factor).all():
            probes = np.linalg.solve(iterate.factor.T, probes)
        survey = each(working_set.survey, program, places, iterate.v, probes, self.hard)
        most = self.traits.most_alpha
        if self.hard and most == math.inf:
            most = 2 * iterate.size / (self.traits.unit or 1.0)  # Σ q α = ‖w‖² at a hard margin
        costs, sketches = zip(
            *gather(working_set.survey_sums, program.terms, places, survey, most), strict=True
        )
        (slack, misplaced), (w, offsets) = np.sum(costs, axis=0), np.split(iterate.v, [program.width])
        return _Estimate(
            latest, survey, np.hstack(sketches), w @ w / 2 + offsets @ program.sums + slack, misplaced
        )


def _squared_norm(block: Program) -> float:
    return float(block.space.diagonal.sum())
