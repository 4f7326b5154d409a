"""Whether a user's function means by w, b, ρ, c and t what `predict` takes them to mean.

The function is called on points that all have ⟨u, x⟩ = 1. Adding u to w then adds 1 to every score, and
subtracting 1 from b takes it away again. In `X @ w - b`, or `(X - mean) @ w + b`, the two do not cancel.
"""

from collections.abc import Mapping
from dataclasses import replace

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import Vector, dense
from svmqp.duality.reading.function import sample
from svmqp.errors import InputError
from svmqp.formulations.user import Trial, UserFunction, call
from svmqp.optimality.task import Parameters

Point = Mapping[str, Vector | float]
_ONE_EXPRESSION = cp.constraints.Inequality | cp.constraints.Equality
NOT_A_BIAS = ("rho", "epsilon", "delta", "t")
# By vector and offset: the score, what the function must hold, and the offset's change as u is added.
_RULES = {
    ("w", "b"): ("⟨w, x⟩ + b", "X @ w + b", -1),
    ("w", "rho"): ("⟨w, x⟩ − rho", "X @ w - rho", 1),
    ("c", "t"): ("t − ‖x − c‖²", "t for the square of the radius", -2),
    ("c", "rho"): ("rho + ‖c‖² − ‖x − c‖²", "rho for R² − ‖c‖²", -2),
}


def misnaming(user: UserFunction, task: str, params: Parameters, own: Trial | None = None) -> str | None:
    """Why its scores would be wrong, if they would. `own` is for a function that takes no other size."""
    rng = np.random.default_rng(0)
    trial = own or sample(task, params, (4, 5, 4), rng)
    m, d = trial.X.shape
    u, unseen = np.linalg.qr(rng.normal(size=(d, 2)))[0].T if d > 2 else (np.ones(d) / d**0.5, np.zeros(d))
    X = rng.normal(size=(m, d))
    X += np.outer(1 - X @ u, u) - np.outer(X @ unseen, unseen)
    with np.errstate(all="ignore"):
        try:
            both = (X, rng.normal(size=(m, d)))
            problem, other = (call(user, replace(trial, X=points)).problem for points in both)
        except InputError:
            return None  # it needs more of its points than these have, such as an invertible covariance
        found = _misnaming(problem, _from_points(problem, other), trial, u, unseen)
    return found and (
        f"by the names of its variables, a new point would get the score {found[0]}, but the function "
        f"scores its points in another way. Write it with {found[1]}, and transform X before you pass it."
    )


def _misnaming(
    problem: cp.Problem, data: set[int], trial: Trial, u: Vector, unseen: Vector
) -> tuple[str, str] | None:
    sizes = {variable.name(): variable.size for variable in problem.variables()}
    vector = "w" if "w" in sizes else "c"
    if sizes.get(vector) != len(u):
        return None
    offsets = ("t", "rho") if vector == "c" else ("rho",) if trial.task == "unlabelled" else ("b",)
    offset = next((name for name in offsets if sizes.get(name) == 1), None)
    if offset is None and offsets != ("b",):
        return None
    score, spelling, change = _RULES[vector, offset or "b"]
    start: Point
    same: Point
    other: Point
    if offset is None:
        # u and −u have the same norms, so only a term with the points can tell them apart.
        start, same, other = {"w": u + unseen}, {"w": u - unseen}, {"w": 2 * u + unseen}
        score = "⟨w, x⟩"
    else:
        start, same = {vector: -u, offset: 5 - change}, {vector: u, offset: 5 + change}
        other = {vector: -u, offset: 5 + change}
    terms = _terms_with(problem, data, {*start})
    before, unmoved, moved = (_values(terms, point) for point in (start, same, other))
    if terms and not np.any(np.isclose(before, unmoved) & ~np.isclose(before, moved)):
        return score, spelling
    far = 100 * np.random.default_rng(1).normal(size=len(u))  # some scores are above any kink, and some below
    for name in {*NOT_A_BIAS, "b"} - {offset} if vector == "w" else ():
        terms = _terms_with(problem, data, {"w", name}) if sizes.get(name) == 1 else []
        points: tuple[Point, ...] = ({"w": far}, {"w": far + u}, {"w": far, name: 2})
        before, by_score, by_name = (_values(terms, point) for point in points)
        ratios = (by_score - before) / (by_name - before)
        if (
            len(ratios) >= len(trial.X)
            and ratios[0]
            and np.isfinite(ratios[0])
            and np.allclose(ratios, ratios[0])
        ):
            return score, spelling  # it acts as a bias, and the score would leave it out
    return None


def _from_points(problem: cp.Problem, other: cp.Problem) -> set[int]:
    """The ids of the constants that are different in `other`, which was built on other points."""
    ours, theirs = ([*each.constants(), *each.parameters()] for each in (problem, other))
    if len(ours) != len(theirs):
        return set(map(id, ours))
    pairs = zip(ours, theirs, strict=True)
    return {id(a) for a, b in pairs if not np.array_equal(dense(a.value), dense(b.value))}


def _terms_with(problem: cp.Problem, data: set[int], names: set[str]) -> list[cp.Expression]:
    """The smallest expressions that hold the points and these variables. For w alone, the affine ones."""

    def within(node: cp.Expression) -> list[cp.Expression]:
        leaves = map(id, (*node.constants(), *node.parameters()))
        if not names <= {variable.name() for variable in node.variables()} or data.isdisjoint(leaves):
            return []
        if len(names) == 1 and node.is_affine():
            return [node]
        return [found for part in node.args for found in within(part)] or [node]

    sides = ([item.expr] if isinstance(item, _ONE_EXPRESSION) else item.args for item in problem.constraints)
    roots = [problem.objective.expr, *(side for some in sides for side in some)]
    return [found for root in roots for found in within(root)]


def _values(terms: list[cp.Expression], point: Point) -> Vector:
    """Every entry of the terms, with 1 for the variables that `point` leaves out."""
    for variable in {variable.id: variable for term in terms for variable in term.variables()}.values():
        variable.save_value(np.resize(point.get(variable.name(), 1.0), variable.shape).astype(float))
    return np.concatenate([[], *(np.ravel(dense(term.value)) for term in terms)])
