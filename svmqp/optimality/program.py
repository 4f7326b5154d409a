"""The one shape that the duals share.

dual     max  Σ q_k α_k − ½‖Σ α_k s_k φ(x_r(k))‖² − ½ Σ d_k α_k²
         with l ≤ α ≤ u, and Σ_{k in G} s_k α_k = Δ_G for each of zero, one or two disjoint groups G
primal   min  ½‖w‖² + Σ Δ_G b_G + Σ loss_k(z_k)
         with the shortfall z_k = q_k − s_k (⟨w, φ(x_r(k))⟩ + b_G(k)),
         and loss_k(z) = the maximum of a z − ½ d_k a² over l_k ≤ a ≤ u_k

The *basic* shape has one multiplier a point, l = d = 0 and one equality, so that the loss is u_k [z]₊.
With a smooth f from the table of losses, loss_k(z) = c_k f(κ_k z) + a_k z. The dual then has the term
−c_k f*((α_k − a_k)/(κ_k c_k)) in place of −½ d_k α_k², and its bounds are those of the domain of f*.
Tighter bounds *cut* f: where its slope would pass one of them, the loss goes on as a line, as in DWD.
The multipliers of a *run* share a slack: their sum is at most u, and their loss is u times the largest [z]₊.
Under the logistic f it is u log(1 + Σ exp z) instead. A run is one point's rivals, in a `ClassSpace`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import EPS, Indices, Vector
from svmqp.data.blocks import add_up, each, gather
from svmqp.errors import InputError
from svmqp.kernels.space import ALL, ClassSpace, LinearSpace, Rows, Space
from svmqp.optimality.losses import LOSSES, Loss
from svmqp.optimality.multinomial import balanced, excesses

Groups: TypeAlias = NDArray[np.integer]
NO_GROUP = -1
_OF_LOSS = ("loss_weight", "loss_rate", "loss_shift", "loss_start", "loss_end")
PER_MULTIPLIER = ("signs", "linear_term", "upper", "lower", "diagonal_term", "groups", *_OF_LOSS)
# The one-class optimum can be 0, so its gap is relative to at least this fraction of a low K_ii.
GAP_FLOOR = 1e-6
_FREE, _SUPPORT, _ANY = _MOVABLE = range(3)


@dataclass(frozen=True, eq=False)
class Program:
    """Every vector has one entry per multiplier. A field that is None is as in the basic shape."""

    space: Space
    signs: Vector  # s = ±1
    linear_term: Vector  # q
    upper: Vector  # u: above l, and infinite where there is no slack
    sums: tuple[float, ...]  # Δ of each equality
    lower: Vector | None = None  # l, which may be −∞
    diagonal_term: Vector | None = None  # d ≥ 0
    points: Indices | None = None  # r: the multiplier's row in `space`
    groups: Groups | None = None  # the multiplier's place in `sums`, or NO_GROUP
    combined: int = 0  # how many of the last rows of `space` are combinations of the points
    loss: Loss | None = None  # f. `with_loss` sets it, with the next three and the bounds
    loss_weight: Vector | None = None  # c > 0
    loss_rate: Vector | None = None  # κ > 0
    loss_shift: Vector | None = None  # a
    loss_start: Vector | None = None  # the argument below which f is cut, or −∞
    loss_end: Vector | None = None  # the argument above which f is cut, or +∞
    run: int = 1  # so many neighbours share a slack. Above 1, only with the hinge or the logistic loss
    class_offsets: bool = False  # whether each class has a free offset. Only with the logistic loss

    def __post_init__(self) -> None:
        if self.groups is None and len(self.sums) > 1:
            raise ValueError("A program with several equalities needs groups.")
        if self.groups is not None:
            object.__setattr__(self, "groups", np.asarray(self.groups, np.int8))

    def __len__(self) -> int:
        return len(self.signs)

    @property
    def width(self) -> int:
        """The number of columns of the data."""
        return int(self.space.X.shape[1])

    @property
    def is_linear(self) -> bool:
        return isinstance(self.space, LinearSpace)

    @property
    def has_features(self) -> bool:
        """Whether w, or the vector of each class, can be written out."""
        return self.is_linear or (self.classes is not None and isinstance(self.classes.base, LinearSpace))

    @property
    def classes(self) -> ClassSpace | None:
        """The space, if the model has a vector for each class."""
        space = cast(object, self.space)
        return space if isinstance(space, ClassSpace) else None

    @property
    def terms(self) -> "Program":
        """For work that needs no points. A program in blocks gives its other fields without reading rows."""
        return self

    @property
    def has_hinge_loss(self) -> bool:
        return self.lower is None and self.diagonal_term is None and self.loss is None

    @property
    def has_smooth_loss(self) -> bool:
        return self.diagonal_term is not None and bool(self.diagonal_term.all())

    @property
    def smooth_terms(self) -> tuple[Loss, Vector, Vector | float, Vector | float]:
        """f, c, κ and a, for arithmetic."""
        assert self.loss is not None
        assert self.loss_weight is not None
        rate, shift = self.loss_rate, self.loss_shift
        return self.loss, self.loss_weight, 1.0 if rate is None else rate, 0.0 if shift is None else shift

    def uncut(self, t: Vector) -> Vector:
        """The nearest arguments at which f is not cut."""
        t = t if self.loss_start is None else np.maximum(t, self.loss_start)
        return t if self.loss_end is None else np.minimum(t, self.loss_end)

    @property
    def has_basic_shape(self) -> bool:
        return self.has_hinge_loss and len(self.sums) == 1 and self.points is None and self.groups is None

    @cached_property
    def hard(self) -> bool:
        """Whether the primal has constraints z_k ≤ 0 and no slack."""
        return self.has_hinge_loss and bool(np.isinf(self.upper).all())

    @cached_property
    def has_unit_margin(self) -> bool:
        """Whether a longer w lowers the shortfall of every point that is classified correctly."""
        return not any(self.sums) and self.points is None and bool((self.linear_term == 1).all())

    def separates(self, labels: Vector) -> bool:
        """Whether this is the hard margin on these labels."""
        return (
            self.hard and self.has_basic_shape and self.has_unit_margin and np.array_equal(self.signs, labels)
        )

    @cached_property
    def sums_bound_alpha(self) -> bool:
        """Whether the equalities alone keep α finite: all its terms are in one, with one sign and l = 0."""
        alike = all(abs(signs.sum()) == len(signs) for signs in (self.signs[rows] for rows in self.members))
        return alike and self.lower is None and bool(self.group_of.min() > NO_GROUP)

    @cached_property
    def may_diverge(self) -> bool:
        """Whether the primal has hard constraints that its offsets alone cannot meet."""
        endless = np.isinf(self.upper - self.least)
        endless = endless if self.diagonal_term is None else endless & (self.diagonal_term == 0)
        return bool(endless.any()) and not self.sums_bound_alpha

    @property
    def least(self) -> Vector | float:
        """l, for arithmetic."""
        return 0.0 if self.lower is None else self.lower

    @property
    def low(self) -> Vector:
        """The lower bound of β = sα."""
        return np.where(self.signs > 0, self.least, -self.upper)

    @property
    def high(self) -> Vector:
        """The upper bound of β = sα."""
        return np.where(self.signs > 0, self.upper, 0.0 - self.least)

    @cached_property
    def members(self) -> list[Rows]:
        """The multipliers of each equality."""
        if self.groups is None:
            return [ALL] * len(self.sums)
        return [np.flatnonzero(self.groups == group) for group in range(len(self.sums))]

    @property
    def group_of(self) -> Groups:
        """`groups`, written out."""
        return np.full(len(self), len(self.sums) - 1, np.int8) if self.groups is None else self.groups

    def run_sums(self, alpha: Vector) -> Vector:
        """For each multiplier, the sum of its run."""
        return alpha if self.run == 1 else alpha.reshape(-1, self.run).sum(axis=1).repeat(self.run)

    def is_free(self, alpha: Vector) -> NDArray[np.bool_]:
        return (alpha > self.least) & (alpha < self.upper)

    def coefficients(self, alpha: Vector) -> Vector:
        """The weight of each point in w = Σ s_k α_k φ(x_r(k))."""
        return self.per_point(self.signs * alpha)

    def per_point(self, values: Vector) -> Vector:
        """The sum over each point's multipliers."""
        if self.points is None:
            return values
        return np.asarray(np.bincount(self.points, values, len(self.space)), float)

    def at_multipliers(self, values: np.ndarray) -> np.ndarray:
        """One value per point, repeated for each of its multipliers."""
        return values if self.points is None else values[self.points]

    def breakpoints(self, scores: Vector) -> Vector:
        """The offset at which each shortfall is 0, given ⟨w, φ(x)⟩ of every point."""
        return self.signs * self.linear_term - self.at_multipliers(scores)

    def offset_of(self, offsets: Sequence[float] | Vector) -> Vector | float:
        """b_G(k), from one offset per equality."""
        if self.class_offsets and (space := self.classes) is not None:
            return np.take(offsets, space.ahead) - np.take(offsets, space.behind)
        if self.groups is None:
            return float(offsets[0]) if self.sums else 0.0
        return np.append(offsets, 0.0)[self.groups]

    def subset(self, rows: Indices) -> "Program":
        """These multipliers, and only the points that they need."""
        used, points = (
            (rows, None) if self.points is None else np.unique(self.points[rows], return_inverse=True)
        )
        taken: dict[str, Any] = {
            name: vector[rows] for name in PER_MULTIPLIER if (vector := getattr(self, name)) is not None
        }
        return replace(self, space=self.space.subset(used), points=points, combined=0, **taken)

    @cached_property
    def gap_floor(self) -> float:
        """The least divisor of the relative gap: 0 unless the optimum can be 0 while α is not."""
        mass = sum(map(abs, self.sums))
        if mass and self.linear_term.any():
            # A sphere's value is positive unless its points coincide, or some of them count against it.
            mass = abs(sum(self.sums)) if np.ptp(self.signs) or self._is_one_point() else 0.0
        if not mass:
            return 0.0
        # Not the largest: one very long row would then make any answer look accurate.
        lengths = self.space.diagonal[self.space.diagonal > 0]  # rows of zeros say nothing of the units
        return GAP_FLOOR * mass**2 * float(np.quantile(lengths, 0.1)) if lengths.size else 0.0

    def _is_one_point(self) -> bool:
        X = self.space.X
        return bool(np.ptp(self.linear_term) == 0 and abs(X.max(axis=0) - X.min(axis=0)).max() == 0)


