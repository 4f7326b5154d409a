"""Bounds for a problem outside the common shape, from a solver's answer to its standard form.

A solver's x and z miss their constraints by a little. Each is corrected until what is left is rounding
error, judged against the terms of its own equation, so that no choice of units can hide a violation.
A point that cannot be corrected gives no bound: a residual that looks small may be worth any amount.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from svmqp.data.arrays import EPS, Sparse, Vector
from svmqp.optimality.certificate import Certificate, enclose
from svmqp.optimality.standard_form import ConicAnswer, factorised

_ROUNDING = 256 * EPS
_CORRECTIONS = 8
_UNMET = 1e-3  # after a correction, only an equation whose terms should all be 0 is so far from holding


def certify_conic(answer: ConicAnswer, value: float) -> Certificate:
    """Bounds on the minimum. The gap also covers `value`, the objective at the point that is reported."""
    form = answer.form
    with np.errstate(all="ignore"):
        (x, violation), (centre, z, gradient) = _feasible_primal(answer), _feasible_dual(answer)
        if max(violation.max(initial=0), gradient.max()) > _ROUNDING:
            return enclose(-math.inf, math.inf)
        # What is left of a violation costs its multiplier, and what is left of a gradient its variable.
        size, rows = np.maximum(np.abs(x), np.abs(centre)), np.abs(z) * form.constraint_terms(x)
        own = size @ (abs(form.P) @ size + np.abs(form.c)) + np.abs(form.b) @ np.abs(z) + abs(form.constant)
        rounding = float(EPS * (8 * own + rows.sum()))
        above = rounding + float(2 * rows @ violation)
        below = rounding + float(2 * (size * form.stationarity_terms(centre, z)) @ gradient)
        upper = form.objective(x) + above
        lower = float(-centre @ (form.P @ centre) / 2 - form.b @ z) + form.constant - below
        floor = form.least_cost() if lower <= 0 <= upper else 0.0
    certificate = enclose(lower, upper, above + below, floor)
    gap = enclose(min(lower, upper, value), max(lower, upper, value), floor=floor).gap
    assumption = f"the optimum may be 0, so the gap is relative to {floor:.3g}" if floor else None
    return replace(certificate, gap=max(gap, certificate.gap), assumption=assumption)


def _feasible_primal(answer: ConicAnswer) -> tuple[Vector, Vector]:
    """x, corrected, and each constraint's violation relative to its terms."""
    form, x = answer.form, answer.x
    A, b, cones = form.A, form.b, form.cones
    normals = cones.normals(answer.z)
    tried: list[tuple[Vector, Vector]] = []

    def violations(x: Vector) -> Vector:
        return cones.distances(b - A @ x, form.constraint_terms(x), dual=False)

    for step in range(_CORRECTIONS):
        tried.append((x, violation := violations(x)))
        if step and (unmet := (violation > _UNMET) & (cones.sizes(b) == 0)).any():
            zeroed = x * (abs(A).T @ unmet == 0)
            tried.append((zeroed, violations(zeroed)))
        if tried[-1][1].max(initial=0) <= _ROUNDING:
            break
        # Aim as far inside as a constraint was outside, and farther each time.
        room = b - A @ x
        sizes = cones.sizes(room)
        steps = (2 + step**2) * sizes * cones.distances(room, sizes, dual=False)
        wanted = cones.moved_in(room, steps, dual=False)
        # The less room a constraint has, the more it counts. A curved cone has little along its normal.
        spare = np.concatenate([cones.sizes(wanted), np.abs(normals.T @ wanted)])
        spare += 1e-14 * (form.constraint_terms(x).max(initial=0) or 1)
        change = np.concatenate([room - wanted, normals.T @ (room - wanted)])
        x = x + _solved(0 * form.P, sparse.vstack([A, normals.T @ A]), spare, np.zeros(len(x)), change)[0]
    return min(tried, key=lambda found: found[1].max(initial=0))


