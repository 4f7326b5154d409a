"""Claims about the enclosing sphere, SVDD and the one-class SVM."""

import math
from dataclasses import replace

import numpy as np

from svmqp.checker.claims.claim import Evidence, claim
from svmqp.checker.claims.setting import ScaledData, Setting, Solved
from svmqp.checker.report import Comparison, compare
from svmqp.data.arrays import as_positive
from svmqp.formulations.keywords import DEFAULT_NU
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality.families import Family


def _radius(data: ScaledData, squared: float) -> str:
    return f"R = {math.sqrt(max(squared, 0)) * data.unit:.7g}"


def _is_optimal_radius(data: ScaledData, solved: Solved) -> Comparison:
    """R² need not be unique, so the solver's and the recovered ones are judged by the value they give."""
    distances = np.sum((data.X - solved["c"]) ** 2, axis=1)
    recovered = data.recovered(solved.name, w=solved["c"])
    squares = np.array([solved.number("t"), recovered["radius"] ** 2, *recovered["radius_squared_interval"]])
    # A penalty above 1 never binds, so 2 stands for a constraint with no slack.
    penalty = (
        np.minimum(data.penalty, 2) if FORMULATIONS[solved.name].has_slack else np.full(len(distances), 2)
    )
    values = squares + np.maximum(distances - squares[:, None], 0) @ penalty
    outside = distances >= solved.number("t") - solved.infeasibility
    limit = solved.error + (1 + 2 * penalty[outside].sum()) * solved.infeasibility
    return compare("R²", values - solved.value, limit, data.value_scale(solved.value))


def _duality(data: ScaledData, primal_name: str, dual_name: str) -> Evidence:
    primal, dual = data.solve(primal_name), data.solve(dual_name)
    center = data.recovered(dual_name, alpha=dual["alpha"])["center"]
    comparisons = [
        data.same_value(primal, dual),
        data.same_vector("c", primal, primal["c"], dual, center),
        _is_optimal_radius(data, primal),
    ]
    return Evidence(f"value {data.shown(primal.value)}", comparisons, data.changes)


@claim(
    "elzinga-hearn",
    "if the smallest enclosing sphere has the centre c and the radius R, Elzinga and Hearn's program has "
    "the solution w = c, ρ = (‖c‖² − R²)/2 and the value R²/2",
    r"w = c,\quad \rho = \tfrac{1}{2}(\|c\|^2 - R^2),\quad \text{value} = \tfrac{1}{2}R^2",
    uses=(),
)
def elzinga_hearn(setting: Setting) -> Evidence:
    data = setting.as_given(Family.SPHERE)
    sphere, form = data.solve("enclosing_sphere"), data.solve("elzinga_hearn")
    w, scale = form["w"], data.value_scale(sphere.value)
    limit = sphere.error + form.error + form.infeasibility
    rhos = np.array([form.number("rho"), data.recovered("elzinga_hearn", w=w)["rho"]])
    comparisons = [
        compare("the value", form.value - sphere.value / 2, limit, scale),
        data.same_vector("w and c", sphere, sphere["c"], form, w),
        compare("ρ", rhos - (w @ w - sphere.number("t")) / 2, limit, scale),
    ]
    return Evidence(_radius(data, sphere.value), comparisons, data.changes)


@claim(
    "sphere-duality",
    "the least R² of an enclosing sphere equals the maximum of Σ α_i K_ii − αᵀKα, where K_ij = k(x_i, "
    "x_j), α_i ≥ 0 and Σα_i = 1; and the centre is c = Σ α_i x_i",
    r"\min R^2 = \max \sum_i \alpha_i K_{ii} - \alpha^\top K \alpha,\quad c = \sum_i \alpha_i x_i",
    uses=(),
)
def sphere_duality(setting: Setting) -> Evidence:
    return _duality(setting.as_given(Family.SPHERE), "enclosing_sphere", "sphere_dual")


