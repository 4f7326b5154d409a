"""Claims about the soft margin, its dual and the KKT conditions that join them."""

import numpy as np

from svmqp.checker.claims.answers import Solved
from svmqp.checker.claims.claim import WIDEST_LIMIT, Comparison, Decided, Finding, claim, compare
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.checker.claims.setting import Setting
from svmqp.data.arrays import EPS, Vector


def _shortfall(arena: ScaledData, w: Vector, b: float) -> Vector:
    return 1 - arena.y * (arena.X @ w + b)


def _is_optimal_b(arena: ScaledData, solved: Solved, offsets: list[float], quantity: str) -> Comparison:
    """b need not be unique, so it is judged by the objective that it gives with the solver's w."""
    w = solved["w"]
    values = [w @ w / 2 + arena.price @ np.maximum(_shortfall(arena, w, b), 0) for b in offsets]
    limit = solved.error + _priced_doubt(arena, solved)
    return compare(quantity, np.array(values) - solved.value, limit, arena.value_scale(solved.value, *values))


def _priced_doubt(arena: ScaledData, solved: Solved) -> float:
    """What the solver's infeasibility, and the rounding of a score, are worth at these prices."""
    rounding = 1e-15 * (np.abs(arena.X) @ np.abs(solved["w"]) + abs(solved["b"]) + 1)
    return float(arena.price @ (2 * solved.infeasibility + rounding))


@claim(
    "hinge-equivalence",
    "soft_margin = hinge, with the same w, and ξ_i = [1 − y_i f(x_i)]₊",
    r"\xi_i = [1 - y_i f(x_i)]_+",
)
def hinge_equivalence(setting: Setting) -> Finding:
    arena = setting.soft
    primal, hinge = arena.solve("soft_margin"), arena.solve("hinge")
    excess = arena.price @ np.abs(primal["xi"] - np.maximum(_shortfall(arena, primal["w"], primal["b"]), 0))
    comparisons = [
        arena.same_value(primal, hinge),
        arena.same_vector("w", primal, primal["w"], hinge, hinge["w"]),
        compare(
            "ξ", excess, primal.error + 2 * _priced_doubt(arena, primal), arena.value_scale(primal.value)
        ),
        _is_optimal_b(arena, hinge, [hinge["b"]], "hinge's b"),
    ]
    return Finding(f"value {arena.shown(hinge.value)}", comparisons, arena.changes)


@claim(
    "strong-duality",
    "soft_margin = dual",
    r"\min \tfrac{1}{2}\|w\|^2 + \sum_i u_i \xi_i"
    r" = \max \sum_i \alpha_i - \tfrac{1}{2}\|\sum_i \alpha_i y_i x_i\|^2",
)
def strong_duality(setting: Setting) -> Finding:
    arena = setting.soft
    primal, dual = arena.solve("soft_margin"), arena.solve("dual")
    detail = f"primal {arena.shown(primal.value)}, dual {arena.shown(dual.value)}"
    return Finding(detail, [arena.same_value(primal, dual)], arena.changes)


@claim("kkt-w", "Σ α_i y_i x_i from the dual is the primal's w", r"w = \sum_i \alpha_i y_i x_i")
def kkt_w(setting: Setting) -> Finding:
    arena = setting.soft
    primal, dual = arena.solve("soft_margin"), arena.solve("dual")
    w = arena.recovered("dual", alpha=dual["alpha"])["w"]
    comparison = arena.same_vector("w", primal, primal["w"], dual, w)
    return Finding(f"‖w‖ = {np.linalg.norm(w) / arena.givens.unit:.7g}", [comparison], arena.changes)


@claim(
    "kkt-b",
    "b recovered from α alone agrees across the free rows, with the dual's multiplier and the primal's b",
    r"0 < \alpha_i < u_i \Rightarrow b = y_i - \sum_j \alpha_j y_j K_{ij}",
)
def kkt_b(setting: Setting) -> Finding:
    arena = setting.soft
    primal, dual = arena.solve("soft_margin"), arena.solve("dual")
    alpha = dual["alpha"]
    w = (arena.y * alpha) @ arena.X
    # A score from α carries the solver's residual in each coordinate of w, and the sum's rounding.
    noise = dual.residual + np.abs(arena.X) @ (2 * dual.residual + 4 * EPS * np.abs(alpha) @ np.abs(arena.X))
    # The real distance between the two w, but never more than their accuracy allows.
    drift = min(float(np.linalg.norm(w - primal["w"])), primal.distance + dual.distance) * arena.lengths
    # ECOS sees the square as a cone, so its multiplier belongs to a w of its own, not quite w(α).
    own = noise + (dual.distance * arena.lengths if dual.raw.solver == "ecos" else 0)
    multiplier, free = _fits_alpha(
        arena, alpha, dual.multiplier("balance"), dual.error, own, "the multiplier"
    )
    primal_b, _ = _fits_alpha(
        arena, alpha, primal["b"], primal.error + dual.error, noise + drift, "the primal's b"
    )
    recovered = arena.recovered("soft_margin", w=primal["w"])
    interval = _is_optimal_b(arena, primal, [recovered["b"], *recovered["b_interval"]], "b's interval")
    detail = f"{free} free rows" if free else "no free row, so the others bound b from both sides"
    return Finding(detail, [multiplier, primal_b, interval], arena.changes)


