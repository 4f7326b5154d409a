"""Claims about the one-class SVM."""

import math
from dataclasses import replace

import numpy as np

from svmqp.checker.claims.claim import Evidence, claim
from svmqp.checker.claims.setting import Setting
from svmqp.checker.comparison import compare
from svmqp.data.arrays import as_positive
from svmqp.formulations.keywords import DEFAULT_NU
from svmqp.optimality.families import Family


@claim(
    "one-class-duality",
    "with the penalties u_i = 1/(νm) on m points, the minimum of ½‖w‖² + Σ u_i ξ_i − ρ equals the maximum"
    " of −½αᵀKα subject to 0 ≤ α_i ≤ u_i and Σα_i = 1; and w = Σ α_i x_i",
    r"\min \tfrac{1}{2}\|w\|^2 + \sum_i u_i \xi_i - \rho = \max -\tfrac{1}{2}\alpha^\top K \alpha",
    uses=("nu",),
)
def one_class_duality(setting: Setting) -> Evidence:
    data = setting.one_class
    primal, dual = data.solve("one_class"), data.solve("one_class_dual")
    w, recovered = primal["w"], data.recovered("one_class", w=primal["w"])
    # ρ need not be unique, so the solver's and the recovered ones are judged by the value they give.
    rhos = np.array(
        [rho for rho in (primal.number("rho"), recovered["rho"], *recovered["rho_interval"]) if rho < np.inf]
    )
    price = np.minimum(data.price, 2)
    values = w @ w / 2 + np.maximum(rhos[:, None] - data.X @ w, 0) @ price - rhos
    limit = primal.error + 2 * price.sum() * primal.infeasibility
    comparisons = [
        data.same_value(primal, dual),
        data.same_vector("w", primal, w, dual, data.recovered("one_class_dual", alpha=dual["alpha"])["w"]),
        compare("ρ", values - primal.value, limit, data.value_scale(primal.value)),
    ]
    return Evidence(f"value {data.shown(primal.value)}", comparisons, data.changes)


@claim(
    "svdd-one-class",
    "if every ‖x_i‖² has the same value κ, SVDD and the one-class SVM with the same penalties agree: c = "
    "w, R² = κ + ‖w‖² − 2ρ, and SVDD's value v is κ + 2 × the one-class value",
    r"c = w,\quad R^2 = \kappa + \|w\|^2 - 2\rho,\quad v_{\text{svdd}} = \kappa + 2 v_{\text{one-class}}",
)
def svdd_one_class(setting: Setting) -> Evidence:
    data = setting.constant_norm
    sphere = replace(data, family=Family.SPHERE)
    svdd, plane = sphere.solve("svdd"), data.solve("one_class")
    kappa, c, w = float(np.mean(data.lengths**2)), svdd["c"], plane["w"]
    rhos = np.array(data.recovered("one_class", w=w)["rho_interval"])
    squares = sphere.recovered("svdd", w=c)["radius_squared_interval"]
    # The real distance between c and w, but never more than their accuracy allows.
    drift = min(math.dist(c, w), svdd.distance + plane.distance)
    comparisons = [
        compare("the value", svdd.value - kappa - 2 * plane.value, svdd.error + 2 * plane.error, kappa),
        data.same_vector("c and w", svdd, c, plane, w),
        compare(
            "R²'s interval", kappa + w @ w - 2 * rhos[::-1] - squares, 5 * math.sqrt(kappa) * drift, kappa
        ),
    ]
    return Evidence(f"ν = {1 / data.price.sum():.4g}", comparisons, data.changes)


@claim(
    "nu-property",
    "if s_i is the weight of a point and S the total weight, the points with slack weigh at most νS, and "
    "the support vectors weigh at least νS",
    r"\sum_{\xi_i > 0} s_i \le \nu S \le \sum_{\alpha_i > 0} s_i",
    uses=("nu",),
)
def nu_property(setting: Setting) -> Evidence:
    data = setting.one_class
    primal, nu = data.solve("one_class"), as_positive(setting.penalties.get("nu", DEFAULT_NU), "nu")
    weights = setting.sample.weights[setting.detector_rows]
    scores = data.X @ primal["w"] - primal.number("rho")
    doubt = 2 * primal.distance * data.lengths.max() + primal.infeasibility + 1e-15
    violating, inactive = scores < -doubt, scores > doubt
    # As multiples of νS. Complementary slackness lets rows that are `doubt` off carry error/doubt of it.
    least, most = (weights[rows].sum() / (nu * weights.sum()) for rows in (violating, ~inactive))
    comparison = compare("the weights", max(least - 1, 1 - most, 0), primal.error / doubt, 1)
    counts = f"{violating.sum():,} surely have slack, {inactive.sum():,} surely have α = 0"
    detail = f"ν = {nu:g}; of {len(scores):,} points, {counts}"
    return Evidence(detail, [comparison], data.changes)