@claim(
    "constant-norm",
    "if every ‖x_i‖² has the same value κ, Elzinga and Hearn's program, with the offset ρ, and the hard "
    "one-class SVM have the same w; the one-class offset is ρ + κ/2 = ‖w‖², and R² = κ − ‖w‖²",
    r"\rho_{\text{one-class}} = \rho + \tfrac{1}{2}\kappa = \|w\|^2,\quad R^2 = \kappa - \|w\|^2",
    uses=(),
)
def constant_norm(setting: Setting) -> Evidence:
    data = setting.constant_norm
    form, plane = data.solve("elzinga_hearn"), data.solve("hard_one_class")
    kappa, w, rho = float(np.mean(data.lengths**2)), plane["w"], plane.number("rho")
    errors = form.error + plane.error + plane.infeasibility
    limit = errors + (form.distance + plane.distance) * np.linalg.norm(w)
    comparisons = [
        data.same_vector("w", form, form["w"], plane, w),
        compare("ρ", [rho - form.number("rho") - kappa / 2, rho - float(w @ w)], limit, kappa),
        compare("R²", 2 * form.value - (kappa - w @ w), 2 * limit, kappa),
        compare("the value", form.value - plane.value - kappa / 2, errors, kappa),
        compare("the recovered ρ", data.recovered("hard_one_class", w=w)["rho"] - rho, errors, kappa),
    ]
    changes = tuple(change for change in data.changes if not change.startswith("penalties"))
    return Evidence(_radius(data, 2 * form.value), comparisons, changes)


@claim(
    "svdd-duality",
    "with the penalties u_i and the slacks ξ_i, the minimum of R² + Σ u_i ξ_i equals the maximum of Σ α_i"
    " K_ii − αᵀKα subject to 0 ≤ α_i ≤ u_i and Σα_i = 1; and the centre is c = Σ α_i x_i",
    r"\min R^2 + \sum_i u_i \xi_i = \max \sum_i \alpha_i K_{ii} - \alpha^\top K \alpha",
)
def svdd_duality(setting: Setting) -> Evidence:
    return _duality(setting.svdd, "svdd", "svdd_dual")


@claim(
    "svdd-to-sphere",
    "if every penalty u_i is at least 1, SVDD gives the smallest enclosing sphere",
    r"u_i \ge 1 \Rightarrow \min\, (R^2 + \sum_i u_i \xi_i) = \min_c \max_i \|x_i - c\|^2",
    uses=(),
)
def svdd_to_sphere(setting: Setting) -> Evidence:
    data = setting.as_given(Family.SPHERE)
    sphere, svdd = data.solve("enclosing_sphere"), data.varied(price=np.ones(len(data.y))).solve("svdd")
    comparisons = [
        data.same_value(sphere, svdd),
        data.same_vector("c", sphere, sphere["c"], svdd, svdd["c"]),
    ]
    return Evidence(f"{_radius(data, svdd.value)} with every u_i = 1", comparisons, data.changes)


@claim(
    "svdd-collapse",
    "if the penalties u_i sum to less than 1, SVDD has the radius R = 0, and its centre c is the mean of "
    "the points, weighted by u_i",
    r"\sum_i u_i < 1 \Rightarrow R = 0,\quad c = \frac{\sum_i u_i x_i}{\sum_i u_i}",
)
def svdd_collapse(setting: Setting) -> Evidence:
    data = setting.as_given(Family.SPHERE)
    if not 0.1 <= data.penalty.sum() <= 0.9:
        data = data.varied(price=0.6 * data.penalty / data.penalty.sum())
    svdd, penalty_sum = data.solve("svdd"), data.penalty.sum()
    mean = data.penalty @ data.X / penalty_sum
    value = data.penalty @ np.sum((data.X - mean) ** 2, axis=1)
    squares = [svdd.number("t"), *data.recovered("svdd", w=svdd["c"])["radius_squared_interval"]]
    scale = data.value_scale(value / penalty_sum)
    comparisons = [
        compare("R²", squares, svdd.error / (1 - penalty_sum) + svdd.infeasibility, scale),
        compare(
            "c",
            math.dist(svdd["c"], mean),
            math.sqrt(svdd.error / penalty_sum),
            data.vector_scale(svdd, mean),
        ),
        compare("the value", svdd.value - value, svdd.error, scale),
    ]
    return Evidence(f"with penalties that sum to {penalty_sum:.3g}", comparisons, data.changes)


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
    penalty = np.minimum(data.penalty, 2)
    values = w @ w / 2 + np.maximum(rhos[:, None] - data.X @ w, 0) @ penalty - rhos
    limit = primal.error + 2 * penalty.sum() * primal.infeasibility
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
    return Evidence(f"ν = {1 / data.penalty.sum():.4g}", comparisons, data.changes)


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
    # As multiples of νS. Complementary slackness lets points `doubt` off carry error/doubt of it.
    least, most = (weights[rows].sum() / (nu * weights.sum()) for rows in (violating, ~inactive))
    comparison = compare("the weights", max(least - 1, 1 - most, 0), primal.error / doubt, 1)
    counts = f"{violating.sum():,} surely have slack, {inactive.sum():,} surely have α = 0"
    detail = f"ν = {nu:g}; of {len(scores):,} points, {counts}"
    return Evidence(detail, [comparison], data.changes)
