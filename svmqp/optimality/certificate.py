"""Bounds on the optimum, from a feasible dual point and a feasible primal point.

By weak duality the two values enclose the optimum, whoever found the points and however. Both are evaluated
here from the data, and widened by an estimate of the rounding error of that evaluation. Whatever
looks at rows is a function of one block of them, so the same code certifies rows that Dask holds.
"""

import math
from dataclasses import astuple, dataclass
from operator import attrgetter

import numpy as np

from svmqp.data.arrays import EPS, Matrix, Vector
from svmqp.data.blocks import add_up, each, gather
from svmqp.kernels.higher_precision import PreciseSum
from svmqp.kernels.space import ClassSpace, LinearSpace, Scores
from svmqp.optimality.multinomial import best_offsets, softmax
from svmqp.optimality.program import GAP_FLOOR, NO_GROUP, Program, imbalances, make_feasible

CANCELLED = 1e-6  # of the size of its terms: a sum that is this small may really be 0
Interval = tuple[float, float]
_RUNS = 1024
_HUGE = 1e290  # stands for an infinite slope, in sums that must not become ∞ − ∞
_NOTICEABLE = 1e-13  # of the value: less rounding error is not worth another pass


@dataclass(frozen=True)
class Certificate:
    """Bounds on the optimum, from a feasible primal point and a feasible dual point.

    Attributes
    ----------
    lower, upper : float
        lower ≤ the optimum ≤ upper.
    gap : float
        Their relative distance.
    rounding : float
        The part of the gap that comes from rounding error.
    assumption : str or None
        What was assumed and not checked, if anything.

    Notes
    -----
    The gap is (upper − lower)/max(|lower|, |upper|, floor). The floor is 0 unless the optimum can be 0. Then
    it is 10⁻⁶ times the 10th percentile of the positive k(x_i, x_i), and for `nu_svc` ν² times that. If the
    terms of ‖w‖² cancel, it is about 10⁻⁶ Σ α_i α_j |K_ij|, and where ρ or ε is a variable it is at least
    10⁻⁶ ½‖w‖². For your own primal, `assumption` gives any other floor.

    A primal that the engine cannot solve is bounded in CVXPY's standard form. The solver's two points are
    corrected until each equation holds to 6e-14 of its own terms, or else they give no bound. If that fails
    on a column whose values agree in their first seven digits, use `standardize`.

    Examples
    --------
    >>> certificate = svmqp.solve("hard_margin", [0, 2], [-1, 1]).certificate
    >>> bool(certificate.lower <= 0.5 <= certificate.upper and certificate.gap <= 1e-8)
    True
    """

    lower: float
    upper: float
    gap: float
    rounding: float = 0.0
    assumption: str | None = None


@dataclass(frozen=True, eq=False)
class Certified:
    """A dual point `alpha` and a primal point, with their certificate.

    The primal point is `w` under the linear kernel, and `scale` · Σ α_k s_k φ(x_r(k)) otherwise, with an
    offset from each equality's interval. `scores` has one value per point, without the offsets.
    Where that sum cancels too many digits, the primal point is `precise` instead.
    """

    alpha: Vector
    w: Vector | None
    scale: float
    scores: Scores
    intervals: tuple[Interval, ...]
    value: float
    certificate: Certificate
    precise: PreciseSum | None = None

    @property
    def offsets(self) -> Interval:
        """The optimal offsets of the first equality, which is usually the only one."""
        return self.intervals[0] if self.intervals else (0.0, 0.0)