def with_loss(
    program: Program, loss: Loss, weight: Vector, rate: Vector | None = None, shift: Vector | None = None
) -> Program:
    """The program with loss_k(z) = weight_k f(rate_k z) + shift_k z for every multiplier."""
    if not loss.is_smooth or program.diagonal_term is not None:
        raise ValueError("A program takes only a smooth loss, and then no diagonal term.")
    is_plain = loss is LOSSES["logistic"] and rate is None and shift is None
    if (program.run > 1 or program.class_offsets) and not is_plain:
        raise ValueError("The only smooth loss of a run, or with an offset for each class, is the logistic.")
    program = replace(program, loss=loss, loss_weight=weight, loss_rate=rate, loss_shift=shift)
    _, c, kappa, a = program.smooth_terms
    lower, upper = (a + kappa * c * end for end in loss.domain)
    return replace(program, lower=lower if lower.any() else None, upper=upper)


# The dual's feasible set: whether it is empty, and how to move a solver's α into it.


def reachable_sums(program: Program) -> list[tuple[float, float]]:
    """The least and the most that Σ s_k α_k can be within the bounds, for each equality."""
    if not program.sums:
        return []
    return [(float(low), float(high)) for low, high in np.sum(gather(_bound_sums, program.terms), axis=0)]


def require_feasible(program: Program) -> None:
    """Raise unless some α meets the bounds and the equalities. If none does, the primal is unbounded."""
    for wanted, (least, most) in zip(program.sums, reachable_sums(program), strict=True):
        if not least - 64 * EPS * abs(wanted) <= wanted <= most + 64 * EPS * abs(wanted):
            raise InputError(
                f"The problem is unbounded: its dual needs a signed sum of multipliers to be {wanted:.6g}, "
                f"but their bounds keep that sum between {least + 0.0:.6g} and {most + 0.0:.6g}."
            )


