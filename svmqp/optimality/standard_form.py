"""The form to which CVXPY reduces a problem, and units in which a solver finds it easy.

primal  min  ½xᵀPx + cᵀx + constant    with  s = b − Ax in the cone K
dual    max −½xᵀPx − bᵀz + constant    with  Px + c + Aᵀz = 0 and z in the dual cone
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from svmqp.data.arrays import Indices, Sparse, Vector
from svmqp.optimality.cones import Cones

_OBJECTIVE_SHARE = 1e-3  # the constraints set a variable's unit where they can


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
