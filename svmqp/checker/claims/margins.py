"""Claims about the hard and the soft margin, their duals, and the KKT conditions that join them."""

import math

import numpy as np

from svmqp.checker.claims.claim import BOTH_SIGNS_SEPARABLE, Evidence, claim
from svmqp.checker.claims.setting import ScaledData, Setting, Solved
from svmqp.checker.report import WIDEST_LIMIT, Comparison, Decided, compare
from svmqp.data.arrays import EPS, Dense, Vector
from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError
from svmqp.formulations.building import declare
from svmqp.formulations.cvxpy_adapter import violations
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality.families import Family
from svmqp.solving.refits import refits, usable_fit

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
    # Points that are infeasible on their own stay so among the rest, so the witness's points are enough.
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
    broken = np.maximum([*violations(dual, {"alpha": _FAR_ALONG_THE_RAY * weights}).values()], 0)
    bend = dual.objective.value - 2 * _FAR_ALONG_THE_RAY
    limit = 1e-12 * (_FAR_ALONG_THE_RAY * (1 + data.lengths.max())) ** 2
    return compare("the dual's ray", [bend, *broken], limit, 2 * _FAR_ALONG_THE_RAY)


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
    penalty = 1.01 * data.solve("hard_margin_dual")["alpha"].max()
    if not penalty > 0:
        raise Decided("refuted", "hard_margin_dual gives α = 0 on separable classes")
    soft = data.varied(price=np.full(len(data.y), penalty)).solve("soft_margin")
    comparisons = [data.same_value(hard, soft), data.same_vector("w", hard, hard["w"], soft, soft["w"])]
    return Evidence(f"the largest α_i is {data.shown(penalty / 1.01)}", comparisons, data.changes)


def _shortfall(data: ScaledData, w: Vector, b: float) -> Vector:
    return 1 - data.y * (data.X @ w + b)


def _is_optimal_b(data: ScaledData, solved: Solved, offsets: list[float], quantity: str) -> Comparison:
    """b need not be unique, so it is judged by the objective that it gives with the solver's w."""
    w = solved["w"]
    values = [float(w @ w / 2 + data.penalty @ np.maximum(_shortfall(data, w, b), 0)) for b in offsets]
    limit = solved.error + _cost_of_doubt(data, solved)
    return compare(quantity, np.array(values) - solved.value, limit, data.value_scale(solved.value, *values))


def _cost_of_doubt(data: ScaledData, solved: Solved) -> float:
    """What the solver's infeasibility, and the rounding of a score, are worth at these penalties."""
    rounding = 1e-15 * (np.abs(data.X) @ np.abs(solved["w"]) + abs(solved.number("b")) + 1)
    return float(data.penalty @ (2 * solved.infeasibility + rounding))


@claim(
    "hinge-equivalence",
    "the soft margin and the hinge loss have the same value and the same w, and each slack is ξ_i = "
    "max(0, 1 − y_i f(x_i)), where f(x) = ⟨w, x⟩ + b",
    r"\xi_i = [1 - y_i f(x_i)]_+",
)
def hinge_equivalence(setting: Setting) -> Evidence:
    data = setting.soft
    primal, hinge = data.solve("soft_margin"), data.solve("hinge")
    excess = data.penalty @ np.abs(
        primal["xi"] - np.maximum(_shortfall(data, primal["w"], primal.number("b")), 0)
    )
    comparisons = [
        data.same_value(primal, hinge),
        data.same_vector("w", primal, primal["w"], hinge, hinge["w"]),
        compare("ξ", excess, primal.error + 2 * _cost_of_doubt(data, primal), data.value_scale(primal.value)),
        _is_optimal_b(data, hinge, [hinge.number("b")], "hinge's b"),
    ]
    return Evidence(f"value {data.shown(hinge.value)}", comparisons, data.changes)


@claim(
    "strong-duality",
    "with the penalties u_i and the slacks ξ_i, the minimum of ½‖w‖² + Σ u_i ξ_i equals the maximum of "
    "Σα_i − ½‖Σ α_i y_i x_i‖² subject to 0 ≤ α_i ≤ u_i and Σ y_i α_i = 0",
    r"\min \tfrac{1}{2}\|w\|^2 + \sum_i u_i \xi_i"
    r" = \max \sum_i \alpha_i - \tfrac{1}{2}\|\sum_i \alpha_i y_i x_i\|^2",
)
def strong_duality(setting: Setting) -> Evidence:
    data = setting.soft
    primal, dual = data.solve("soft_margin"), data.solve("dual")
    detail = f"primal {data.shown(primal.value)}, dual {data.shown(dual.value)}"
    return Evidence(detail, [data.same_value(primal, dual)], data.changes)


@claim(
    "kkt-w",
    "the primal's w equals Σ α_i y_i x_i, where α solves the dual",
    r"w = \sum_i \alpha_i y_i x_i",
)
def kkt_w(setting: Setting) -> Evidence:
    data = setting.soft
    primal, dual = data.solve("soft_margin"), data.solve("dual")
    w = data.recovered("dual", alpha=dual["alpha"])["w"]
    comparison = data.same_vector("w", primal, primal["w"], dual, w)
    return Evidence(f"‖w‖ = {np.linalg.norm(w) / data.unit:.7g}", [comparison], data.changes)


