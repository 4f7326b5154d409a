"""The proof itself: a feasible dual point and a feasible primal point, whose values enclose the optimum."""

from collections.abc import Callable, Iterator, Sequence

from flint import fmpq

from svmqp.optimality.exact.budget import Unproved
from svmqp.optimality.exact.dual import ExactDual, Offsets, middle
from svmqp.optimality.exact.gram import Gram
from svmqp.optimality.exact.rationals import ZERO, dot


class Optimum:
    """Constructing one is the check: it raises Unproved unless β is exactly optimal.

    Equal primal and dual values are complementary slackness.
    """

    def __init__(self, dual: ExactDual, gram: Gram, beta: list[fmpq]) -> None:
        self.dual, self.beta = dual, beta
        self.coefficients = dual.coefficients(beta, len(gram))
        self.scores = gram.scores(self.coefficients)
        self.slopes = dual.slopes(beta, self.scores)
        self.norm_squared = dot(self.coefficients, self.scores)
        self.value = dual.value(beta, self.norm_squared)
        self.w = gram.direction(self.coefficients)
        self.offsets = dual.offsets(beta, self.slopes)
        primal = dual.primal_value(self.norm_squared, self.scores, [middle(ends) for ends in self.offsets])
        if gram.error or not dual.is_feasible(beta) or primal is None or primal != self.value:
            raise Unproved("The point found does not meet the KKT conditions exactly.")

    def near_offsets(self, tie: fmpq) -> list[Offsets]:
        """The offsets if an α that is within a relative `tie` of a bound counts as at it."""
        return (
            self.dual.offsets(self.beta, self.slopes, tie * max(map(abs, self.beta))) if tie else self.offsets
        )


def enclosure(
    dual: ExactDual,
    gram: Gram,
    beta: list[fmpq],
    scale: fmpq,
    offsets: list[fmpq],
    allows: Callable[[list[fmpq], list[fmpq], Sequence[fmpq]], bool] = lambda *point: True,
) -> tuple[fmpq, fmpq]:
    """Bounds on the optimum where kernel values are known only to within `gram.error`.

    β is feasible and gives the lower bound. The upper comes from w = scale · Σ β_k φ(x_r(k)) and `offsets`,
    which `allows` must accept, given β, the scores and the offsets.
    """
    coefficients = dual.coefficients(beta, len(gram))
    scores, mass = gram.scores(coefficients), sum(map(abs, coefficients), ZERO)
    doubt = gram.error * mass
    norm_squared = dot(coefficients, scores) + doubt * mass
    # The scores that make ‖w‖² least and most.
    extremes = [
        [score + way * (doubt if c > 0 else -doubt) for score, c in zip(scores, coefficients, strict=True)]
        for way in (-1, 1)
    ]
    values = (
        dual.primal_value(t**2 * norm_squared, [t * score for score in scores], b, abs(t) * doubt)
        for t, b in _primal_points(dual, scores, doubt, scale, offsets)
        if all(allows([t * value for value in beta], [t * g for g in end], b) for end in extremes)
    )
    if not (feasible := [value for value in values if value is not None]):
        raise Unproved("Read exactly, the solution does not meet its constraints.")
    return dual.value(beta, norm_squared), min(feasible)


def _primal_points(
    dual: ExactDual, scores: list[fmpq], doubt: fmpq, scale: fmpq, offsets: list[fmpq]
) -> Iterator[tuple[fmpq, Sequence[fmpq]]]:
    """The point as given, and two changes to it that remove a shortfall which is too costly to pay for."""
    yield scale, offsets
    worst = [z + abs(scale) * doubt for z in dual.shortfalls([scale * score for score in scores], offsets)]
    if any(dual.sums):
        lifts = (max((worst[k] for k in dual.members[group]), default=ZERO) for group in range(len(offsets)))
        yield scale, [b + lift for b, lift in zip(offsets, lifts, strict=True)]
    terms = zip(dual.linear_term, worst, dual.upper, dual.diagonal_term, strict=True)
    if stretches := [q / (q - z) for q, z, upper, d in terms if upper is None and not d and 0 < z < q]:
        stretch = max(stretches)
        yield stretch * scale, [stretch * b for b in offsets]
