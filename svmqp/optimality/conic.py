"""Bounds for a problem outside the common shape, from a solver's answer to CVXPY's standard form.

    primal  min  ½xᵀPx + cᵀx + constant    with  s = b − Ax in the cone K
    dual    max −½xᵀPx − bᵀz + constant    with  Px + c + Aᵀz = 0 and z in the dual cone

A solver's x and z miss their constraints by a little. Each is corrected until what is left is rounding
error, judged against the terms of its own equation, so that no choice of units can hide a violation.
A point that cannot be corrected gives no bound: a residual that looks small may be worth any amount.

K is a product of small cones, each on a run of rows.

    power          Π h_i^α_i ≥ ‖t‖ and h ≥ 0    its dual has h_i/α_i in place of h_i
    exponential    y exp(x/y) ≤ z and y ≥ 0     its dual holds (u, v, w) if it holds (u − v, −u, w)
    semidefinite   a symmetric matrix, by one triangle with √2 times each entry off the diagonal

A power cone has a *head* h and a *tail* t. With one row in the head it is a second-order cone, and with no
tail either, an inequality. An equality has only a tail, which must be 0, and its multiplier is free.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from svmqp.data.arrays import EPS, Indices, Sparse, Vector
from svmqp.optimality.certificate import Certificate, enclose

_OBJECTIVE_SHARE = 1e-3  # the constraints set a variable's unit where they can
_ROUNDING = 256 * EPS
_CORRECTIONS = 8
_UNMET = 1e-3  # after a correction, only an equation whose terms should all be 0 is so far from holding


@dataclass(frozen=True, eq=False)
class Cones:
    equalities: int  # they come first
    lengths: Indices  # of every cone
    powers: Vector  # α for a row in a head, and 0 for any other
    exponential: Indices  # the rows of x, of y and of z
    semidefinite: tuple[Indices, ...]  # the row of each entry of a matrix

    @classmethod
    def of(
        cls,
        equalities: int,
        inequalities: int,
        second_order: Sequence[int],
        triangles: Sequence[tuple[Indices, Indices]],
        exponential: tuple[int, Sequence[int]],
        heads: Sequence[Sequence[float]],
    ) -> "Cones":
        """In the order of their rows. `exponential` is a count, and the places of x, y and z in each."""
        count, places = exponential
        parts: list[Sequence[float]] = [[1.0] + [0.0] * (length - 1) for length in second_order]
        start, matrices = equalities + inequalities + sum(second_order), []
        for i, j in triangles:
            matrices.append(rows := np.zeros((i.max() + 1,) * 2, int))
            rows[i, j] = rows[j, i] = start + np.arange(len(i))
            parts.append([0.0] * len(i))
            start += len(i)
        parts += [[0.0] * 3] * count + [[*head, 0.0] for head in heads]
        lengths = np.array([1] * (equalities + inequalities) + [len(part) for part in parts], int)
        powers = np.concatenate([np.zeros(equalities), np.ones(inequalities), *parts])
        triples = start + np.add.outer(places, 3 * np.arange(count))
        return cls(equalities, lengths, powers, triples, tuple(matrices))

    def after_equalities(self, count: int) -> "Cones":
        lengths = np.append(np.ones(count, int), self.lengths)
        powers = np.append(np.zeros(count), self.powers)
        matrices = tuple(rows + count for rows in self.semidefinite)
        return Cones(self.equalities + count, lengths, powers, self.exponential + count, matrices)

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def owner(self) -> Indices:
        """The cone of each row."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def sizes(self, values: Vector) -> Vector:
        """For each row, the largest absolute value in its cone."""
        return np.maximum.reduceat(np.abs(values), self.starts)[self.owner]

    def contain(self, values: Vector, *, dual: bool) -> NDArray[np.bool_]:
        """For each cone, whether it holds its rows of `values`."""
        is_head = self.powers > 0
        heads = np.where(is_head, values / self.powers if dual else values, 1.0)
        mean = np.multiply.reduceat(np.abs(heads) ** self.powers, self.starts)
        mean[: self.equalities] = np.inf if dual else 0
        held = mean >= np.hypot.reduceat(np.where(is_head, 0, np.abs(values)), self.starts)
        held &= np.minimum.reduceat(heads, self.starts) >= 0
        x, y, z = values[self.exponential]
        x, y = (x - y, -x) if dual else (x, y)
        on_edge = (y == 0) & (x <= 0) & (z >= 0)
        held[self.owner[self.exponential[0]]] = on_edge | ((y > 0) & (y * np.exp(x / y) <= z))
        for rows in self.semidefinite:
            matrix = values[rows] * np.where(np.eye(len(rows)), 1, math.sqrt(0.5))
            unit = np.sqrt(np.abs(matrix.diagonal()))  # or a large entry would hide a negative eigenvalue
            matrix = np.where(matrix == 0, 0, matrix / np.outer(unit, unit))
            held[self.owner[rows[0, 0]]] = np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] >= 0
        return held

    def moved_in(self, values: Vector, steps: Vector, *, dual: bool) -> Vector:
        """Each row moved by at most its step, in the direction that leads into the cone."""
        shrunk = np.sign(values) * np.maximum(np.abs(values) - steps, 0)
        moved = np.where(self.powers > 0, values + steps, shrunk)
        x, y, z = self.exponential
        x, y, sign = (y, x, -1) if dual else (x, y, 1)
        moved[x], moved[z] = values[x] - sign * steps[x], values[z] + steps[z]
        moved[y] = values[y] + sign * steps[y] * (sign * values[y] <= 0)
        for rows in self.semidefinite:
            moved[rows] = values[rows] + np.diag(steps[rows.diagonal()])
        return moved

    def distances(self, values: Vector, units: Vector, *, dual: bool) -> Vector:
        """For each row, by how many of their `units` its cone's rows must move in: 0, or a power of two."""
        held = self.contain(values, dual=dual)
        exponent = np.full(len(held), 9.0)
        for step in () if held.all() else (32, 16, 8, 4, 2, 1):  # bisection, down to 2⁻⁵⁴
            moved = self.moved_in(values, units * np.exp2(exponent - step)[self.owner], dual=dual)
            exponent -= step * self.contain(moved, dual=dual)
        return np.where(held, 0, np.exp2(exponent))[self.owner]

    def normals(self, opposite: Vector) -> Sparse:
        """A unit column for each curved cone. A point of the dual cone is normal to K, and conversely."""
        rows = np.flatnonzero(self.lengths[self.owner] > 1)
        unit = opposite / (np.hypot.reduceat(np.abs(opposite), self.starts)[self.owner] + 1e-300)
        curved, columns = np.unique(self.owner[rows], return_inverse=True)
        return sparse.csc_array((unit[rows], (rows, columns)), shape=(len(opposite), len(curved)))

    def rotated(self, A: Sparse, b: Vector) -> tuple["Cones", Sparse]:
        """The cones with each ‖(p − q, t)‖ ≤ p + q as √(2p · 2q) ≥ ‖t‖, and the matrix that makes it so.

        CVXPY writes t² ≤ q in the first way, with p = 1, where rounding 1 + q would lose a small q.
        """
        first = self.starts[(self.powers[self.starts] == 1) & (self.lengths > 2)]
        rows = abs(sparse.csr_array(sparse.hstack([A, b[:, None]])))
        first = first[(rows[first] != rows[first + 1]).sum(axis=1) == 0]
        second, powers, diagonal = first + 1, self.powers.copy(), np.ones(len(b))
        powers[first], powers[second], diagonal[second] = 0.5, 0.5, -1
        across = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(len(b), len(b)))
        return replace(self, powers=powers), (sparse.diags_array(diagonal) + across + across.T).tocsr()

    @cached_property
    def ties(self) -> Sparse:
        """Multiplying the rows by exp(ties @ θ) keeps K, for any θ, if `scaling` does it."""
        m, (x, y, z) = len(self.powers), self.exponential
        every = np.arange(m)
        is_free = (self.powers > 0) | (every < self.equalities)
        is_free[y] = is_free[z] = True
        member = sparse.csr_array((np.ones(m), (every, self.owner)), shape=(m, len(self.lengths)))
        ties = sparse.diags_array(1.0 * ~is_free) @ member @ (member.T @ sparse.diags_array(self.powers))
        ties += sparse.diags_array(1.0 * is_free) + sparse.coo_array((np.ones(len(x)), (x, y)), shape=(m, m))
        for rows in self.semidefinite:  # entry (i, j) goes with the mean of the diagonal's i and j
            shares = np.where(np.eye(len(rows)), 1, 0.5).ravel()
            ties += sparse.coo_array(
                (shares, (rows.ravel(), rows.diagonal().repeat(len(rows)))), shape=(m, m)
            )
        return ties.tocsr()

    def scaling(self, exponents: Vector) -> Sparse:
        """A map of K onto itself that multiplies each row that is free to choose by about 2^exponent."""
        factors, (x, y, z) = np.exp2(self.ties @ np.round(exponents)), self.exponential
        shift = factors[y] * np.log(factors[z] / factors[y])  # k exp(x/y) = exp((x + y log k)/y)
        return (
            sparse.diags_array(factors) + sparse.coo_array((shift, (x, y)), shape=self.ties.shape)
        ).tocsr()