def certify(program: Program, alpha: Vector, w: Vector | None = None) -> Certified:
    """Certify any α. Under the linear kernel w may be given too: Σ α_k s_k x_k can cancel most digits."""
    alpha = make_feasible(program, alpha)
    if is_explicit := program.has_features:
        combined, error = add_up(_combined, program, alpha)
        norm, norm_error = float(combined @ combined), float((2 * np.abs(combined) + error) @ error)
        w = combined if w is None or not np.isfinite(w).all() else w
        scores = each(_scores, program, w)
        if program.combined:
            _, w, scores = _projected(program, alpha, w, scores)
    else:
        w, scores = None, program.space.scores(program.coefficients(alpha))
        if program.combined:
            alpha, _, scores = _projected(program, alpha, None, scores)
        norm, norm_error = scores.norm_squared, scores.norm_squared_error
    gain, gain_size = add_up(_separable_terms, program.terms, alpha)
    dual = gain - norm / 2
    vanishes = norm <= 16 * norm_error
    if is_explicit and not vanishes and norm <= (CANCELLED / EPS) ** 2 * float(error @ error):
        # No solver makes w more accurate than its scores show, and these may be lost beside the q_k.
        largest, level = np.max(gather(_largest_terms, program.terms, scores), axis=0)
        vanishes = bool(largest <= 64 * EPS * level)
    primal = best_primal(program, alpha, scores, dual, vanishes=vanishes)
    # What is left of an equality's error costs its multiplier, the offset.
    leftover = float(np.abs([midpoint(b) for b in primal.intervals] * imbalances(program, alpha)).sum())
    dual_error = norm_error / 2 + leftover + 4 * EPS * (gain_size + abs(norm))
    # Where the value cancels to 0, its scale is that of the terms that cancelled.
    cancelled = norm_error if vanishes and gain_size == 0 else 0.0
    if primal.norm_squared == 0 and abs(primal.value) <= primal.error < math.inf:
        cancelled = max(cancelled, primal.error)
    if len(program.sums) > 1:  # a margin that is a variable can cancel ½‖w‖² exactly
        cancelled = max(cancelled, EPS * primal.norm_squared / 2)
    floor = max(program.gap_floor, GAP_FLOOR * cancelled / EPS)
    certificate = enclose(dual - dual_error, primal.upper, dual_error + primal.error, floor)
    w = None if w is None else primal.scale * w
    return Certified(alpha, w, primal.scale, primal.scores, primal.intervals, primal.value, certificate)


def _projected(
    program: Program, alpha: Vector, w: Vector | None, scores: Scores
) -> tuple[Vector, Vector | None, Scores]:
    """No offset mends a hard constraint on a combination whose weights sum to 0, so w is projected onto it.

    w, or else α, takes that step in floats. The exact projection has the new scores, within their errors.
    """
    space = program.space
    rows = program.at_multipliers(np.arange(len(space)))
    is_hard = (
        (rows >= len(space) - program.combined) & (program.group_of == NO_GROUP) & np.isinf(program.upper)
    )
    is_hard &= True if program.diagonal_term is None else program.diagonal_term == 0
    shortfall, doubt = _shortfall(program, scores, np.zeros(len(program.sums)))
    shortfall = np.where(np.isinf(program.least), np.abs(shortfall), shortfall)  # an equality has two sides
    at = np.flatnonzero(is_hard & (shortfall + 2 * doubt > 0) & np.isfinite(shortfall))
    at = at[np.argsort(-shortfall[at])]
    rows, first = np.unique(rows[at], return_index=True)
    if not len(at := at[first]) or np.linalg.cond((G := space.gram(columns=rows))[rows]) > 1e8:
        return alpha, w, scores
    inverse, signs, q = np.linalg.inv(G[rows]), program.signs[at], program.linear_term[at]
    target = signs * q
    step = inverse @ (target - scores.values[rows])
    if w is not None:
        w = w + step @ space.X[rows]
        values, error, norm, norm_error = astuple(_scores(program, w))
    else:
        before, alpha = alpha, np.maximum(alpha + np.bincount(at, signs * step, len(alpha)), program.least)
        change, coefficients = space.scores(program.coefficients(alpha - before)), program.coefficients(alpha)
        values, error = (
            scores.values + change.values,
            scores.error + change.error + EPS * np.abs(scores.values),
        )
        norm, norm_error = float(coefficients @ values), float(np.abs(coefficients) @ error)
    left = np.abs(target - values[rows]) + error[rows] + 4 * EPS * np.abs(q)
    rest = 2 * np.abs(inverse) @ left  # a bound on the step that is left
    norm_error += float(rest @ (2 * np.abs(values[rows]) + 3 * left))
    error += np.abs(G) @ rest
    values[rows], error[rows] = target, 0.0
    return alpha, w, Scores(values, error, norm, norm_error)


def enclose(lower: float, upper: float, rounding: float = 0.0, floor: float = 0.0) -> Certificate:
    if not (math.isfinite(lower) and math.isfinite(upper)):
        return Certificate(lower if math.isfinite(lower) else -math.inf, math.inf, math.inf)
    divisor = max(abs(lower), abs(upper), floor) or 1.0
    # Bounds that cross prove nothing (the kernel was not valid), so they count as a gap too.
    return Certificate(lower, upper, abs(upper - lower) / divisor, rounding / divisor)