def _feasible_dual(answer: ConicAnswer) -> tuple[Vector, Vector, Vector]:
    """The dual's own x; z, corrected; and each error in stationarity relative to its terms."""
    form, x, z = answer.form, answer.x, answer.z
    P, c, A, cones = form.P, form.c, form.A, form.cones
    normals, is_flat = cones.normals(answer.s), cones.lengths[cones.owner] == 1
    tried: list[tuple[Vector, Vector, Vector]] = []

    def errors(x: Vector, z: Vector) -> Vector:
        relative = np.abs(P @ x + c + A.T @ z) / (form.stationarity_terms(x, z) + 1e-300)
        return np.where(cones.contain(z, dual=True).all() & np.isfinite(relative), relative, np.inf)

    for step in range(_CORRECTIONS):
        sizes = cones.sizes(z)
        steps = np.where(is_flat, 1, 2 + step**2) * sizes * cones.distances(z, sizes, dual=True)
        z = cones.moved_in(z, steps, dual=True)
        tried.append((x, z, error := errors(x, z)))
        if step and (unmet := (error > _UNMET) & (c == 0)).any():
            touched = abs(A) @ unmet
            for rows in (touched, cones.sizes(touched)):
                zeroed = x * (abs(P) @ unmet == 0), z * (rows == 0)
                tried.append((*zeroed, errors(*zeroed)))
        if min(found[2].max() for found in tried) <= _ROUNDING:
            break
        # A multiplier moves in proportion to its size, which keeps its sign, and little along a normal.
        least = EPS * np.abs(z).max(initial=1e-100)
        freedom = cones.sizes(z) + least
        freedom[: cones.equalities] = freedom.max(initial=0)
        stiffness = sparse.block_diag([P, sparse.diags_array(np.abs(normals.T @ z) + least)])
        top = np.concatenate([-(P @ x + c + A.T @ z), np.zeros(normals.shape[1])])
        move, change = _solved(stiffness, sparse.hstack([A, normals]), 1 / freedom, top, np.zeros(len(z)))
        x, z = x + move[: len(x)], z + change
    return min(tried, key=lambda found: found[2].max())


def _solved(P: Sparse, A: Sparse, diagonal: Vector, top: Vector, bottom: Vector) -> tuple[Vector, Vector]:
    """u and v with Pu + Aᵀv = top and Au − diagonal · v = bottom, or zeros if that cannot be solved."""
    n, weights = len(top), abs(A).power(2).T @ (1 / diagonal) + P.diagonal()
    ridge = sparse.diags_array(1e-15 * weights + 1.0 * (weights == 0))
    try:
        factors = factorised(sparse.block_array([[P + ridge, A.T], [A, -sparse.diags_array(diagonal)]]))
    except RuntimeError:
        return 0 * top, 0 * bottom
    step = np.nan_to_num(factors.solve(np.concatenate([top, bottom])), posinf=0, neginf=0)
    return step[:n], step[n:]


def made_feasible(answer: ConicAnswer) -> ConicAnswer | None:
    """The answer with an x that meets every constraint, if one is found nearby."""
    with np.errstate(all="ignore"):
        x, violation = _feasible_primal(answer)
    return replace(answer, x=x) if violation.max(initial=0) <= _ROUNDING else None


def shows_infeasible(answer: ConicAnswer) -> bool:
    """Whether z, once corrected, combines the constraints into 0 ≤ a negative number."""
    form, zeros = answer.form, np.zeros(len(answer.x))
    for rows in _supports(form.cones.sizes(answer.z)):
        homogeneous = replace(form, P=0 * form.P, c=zeros, A=sparse.diags_array(rows) @ form.A)
        with np.errstate(all="ignore"):
            _, z, errors = _feasible_dual(replace(answer, form=homogeneous, x=zeros))
        if _is_ray(z * rows, errors, form.b):
            return True
    return False


def shows_unbounded(answer: ConicAnswer) -> bool:
    """Whether the objective falls without limit along x, once corrected, and no constraint gets tighter."""
    form, zeros = answer.form, np.zeros(len(answer.x))
    z, cones = np.concatenate([zeros, answer.z]), form.cones.after_equalities(len(zeros))
    for moving in _supports(np.abs(answer.x)):
        A = sparse.vstack([form.P, form.A]) @ sparse.diags_array(moving)  # Px = 0 is an equality too
        homogeneous = replace(form, A=A, b=np.zeros(len(z)), cones=cones)
        with np.errstate(all="ignore"):
            x, errors = _feasible_primal(replace(answer, form=homogeneous, z=z))
        if _is_ray(x * moving, errors, form.c):
            return True
    return False


def _supports(sizes: Vector) -> Iterator[Vector]:
    """Guesses of the entries of a ray that are not 0, as a solver leaves none at exactly 0."""
    return (1.0 * (sizes > share * sizes.max(initial=0)) for share in (1e-7, 1e-4, 1e-12))


def _is_ray(ray: Vector, errors: Vector, cost: Vector) -> bool:
    return bool(errors.max(initial=0) <= _ROUNDING and cost @ ray < -1e-9 * (np.abs(cost) @ np.abs(ray)))
