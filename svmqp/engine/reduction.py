"""The method for few features: rounds of the interior-point method on a reduced program.

The reduced program has the rows near the margin, and the means of the settled ones. A sample gives the first
estimate. After each round every row is looked at again, so one that was dropped too soon comes back. Each
such setback doubles the least number of rows: at worst they are all kept.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from svmqp.data.arrays import EPS, Indices, Matrix, Vector, is_sparse, row_blocks
from svmqp.data.blocks import PerBlock, add_up, deal, each, gather
from svmqp.engine.control import Control, answer_without_w
from svmqp.engine.interior_point import (
    Design,
    InteriorPoint,
    Iterate,
    central_point,
    cold_point,
    design_of,
    follow,
    snapped_alpha,
)
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import Certified, better, certify
from svmqp.optimality.finish import polish
from svmqp.optimality.program import NO_GROUP, PER_MULTIPLIER, Program

Places = NDArray[np.int8]
KEPT, BEYOND, INSIDE, LEFT_OUT = 0, -1, 1, 2  # a merged row's place is the sign of its shortfall
_RANKS = np.unique(np.geomspace(1, 2**40, 600).astype(np.int64))

_POLISHED_ENTRIES = 1 << 21
# Where the gap is already met, the active-set finish only adds digits, so it gets a few cheap steps.
_SPARE_STEPS = 30
_CHEAP_OPERATIONS = 2e6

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


class Survey(NamedTuple):
    shortfall: Vector
    distance: Vector  # from the margin, in units of the score's uncertainty; negative on the wrong side


@dataclass(frozen=True, eq=False)
class Round:
    """A working set, and the iterate at which the work on it stopped."""

    places: PerBlock[Places]
    rows: float
    small: PerBlock[Program]  # the smaller program: in the same blocks, or fetched from them as one
    sizes: list[int]  # its rows from each block
    design: PerBlock[Design]
    iterate: Iterate


@dataclass(frozen=True, eq=False)
class _Estimate:
    """The end of a round, and how all the rows lie at that point."""

    round: Round
    surveyed: PerBlock[Survey]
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
            return None, self._round(each(keep_all, program.terms), m)
        places = each(draw_sample, program.terms, count / m, program.width)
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
        within = distance_holding(count, centre.sketch) if count < len(program) else math.inf
        places = each(select, last.places, centre.surveyed, within, self.hard, only_add)
        rows, worth = add_up(band_sums, program.terms, places, centre.surveyed)
        if rows > 2 * count:  # rows that tie cannot be told apart, so no later set can be smaller
            self.least = max(self.least, rows)
        # Smoothing the hinge over the whole band leaves its rows free to change sides.
        mu = 0.7 * worth / max(rows, 1)
        cold = self.hard or self.least >= len(program) or not 0 < mu < math.inf
        return self._round(places, rows, None if cold else (last.iterate.v, mu))

    def _round(
        self,
        places: PerBlock[Places],
        rows: float,
        warm: tuple[Vector, float] | None = None,
        *,
        is_sample: bool = False,
    ) -> Round:
        reduction: Callable[..., Program] = sampled if is_sample else reduced
        entries = int(rows * self.program.width)
        small = each(reduction, self.program, places, entries=entries)
        if rows <= _FETCHED_PER_FEATURE * (self.program.width + 10):
            small, sizes = fetched(small)
        else:
            sizes = gather(len, small)
        design = each(design_of, small, self.traits.can_bind, entries=entries)
        v = warm[0] if warm else np.zeros(self.program.width + len(self.program.sums))
        if warm:
            point = each(central_point, design, *warm)
        else:
            point = each(cold_point, design, v, *self._cold_sizes(rows))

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
            # At a low penalty the value is nearly all slack, and only a gap below ‖w‖² pins w down.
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
        surveyed = each(survey, program, places, iterate.v, probes, self.hard)
        most = self.traits.most_alpha
        if self.hard and most == math.inf:
            most = 2 * iterate.size / (self.traits.unit or 1.0)  # Σ q α = ‖w‖² at a hard margin
        costs, sketches = zip(*gather(survey_sums, program.terms, places, surveyed, most), strict=True)
        (slack, misplaced), (w, offsets) = np.sum(costs, axis=0), np.split(iterate.v, [program.width])
        return _Estimate(
            latest, surveyed, np.hstack(sketches), w @ w / 2 + offsets @ program.sums + slack, misplaced
        )


def _squared_norm(block: Program) -> float:
    return float(block.space.diagonal.sum())


def finish(program: Program, latest: Round, control: Control, unit: float) -> Certified:
    """A certified point of the whole program, with exact bounds. `unit` is a typical size of q."""
    iterate = latest.iterate
    w: Vector | None = iterate.v[: program.width]
    if control.stopped_by:
        alpha = each(attrgetter("alpha"), iterate.point)
    else:
        largest, mass = max(gather(_largest_alpha, iterate.point)), sum(map(abs, program.sums))
        alpha = each(
            snapped_alpha, latest.design, iterate.point, largest, iterate.size / mass if mass else unit
        )
        if sum(latest.sizes) * program.width <= _POLISHED_ENTRIES:
            point = _polished(fetched(latest.small)[0], np.concatenate(gather(np.asarray, alpha)), w, control)
            alpha, w = point.alpha, point.w
    if isinstance(alpha, np.ndarray):
        alpha = deal(np.split(alpha, np.cumsum(latest.sizes)[:-1]), latest.places)
    return certify(program, each(expanded, program.terms, latest.places, alpha), w)


def fetched(small: PerBlock[Program]) -> tuple[Program, list[int]]:
    """The blocks of a small program as one in memory, and the number of rows from each."""
    parts = gather(_itself, small)
    if len(parts) == 1:
        return parts[0], [len(parts[0])]
    starts = np.cumsum([0, *(len(part.space) for part in parts)])
    names = [name for name in PER_MULTIPLIER if getattr(parts[0], name) is not None]
    joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    if parts[0].points is not None:
        joined["points"] = np.concatenate(
            [start + part.points for start, part in zip(starts, parts, strict=False)]
        )
    space = LinearSpace(np.vstack([part.space.X for part in parts]))
    return replace(parts[0], space=space, sums=parts[0].sums, **joined), [len(part) for part in parts]


def _polished(program: Program, alpha: Vector, w: Vector | None, control: Control) -> Certified:
    start = certify(program, alpha, w)
    free = int(np.count_nonzero(program.is_free(alpha)))
    met = start.certificate.gap <= control.tol / 10
    columns = program.width + (0 if program.diagonal_term is None else free)
    if met and free * columns**2 > _CHEAP_OPERATIONS:
        return start
    taken = itertools.count()
    polished = polish(program, start, lambda: (met and next(taken) > _SPARE_STEPS) or control.out_of_time())
    return polished if polished.certificate.gap <= control.tol / 1000 else better(start, polished)


def _largest_alpha(point: InteriorPoint) -> float:
    return float(np.abs(point.alpha).max())


def _itself(program: Program) -> Program:
    return program


@dataclass(frozen=True)
class Traits:
    """What the rounds need to know of a whole program, summed over its blocks."""

    can_bind: bool  # whether any penalty can bind
    hard: bool  # whether the loss is the hinge, and no penalty can bind
    shrinks: bool  # whether settled rows can be merged
    forced: bool  # whether every α at its penalty is the only feasible point
    most_alpha: float  # what the equalities alone allow
    unit: float  # the mean of |q|


def traits_of(program: Program) -> Traits:
    total_penalty, size, finite, low, other_losses, loose, signs = add_up(_sums, program.terms)
    mass, count = sum(map(abs, program.sums)), len(program)
    # With one sign in an equality, α ≤ |Δ| holds already, so a penalty above that does not bind.
    capped = all(program.sums) and not (loose or other_losses or signs.all(axis=1).any())
    can_bind = bool(low if capped else finite)
    return Traits(
        can_bind,
        hard=not (can_bind or other_losses),
        shrinks=not other_losses and (not can_bind or finite == count),
        forced=capped and total_penalty <= mass * (1 + 64 * EPS),
        most_alpha=mass if capped else math.inf,
        unit=size / count,
    )


def _sums(block: Program) -> tuple[ArrayLike, ...]:
    limits = block.offset_of(np.abs(block.sums))
    signs = [block.signs[members] for members in block.members]
    return (
        block.upper.sum(),
        np.abs(block.linear_term).sum(),
        np.count_nonzero(np.isfinite(block.upper)),
        np.count_nonzero(block.upper < limits),
        int(not block.has_hinge_loss),
        len(block) - sum(map(len, signs)),  # rows in no equality
        np.reshape([[np.count_nonzero(own < 0), np.count_nonzero(own > 0)] for own in signs], (-1, 2)),
    )


# Reducing one block. A *class* is the rows of one sign in one equality. Those of a class on one side of the
# margin are *merged* into their mean, whose penalty is the sum of theirs. Any α of the reduced program
# expands to a feasible α of the same value, which is optimal if no merged row changed sides. This holds for
# the hinge loss only.


def keep_all(program: Program) -> Places:
    return np.full(len(program), KEPT, np.int8)


def draw_sample(program: Program, share: float, least: int) -> Places:
    """A seeded share of each class, but `least` rows of a rare one."""
    places = np.full(len(program), LEFT_OUT, np.int8)
    random = np.random.default_rng(0)
    for members in _classes(program):
        rows = np.flatnonzero(members)
        count = min(len(rows), max(round(share * len(rows)), least))
        places[random.choice(rows, count, replace=False, shuffle=False)] = KEPT
    return places


def sampled(program: Program, places: Places) -> Program:
    """The kept rows, with penalties that make up for the rest of their class."""
    kept = np.flatnonzero(places == KEPT)
    penalty = program.upper[kept]
    for members in _classes(program):
        rows = members[kept]
        if rows.any() and np.isfinite(program.upper[members]).all():
            penalty[rows] *= program.upper[members].sum() / penalty[rows].sum()
    return replace(program.subset(kept), upper=penalty)


def reduced(program: Program, places: Places) -> Program:
    if not places.any():
        return program
    kept = program.subset(np.flatnonzero(places == KEPT))
    examples, shares, penalties = _merged(program, places)
    weights = shares if program.points is None else np.array([program.per_point(share) for share in shares])
    means, X = weights @ program.space.X, kept.space.X
    return Program(
        LinearSpace(
            sparse.vstack([X, sparse.csr_array(means)], "csr") if is_sparse(X) else np.vstack([X, means])
        ),
        np.append(kept.signs, program.signs[examples]),
        np.append(kept.linear_term, shares @ program.linear_term),
        np.append(kept.upper, penalties),
        program.sums,
        points=None if kept.points is None else np.append(kept.points, X.shape[0] + np.arange(len(means))),
        groups=None if program.groups is None else np.append(kept.group_of, program.groups[examples]),
    )


def expanded(program: Program, places: Places, alpha: Vector) -> Vector:
    """The α of every row, from that of the smaller program."""
    every, kept = np.zeros(len(program)), np.flatnonzero(places == KEPT)
    every[kept] = alpha[: len(kept)]
    _, shares, penalties = _merged(program, places)
    for share, penalty, value in zip(shares, penalties, alpha[len(kept) :], strict=True):
        if value:
            every += np.where(share > 0, program.upper, 0) if value == penalty else value * share
    return every


def survey(program: Program, places: Places, v: Vector, probes: Matrix, hard: bool) -> Survey:
    """`probes` are random changes of v, of the sizes that the normal matrix leaves open."""
    directions, offsets = np.split(np.column_stack([v, probes]), [program.width])
    X, offsets = program.space.X, np.vstack([offsets, np.zeros(offsets.shape[1])])
    of_points = None if program.points is None else X @ directions
    scores, doubt = np.empty((2, len(program)))
    for rows in row_blocks(len(program), directions.shape[1]):
        if of_points is not None and program.points is not None:
            moved = of_points[program.points[rows]]
        else:
            moved = (X if rows.stop - rows.start == len(program) else X[rows]) @ directions
        moved += offsets[0 if program.groups is None else program.groups[rows]]
        scores[rows], doubt[rows] = moved[:, 0], np.einsum("ij,ij->i", moved[:, 1:], moved[:, 1:])
    shortfall = program.linear_term - program.signs * scores
    room = -shortfall if hard else np.where(np.abs(places) == 1, places * shortfall, np.abs(shortfall))
    return Survey(shortfall, room / np.sqrt(doubt))


def survey_sums(program: Program, places: Places, seen: Survey, most: float) -> tuple[Vector, Matrix]:
    """What all the slack costs, and what that of misplaced rows does, at penalties of at most `most`; and a
    sketch of the distances: a few of them, each with the number of rows that it stands for."""
    penalty, wrong = np.minimum(program.upper, most), np.flatnonzero((seen.distance < 0) & (places != KEPT))
    costs = np.array(
        [penalty @ np.maximum(seen.shortfall, 0), penalty[wrong] @ np.abs(seen.shortfall[wrong])]
    )
    ranks = _RANKS[: np.searchsorted(_RANKS, len(places), side="right")]
    return costs, np.array([np.sort(seen.distance)[ranks - 1], np.diff(ranks, prepend=0)])


def distance_holding(count: float, sketch: Matrix) -> float:
    """The distance within which about `count` rows lie, from the blocks' sketches."""
    distances, counts = sketch
    order = np.argsort(distances)
    place = np.searchsorted(np.cumsum(counts[order]), count)
    return float(distances[order[place]]) if place < len(order) else np.inf


