"""Values and derivatives of CVXPY expressions, taken on copies so that the user's variables are untouched."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmqp.data.arrays import Matrix, Vector, dense, is_sparse
from svmqp.formulations.parts import atom_name, nodes

_MOST_DIFFERENCES = 5000
_DIRECTIONS = 3
_JUMP = 0.1  # of a slope, across a step too short for a smooth function to turn that much


def flat(value: Matrix) -> Vector:
    """In CVXPY's order: column by column."""
    return np.asarray(dense(value), dtype=float).ravel(order="F")


class Coordinates:
    """Several variables as one long vector."""

    def __init__(self, variables: list[cp.Variable]) -> None:
        self._copies = {id(variable): cp.Variable(variable.shape) for variable in variables}
        ends = np.cumsum([0, *(variable.size for variable in variables)])
        self.blocks = [slice(ends[at], ends[at + 1]) for at in range(len(variables))]
        self._block_of = dict(zip((copy.id for copy in self._copies.values()), self.blocks, strict=True))

    def evaluate(self, expression: cp.Expression, x: Vector) -> tuple[Vector, Matrix | None]:
        """The value, and the Jacobian with a row per entry of it. That is None where CVXPY has none."""
        if _has_perspective(expression):
            return flat(expression.value), None
        expression = expression.tree_copy(self._copies | _dense_forms(expression))
        with np.errstate(all="ignore"):
            value, jacobian = self._value(expression, x), self._jacobian(expression, len(x))
            if jacobian is None and _is_quadratic(expression) and len(x) <= _MOST_DIFFERENCES:
                jacobian = self._differences(expression, x)
        return value, jacobian

    def _value(self, expression: cp.Expression, x: Vector) -> Vector:
        for copy in expression.variables():
            copy.value = x[self._block_of[copy.id]].reshape(copy.shape, order="F")
        return flat(expression.value)

    def _differences(self, expression: cp.Expression, x: Vector) -> Matrix:
        """CVXPY cannot differentiate every quadratic, but a central difference of one is exact."""
        step, columns = np.abs(x).max() or 1.0, []
        for entry in range(len(x)):
            move = step * (np.arange(len(x)) == entry)
            rise = self._value(expression, x + move) - self._value(expression, x - move)
            columns.append(sparse.csr_array(rise[None, :] / (2 * step)))
        return sparse.csr_array(sparse.vstack(columns).T)

    def _jacobian(self, expression: cp.Expression, width: int) -> Matrix | None:
        try:
            gradients = expression.grad
        except (NotImplementedError, TypeError, ValueError):
            return None
        entries = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
        for copy, gradient in gradients.items():
            if gradient is None:
                return None
            shape = copy.size, expression.size
            piece = sparse.coo_array(gradient if is_sparse(gradient) else np.reshape(gradient, shape))
            entries.append((piece.data, piece.col, piece.row + self._block_of[copy.id].start))
        slopes, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        if not np.isfinite(slopes).all():
            return None
        return sparse.csr_array((slopes, (rows, columns)), shape=(expression.size, width))


def _dense_forms(expression: cp.Expression) -> dict[int, cp.Constant]:
    """CVXPY differentiates a quad_form of a sparse matrix only with a warning."""
    forms = (node for node in nodes(expression) if isinstance(node, cp.QuadForm))
    small = (form.args[1] for form in forms if form.args[0].size <= _MOST_DIFFERENCES)
    sparse_ones = (matrix for matrix in small if matrix.is_constant() and is_sparse(matrix.value))
    return {id(matrix): cp.Constant(dense(matrix.value)) for matrix in sparse_ones}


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
    arguments = [item if item.is_constant() else cp.Variable(item.shape) for item in expression.args]
    atom = expression.copy(arguments)
    is_smooth = atom.is_quadratic() or _is_huber(atom)
    if not is_smooth and _slope_jumps(expression, atom, reach, squared):
        yield expression
    is_square = is_smooth and not atom.is_affine() and not isinstance(atom, cp.QuadForm)
    for argument in expression.args:
        yield from nonsmooth_atoms(argument, reach, is_square)


def _slope_jumps(expression: cp.Expression, atom: cp.Expression, reach: float, squared: bool) -> bool:
    moving = [at for at, argument in enumerate(expression.args) if not argument.is_constant()]
    coordinates = Coordinates([atom.args[at] for at in moving])
    x = np.concatenate([flat(expression.args[at].value) for at in moving])
    step = reach * max(np.abs(x).max(), 1.0)
    # Squaring smooths a kink whose value is 0, as in the squared hinge.
    matters = np.abs(flat(expression.value)) > (2 * step if squared else -1)
    rng = np.random.default_rng(0)
    for _ in range(_DIRECTIONS):
        move = step * rng.choice([-1, 1], len(x)) * rng.uniform(0.5, 1, len(x))
        ahead, behind = (coordinates.evaluate(atom, x + sign * move)[1] for sign in (1, -1))
        if ahead is None or behind is None:
            return True
        jump, size = abs(ahead - behind).max(axis=1).toarray(), max(abs(ahead).max(), abs(behind).max())
        if np.any(matters & (jump.ravel() > _JUMP * size)):
            return True
    return False
