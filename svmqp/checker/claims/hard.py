"""Claims about the hard margin."""

import math

import numpy as np

from svmqp.checker.claims.answers import Solved
from svmqp.checker.claims.claim import BOTH_SIGNS_SEPARABLE, Evidence, claim
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.checker.claims.setting import Setting
from svmqp.checker.comparison import Comparison, Decided, compare
from svmqp.data.arrays import Vector
from svmqp.formulations.building import declare
from svmqp.optimality.families import Family

_FAR_ALONG_THE_RAY = 1e6


@claim(
    "margin-width",
    "if δ is the distance from the hyperplane to the nearest point, the largest 2δ equals 2/‖w‖ of the "
    "hard margin, and the distance between the convex hulls H₊ and H₋ of the classes",
    r"\max 2\delta = \frac{2}{\|w\|} = \operatorname{dist}(H_+, H_-)",
    uses=(),
    samples=BOTH_SIGNS_SEPARABLE,
)
def margin_width(setting: Setting) -> Evidence:
    data = setting.hard
    widest, primal = data.solve("max_margin"), data.solve("hard_margin")
    width = data.recovered("hard_margin", w=primal["w"])["margin"]
    if width is None or primal.value <= 0:
        raise Decided("refuted", "hard_margin gives w = 0 on separable classes")
    width_error = width * primal.error / primal.value
    # The multipliers, summing to 1 over each class, pick out the hulls' closest points.
    alpha, positive = primal.multiplier("margin"), data.y > 0
    closest = [alpha[side] @ data.X[side] / alpha[side].sum() for side in (positive, ~positive)]
    reached = 2 * (data.y * (data.X @ widest["w"] + widest.number("b"))).min()
    comparisons = [
        compare("the width", widest.value - width, widest.error + width_error, width),
        compare("the hulls' distance", math.dist(*closest) - width, 2 * width_error, width),
        compare(
            "max_margin's w and b", reached - widest.value, widest.error + 2 * widest.infeasibility, width
        ),
    ]
    return Evidence(f"width {width * data.unit:.7g}", comparisons, data.changes)


@claim(
    "hard-duality",
    "the hard margin's minimum of ½‖w‖² equals its dual's maximum of Σα_i − ½αᵀGα, where G_ij = y_i y_j "
    "k(x_i, x_j); and Σα_i = ‖w‖²",
    r"\min \tfrac{1}{2}\|w\|^2 = \max \sum_i \alpha_i - \tfrac{1}{2}\alpha^\top G \alpha,"
    r"\quad \sum_i \alpha_i = \|w\|^2",
    uses=(),
    samples=BOTH_SIGNS_SEPARABLE,
)
def hard_duality(setting: Setting) -> Evidence:
    data = setting.hard
    primal, dual = data.solve("hard_margin"), data.solve("hard_margin_dual")
    w, total = primal["w"], dual["alpha"].sum()
    # Σα = the dual's value + ½‖w(α)‖², and w(α) is within the dual's distance of the optimum.
    total_limit = 2 * primal.error + 2 * dual.error + dual.distance * np.linalg.norm(w)
    comparisons = [
        data.same_value(primal, dual),
        compare("Σα and ‖w‖²", total - w @ w, total_limit, max(float(w @ w), abs(total)) or 1.0),
        _touches_the_margin(data, primal, primal.number("b"), "b"),
        _touches_the_margin(data, primal, data.recovered("hard_margin", w=w)["b"], "the recovered b"),
    ]
    return Evidence(f"value {data.shown(primal.value)}", comparisons, data.changes)


def _touches_the_margin(data: ScaledData, primal: Solved, b: float, quantity: str) -> Comparison:
    nearest = (data.y * (data.X @ primal["w"] + b)).min()
    room = primal.infeasibility + primal.error / (abs(primal.value) or 1.0)
    return compare(quantity, nearest - 1, room, 1 + abs(b))


