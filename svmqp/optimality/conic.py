"""Bounds for a problem outside the common shape, in the standard form to which CVXPY reduces it.

    primal  min  ½xᵀPx + cᵀx + constant    with  b − Ax in the cone K
    dual    max −½xᵀPx − bᵀz + constant    with  Px + c + Aᵀz = 0 and z in the dual cone

A solver's x and z miss their constraints by a little. Each is corrected until what is left is rounding
error, judged against the terms of its own equation, so that no choice of units can hide a violation.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from svmqp.data.arrays import EPS, Matrix, Sparse, Vector
from svmqp.optimality.certificate import Certificate, enclose

_ROUNDING = 256 * EPS
_CORRECTIONS = 6


@dataclass(frozen=True, eq=False)
class ConicAnswer:
    """The rows of A are `equalities`, `inequalities`, second-order `cones`, and then any other cones."""

    P: Matrix
    c: Vector
    A: Matrix
    b: Vector
    x: Vector
    z: Vector
    s: Vector
    equalities: int
    inequalities: int
    cones: tuple[int, ...] = ()
    constant: float = 0.0

    @property
    def has_other_cones(self) -> bool:
        return self.equalities + self.inequalities + sum(self.cones) < len(self.b)

    def cone_rows(self) -> Iterator[slice]:
        start = self.equalities + self.inequalities
        for size in self.cones:
            yield slice(start, start + size)
            start += size

    def inside(self, values: Vector, *, dual: bool) -> Vector:
        """A nearby point of K, or of its dual cone. Other cones are left as they are."""
        values = values.copy()
        if not dual:
            values[: self.equalities] = 0
        signed = slice(self.equalities, self.equalities + self.inequalities)
        values[signed] = np.maximum(values[signed], 0)
        for rows in self.cone_rows():
            values[rows.start] = max(values[rows.start], np.linalg.norm(values[rows][1:]))
        return values

    def sizes(self, values: Vector) -> Vector:
        """Absolute values, in which all the rows of a cone count as much as its largest."""
        sizes = np.abs(values)
        for rows in self.cone_rows():
            sizes[rows] = sizes[rows].max()
        return sizes


def certify_conic(answer: ConicAnswer, value: float) -> Certificate:
    """Bounds on the minimum. The gap also covers `value`, the objective at the point that is reported."""
    P, c, b = answer.P, answer.c, answer.b
    with np.errstate(all="ignore"):
        x, violation, primal_error = _feasible_primal(answer)
        centre, z, gradient, dual_error = _feasible_dual(answer)
        size = float(np.abs(x) @ (abs(P) @ np.abs(x) + np.abs(c)) + np.abs(b) @ np.abs(z))
        rounding = 8 * EPS * (size + abs(answer.constant))
        # What is left of a violation costs its multiplier.
        upper = float(x @ (P @ x) / 2 + c @ x + 4 * answer.sizes(z) @ violation) + answer.constant + rounding
        lower = float(-centre @ (P @ centre) / 2 - b @ z - 4 * np.abs(x) @ gradient) + answer.constant
        lower -= rounding
    assumptions = []
    if answer.has_other_cones or max(primal_error, dual_error) > _ROUNDING:
        assumptions.append(
            "no exactly feasible pair of points was built, so the bounds rest on residuals: "
            f"{violation.max(initial=0):.1e} in the constraints, and {gradient.max():.1e} in stationarity"
        )
    floor = 0.0
    if lower <= 0 <= upper and np.any(c):
        floor = float(np.abs(c).max())
        assumptions.append(f"the optimum may be 0, so the gap is relative to {floor:.3g}")
    gap = enclose(min(lower, upper, value), max(lower, upper, value), floor=floor).gap
    # The reported variables are the solver's, so they must be near the feasible point.
    moved = float(np.abs(x - answer.x).max()) / max(float(np.abs(x).max()), floor, 1e-300)
    gap = max(gap, moved / 100) if math.isfinite(moved) else math.inf
    certificate = enclose(lower, upper, 2 * rounding, floor)
    return replace(certificate, gap=max(gap, certificate.gap), assumption="; ".join(assumptions) or None)


def _feasible_primal(answer: ConicAnswer) -> tuple[Vector, Vector, float]:
    """x, each constraint's violation, and the largest violation relative to its constraint's terms."""
    A, b, x = answer.A, answer.b, answer.x
    tried = []
    for _ in range(1 if answer.has_other_cones else _CORRECTIONS):
        room = b - A @ x
        wanted = answer.inside(answer.s if answer.has_other_cones else room, dual=False)
        terms = answer.sizes(abs(A) @ np.abs(x) + np.abs(b))
        tried.append((x, np.abs(wanted - room), _relative(wanted - room, terms)))
        if tried[-1][2] <= _ROUNDING:
            break
        # The less room a constraint has, the more it counts. Aim as far inside as it was outside.
        wanted = answer.inside(2 * wanted - room, dual=False)
        spare = np.abs(wanted)
        for rows in answer.cone_rows():
            spare[rows] = wanted[rows.start] - np.linalg.norm(wanted[rows][1:])
        x = x + _solved(0 * answer.P, A, spare + 1e-14 * terms.max(), np.zeros(len(x)), room - wanted)[0]
    return min(tried, key=lambda found: found[2])


def _feasible_dual(answer: ConicAnswer) -> tuple[Vector, Vector, Vector, float]:
    """The dual's own x, z, the error in stationarity, and the largest such error relative to its terms."""
    P, c, A, x, z = answer.P, answer.c, answer.A, answer.x, answer.z
    tried = []
    for _ in range(1 if answer.has_other_cones else _CORRECTIONS):
        z = answer.inside(z, dual=True)
        gradient = P @ x + c + A.T @ z
        terms = abs(P) @ np.abs(x) + np.abs(c) + abs(A).T @ np.abs(z)
        tried.append((x, z, np.abs(gradient), _relative(gradient, terms)))
        if tried[-1][3] <= _ROUNDING:
            break
        # A multiplier moves in proportion to its size, which keeps its sign.
        freedom = answer.sizes(z) + EPS * np.abs(z).max(initial=1e-100)
        freedom[: answer.equalities] = freedom.max(initial=0)
        step, change = _solved(P, A, 1 / freedom, -gradient, np.zeros(len(z)))
        x, z = x + step, z + change
    return min(tried, key=lambda found: found[3])


