"""Notation that is right on a blackboard, but that CVXPY refuses or takes to mean something else."""

import ast
import linecache
from collections.abc import Callable, Iterator
from traceback import FrameSummary

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Inequality

from svmqp.data.arrays import Dense, dense
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import Origin, atom_name, is_built, nodes
from svmqp.formulations.substitution import Part
from svmqp.kernels import gram

_ENTRY_BY_ENTRY = ("AddExpression", "multiply", "DivExpression")
_GENERAL = "Write squares with sum_squares or quad_form, and multiply or divide only by constants."


def slip_in(origin: Origin) -> str | None:
    """What is wrong with an operation that NumPy's users would read as entry by entry, if it is not."""
    node: cp.Expression = origin.made
    if not is_built(node):
        return None
    if origin.by_star and atom_name(node) == "MulExpression" and node.size == 1 and node.args[0].size > 1:
        return (
            "in CVXPY, * between two vectors is their inner product, which is one number. Write "
            "cp.multiply(y, f) to multiply entry by entry, or y @ f for the inner product."
        )
    if node.ndim != 2 or (n := node.shape[0]) != node.shape[1] or n == 1:
        return None
    if not isinstance(node, Elementwise) and atom_name(node) not in _ENTRY_BY_ENTRY:
        return None
    parts = [part.args[0] if atom_name(part) == "broadcast_to" else part for part in node.args]
    column, flat = ([part for part in parts if part.shape == shape] for shape in ((n, 1), (n,)))
    if not (column and flat):
        return None
    own, other = ({variable.id for variable in part.variables()} for part in (column[0], flat[0]))
    if own and own == other:  # as in f[:, None] − f, which can only mean the pairs
        return None
    return (
        f"a column of shape ({n}, 1) meets a flat vector of shape ({n},), which makes a {n} × {n} table of "
        "all pairs. Give both one shape: make the variables flat, as in cp.Variable(d), or write "
        "y[:, None]. If you mean the pairs, write the flat vector as a row, with [None, :]."
    )


def chain_in(frame: FrameSummary) -> str | None:
    """Why this line asked whether a constraint is true, unless its source shows that it is no chain."""
    first = frame.lineno or 1
    lines = [linecache.getline(frame.filename, at) for at in range(first, (frame.end_lineno or first) + 1)]
    lines[-1] = lines[-1].encode()[: frame.end_colno].decode(errors="ignore")  # columns count bytes
    source = "".join(lines).encode()[frame.colno :].decode(errors="ignore")
    try:
        found = ast.walk(ast.parse(f"({source or '0 <= alpha <= C'})"))
    except SyntaxError:
        return None
    chain = next((node for node in found if isinstance(node, ast.Compare) and len(node.ops) > 1), None)
    if chain is None:
        return None
    links = zip([chain.left, *chain.comparators], chain.ops, chain.comparators, strict=False)
    parts = [ast.unparse(ast.Compare(left, [operator], [right])) for left, operator, right in links]
    return (
        f"Python reads a chain such as {ast.unparse(chain)} as ({') and ('.join(parts)}), and `and` cannot "
        f"join CVXPY's constraints. Write each as a constraint of its own: [{', '.join(parts)}]."
    )


def convex(part: Part, subject: str, where: str, cause: str = "") -> Part:
    """The objective or constraint with each quadratic form as a sum of squares. It must then be convex.

    CVXPY refuses most singular Gram matrices, and takes `psd_wrap` on trust. So look at the spectrum.
    """

    def squares(vector: cp.Expression, matrix: Dense, name: str) -> cp.Expression:
        if not np.isfinite(matrix).all():
            raise InputError(f"{subject} has infinity in the matrix of a {name}, on {where}.")
        matrix = (matrix + matrix.T) / 2
        for sign in (1, -1):
            if gram.negative_part(sign * matrix) <= gram.DOUBLE_TOLERANCE:
                return sign * cp.sum_squares(gram.factor(sign * matrix).T @ vector)
        raise InputError(
            f"{subject} is not convex on {where}: the matrix of its {name} is indefinite, "
            f"with the eigenvalue {np.linalg.eigvalsh(matrix)[0]:.4g}."
        )

    def factored(form: QuadForm) -> cp.Expression:
        matrix = np.asarray(dense(form.args[1].value), dtype=float)
        return cp.reshape(squares(form.args[0], matrix, "quad_form"), form.shape, order="F")

    if forms := [node for node in nodes(part) if isinstance(node, QuadForm) and node.args[1].is_constant()]:
        part = part.tree_copy({id(form): factored(form) for form in forms})
    if not part.is_dcp():
        part = part.copy([_without_products(side, squares) for side in part.args])
    if not part.is_dcp():
        raise InputError(f"{subject} is not convex on {where}. {cause or why_not_convex(part)}")
    return part


