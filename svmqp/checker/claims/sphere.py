"""Claims about the enclosing sphere and SVDD."""

import math

import numpy as np

from svmqp.checker.claims.answers import Solved
from svmqp.checker.claims.claim import Comparison, Finding, claim, compare
from svmqp.checker.claims.scaled_data import ScaledData
from svmqp.checker.claims.setting import Setting
from svmqp.optimality.task import Family


def _radius(arena: ScaledData, squared: float) -> str:
    return f"R = {math.sqrt(max(squared, 0)) * arena.givens.unit:.7g}"


def _is_optimal_radius(arena: ScaledData, solved: Solved) -> Comparison:
    """R² need not be unique, so the solver's and the recovered ones are judged by the value they give."""
    distances = np.sum((arena.X - solved["c"]) ** 2, axis=1)
    recovered = arena.recovered(solved.name, w=solved["c"])
    squares = np.array([solved["t"], recovered["radius"] ** 2, *recovered["radius_squared_interval"]])
    # A price above 1 never binds, so 2 stands for a constraint with no slack.
    price = np.minimum(arena.price, 2) if solved.name == "svdd" else np.full(len(distances), 2)
    values = squares + np.maximum(distances - squares[:, None], 0) @ price
    outside = distances >= solved["t"] - solved.infeasibility
    limit = solved.error + (1 + 2 * price[outside].sum()) * solved.infeasibility
    return compare("R²", values - solved.value, limit, arena.value_scale(solved.value))


def _duality(arena: ScaledData, primal_name: str, dual_name: str) -> Finding:
    primal, dual = arena.solve(primal_name), arena.solve(dual_name)
    center = arena.recovered(dual_name, alpha=dual["alpha"])["center"]
    comparisons = [
        arena.same_value(primal, dual),
        arena.same_vector("c", primal, primal["c"], dual, center),
        _is_optimal_radius(arena, primal),
    ]
    return Finding(f"value {arena.shown(primal.value)}", comparisons, arena.changes)


@claim(
    "elzinga-hearn",
    "elzinga_hearn has w = c, ρ = (‖c‖² − R²)/2 and the value R²/2",
    r"w = c,\quad \rho = \tfrac{1}{2}(\|c\|^2 - R^2),\quad \text{value} = \tfrac{1}{2}R^2",
)
def elzinga_hearn(setting: Setting) -> Finding:
    arena = setting.plain(Family.SPHERE)
    sphere, form = arena.solve("enclosing_sphere"), arena.solve("elzinga_hearn")
    w, scale = form["w"], arena.value_scale(sphere.value)
    limit = sphere.error + form.error + form.infeasibility
    rhos = np.array([form["rho"], arena.recovered("elzinga_hearn", w=w)["rho"]])
    comparisons = [
        compare("the value", form.value - sphere.value / 2, limit, scale),
        arena.same_vector("w and c", sphere, sphere["c"], form, w),
        compare("ρ", rhos - (w @ w - sphere["t"]) / 2, limit, scale),
    ]
    return Finding(_radius(arena, sphere.value), comparisons, arena.changes)


@claim(
    "sphere-duality",
    "enclosing_sphere = sphere_dual, and c = Σ α_i x_i",
    r"\min R^2 = \max \sum_i \alpha_i K_{ii} - \alpha^\top K \alpha,\quad c = \sum_i \alpha_i x_i",
)
def sphere_duality(setting: Setting) -> Finding:
    return _duality(setting.plain(Family.SPHERE), "enclosing_sphere", "sphere_dual")


@claim(
    "constant-norm",
    "where every ‖x_i‖² = β, elzinga_hearn and hard_one_class share w, the one-class ρ is "
    "ρ + β/2 = ‖w‖², and R² = β − ‖w‖²",
    r"\rho_{\text{one-class}} = \rho + \tfrac{1}{2}\beta = \|w\|^2,\quad R^2 = \beta - \|w\|^2",
)
def constant_norm(setting: Setting) -> Finding:
    arena = setting.constant_norm
    form, plane = arena.solve("elzinga_hearn"), arena.solve("hard_one_class")
    beta, w, rho = float(np.mean(arena.lengths**2)), plane["w"], plane["rho"]
    errors = form.error + plane.error + plane.infeasibility
    limit = errors + (form.distance + plane.distance) * np.linalg.norm(w)
    comparisons = [
        arena.same_vector("w", form, form["w"], plane, w),
        compare("ρ", [rho - form["rho"] - beta / 2, rho - w @ w], limit, beta),
        compare("R²", 2 * form.value - (beta - w @ w), 2 * limit, beta),
        compare("the value", form.value - plane.value - beta / 2, errors, beta),
        compare("the recovered ρ", arena.recovered("hard_one_class", w=w)["rho"] - rho, errors, beta),
    ]
    changes = tuple(change for change in arena.changes if not change.startswith("prices"))
    return Finding(_radius(arena, 2 * form.value), comparisons, changes)


@claim(
    "svdd-duality",
    "svdd = svdd_dual, and c = Σ α_i x_i",
    r"\min R^2 + \sum_i u_i \xi_i = \max \sum_i \alpha_i K_{ii} - \alpha^\top K \alpha",
)
def svdd_duality(setting: Setting) -> Finding:
    return _duality(setting.svdd, "svdd", "svdd_dual")


@claim(
    "svdd-to-sphere",
    "where every price is at least 1, svdd = enclosing_sphere",
    r"u_i \ge 1 \Rightarrow \text{svdd} = \min R^2",
)
def svdd_to_sphere(setting: Setting) -> Finding:
    arena = setting.plain(Family.SPHERE)
    sphere, svdd = arena.solve("enclosing_sphere"), arena.varied(price=np.ones(len(arena.y))).solve("svdd")
    comparisons = [
        arena.same_value(sphere, svdd),
        arena.same_vector("c", sphere, sphere["c"], svdd, svdd["c"]),
    ]
    return Finding(f"{_radius(arena, svdd.value)} at the price 1", comparisons, arena.changes)


@claim(
    "svdd-collapse",
    "where the prices sum to less than 1, R = 0 and c is the weighted mean",
    r"\sum_i u_i < 1 \Rightarrow R = 0,\quad c = \frac{\sum_i u_i x_i}{\sum_i u_i}",
)
def svdd_collapse(setting: Setting) -> Finding:
    arena = setting.plain(Family.SPHERE)
    if not 0.1 <= arena.price.sum() <= 0.9:
        arena = arena.varied(price=0.6 * arena.price / arena.price.sum())
    svdd, total = arena.solve("svdd"), arena.price.sum()
    mean = arena.price @ arena.X / total
    value = arena.price @ np.sum((arena.X - mean) ** 2, axis=1)
    squares = [svdd["t"], *arena.recovered("svdd", w=svdd["c"])["radius_squared_interval"]]
    scale = arena.value_scale(value / total)
    comparisons = [
        compare("R²", squares, svdd.error / (1 - total) + svdd.infeasibility, scale),
        compare(
            "c", math.dist(svdd["c"], mean), math.sqrt(svdd.error / total), arena.vector_scale(svdd, mean)
        ),
        compare("the value", svdd.value - value, svdd.error, scale),
    ]
    return Finding(f"with prices that sum to {total:.3g}", comparisons, arena.changes)
