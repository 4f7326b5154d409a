"""Claims about the hard margin."""

import math

import numpy as np

from svmqp.checker.claims.answers import Solved
from svmqp.checker.claims.claim import Comparison, Decided, Finding, claim, compare
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.checker.claims.setting import Setting
from svmqp.data.arrays import Vector
from svmqp.formulations.building import declare
from svmqp.optimality.task import Family

_FAR_ALONG_THE_RAY = 1e6


@claim(
    "margin-width",
    "max_margin = 2/‖w‖ of hard_margin = the distance between the class hulls",
    r"\max 2\delta = \frac{2}{\|w\|} = \operatorname{dist}(H_+, H_-)",
)
def margin_width(setting: Setting) -> Finding:
    arena = setting.hard
    widest, primal = arena.solve("max_margin"), arena.solve("hard_margin")
    width = arena.recovered("hard_margin", w=primal["w"])["margin"]
    if width is None or primal.value <= 0:
        raise Decided("refuted", "hard_margin gives w = 0 on separable classes")
    width_error = width * primal.error / primal.value
    # The multipliers, summing to 1 over each class, pick out the hulls' closest points.
    alpha, positive = primal.multiplier("margin"), arena.y > 0
    closest = [alpha[side] @ arena.X[side] / alpha[side].sum() for side in (positive, ~positive)]
    reached = 2 * (arena.y * (arena.X @ widest["w"] + widest["b"])).min()
    comparisons = [
        compare("the width", widest.value - width, widest.error + width_error, width),
        compare("the hulls' distance", math.dist(*closest) - width, 2 * width_error, width),
        compare(
            "max_margin's w and b", reached - widest.value, widest.error + 2 * widest.infeasibility, width
        ),
    ]
    return Finding(f"width {width * arena.givens.unit:.7g}", comparisons, arena.changes)


@claim(
    "hard-duality",
    "hard_margin = hard_margin_dual, and Σα = ‖w‖²",
    r"\min \tfrac{1}{2}\|w\|^2 = \max \sum_i \alpha_i - \tfrac{1}{2}\alpha^\top G \alpha,"
    r"\quad \sum_i \alpha_i = \|w\|^2",
)
def hard_duality(setting: Setting) -> Finding:
    arena = setting.hard
    primal, dual = arena.solve("hard_margin"), arena.solve("hard_margin_dual")
    w, total = primal["w"], dual["alpha"].sum()
    # Σα = the dual's value + ½‖w(α)‖², and w(α) is within the dual's distance of the optimum.
    total_limit = 2 * primal.error + 2 * dual.error + dual.distance * np.linalg.norm(w)
    comparisons = [
        arena.same_value(primal, dual),
        compare("Σα and ‖w‖²", total - w @ w, total_limit, max(w @ w, abs(total)) or 1.0),
        _touches_the_margin(arena, primal, primal["b"], "b"),
        _touches_the_margin(arena, primal, arena.recovered("hard_margin", w=w)["b"], "the recovered b"),
    ]
    return Finding(f"value {arena.shown(primal.value)}", comparisons, arena.changes)


def _touches_the_margin(arena: ScaledData, primal: Solved, b: float, quantity: str) -> Comparison:
    nearest = (arena.y * (arena.X @ primal["w"] + b)).min()
    room = primal.infeasibility + primal.error / (abs(primal.value) or 1.0)
    return compare(quantity, nearest - 1, room, 1 + abs(b))


@claim(
    "hard-infeasible",
    "where the classes meet, hard_margin is infeasible, its dual is unbounded, and a witness shows it",
    r"\sum_{y_i = 1} \lambda_i x_i = \sum_{y_i = -1} \lambda_i x_i \Rightarrow \text{no } (w, b)",
)
def hard_infeasible(setting: Setting) -> Finding:
    if setting.witness is None:
        raise Decided("not applicable", "no point lies in both classes' hulls")
    # Rows that are infeasible on their own stay so among the rest, so the witness's rows are enough.
    rows = np.flatnonzero(setting.witness.weights)
    weights = setting.witness.weights[rows]
    arena = setting.arena(Family.CLASSIFIER, setting.sample.subset(rows))
    sums = np.array([weights[arena.y == sign].sum() for sign in (-1, 1)])
    # Under a kernel a distance is the root of a rounded square, so the square is what is measured.
    gap = float(np.sum(((arena.y * weights) @ arena.X) ** 2))
    comparisons = [
        compare("the witness's weights", [*(sums - 1), min(weights.min(), 0)], 0, 1),
        compare("the witness", gap, 0, arena.lengths.max() ** 2 or 1.0),
        _contradiction(arena, weights),
        _ray(arena, weights),
    ]
    return Finding(f"a mix of {len(rows)} rows lies in both hulls", comparisons)


def _contradiction(arena: ScaledData, weights: Vector) -> Comparison:
    """The declared constraints, added up with the witness's weights, read 2 ≤ 0 at any w and b."""
    primal = declare("hard_margin", arena.givens)
    if "margin" not in primal.constraints:
        raise Decided("refuted", "hard_margin has no constraint 'margin'")
    random, sums = np.random.default_rng(0), []
    for _ in range(3):
        for variable in primal.variables.values():
            variable.value = random.standard_normal(variable.shape)
        sums.append(weights @ primal.constraints["margin"].expr.value)
    return compare("hard_margin's constraints", np.array(sums) - 2, 1e-6 * (1 + arena.lengths.max()), 2)


def _ray(arena: ScaledData, weights: Vector) -> Comparison:
    """Along the witness, the declared dual stays feasible and rises in a straight line."""
    dual = declare("hard_margin_dual", arena.givens)
    dual.variables["alpha"].value = _FAR_ALONG_THE_RAY * weights
    violations = [np.max(constraint.violation()) for constraint in dual.constraints.values()]
    bend = dual.objective.value - 2 * _FAR_ALONG_THE_RAY
    limit = 1e-12 * (_FAR_ALONG_THE_RAY * (1 + arena.lengths.max())) ** 2
    return compare("the dual's ray", [bend, *violations], limit, 2 * _FAR_ALONG_THE_RAY)


@claim(
    "soft-to-hard",
    "soft_margin gives the hard solution once the price is at least the hard dual's largest α",
    r"u \ge \max_i \alpha_i \Rightarrow w_{\text{soft}} = w_{\text{hard}}",
)
def soft_to_hard(setting: Setting) -> Finding:
    arena = setting.hard
    hard = arena.solve("hard_margin")
    price = 1.01 * arena.solve("hard_margin_dual")["alpha"].max()
    if not price > 0:
        raise Decided("refuted", "hard_margin_dual gives α = 0 on separable classes")
    soft = arena.varied(price=np.full(len(arena.y), price)).solve("soft_margin")
    comparisons = [arena.same_value(hard, soft), arena.same_vector("w", hard, hard["w"], soft, soft["w"])]
    return Finding(f"at the price {arena.shown(price)}", comparisons, arena.changes)