def why_not_convex(part: Part) -> str:
    """For an objective or a constraint that CVXPY refuses."""
    inner = [node for side in part.args for node in nodes(side) if not node.is_dcp()]
    if first := next((node for node in inner if all(arg.is_dcp() for arg in node.args)), None):
        if atom_name(first) == "AddExpression":
            return "It adds a convex term to a concave one, so one of them may have the wrong sign."
        operation = "product" if _is_product(first) else atom_name(first).replace("DivExpression", "quotient")
        kinds = " and ".join(f"{str(arg.curvature).lower()}" for arg in first.args)
        return f"By CVXPY's rules of convexity, a {operation} of {kinds} terms is not allowed. {_GENERAL}"
    if isinstance(part, cp.Maximize):
        return (
            "It maximises a convex function, so its quadratic or other curved term has the wrong sign, or it "
            "should be minimised. A dual maximises Σ α_i − ½ αᵀGα."
        )
    if isinstance(part, cp.Minimize):
        return (
            "It minimises a concave function, so its quadratic or other curved term has the wrong sign, or "
            "it should be maximised."
        )
    if isinstance(part, Inequality):
        return "Its smaller side must be convex, and its larger side concave. Check its direction and signs."
    return "Both sides of an equality must be affine. Try an inequality."


def _without_products(side: cp.Expression, squares: Callable[..., cp.Expression]) -> cp.Expression:
    """`a.T @ G @ a`, or a double sum, as one quadratic form. Anything else is returned as it is."""
    if side.size > 1 or side.is_dcp():
        return side
    terms = list(_terms(side, np.ones(side.shape)))
    products = [(node, weight) for node, weight in terms if not node.is_dcp()]
    if not all(_is_product(node) and all(arg.is_affine() for arg in node.args) for node, _ in products):
        return side
    variables = side.variables()
    at = _Affine(variables)
    matrix = np.zeros((at.size, at.size))
    for node, weight in products:
        left, right = (at.coefficients(arg) for arg in node.args)
        if not isinstance(node, cp.multiply):  # a product of matrices; a vector counts as a row or a column
            inner = node.args[1].shape[0]
            left, right = left.reshape(at.size, -1, inner), right.reshape(at.size, inner, -1)
            left, weight = np.einsum("apr,pq->arq", left, weight.reshape(left.shape[1], -1)), np.ones(())
        matrix += (left * weight).reshape(at.size, -1) @ right.reshape(at.size, -1).T
    z = cp.hstack([cp.vec(variable, order="C") for variable in variables])
    rest = sum(cp.sum(cp.multiply(weight, node)) for node, weight in terms if node.is_dcp())
    linear = (matrix[0, 1:] + matrix[1:, 0]) @ z + matrix[0, 0]
    return rest + linear + squares(z, matrix[1:, 1:], "quadratic form")


def _is_product(node: cp.Expression) -> bool:
    return atom_name(node) in ("multiply", "MulExpression")


def _terms(node: cp.Expression, weight: Dense) -> Iterator[tuple[cp.Expression, Dense]]:
    """Σ weight × node, split through sums and constant factors."""
    name, args = atom_name(node), node.args
    constant = [np.asarray(dense(arg.value)) for arg in args if arg.is_constant()]
    varying = [arg for arg in args if not arg.is_constant()]
    if node.is_dcp():
        yield node, weight
    elif name == "AddExpression" and all(arg.size == node.size for arg in args):
        for arg in args:
            yield from _terms(arg, weight.reshape(arg.shape))
    elif name == "NegExpression":
        yield from _terms(args[0], -weight)
    elif name in ("Sum", "reshape", "transpose") and node.size == 1:
        yield from _terms(args[0], np.full(args[0].shape, weight.item()))
    elif name == "multiply" and constant:
        yield from _terms(varying[0], (weight * constant[0]).reshape(varying[0].shape))
    elif name == "DivExpression" and args[1].is_constant():
        yield from _terms(args[0], (weight / constant[0]).reshape(args[0].shape))
    elif name == "MulExpression" and constant and node.size == 1:
        yield from _terms(varying[0], weight.item() * constant[0].reshape(varying[0].shape))
    else:
        yield node, weight


class _Affine:
    """The coefficients of affine expressions in (1, z), from their values at 0 and at each unit vector."""

    def __init__(self, variables: list[cp.Variable]) -> None:
        self.size = 1 + sum(variable.size for variable in variables)
        units = np.split(np.eye(self.size)[:, 1:], np.cumsum([v.size for v in variables])[:-1], axis=1)
        self.known = {
            id(v): unit.reshape(self.size, *v.shape) for v, unit in zip(variables, units, strict=True)
        }

    def _values(self, node: cp.Expression) -> Dense:
        if id(node) not in self.known:
            if node.is_constant():
                self.known[id(node)] = np.broadcast_to(dense(node.value), (self.size, *node.shape))
            else:
                values = [
                    node.numeric(list(args)) for args in zip(*map(self._values, node.args), strict=True)
                ]
                self.known[id(node)] = np.reshape(values, (self.size, *node.shape))
        return self.known[id(node)]

    def coefficients(self, node: cp.Expression) -> Dense:
        values = self._values(node)
        return np.concatenate([values[:1], values[1:] - values[0]])
