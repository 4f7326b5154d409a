"""Claims about the enclosing sphere and SVDD."""

import math

import numpy as np

from svmqp.checker.claims.answers import Solved
from svmqp.checker.claims.claim import Evidence, claim
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.checker.claims.setting import Setting
from svmqp.checker.comparison import Comparison, compare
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
    price = np.minimum(data.price, 2) if FORMULATIONS[solved.name].has_slack else np.full(len(distances), 2)
    values = squares + np.maximum(distances - squares[:, None], 0) @ price
    outside = distances >= solved.number("t") - solved.infeasibility
    limit = solved.error + (1 + 2 * price[outside].sum()) * solved.infeasibility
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
    if not 0.1 <= data.price.sum() <= 0.9:
        data = data.varied(price=0.6 * data.price / data.price.sum())
    svdd, penalty_sum = data.solve("svdd"), data.price.sum()
    mean = data.price @ data.X / penalty_sum
    value = data.price @ np.sum((data.X - mean) ** 2, axis=1)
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