def select(places: Places, seen: Survey, within: float, hard: bool, only_add: bool) -> Places:
    kept = ~(seen.distance > within) | (only_add & (places == KEPT))
    inside = (seen.shortfall > 0) & (not hard)
    return (2 * inside.view(np.int8) - 1) * ~kept


def band_sums(program: Program, places: Places, seen: Survey) -> tuple[int, float]:
    """How many rows are kept, and what taking each to the margin would be worth."""
    kept = np.flatnonzero(places == KEPT)
    return len(kept), float(program.upper[kept] @ np.abs(seen.shortfall[kept]))


def _classes(program: Program) -> list[NDArray[np.bool_]]:
    by_sign = [program.signs == sign for sign in (-1, 1)]
    if program.groups is None:
        return by_sign
    return [
        members & (program.groups == group)
        for group in range(NO_GROUP, len(program.sums))
        for members in by_sign
    ]


def _merged(program: Program, places: Places) -> tuple[Indices, Matrix, Vector]:
    """Of each mean: one of its rows, every row's share in it, and its penalty."""
    classes = _classes(program)
    members = np.array([(places == place) & rows for place in (BEYOND, INSIDE) for rows in classes])
    members = members[members.any(axis=1)]
    endless = bool(np.isinf(program.upper).any())  # then no penalty binds
    shares = members * (1.0 if endless else program.upper)
    sums = shares.sum(axis=1)
    shares /= sums[:, None]
    return members.argmax(axis=1), shares, sums * (np.inf if endless else 1)
