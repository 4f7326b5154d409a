"""The thirteen misstatements, each with its counterexample and its correction."""

from collections.abc import Callable
from dataclasses import dataclass

from svmqp.checker.misstatements import computations, pairs
from svmqp.checker.misstatements.computations import Observation, on_sample


@dataclass(frozen=True)
class Misstatement:
    """`test` and `pair` take whether to use the corrected statement. `pair` is for the unaided search."""

    wrong: str
    right: str
    sample: str
    test: Callable[[bool], Observation]
    pair: Callable[[bool], pairs.Keywords] | None = None


_TWO_POINTS = "x = (1, 3), y = (−, +)"


def _on_two_points(wrong: str, right: str, pair: Callable[[bool], pairs.Keywords]) -> Misstatement:
    return Misstatement(wrong, right, f"{_TWO_POINTS}, u = 1", on_sample(pair, [1, 3], [-1, 1], C=1), pair)


MISSTATEMENTS = {
    "unsigned-balance": _on_two_points(
        "the equality in the kernel dual is Σ α_i = 0",
        "the equality is Σ y_i α_i = 0",
        pairs.unsigned_balance,
    ),
    "missing-bias": Misstatement(
        "a kernel classifier predicts the sign of Σ α_i y_i k(x, x_i)",
        "it predicts the sign of Σ α_i y_i k(x, x_i) + b",
        _TWO_POINTS,
        computations.missing_bias,
        pairs.missing_bias,
    ),
    "unique-dual": Misstatement(
        "the dual has a single solution, because G is semidefinite",
        "every solution of the dual gives the same w",
        "the corners (±1, ±1), y = x₁, u = 1",
        computations.unique_dual,
    ),
    "unconstrained-gram": _on_two_points(
        "the dual maximises Σ α_i − ½ αᵀGα with no constraint",
        "it does so subject to 0 ≤ α ≤ u and Σ y_i α_i = 0",
        pairs.unconstrained_gram,
    ),
    "missing-slack-cost": _on_two_points(
        "the soft margin's Lagrangian has no term Σ u_i ξ_i",
        "the Lagrangian includes Σ u_i ξ_i, which gives α + β = u",
        pairs.missing_slack_cost,
    ),
    "five-features": Misstatement(
        "(⟨x, z⟩ + c)² has the features (c, x₁², √(2c) x₁, √(2c) x₂, √(2c) x₁x₂)",
        "its features are (c, x₁², x₂², √(2c) x₁, √(2c) x₂, √2 x₁x₂)",
        "x = (0, 1), c = 1",
        computations.five_features,
    ),
    "gamma-sigma": Misstatement(
        "exp(−‖x − z‖²/(2σ²)) has γ = 1/σ²",
        "it has γ = 1/(2σ²)",
        "‖x − z‖ = 1, σ = 1",
        computations.gamma_sigma,
    ),
    "positive-exponent": Misstatement(
        "exp(+‖x − z‖²/σ²) is a kernel",
        "exp(−‖x − z‖²/σ²) is a kernel",
        "the points 0 and 1, σ = 1",
        computations.positive_exponent,
    ),
    "negative-constant": Misstatement(
        "(⟨x, z⟩ + c)^p is a kernel whatever c is",
        "it is a kernel for c ≥ 0, such as c = 1",
        "the points 0 and 1, p = 2, c = −1",
        computations.negative_constant,
    ),
    "margin-means-support": Misstatement(
        "a point on the margin has α > 0",
        "under a hard margin, a point with α > 0 is on the margin",
        "(−1, 0), (1, 0), (1, 1), y = (−, +, +)",
        computations.margin_means_support,
    ),
    "average-bias": Misstatement(
        "b is the mean of y_i − ⟨w, x_i⟩ over all the support vectors",
        "b is y_i − ⟨w, x_i⟩ at the points with 0 < α_i < u_i",
        "x = (0, 4, 5, 6), y = (−, +, −, +), u = 1",
        on_sample(pairs.average_bias, [0, 4, 5, 6], [-1, 1, -1, 1], C=1),
        pairs.average_bias,
    ),
    "free-radius": Misstatement(
        "SVDD can leave t = R² free in sign",
        "SVDD needs the constraint t ≥ 0",
        "x = (0, 1, 5), u = 1/6",
        on_sample(pairs.free_radius, [0, 1, 5], None, C=0.5),
        pairs.free_radius,
    ),
    "svdd-is-one-class": Misstatement(
        "on any data, SVDD's centre c is the one-class SVM's w",
        "c = w when K_ii is constant, as for the points (x, 1) scaled to unit norm",
        "x = (1, 3, 7), ν = ½",
        on_sample(pairs.svdd_is_one_class, [1, 3, 7], None, nu=0.5),
        pairs.svdd_is_one_class,
    ),
}