def better(best: Certified | None, other: Certified) -> Certified:
    return other if best is None or other.certificate.gap < best.certificate.gap else best


def _combined(block: Program, alpha: Vector) -> tuple[Vector, Vector]:
    assert isinstance(block.space, LinearSpace | ClassSpace)
    return block.space.combine(block.coefficients(alpha))


def _scores(block: Program, w: Vector) -> Scores:
    assert isinstance(block.space, LinearSpace | ClassSpace)
    return block.space.scores_of(w)


def _largest_terms(block: Program, scores: Scores) -> tuple[float, float]:
    return float(np.abs(scores.values).max(initial=0)), float(np.abs(block.linear_term).max(initial=0))


def _separable_terms(block: Program, alpha: Vector) -> tuple[float, float]:
    """The dual's value but for −½‖w‖², and the size of its terms."""
    linear = block.linear_term * alpha
    if block.loss is not None:
        loss, weight, rate, shift = block.smooth_terms
        totals = block.run_sums(alpha)
        slopes = np.clip((totals - shift) / (rate * weight), *loss.domain)
        with np.errstate(all="ignore"):
            terms, nearby = (weight * loss.conjugate(a) for a in (slopes, slopes * (1 - 2 * EPS)))
            if block.run > 1:  # f* of a run's sum, less the entropy of its shares
                entropy = np.where(alpha > 0, alpha * (np.log(alpha) - np.log(totals)), 0)
                terms, nearby = terms / block.run + entropy, nearby / block.run + entropy
            # f* is steep at the ends of its domain, where it magnifies the rounding of its argument.
            size = np.abs(linear).sum() + np.abs(terms).sum() + np.abs(terms - nearby).sum() / (2 * EPS)
        return float(linear.sum() - terms.sum()), float(size)
    squares = 0.0 if block.diagonal_term is None else np.sum(block.diagonal_term * alpha * alpha) / 2
    return float(linear.sum() - squares), float(np.abs(linear).sum() + squares)


# The optimal offsets b for a given w. They are a weighted quantile, so no cut-off on α is needed.
#
# With the breakpoints t_k = s_k q_k − ⟨w, φ(x_k)⟩, the primal's slope in b is Δ − Σ β_k. Here β_k is at its
# upper bound while b < t_k and at its lower bound after, or is (t_k − b)/d_k between them if d_k > 0.


def offset_interval(program: Program, scores: Vector, group: int = 0) -> Interval:
    """Where the primal is least in one equality's offset. Under a curved loss, one such point.

    A block reports runs of neighbouring breakpoints. Moving each run's bounds to its first breakpoint, or to
    its last, brackets the answer, and the runs within the bracket are made finer until the two agree.
    """
    wanted = program.sums[group]
    if program.hard:
        least, most = _allowed(program, scores, group)
        b = least if wanted > 0 else most if wanted < 0 else midpoint((least, most))
        return b, b
    bracket, count = (-math.inf, math.inf), _RUNS
    while True:
        runs = gather(_runs, program.terms, scores, group, bracket, count)
        if not len(runs[0]):
            b = _root_of_slope(program, scores, group)
            return b, b
        first, last, *bounds = np.hstack([block for block in runs if block is not None])
        early = _minimisers(wanted, len(program), first, *bounds)
        if count >= len(program) or early == (late := _minimisers(wanted, len(program), last, *bounds)):
            return early
        bracket, count = (early[0], late[1]), 2 * count


def offset_intervals(program: Program, scores: Vector) -> tuple[Interval, ...]:
    if program.class_offsets and (space := program.classes) is not None:
        return tuple(
            (b, b) for b in best_offsets(space, program.linear_term - scores, program.upper).tolist()
        )
    return tuple(offset_interval(program, scores, group) for group in range(len(program.sums)))


def midpoint(interval: Interval) -> float:
    """The value to report: the middle, or the finite end."""
    finite = [end for end in interval if math.isfinite(end)]
    return sum(finite) / len(finite) if finite else 0.0


def _allowed(program: Program, scores: Vector, group: int) -> Interval:
    """The offsets that the primal's hard constraints allow. The ends cross if there are none."""
    least, most = np.transpose(gather(_hard_limits, program.terms, scores, group))
    return float(least.max()), float(most.min())


