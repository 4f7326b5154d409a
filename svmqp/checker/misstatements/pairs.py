"""The misstatements that are a wrong problem or recovery rule, written as a user would bring them.

Each function returns keywords of `check_equivalence`: as misstated, or corrected if `right`.
"""

from collections.abc import Callable
from functools import partial
from typing import NotRequired, TypedDict

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Mask, Matrix, Vector
from svmqp.formulations import dual, kernel_dual, one_class, soft_margin, svdd, svdd_dual
from svmqp.formulations.declaration import Declaration
from svmqp.solving.cvxpy_solvers import solve_declaration
from svmqp.solving.solvers import options


class Keywords(TypedDict):
    primal: Callable[..., Declaration]
    dual: Callable[..., Declaration]
    recover: NotRequired[Callable[..., object]]
    task: NotRequired[str]
    params: NotRequired[dict[str, object]]


def _soft_margin(X: Matrix, y: Vector, C: float) -> Declaration:
    return soft_margin.declare(X, y, np.full(len(y), C))


def _kernel_dual(X: Matrix, y: Vector, C: float) -> Declaration:
    return kernel_dual.declare(X @ X.T, y, np.full(len(y), C))


def unsigned_balance(right: bool) -> Keywords:
    def stated(X: Matrix, y: Vector, C: float) -> Declaration:
        declared = _kernel_dual(X, y, C)
        alpha = declared.variables["alpha"]
        return declared.subject_to(balance=(y @ alpha if right else cp.sum(alpha)) == 0)

    return {"primal": _soft_margin, "dual": stated}


def unconstrained_gram(right: bool) -> Keywords:
    def stated(X: Matrix, y: Vector, C: float) -> Declaration:
        declared = _kernel_dual(X, y, C)
        return Declaration(declared.objective, declared.constraints if right else {})

    return {"primal": _soft_margin, "dual": stated}


def missing_slack_cost(right: bool) -> Keywords:
    def stated(X: Matrix, y: Vector, C: float) -> Declaration:
        # The Lagrangian is bounded in ξ only if α + β equals the cost of ξ in it.
        declared = dual.declare(X, y, np.full(len(y), C))
        alpha, beta = declared.variables["alpha"], cp.Variable(len(y), name="beta")
        return declared.subject_to(box=alpha + beta == (C if right else 0), beta=beta >= 0)

    return {"primal": _soft_margin, "dual": stated}


def _bias(X: Matrix, y: Vector, alpha: Vector, rows: Mask) -> float:
    return float(np.sum((y - X @ (X.T @ (alpha * y)))[rows]) / np.sum(rows))


def missing_bias(right: bool) -> Keywords:
    def recover(X: Matrix, y: Vector, alpha: Vector, balance: float) -> dict[str, object]:
        return {"w": X.T @ (alpha * y), "b": balance if right else 0}

    return {"primal": _soft_margin, "dual": _kernel_dual, "recover": recover}


def average_bias(right: bool) -> Keywords:
    def recover(X: Matrix, y: Vector, alpha: Vector, C: float) -> dict[str, object]:
        return {"b": _bias(X, y, alpha, (alpha > 0) & (alpha < C) if right else alpha > 0)}

    return {"primal": _soft_margin, "dual": _kernel_dual, "recover": recover}


def free_radius(right: bool) -> Keywords:
    def stated(X: Matrix, y: None, C: float) -> Declaration:
        declared = svdd.declare(X, np.full(len(X), C / len(X)))
        kept = {name: rule for name, rule in declared.constraints.items() if right or name != "radius"}
        return Declaration(declared.objective, kept)

    def dual_for_any_price(X: Matrix, y: None, C: float) -> Declaration:
        # The multiplier of t ≥ 0 turns Σα = 1 into Σα ≤ 1, and the centre is Σ α_i x_i / Σα.
        alpha = cp.Variable(len(X), name="alpha")
        value = (X**2).sum(axis=1) @ alpha - cp.quad_over_lin(X.T @ alpha, cp.sum(alpha))
        constraints = {"nonnegative": alpha >= 0, "box": alpha <= C / len(X), "total": cp.sum(alpha) <= 1}
        return Declaration(cp.Maximize(value), constraints)

    return {"primal": stated, "dual": dual_for_any_price, "task": "unlabelled", "params": {"C": [0.5, 4]}}


def _on_unit_sphere(X: Matrix) -> Matrix:
    lifted = np.column_stack([X, np.ones(len(X))])
    return lifted / np.linalg.norm(lifted, axis=1, keepdims=True)


def svdd_is_one_class(right: bool) -> Keywords:
    points: Callable[[Matrix], Matrix] = _on_unit_sphere if right else partial(np.asarray, dtype=float)

    def price(X: Matrix, nu: float) -> Vector:
        return np.full(len(X), 1 / (nu * len(X)))

    def recover(X: Matrix, y: None, nu: float) -> dict[str, object]:
        declared = one_class.declare(points(X), price(X, nu))
        return {"c": solve_declaration(declared, "clarabel", options("clarabel", 1e-10)).variables.get("w")}

    return {
        "primal": lambda X, y, nu: svdd.declare(points(X), price(X, nu)),
        "dual": lambda X, y, nu: svdd_dual.declare(points(X) @ points(X).T, price(X, nu)),
        "recover": recover,
        "task": "unlabelled",
        "params": {"nu": 0.5},
    }