@claim(
    "kkt-b",
    "every point whose α_i lies strictly between 0 and its penalty u_i gives the same b, which is also "
    "the primal's b and the multiplier of Σ y_i α_i = 0; here K_ij = k(x_i, x_j)",
    r"0 < \alpha_i < u_i \Rightarrow b = y_i - \sum_j \alpha_j y_j K_{ij}",
)
def kkt_b(setting: Setting) -> Evidence:
    data = setting.soft
    primal, dual = data.solve("soft_margin"), data.solve("dual")
    alpha = dual["alpha"]
    w = (data.y * alpha) @ data.X
    # A score from α carries the solver's residual in each coordinate of w, and the sum's rounding.
    noise = dual.residual + np.abs(data.X) @ (2 * dual.residual + 4 * EPS * np.abs(alpha) @ np.abs(data.X))
    # The real distance between the two w, but never more than their accuracy allows.
    drift = min(float(np.linalg.norm(w - primal["w"])), primal.distance + dual.distance) * data.lengths
    # ECOS sees the square as a cone, so its multiplier belongs to a w of its own, not quite w(α).
    own = noise + (dual.distance * data.lengths if dual.raw.solver == "ecos" else 0)
    multiplier, free = _fits_alpha(
        data, alpha, float(dual.multiplier("balance")), dual.error, own, "the multiplier"
    )
    primal_b, _ = _fits_alpha(
        data, alpha, primal.number("b"), primal.error + dual.error, noise + drift, "the primal's b"
    )
    recovered = data.recovered("soft_margin", w=primal["w"])
    interval = _is_optimal_b(data, primal, [recovered["b"], *recovered["b_interval"]], "b's interval")
    detail = (
        f"{free} points with 0 < α_i < u_i"
        if free
        else "no 0 < α_i < u_i, so the points bound b from both sides"
    )
    return Evidence(detail, [multiplier, primal_b, interval], data.changes)


def _fits_alpha(
    data: ScaledData, alpha: Vector, b: float, gap: float, drift: Vector, quantity: str
) -> tuple[Comparison, int]:
    """α_i > 0 forbids room beyond the margin, and α_i < u_i forbids slack, to gap/α_i and gap/(u_i − α_i).

    A free point does both, and so fixes b. Only points whose tolerance is tight have a say.
    """
    shortfall = _shortfall(data, (data.y * alpha) @ data.X, b)
    breaches = np.maximum([-shortfall, shortfall], 0)
    limits = gap / np.maximum([alpha, data.penalty - alpha], 1e-300 * (1 + gap)) + drift
    scale = 1 + abs(b)
    tight = limits < WIDEST_LIMIT / 2 * scale
    from_above = np.array([data.y > 0, data.y < 0])
    if not ((tight & from_above).any() and (tight & ~from_above).any()):
        return Comparison("inconclusive", 0.0, np.inf, quantity), 0
    return compare(quantity, breaches[tight], limits[tight], scale), int(tight.all(axis=0).sum())


@claim(
    "kkt-multipliers",
    "the multipliers α_i of the margin constraints and β_i of ξ_i ≥ 0 satisfy Σ y_i α_i = 0 and α_i + β_i"
    " = u_i, the penalty; and this α solves the dual",
    r"\sum_i y_i \alpha_i = 0,\quad \alpha + \beta = u",
)
def kkt_multipliers(setting: Setting) -> Evidence:
    data = setting.soft
    primal, dual = data.solve("soft_margin"), data.solve("dual")
    alpha, beta = primal.multiplier("margin"), primal.multiplier("slack")
    value = alpha.sum() - np.sum(((data.y * alpha) @ data.X) ** 2) / 2
    comparisons = [
        compare("Σ y_i α_i", data.y @ alpha, primal.residual, np.abs(alpha).sum() or 1.0),
        compare("α + β", alpha + beta - data.penalty, primal.residual, data.penalty.max()),
        compare(
            "α's dual value",
            value - dual.value,
            primal.error + dual.error,
            data.value_scale(value, dual.value),
        ),
    ]
    return Evidence(f"their dual value is {data.shown(value)}", comparisons, data.changes)


@claim(
    "complementary-slackness",
    "α_i (y_i f(x_i) − 1 + ξ_i) = 0 and β_i ξ_i = 0, where f(x) = ⟨w, x⟩ + b, ξ_i is the slack, and β_i "
    "is the multiplier of ξ_i ≥ 0",
    r"\alpha_i\,(y_i f(x_i) - 1 + \xi_i) = 0,\quad \beta_i \xi_i = 0",
)
def complementary_slackness(setting: Setting) -> Evidence:
    data = setting.soft
    primal, dual = data.solve("soft_margin"), data.solve("dual")
    xi, scale = primal["xi"], data.value_scale(primal.value)
    room = np.abs(xi - _shortfall(data, primal["w"], primal.number("b")))
    own = np.abs(primal.multiplier("margin")) @ room + np.abs(primal.multiplier("slack")) @ np.abs(xi)
    crossed = np.abs(dual["alpha"]) @ room + np.abs(data.penalty - dual["alpha"]) @ np.abs(xi)
    comparisons = [
        compare("the products with the primal's multipliers", own, primal.error, scale),
        compare("the products with the dual's α", crossed, primal.error + dual.error, scale),
    ]
    return Evidence(f"summed over {len(xi):,} points", comparisons, data.changes)