def _hard_limits(block: Program, scores: Vector, group: int) -> Interval:
    members = block.members[group]
    breakpoints = block.breakpoints(scores)[members]
    if block.loss is not None:  # the only constraint is z ≥ 0, where f has that domain and is not cut
        signs = (block.signs * np.isinf(block.least))[members] * (block.loss.least_argument == 0)
        return breakpoints[signs < 0].max(initial=-np.inf), breakpoints[signs > 0].min(initial=np.inf)
    hard = True if block.diagonal_term is None else block.diagonal_term[members] == 0
    below, above = (breakpoints[hard & np.isinf(bound[members])] for bound in (block.high, block.low))
    return below.max(initial=-np.inf), above.min(initial=np.inf)


def _runs(block: Program, scores: Vector, group: int, bracket: Interval, count: int) -> Matrix:
    """A column per run: its first and last breakpoints, and its sums of −low and of high."""
    if block.diagonal_term is not None or block.loss is not None:
        return np.empty((0, 0))  # the slope has no steps to count
    members = block.members[group]
    breakpoints, bounds = block.breakpoints(scores)[members], (-block.low[members], block.high[members])
    if count >= len(breakpoints):
        return np.array([breakpoints, breakpoints, *bounds])
    below, above = breakpoints < bracket[0], breakpoints > bracket[1]
    # All that matters of a row outside the bracket is its side.
    outside = [
        [[end], [end], *([bound[side].sum()] for bound in bounds)]
        for end, side in ((-np.inf, below), (np.inf, above))
    ]
    rows = np.flatnonzero(~(below | above))
    rows = rows[np.argsort(breakpoints[rows])]
    edges = np.unique(np.linspace(0, len(rows), count + 1).astype(np.intp))
    sums = [np.add.reduceat(bound[rows], edges[:-1]) for bound in bounds]
    return np.hstack([*outside, [breakpoints[rows[edges[:-1]]], breakpoints[rows[edges[1:] - 1]], *sums]])


def _minimisers(wanted: float, count: int, breakpoints: Vector, falls: Vector, rises: Vector) -> Interval:
    order = np.argsort(breakpoints)
    # Past k breakpoints the slope is down[k] − up[k]. Two sums, so that large penalties do not cancel.
    down = max(wanted, 0) + np.concatenate([[0], np.cumsum(falls[order])])
    up = max(-wanted, 0) + np.concatenate([np.cumsum(rises[order][::-1])[::-1], [0]])
    # A slope that is 0 but for rounding counts as 0.
    guard = (count + 8) * EPS * np.sign(up)
    first, last = np.count_nonzero(down < up * (1 - guard)), np.count_nonzero(down <= up * (1 + guard))
    ends = np.concatenate([[-np.inf], breakpoints[order], [np.inf]])
    return float(ends[min(int(first), len(order))]), float(ends[max(int(last), 1)])


def _root_of_slope(program: Program, scores: Vector, group: int) -> float:
    from scipy.optimize import brentq

    def slope(b: float) -> float:
        return float(program.sums[group] - sum(gather(_best_sum, program.terms, scores, group, b)))

    least, most = _allowed(program, scores, group)
    size = max(gather(_largest_breakpoint, program.terms, scores))
    if not size and not slope(0.0):
        return 0.0  # a perfect fit, whose value 0 must not be spoilt by the search's rounding
    size = size or 1.0
    if not (least < most and math.isfinite(size)):
        return midpoint((least, most))
    for reach in size * 4.0 ** np.arange(1, 60):
        left, right = max(-reach, least), min(reach, most)
        at_left, at_right = slope(left), slope(right)
        if at_left <= 0 <= at_right:
            return float(brentq(slope, left, right, xtol=EPS * size / 16, maxiter=500, disp=False))
        if left == least if at_left > 0 else right == most:
            break
    return float(left if at_left > 0 else right)


def _largest_breakpoint(block: Program, scores: Vector) -> float:
    bend = 0.0 if block.loss is None else 1 / np.max(block.smooth_terms[2])  # f has a unit of its own
    return float(np.abs(block.breakpoints(scores)).max(initial=bend))