# The standard form, and units in which a solver finds it easy.


class Units(NamedTuple):
    """The new constraints are `rows` @ the old, and x is `columns` times the new x. The objective stays."""

    rows: Sparse
    columns: Vector
    value: float = 1.0  # the objective's ordinary size

    def then(self, other: "Units") -> "Units":
        return Units(other.rows @ self.rows, self.columns * other.columns, other.value)


@dataclass(frozen=True, eq=False)
class StandardForm:
    P: Sparse
    c: Vector
    A: Sparse
    b: Vector
    cones: Cones
    constant: float

    def objective(self, x: Vector) -> float:
        return float(x @ (self.P @ x) / 2 + self.c @ x) + self.constant

    def constraint_terms(self, x: Vector) -> Vector:
        return abs(self.A) @ np.abs(x) + np.abs(self.b)

    def stationarity_terms(self, x: Vector, z: Vector) -> Vector:
        return abs(self.P) @ np.abs(x) + np.abs(self.c) + abs(self.A).T @ np.abs(z)

    def in_units(self, units: Units) -> "StandardForm":
        D = sparse.diags_array(units.columns)
        A, b = units.rows @ self.A @ D, units.rows @ self.b
        return replace(self, P=D @ self.P @ D, c=units.columns * self.c, A=A, b=b)

    def equilibrated(self) -> Units:
        """The units that bring the logarithms of all the coefficients nearest to 0, by least squares.

        They give the same problem whatever the units were in which it was written.
        """
        (m, n), ties = self.A.shape, self.cones.ties
        A, P = sparse.coo_array(sparse.hstack([self.A, self.b[:, None]])), self.P.diagonal()
        A.eliminate_zeros()
        linear, square = np.flatnonzero(self.c), np.flatnonzero(P)

        def pick(columns: Indices) -> Sparse:
            return sparse.eye_array(n + 1, n, format="csr")[columns]  # b has no unit of its own

        # The unknowns are the exponents of the rows, of the columns and of the objective.
        costs = sparse.vstack([pick(linear), 2 * pick(square)])
        effects = sparse.block_array(
            [[ties[A.row], pick(A.col), None], [None, costs, -np.ones((costs.shape[0], 1))]], format="csr"
        )
        logs = np.log2(np.abs(np.concatenate([A.data, self.c[linear], P[square]])))
        weights = shares = np.where(np.arange(len(logs)) < A.nnz, 1, _OBJECTIVE_SHARE)
        for _ in range(3):
            weighted = effects.T @ sparse.diags_array(weights)
            normal = weighted @ effects + 1e-10 * sparse.eye_array(m + n + 1)
            exponents = factorised(normal).solve(-weighted @ logs)
            # A coefficient that stays tiny is probably a rounded 0, which says nothing about units.
            weights = shares / np.maximum(-(logs + effects @ exponents) / 4, 1) ** 2
        sizes = np.exp2(np.round(exponents[m:]))
        return Units(self.cones.scaling(exponents[:m]), sizes[:-1], float(sizes[-1]))

    def fitted(self, x: Vector, z: Vector) -> Units:
        """The units in which this rough answer, its objective and its multipliers are of ordinary size."""
        square = x @ (self.P @ x) / 2
        value = max(abs(square + self.c @ x), abs(square + self.b @ z)) or 1.0
        # A variable near 0 keeps its unit, unless one unit of it would be worth more than the objective.
        affordable = np.minimum(
            value / self.stationarity_terms(x, z), np.sqrt(value / abs(self.P.diagonal()))
        )
        columns = np.exp2(np.round(np.log2(np.maximum(np.abs(x), np.minimum(affordable, 1)))))
        terms = (
            abs(sparse.hstack([self.A @ sparse.diags_array(columns), self.b[:, None]])).max(axis=1).toarray()
        )
        rows = self.cones.scaling(-np.log2(np.where(terms > 0, terms, 1)))
        return Units(rows, columns, float(np.exp2(np.round(np.log2(value)))) / 16)

    def least_cost(self) -> float:
        """What the cheapest variable adds to the objective at the size of the smaller constants in b."""
        units = self.equilibrated()
        constants = np.abs(units.rows @ self.b)
        unit = units.columns * (min(np.quantile(constants[constants > 0], 0.1), 1) if constants.any() else 1)
        costs = np.abs(self.c) * unit + self.P.diagonal() * unit**2
        return float(costs[costs > 0].min()) if costs.any() else 1.0


@dataclass(frozen=True, eq=False)
class ConicAnswer:
    """A solver's points. Where there is no optimum, x or z is a ray."""

    form: StandardForm
    x: Vector
    z: Vector
    s: Vector


def factorised(matrix: Sparse) -> SuperLU:
    """A quasi-definite matrix needs no pivoting, which would fill it in."""
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


# The bounds.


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