def make_feasible(program: Program, alpha: Vector) -> Vector:
    """Clip to the box, then restore each equality, disturbing multipliers at a bound only if it must."""
    terms = program.terms
    alpha = each(_clipped, terms, alpha)
    if program.class_offsets and (space := program.classes) is not None:
        alpha = balanced(space, alpha)
        return alpha / max(np.max(program.run_sums(alpha) / program.upper), 1)
    for group, wanted in enumerate(program.sums):
        for movable in _MOVABLE:
            balance, mass = add_up(_sums, terms, alpha, group)
            excess = balance - wanted
            if abs(excess) <= 4 * np.spacing(mass):
                break
            (room,) = add_up(_total_room, terms, alpha, group, excess, movable)
            if room:
                alpha = each(_moved, terms, alpha, group, excess, movable, min(1.0, abs(excess) / room))
    return alpha


def imbalance(program: Program, alpha: Vector, group: int = 0) -> float:
    """Σ s_k α_k − Δ of one equality."""
    return float(add_up(_sums, program.terms, alpha, group)[0] - program.sums[group])


def imbalances(program: Program, alpha: Vector) -> Vector:
    """One for each offset."""
    if program.class_offsets and (space := program.classes) is not None:
        return excesses(space, alpha)
    return np.array([imbalance(program, alpha, group) for group in range(len(program.sums))])