def _best_sum(block: Program, scores: Vector, group: int, b: float) -> float:
    shortfall = block.signs * (block.breakpoints(scores) - b)
    return float((block.signs * best_alpha(block, shortfall))[block.members[group]].sum())


def best_alpha(block: Program, shortfall: Vector) -> Vector:
    """The slope of the loss at the shortfall z. For pieces, the feasible a that maximises a z − ½ d a²."""
    if block.loss is not None:
        loss, weight, rate, shift = block.smooth_terms
        with np.errstate(divide="ignore", over="ignore"):
            t = np.maximum(block.uncut(rate * shortfall), loss.least_argument) + 0.0
            slopes = weight * rate * loss.slope(t)
        return shift + np.clip(slopes, -_HUGE, _HUGE)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        unbounded = shortfall / (0.0 if block.diagonal_term is None else block.diagonal_term)
    return np.clip(np.where(shortfall == 0, 0.0, unbounded), block.least, block.upper)


# The primal's value at a given w and its best offsets, and how much rounding could hide in that value.


@dataclass(frozen=True)
class Primal:
    scale: float
    scores: Scores
    intervals: tuple[Interval, ...]
    norm_squared: float
    value: float
    error: float

    @property
    def upper(self) -> float:
        return self.value + self.error


def best_primal(program: Program, alpha: Vector, scores: Scores, dual: float, *, vanishes: bool) -> Primal:
    """The best of three multiples of w: itself, one that clears the margin, and 0."""
    best = _primal(program, scores, 1.0, dual)
    # At a high penalty, a point just inside the margin costs more than a longer w does.
    stretch = 1.0 if any(program.sums) else _stretch(program, alpha, scores)
    stretch_cost = (stretch * stretch - 1) * best.norm_squared / 2
    if stretch != 1 and (program.hard or stretch_cost < best.upper - dual):
        best = min(best, _primal(program, scores, stretch, dual), key=lambda primal: primal.upper)
    # ‖w − w*‖² ≤ 2 (upper − lower), so only then can the true w be 0.
    if math.isfinite(best.upper) and (vanishes or best.norm_squared <= 4 * (best.upper - dual)):
        zero = _primal(program, scores, 0.0, dual)
        no_worse = zero.value <= best.upper + zero.error and math.isfinite(zero.error)
        if no_worse if vanishes else zero.upper < best.value - best.error:
            return zero
    return best


def _stretch(program: Program, alpha: Vector, scores: Scores) -> float:
    """The multiple of w that puts every row not paying for slack safely beyond the margin."""
    nearest = np.min(gather(_safe_scores, program.terms, alpha, scores), axis=0)
    half_width = nearest.sum() / 2 if program.sums else nearest.min()
    return float((1 + 16 * EPS) / half_width) if 1e-100 < half_width < np.inf else 1.0


def _safe_scores(block: Program, alpha: Vector, scores: Scores) -> list[float]:
    """Of each class, the least y_i g_i that a row not paying for slack might really have."""
    if not (block.has_unit_margin and block.has_hinge_loss):
        return [0.0, 0.0]
    # Twice the error, because b shares the room equally between the classes.
    doubt = 2 * scores.error + 4 * EPS * np.abs(scores.values)
    unpaid = block.run_sums(alpha) < block.upper * (1 - 4 * EPS * (block.run - 1))
    safe = np.where(unpaid, block.signs * scores.values - doubt, np.inf)
    return [np.where(block.signs == sign, safe, np.inf).min() for sign in (-1, 1)]


def _primal(program: Program, scores: Scores, scale: float, dual: float) -> Primal:
    scores = scores if scale == 1 else each(Scores.scaled, scores, scale)
    intervals = offset_intervals(program, each(attrgetter("values"), scores))
    offsets = np.array([midpoint(interval) for interval in intervals])
    norm, value, upper = _evaluate(program, scores, offsets)
    if program.sums and (upper == math.inf or upper - value > max(_NOTICEABLE * abs(value), value - dual)):
        # Rows on the margin might be just inside it. Moving b clear of the costlier class can be cheaper.
        ties = np.array(gather(_ties, program.terms, scores, offsets))
        costs, distances = ties[..., 0].sum(axis=0), ties[..., 1].max(axis=0)
        shifts = np.where(costs[:, 1] >= costs[:, 0], distances[:, 1], -distances[:, 0])
        if (costs.max(axis=1) > 2 * costs.min(axis=1)).any():
            upper = min(upper, _evaluate(program, scores, offsets + shifts)[2])
    return Primal(scale, scores, intervals, norm, value, max(upper - value, 0.0))


