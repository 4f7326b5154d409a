"""Values and derivatives of CVXPY expressions, taken on copies so that the user's variables are untouched.

CVXPY gives some atoms a wrong gradient, or a value of the wrong shape. So the chain rule is applied here, one
atom at a time, and differences of values confirm each atom's Jacobian or replace it.
"""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise
from scipy import sparse

from svmqp.data.arrays import EPS, Indices, Matrix, Sparse, Vector, dense, is_sparse
from svmqp.formulations.cvxpy_adapter import atom_name, nodes

_MOST_DIFFERENCES = 5000
_DIRECTIONS = 3
_STEP = 1e-6  # of an argument's size, for a difference of values
_AGREEMENT = 1e-6  # of the terms of a slope
_JUMP = 0.1  # of a slope, across a step too short for a smooth function to turn that much


def flat(value: Matrix) -> Vector:
    """In CVXPY's order: column by column."""
    return np.asarray(dense(value), dtype=float).ravel(order="F")


class Coordinates:
    """Several variables as one long vector."""

    def __init__(self, variables: list[cp.Variable]) -> None:
        ends = np.cumsum([0, *(variable.size for variable in variables)])
        self.blocks = [slice(ends[at], ends[at + 1]) for at in range(len(variables))]
        self._block_of = dict(zip((variable.id for variable in variables), self.blocks, strict=True))

    def evaluate(self, expression: cp.Expression, x: Vector) -> tuple[Vector, Matrix | None]:
        """The value, and the Jacobian with a row per entry of it. That is None if it cannot be confirmed."""
        if _has_perspective(expression):
            return flat(expression.value), None
        if expression.is_constant():
            return flat(value_of(expression)), sparse.csr_array((expression.size, len(x)))
        if isinstance(expression, cp.Variable):
            block = self._block_of[expression.id]
            return x[block], sparse.eye_array(expression.size, len(x), k=block.start, format="csr")
        atom = _Atom(expression)
        values, inner = zip(*(self.evaluate(argument, x) for argument in atom.moving), strict=True)
        at = np.concatenate(values)[atom.entries]
        with np.errstate(all="ignore"):
            outer = None if any(each is None for each in inner) else atom.jacobian(at)
            chained = None if outer is None else outer @ sparse.vstack(inner, format="csr")[atom.entries]
            return atom.value(at), chained


def value_of(expression: cp.Expression) -> Matrix:
    """Its value, with every part in its declared shape: CVXPY's value of `upper_tri` lacks an axis."""
    if not isinstance(expression, cp.atoms.atom.Atom) or _has_perspective(expression):
        return expression.value
    value = expression.numeric([value_of(argument) for argument in expression.args])
    return value if is_sparse(value) else np.reshape(value, expression.shape)


