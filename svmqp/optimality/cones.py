"""The cone K of a standard form: a product of small cones, each on a run of rows.

    power          Π h_i^α_i ≥ ‖t‖ and h ≥ 0    its dual has h_i/α_i in place of h_i
    exponential    y exp(x/y) ≤ z and y ≥ 0     its dual holds (u, v, w) if it holds (u − v, −u, w)
    semidefinite   a symmetric matrix, by one triangle with √2 times each entry off the diagonal

A power cone has a *head* h and a *tail* t. With one row in the head it is a second-order cone, and with no
tail either, an inequality. An equality has only a tail, which must be 0, and its multiplier is free.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmqp.data.arrays import Indices, Sparse, Vector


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
        lengths, powers = (
            np.append(np.ones(count, int), self.lengths),
            np.append(np.zeros(count), self.powers),
        )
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
