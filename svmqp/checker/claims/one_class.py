"""Claims about the one-class SVM."""

import math
from dataclasses import replace

import numpy as np

from svmqp.checker.claims.claim import Finding, claim, compare
from svmqp.checker.claims.setting import Setting
from svmqp.formulations.keywords import DEFAULT_NU
from svmqp.optimality.task import Family


@claim(
    "one-class-duality",
    "one_class = one_class_dual, and w = Σ α_i x_i",
    r"\min \tfrac{1}{2}\|w\|^2 + \sum_i u_i \xi_i - \rho = \max -\tfrac{1}{2}\alpha^\top K \alpha",
)
def one_class_duality(setting: Setting) -> Finding:
    arena = setting.one_class
    primal, dual = arena.solve("one_class"), arena.solve("one_class_dual")
    w, recovered = primal["w"], arena.recovered("one_class", w=primal["w"])
    # ρ need not be unique, so the solver's and the recovered ones are judged by the value they give.
    rhos = np.array(
        [rho for rho in (primal["rho"], recovered["rho"], *recovered["rho_interval"]) if rho < np.inf]
    )
    price = np.minimum(arena.price, 2)
    values = w @ w / 2 + np.maximum(rhos[:, None] - arena.X @ w, 0) @ price - rhos
    limit = primal.error + 2 * price.sum() * primal.infeasibility
    comparisons = [
        arena.same_value(primal, dual),
        arena.same_vector("w", primal, w, dual, arena.recovered("one_class_dual", alpha=dual["alpha"])["w"]),
        compare("ρ", values - primal.value, limit, arena.value_scale(primal.value)),
    ]
    return Finding(f"value {arena.shown(primal.value)}", comparisons, arena.changes)


@claim(
    "svdd-one-class",
    "where every K_ii = β and ν = 1/Σu, SVDD is the one-class SVM: c = w, R² = β + ‖w‖² − 2ρ, "
    "and its value is β + 2 × the one-class value",
    r"c = w,\quad R^2 = \beta + \|w\|^2 - 2\rho,\quad v_{\text{svdd}} = \beta + 2 v_{\text{one-class}}",
)
def svdd_one_class(setting: Setting) -> Finding:
    arena = setting.constant_norm
    sphere = replace(arena, family=Family.SPHERE)
    svdd, plane = sphere.solve("svdd"), arena.solve("one_class")
    beta, c, w = float(np.mean(arena.lengths**2)), svdd["c"], plane["w"]
    rhos = np.array(arena.recovered("one_class", w=w)["rho_interval"])
    squares = sphere.recovered("svdd", w=c)["radius_squared_interval"]
    # The real distance between c and w, but never more than their accuracy allows.
    drift = min(math.dist(c, w), svdd.distance + plane.distance)
    comparisons = [
        compare("the value", svdd.value - beta - 2 * plane.value, svdd.error + 2 * plane.error, beta),
        arena.same_vector("c and w", svdd, c, plane, w),
        compare("R²'s interval", beta + w @ w - 2 * rhos[::-1] - squares, 5 * math.sqrt(beta) * drift, beta),
    ]
    return Finding(f"ν = {1 / arena.price.sum():.4g}", comparisons, arena.changes)


@claim(
    "nu-property",
    "the weight of the rows with slack ≤ ν × the total weight ≤ the weight of the support vectors",
    r"\sum_{\xi_i > 0} s_i \le \nu S \le \sum_{\alpha_i > 0} s_i",
)
def nu_property(setting: Setting) -> Finding:
    arena = setting.one_class
    primal, nu = arena.solve("one_class"), setting.keywords.get("nu", DEFAULT_NU)
    weights = setting.sample.weights[setting.detector_rows]
    scores = arena.X @ primal["w"] - primal["rho"]
    doubt = 2 * primal.distance * arena.lengths.max() + primal.infeasibility + 1e-15
    violating, inactive = scores < -doubt, scores > doubt
    # As multiples of νS. Complementary slackness lets rows that are `doubt` off carry error/doubt of it.
    least, most = (weights[rows].sum() / (nu * weights.sum()) for rows in (violating, ~inactive))
    comparison = compare("the weights", max(least - 1, 1 - most, 0), primal.error / doubt, 1)
    counts = f"{violating.sum():,} surely have slack, {inactive.sum():,} surely α = 0"
    detail = f"ν = {nu:g}; of {len(scores):,} rows, {counts}"
    return Finding(detail, [comparison], arena.changes)