def _fits_alpha(
    arena: ScaledData, alpha: Vector, b: float, gap: float, drift: Vector, quantity: str
) -> tuple[Comparison, int]:
    """α_i > 0 forbids room beyond the margin, and α_i < u_i forbids slack, to gap/α_i and gap/(u_i − α_i).

    A free row does both, and so fixes b. Only rows whose tolerance is tight have a say.
    """
    shortfall = _shortfall(arena, (arena.y * alpha) @ arena.X, b)
    breaches = np.maximum([-shortfall, shortfall], 0)
    limits = gap / np.maximum([alpha, arena.price - alpha], 1e-300 * (1 + gap)) + drift
    scale = 1 + abs(b)
    tight = limits < WIDEST_LIMIT / 2 * scale
    from_above = np.array([arena.y > 0, arena.y < 0])
    if not ((tight & from_above).any() and (tight & ~from_above).any()):
        return Comparison(quantity, 0.0, np.inf), 0
    return compare(quantity, breaches[tight], limits[tight], scale), int(tight.all(axis=0).sum())


@claim(
    "kkt-multipliers",
    "the primal's multipliers α and β satisfy Σ y_i α_i = 0 and α + β = u, and α is dual-optimal",
    r"\sum_i y_i \alpha_i = 0,\quad \alpha + \beta = u",
)
def kkt_multipliers(setting: Setting) -> Finding:
    arena = setting.soft
    primal, dual = arena.solve("soft_margin"), arena.solve("dual")
    alpha, beta = primal.multiplier("margin"), primal.multiplier("slack")
    value = alpha.sum() - np.sum(((arena.y * alpha) @ arena.X) ** 2) / 2
    comparisons = [
        compare("Σ y_i α_i", arena.y @ alpha, primal.residual, np.abs(alpha).sum() or 1.0),
        compare("α + β", alpha + beta - arena.price, primal.residual, arena.price.max()),
        compare(
            "α's dual value",
            value - dual.value,
            primal.error + dual.error,
            arena.value_scale(value, dual.value),
        ),
    ]
    return Finding(f"their dual value is {arena.shown(value)}", comparisons, arena.changes)


@claim(
    "complementary-slackness",
    "α_i (y_i f(x_i) − 1 + ξ_i) = 0 and β_i ξ_i = 0",
    r"\alpha_i\,(y_i f(x_i) - 1 + \xi_i) = 0,\quad \beta_i \xi_i = 0",
)
def complementary_slackness(setting: Setting) -> Finding:
    arena = setting.soft
    primal, dual = arena.solve("soft_margin"), arena.solve("dual")
    xi, scale = primal["xi"], arena.value_scale(primal.value)
    room = np.abs(xi - _shortfall(arena, primal["w"], primal["b"]))
    own = np.abs(primal.multiplier("margin")) @ room + np.abs(primal.multiplier("slack")) @ np.abs(xi)
    crossed = np.abs(dual["alpha"]) @ room + np.abs(arena.price - dual["alpha"]) @ np.abs(xi)
    comparisons = [
        compare("the products with the primal's multipliers", own, primal.error, scale),
        compare("the products with the dual's α", crossed, primal.error + dual.error, scale),
    ]
    return Finding(f"summed over {len(xi):,} rows", comparisons, arena.changes)


@claim(
    "support-vectors",
    "dropping the rows with α_i = 0, at unchanged prices, changes neither w nor the value",
    r"w\left(\{i : \alpha_i > 0\}\right) = w",
)
def support_vectors(setting: Setting) -> Finding:
    arena = setting.soft
    primal = arena.solve("soft_margin")
    ends = arena.recovered("soft_margin", w=primal["w"])["b_interval"]
    room = -np.maximum(*(_shortfall(arena, primal["w"], b) for b in ends))
    # A score moves with w, and b with the score of some other row.
    kept = np.flatnonzero(room <= primal.distance * (arena.lengths + arena.lengths.max()) + 1e-12)
    if len(kept) == len(room):
        raise Decided("not applicable", "no row is surely beyond the margin")
    if len(set(arena.y[kept])) < 2:
        raise Decided("refuted", "soft_margin leaves a class with no support vector")
    reduced = arena.on_rows(kept).solve("soft_margin")
    comparisons = [
        arena.same_value(primal, reduced),
        arena.same_vector("w", primal, primal["w"], reduced, reduced["w"]),
    ]
    return Finding(f"{len(room) - len(kept):,} of {len(room):,} rows dropped", comparisons, arena.changes)


@claim(
    "fuzzy-duality",
    "fuzzy = dual with the box α ≤ μu, and with μ = 1 it is soft_margin",
    r"0 \le \alpha_i \le \mu_i u_i",
)
def fuzzy_duality(setting: Setting) -> Finding:
    arena = setting.soft
    membership = setting.memberships()
    weighted = arena.varied(price=membership * arena.price)
    fuzzy, dual = arena.varied(membership=membership).solve("fuzzy"), weighted.solve("dual")
    whole = arena.varied(membership=np.ones(len(membership))).solve("fuzzy")
    comparisons = [
        arena.same_value(fuzzy, dual),
        arena.same_value(whole, arena.solve("soft_margin")),
        _is_optimal_b(weighted, fuzzy, [fuzzy["b"]], "fuzzy's w and b"),
    ]
    return Finding(f"value {arena.shown(fuzzy.value)}", comparisons, arena.changes)