def _room(data: ScaledData, primal: Solved) -> tuple[Dense, Vector]:
    """Each y_i f(x_i) − 1, in a row for each end of b's interval, and its error."""
    ends = data.recovered("soft_margin", w=primal["w"])["b_interval"]
    # A score moves with w, and b with the score of some other point.
    error = primal.distance * (data.lengths + data.lengths.max()) + 1e-12
    return -np.array([_shortfall(data, primal["w"], b) for b in ends]), error


@claim(
    "support-vectors",
    "removing the points with α_i = 0 changes neither w nor the value, if the other points keep their "
    "penalties",
    r"w\left(\{i : \alpha_i > 0\}\right) = w",
)
def support_vectors(setting: Setting) -> Evidence:
    data = setting.soft
    primal = data.solve("soft_margin")
    at_ends, error = _room(data, primal)
    room = at_ends.min(axis=0)
    kept = np.flatnonzero(room <= error)
    if len(kept) == len(room) and room.max() > 0.01:
        raise Decided("inconclusive", "the solver was too inaccurate to tell which α_i are 0")
    if len(kept) == len(room):
        raise Decided("not applicable", "no point is surely beyond the margin")
    if len(set(data.y[kept])) < 2:
        raise Decided("refuted", "soft_margin leaves a class with no support vector")
    reduced = data.on_rows(kept).solve("soft_margin")
    comparisons = [
        data.same_value(primal, reduced),
        data.same_vector("w", primal, primal["w"], reduced, reduced["w"]),
    ]
    return Evidence(f"{len(room) - len(kept):,} of {len(room):,} points dropped", comparisons, data.changes)


@claim(
    "leave-one-out",
    "only a support vector can be misclassified by the soft margin that is trained on the other points, with "
    "their penalties; so the leave-one-out errors are at most as many as the support vectors",
    r"\#\{i : y_i f_{-i}(x_i) < 0\} \le \#\{i : \alpha_i > 0\}",
)
def leave_one_out(setting: Setting) -> Evidence:
    """The declaration gives the support vectors. The engine refits every point, since the short cut of
    `tune` would assume the claim."""
    data = setting.as_given(Family.CLASSIFIER)
    primal = data.solve("soft_margin")
    room, error = _room(data, primal)
    support, beyond = (room <= error).all(axis=0), (room > error).all(axis=0)
    margins, gaps = np.full(len(error), -np.inf), np.zeros(len(error))  # a class's only point is an error
    has_company = np.array([np.count_nonzero(data.y == sign) > 1 for sign in (-1, 1)])[1 * (data.y > 0)]
    try:
        full = usable_fit(data.task(FORMULATIONS["soft_margin"]), "auto", Control())
        for row, score, gap in refits(full, np.flatnonzero(has_company), "auto", Control()):
            margins[row], gaps[row] = data.y[row] * score, gap
    except NotConvergedError as failure:
        raise Decided("inconclusive", f"a fit was not certified: {failure}") from None
    errors, longest = margins < 0, data.lengths.max()
    limits = error + np.sqrt(2 * gaps * abs(primal.value)) * (data.lengths + longest)
    moved = np.where(beyond, margins - 1 - room.mean(axis=0), 0)
    comparisons = [
        compare("the errors that are not support vectors", np.count_nonzero(errors & ~support), 0, 1),
        compare("the other points' scores", moved, limits, 1 + np.linalg.norm(primal["w"]) * longest),
    ]
    detail = f"{errors.sum():,} errors and {support.sum():,} support vectors, of {len(errors):,} points"
    return Evidence(detail, comparisons, data.changes)


@claim(
    "fuzzy-duality",
    "with the memberships μ_i and the penalties u_i, the fuzzy margin has the value of the dual with 0 ≤ "
    "α_i ≤ μ_i u_i; with every μ_i = 1 it is the soft margin",
    r"0 \le \alpha_i \le \mu_i u_i",
)
def fuzzy_duality(setting: Setting) -> Evidence:
    data = setting.soft
    membership = setting.fuzzy.arrays.membership
    assert membership is not None
    weighted = data.varied(price=membership * data.penalty)
    fuzzy, dual = setting.fuzzy.solve("fuzzy"), weighted.solve("dual")
    whole = data.varied(membership=np.ones(len(membership))).solve("fuzzy")
    comparisons = [
        data.same_value(fuzzy, dual),
        data.same_value(whole, data.solve("soft_margin")),
        _is_optimal_b(weighted, fuzzy, [fuzzy.number("b")], "fuzzy's w and b"),
    ]
    return Evidence(f"value {data.shown(fuzzy.value)}", comparisons, data.changes)