def _bound_sums(block: Program) -> list[tuple[float, float]]:
    low, high = block.low, block.high
    return [(low[members].sum(), high[members].sum()) for members in block.members]


def _clipped(block: Program, alpha: Vector) -> Vector:
    alpha = np.clip(np.where(np.isfinite(alpha), alpha, 0.0), block.least, block.upper)
    return alpha if block.run == 1 else alpha / np.maximum(block.run_sums(alpha) / block.upper, 1)


def _sums(block: Program, alpha: Vector, group: int) -> tuple[float, float]:
    """Σ s_k α_k and Σ |α_k|, summed pairwise to keep their digits."""
    signed = (block.signs * alpha)[block.members[group]]
    return float(signed.sum()), float(np.abs(signed).sum())


def _room(block: Program, alpha: Vector, group: int, excess: float, movable: int) -> Vector:
    """The signed change by which each movable α_k could lessen the excess."""
    fall = -alpha if block.lower is None else np.maximum(block.lower - alpha, -abs(excess))
    room = np.where(block.signs * excess > 0, fall, np.minimum(block.upper - alpha, abs(excess)))
    if block.groups is not None:
        room *= block.groups == group
    return room if movable == _ANY else room * (alpha != 0 if movable == _SUPPORT else block.is_free(alpha))


def _total_room(block: Program, alpha: Vector, group: int, excess: float, movable: int) -> tuple[float]:
    return (float(np.abs(_room(block, alpha, group, excess, movable)).sum()),)


def _moved(block: Program, alpha: Vector, group: int, excess: float, movable: int, share: float) -> Vector:
    return np.clip(alpha + share * _room(block, alpha, group, excess, movable), block.least, block.upper)