@claim(
    "hard-infeasible",
    "if weights λ_i ≥ 0, summing to 1 over each class, give both classes the same mean, then no (w, b) "
    "separates the classes, and the hard margin's dual is unbounded",
    r"\sum_{y_i = 1} \lambda_i x_i = \sum_{y_i = -1} \lambda_i x_i \Rightarrow \text{no } (w, b)",
    uses=(),
    samples=BOTH_SIGNS_SEPARABLE,
)
def hard_infeasible(setting: Setting) -> Evidence:
    if setting.witness is None:
        raise Decided("not applicable", "no point lies in both classes' hulls")
    # Rows that are infeasible on their own stay so among the rest, so the witness's rows are enough.
    rows = np.flatnonzero(setting.witness.weights)
    weights = setting.witness.weights[rows]
    data = setting.scaled(Family.CLASSIFIER, setting.sample.subset(rows))
    sums = np.array([weights[data.y == sign].sum() for sign in (-1, 1)])
    # Under a kernel a distance is the root of a rounded square, so the square is what is measured.
    gap = float(np.sum(((data.y * weights) @ data.X) ** 2))
    comparisons = [
        compare("the witness's weights", [*(sums - 1), min(weights.min(), 0)], 0, 1),
        compare("the witness", gap, 0, data.lengths.max() ** 2 or 1.0),
        _contradiction(data, weights),
        _ray(data, weights),
    ]
    return Evidence(f"a convex combination of {len(rows)} points lies in both hulls", comparisons)


def _contradiction(data: ScaledData, weights: Vector) -> Comparison:
    """The declared constraints, added up with the witness's weights, read 2 ≤ 0 at any w and b."""
    primal = declare("hard_margin", data.arrays)
    if "margin" not in primal.constraints:
        raise Decided("refuted", "hard_margin has no constraint 'margin'")
    random, sums = np.random.default_rng(0), []
    for _ in range(3):
        for variable in primal.variables.values():
            variable.value = random.standard_normal(variable.shape)
        sums.append(weights @ primal.constraints["margin"].expr.value)
    return compare("hard_margin's constraints", np.array(sums) - 2, 1e-6 * (1 + data.lengths.max()), 2)


def _ray(data: ScaledData, weights: Vector) -> Comparison:
    """Along the witness, the declared dual stays feasible and rises in a straight line."""
    dual = declare("hard_margin_dual", data.arrays)
    dual.variables["alpha"].value = _FAR_ALONG_THE_RAY * weights
    violations = [np.max(constraint.violation()) for constraint in dual.constraints.values()]
    bend = dual.objective.value - 2 * _FAR_ALONG_THE_RAY
    limit = 1e-12 * (_FAR_ALONG_THE_RAY * (1 + data.lengths.max())) ** 2
    return compare("the dual's ray", [bend, *violations], limit, 2 * _FAR_ALONG_THE_RAY)


@claim(
    "soft-to-hard",
    "the soft margin has the hard margin's solution once its penalty u is at least the largest multiplier"
    " α_i of the hard margin",
    r"u \ge \max_i \alpha_i \Rightarrow w_{\text{soft}} = w_{\text{hard}}",
    uses=(),
    samples=BOTH_SIGNS_SEPARABLE,
)
def soft_to_hard(setting: Setting) -> Evidence:
    data = setting.hard
    hard = data.solve("hard_margin")
    price = 1.01 * data.solve("hard_margin_dual")["alpha"].max()
    if not price > 0:
        raise Decided("refuted", "hard_margin_dual gives α = 0 on separable classes")
    soft = data.varied(price=np.full(len(data.y), price)).solve("soft_margin")
    comparisons = [data.same_value(hard, soft), data.same_vector("w", hard, hard["w"], soft, soft["w"])]
    return Evidence(f"the largest α_i is {data.shown(price / 1.01)}", comparisons, data.changes)