def _evaluate(program: Program, scores: Scores, offsets: Vector) -> tuple[float, float, float]:
    """‖w‖², the value, and the most that the value might really be."""
    blocks = np.array(gather(_loss_sums, program.terms, scores, offsets))
    (loss, most, size), (norm, norm_error) = blocks[:, :3].sum(axis=0), blocks[:, 3:].max(axis=0)
    offset_terms = offsets * (program.sums or 0.0)
    rest = norm / 2 + offset_terms.sum()
    error = norm_error / 2 + 4 * EPS * (abs(norm) / 2 + np.abs(offset_terms).sum() + size)
    return float(norm), float(rest + loss), float(rest + most + error)


def _shortfall(block: Program, scores: Scores, offsets: Vector) -> tuple[Vector, Vector]:
    """Every z_k, and its rounding error."""
    b = block.offset_of(offsets)
    shortfall, error = (
        block.signs * (block.breakpoints(scores.values) - b),
        block.at_multipliers(scores.error),
    )
    doubt = error + EPS * (np.abs(block.linear_term) + abs(b))
    if block.combined:  # a row that w was projected onto is met exactly
        doubt[(shortfall == 0) & (error == 0) & (b == 0)] = 0
    return shortfall, doubt


def _losses(block: Program, shortfall: Vector) -> Vector:
    if block.has_hinge_loss:
        losses = np.where(shortfall > 0, block.upper, 0) * shortfall
        return losses if block.run == 1 else losses.reshape(-1, block.run).max(axis=1)
    if block.run > 1:
        return block.upper[:: block.run] * softmax(shortfall.reshape(-1, block.run))[0]
    if block.loss is not None:
        loss, weight, rate, shift = block.smooth_terms
        with np.errstate(all="ignore"):
            t = block.uncut(whole := rate * shortfall + 0.0)
            values = weight * np.where(t < loss.least_argument, np.inf, loss.value(t)) + shift * shortfall
            if t is not whole:  # beyond a cut, the slope is the bound on α
                slopes = np.where(whole > t, block.upper, block.least) - shift
                values += np.where(whole == t, 0, slopes * (whole - t) / rate)
            return values
    alpha = best_alpha(block, shortfall)
    if block.diagonal_term is None:
        return alpha * shortfall
    return alpha * (shortfall - block.diagonal_term * np.where(np.isinf(alpha), 0, alpha) / 2)


def _loss_sums(block: Program, scores: Scores, offsets: Vector) -> tuple[float, ...]:
    """The loss; the most that rounding could make it; the size of its terms; ‖w‖² and its error."""
    shortfall, doubt = _shortfall(block, scores, offsets)
    losses, most = _losses(block, shortfall), _losses(block, shortfall + doubt)
    if block.lower is not None:  # only then can a loss fall as z rises
        most = np.maximum(most, _losses(block, shortfall - doubt))
    loss = losses.sum()
    if loss == np.inf:  # a broken constraint shows in the bound, and leaves the value readable
        loss = losses[np.isfinite(losses)].sum()
    size = loss if block.lower is None else np.abs(losses).sum()
    if block.loss_shift is not None:
        size += np.abs(block.loss_shift * shortfall).sum()
    return (float(loss), float(most.sum()), float(size), scores.norm_squared, scores.norm_squared_error)


def _ties(block: Program, scores: Scores, offsets: Vector) -> Matrix:
    """By equality and sign: what the rows on the margin might cost, and how far b must move to clear them."""
    shortfall, doubt = _shortfall(block, scores, offsets)
    rows = np.flatnonzero((np.abs(shortfall) <= doubt) & (doubt > 0))
    inside, groups, ties = (shortfall + doubt)[rows], block.group_of[rows], np.zeros((len(offsets), 2, 2))
    for group, b in enumerate(offsets):
        for side, sign in enumerate((-1, 1)):
            own = (groups == group) & (block.signs[rows] == sign) & (inside > 0)
            if own.any():
                distance = inside[own].max() * (1 + 8 * EPS) + 2 * EPS * abs(b)
                ties[group, side] = block.upper[rows[own]] @ inside[own], distance
    return ties