def _solved(P: Sparse, A: Sparse, diagonal: Vector, top: Vector, bottom: Vector) -> tuple[Vector, Vector]:
    """u and v with Pu + Aᵀv = top and Au − diagonal · v = bottom, or zeros if that cannot be solved."""
    n, weights = len(top), abs(A).power(2).T @ (1 / diagonal) + P.diagonal()
    ridge = sparse.diags_array(1e-14 * weights[weights > 0].min(initial=1) + 1.0 * (weights == 0))
    system = sparse.block_array([[P + ridge, A.T], [A, -sparse.diags_array(diagonal)]], format="csc")
    try:
        # The matrix is quasi-definite, so it needs no pivoting, which would fill it in.
        factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return 0 * top, 0 * bottom
    step = np.nan_to_num(factors.solve(np.concatenate([top, bottom])), posinf=0, neginf=0)
    return step[:n], step[n:]


def _relative(errors: Vector, terms: Vector) -> float:
    return float(np.nan_to_num(np.abs(errors) / (terms + 1e-300), nan=np.inf).max(initial=0))


def shows_infeasible(answer: ConicAnswer) -> bool:
    """Whether z, once corrected, combines the constraints into 0 ≤ a negative number."""
    zeros = np.zeros(len(answer.c))
    for rows in _supports(answer.sizes(answer.z)):
        homogeneous = replace(answer, P=0 * answer.P, c=zeros, A=sparse.diags_array(rows) @ answer.A, x=zeros)
        with np.errstate(all="ignore"):
            _, z, _, error = _feasible_dual(homogeneous)
        if _is_ray(z * rows, error, answer.b):
            return True
    return False


def shows_unbounded(answer: ConicAnswer) -> bool:
    """Whether the objective falls without limit along x, once corrected, and no constraint gets tighter."""
    s, equalities = np.concatenate([0 * answer.c, answer.s]), len(answer.c) + answer.equalities
    for moving in _supports(np.abs(answer.x)):
        A = sparse.vstack([answer.P, answer.A]) @ sparse.diags_array(moving)  # Px = 0 is an equality too
        with np.errstate(all="ignore"):
            x, _, error = _feasible_primal(replace(answer, A=A, b=0 * s, s=s, equalities=equalities))
        if _is_ray(x * moving, error, answer.c):
            return True
    return False


def _supports(sizes: Vector) -> Iterator[Vector]:
    """Guesses of the entries of a ray that are not 0, as a solver leaves none at exactly 0."""
    return (1.0 * (sizes > share * sizes.max(initial=0)) for share in (1e-7, 1e-4, 1e-12))


def _is_ray(ray: Vector, error: float, cost: Vector) -> bool:
    return bool(error <= 1e-12 and cost @ ray < -1e-9 * (np.abs(cost) @ np.abs(ray)))