class _Atom:
    """One atom, as a function of one vector: the `entries` of its `moving` arguments, once broadcast."""

    def __init__(self, node: cp.Expression) -> None:
        self.moving = [argument for argument in node.args if not argument.is_constant()]
        arguments, entries, start = [], [], 0
        for argument in node.args:
            if argument.is_constant():
                value = value_of(argument)
                # CVXPY differentiates a quad_form of a sparse matrix only with a warning.
                is_small_form = isinstance(node, cp.QuadForm) and node.args[0].size <= _MOST_DIFFERENCES
                arguments.append(cp.Constant(dense(value) if is_small_form else value))
                continue
            shape = node.shape if isinstance(node, Elementwise) else argument.shape
            places = start + np.arange(argument.size).reshape(argument.shape, order="F")
            entries.append(np.broadcast_to(places, shape).ravel(order="F"))
            arguments.append(cp.Variable(shape))
            start += argument.size
        self.entries, self.alone = np.concatenate(entries), node.copy(arguments)
        self._variables = [argument for argument in arguments if isinstance(argument, cp.Variable)]
        self._blocks = Coordinates(self._variables).blocks

    def value(self, x: Vector) -> Vector:
        for variable, block in zip(self._variables, self._blocks, strict=True):
            variable.save_value(x[block].reshape(variable.shape, order="F"))
        return flat(value_of(self.alone))

    def jacobian(self, x: Vector) -> Sparse | None:
        """CVXPY's, or else one from differences."""
        for method in (self._from_cvxpy, self._from_differences):
            if (found := method(x)) is not None and self._is_confirmed(found, x):
                return found
        return None

    def _from_cvxpy(self, x: Vector) -> Sparse | None:
        self.value(x)
        try:
            gradients = self.alone.grad
            pieces = [(gradients[each], (each.size, self.alone.size)) for each in self._variables]
            if any(gradient is None for gradient, _ in pieces):
                return None
            rows = [sparse.csr_array(g if is_sparse(g) else np.reshape(g, shape)) for g, shape in pieces]
            return sparse.csr_array(sparse.vstack(rows).T)
        except (NotImplementedError, TypeError, ValueError, IndexError):
            return None

    def _from_differences(self, x: Vector) -> Sparse | None:
        turns, outputs = self._turns(len(x))
        if turns.max() >= _MOST_DIFFERENCES:
            return None
        steps, found = self._steps(x), []
        for turn in range(turns.max() + 1):
            move = steps * (turns == turn)
            rise, columns = self.value(x + move) - self.value(x - move), np.flatnonzero(turns == turn)
            rows = np.flatnonzero(rise) if outputs is None else outputs[columns]
            found.append((rise[rows], rows, np.broadcast_to(columns, rows.shape)))
        rises, rows, columns = map(np.concatenate, zip(*found, strict=True))
        return sparse.csr_array(
            (rises / (2 * steps[columns]), (rows, columns)), shape=(self.alone.size, len(x))
        )

    def _turns(self, count: int) -> tuple[Indices, Indices | None]:
        """When each entry moves. Along an axis many move at once, as each has only one output, also given."""
        axis, shape = getattr(self.alone, "axis", None), self._variables[0].shape
        if not isinstance(axis, int) or count != self.alone.size * shape[axis]:
            return np.arange(count), None
        outputs = np.arange(self.alone.size).reshape(np.delete(shape, axis), order="F")
        outputs = np.broadcast_to(np.expand_dims(outputs, axis), shape)
        return np.indices(shape)[axis].ravel(order="F"), outputs.ravel(order="F")

    def _steps(self, x: Vector) -> Vector:
        """A central difference of a quadratic is exact, so there a long step keeps more digits."""
        sizes = np.concatenate([np.full(len(x[at]), np.abs(x[at]).max() or 1.0) for at in self._blocks])
        if _is_quadratic(self.alone):
            return sizes
        # A short entry may be near the end of the atom's domain, as in log x.
        return _STEP * (np.where(x == 0, sizes, np.abs(x)) if self.alone.domain else sizes)

    def _is_confirmed(self, jacobian: Sparse, x: Vector) -> bool:
        """A slope of a convex or concave function lies between its two differences, even at a kink."""
        if jacobian.shape != (self.alone.size, len(x)) or not np.isfinite(jacobian.data).all():
            return False
        here, steps, rng = self.value(x), self._steps(x), np.random.default_rng(0)
        for _ in range(_DIRECTIONS):
            move = steps * rng.choice([-1, 1], len(x)) * rng.uniform(0.5, 1, len(x))
            rises = np.array([self.value(x + move) - here, here - self.value(x - move)])
            terms = abs(jacobian) @ np.abs(x) + np.abs(here) + np.abs(rises).sum(axis=0)
            allowed = _AGREEMENT * (abs(jacobian) @ np.abs(move)) + 256 * EPS * terms
            if not _is_quadratic(self.alone):
                allowed += np.ptp(rises, axis=0) / 2
            if not np.all(np.abs(jacobian @ move - rises.mean(axis=0)) <= allowed):
                return False
        return True


def _is_quadratic(expression: cp.Expression) -> bool:
    # CVXPY counts Huber's function as quadratic.
    return expression.is_quadratic() and not any(map(_is_huber, nodes(expression)))


def _has_perspective(expression: cp.Expression) -> bool:
    """That atom has no gradient in CVXPY, and cannot be copied onto other variables."""
    return any(atom_name(node) == "perspective" for node in nodes(expression))


def _is_huber(node: cp.Expression) -> bool:
    return atom_name(node).startswith("huber")


def nonsmooth_atoms(
    expression: cp.Expression, reach: float, squared: bool = False
) -> Iterator[cp.Expression]:
    """The atoms whose slope jumps within `reach` of the current point, relative to their arguments' size."""
    if expression.is_affine() or _has_perspective(expression):
        return
    atom = _Atom(expression)
    is_smooth = atom.alone.is_quadratic() or _is_huber(expression)
    if not is_smooth and _slope_jumps(expression, atom, reach, squared):
        yield expression
    is_square = is_smooth and not atom.alone.is_affine() and not isinstance(expression, cp.QuadForm)
    for argument in expression.args:
        yield from nonsmooth_atoms(argument, reach, is_square)


def _slope_jumps(expression: cp.Expression, atom: _Atom, reach: float, squared: bool) -> bool:
    x = np.concatenate([flat(value_of(argument)) for argument in atom.moving])[atom.entries]
    step = reach * max(np.abs(x).max(), 1.0)
    # Squaring smooths a kink whose value is 0, as in the squared hinge.
    matters = np.abs(flat(value_of(expression))) > (2 * step if squared else -1)
    rng = np.random.default_rng(0)
    for _ in range(_DIRECTIONS):
        move = step * rng.choice([-1, 1], len(x)) * rng.uniform(0.5, 1, len(x))
        with np.errstate(all="ignore"):
            ahead, behind = (atom.jacobian(x + sign * move) for sign in (1, -1))
        if ahead is None or behind is None:
            return True
        jump, size = abs(ahead - behind).max(axis=1).toarray(), max(abs(ahead).max(), abs(behind).max())
        if np.any(matters & (jump.ravel() > _JUMP * size)):
            return True
    return False
