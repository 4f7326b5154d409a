"""Weights that are exactly 0, as a 1-norm gives them. An interior-point solver leaves none at exactly 0.

A small weight need not be 0, as its feature may have large units or little use. So a weight is set to 0 only
if it adds almost nothing to any score, and the problem has a corner there, as |w_j| and w_j ≥ 0 do. The other
variables are then solved for again, and the first lower bound must certify the new point.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality
from scipy import sparse

from svmqp.data.arrays import Mask, Matrix, dense
from svmqp.formulations.cvxpy_adapter import (
    all_nodes,
    atom_name,
    attribute_bounds,
    replaced,
    set_value,
    slack_variables,
)
from svmqp.formulations.declaration import Declaration
from svmqp.optimality.certificate import Certificate, enclose
from svmqp.solving.cvxpy_solvers import Raw

Bounded: TypeAlias = tuple[Raw, Certificate]
_SHARES = (1e-6, 1e-9)  # of the scores' size: a weight that adds less may be 0
_NO_NORM = 1e-18  # of the objective: with a smaller ‖w‖², all of w may be 0 even without a corner
_CORNER_IN_EACH_ENTRY = ("abs", "norm1", "maximum", "minimum")
_CORNER_IN_A_GROUP = ("Pnorm", "norm_inf")


def with_exact_zeros(
    declaration: Declaration,
    answer: Bounded,
    solve: Callable[[Declaration], Iterable[Bounded]],
    X: Matrix,
    unit: float,
    tol: float,
) -> Bounded:
    """The answer with zeros in w, if it still meets `tol`. `unit` is the size of the labels or targets."""
    (raw, bounds), slacks = answer, slack_variables(declaration.problem, X.shape[:1])
    fitting = (
        v for name, v in declaration.variables.items() if v.shape[:1] == X.shape[1:] and name not in slacks
    )
    if bounds.gap > tol or (w := next(fitting, None)) is None:
        return answer
    weights = raw.variables[w.name()]
    shares = (np.abs(weights).T * np.ravel(dense(abs(X).max(axis=0)))).T
    tried = np.zeros(w.shape, bool)
    for most in _SHARES:
        zeros = shares <= most * max(shares.max(), unit)
        if zeros.any() and not (zeros.all() and np.sum(weights**2) <= _NO_NORM * abs(raw.value)):
            zeros &= _at_a_corner(declaration, w, zeros)
        if not weights[zeros].any() or np.array_equal(zeros, tried):
            break
        tried = zeros
        for other, own in solve(replaced(declaration, {id(w): cp.multiply(1.0 * ~zeros, w)})):
            if own.gap <= tol:
                if (joint := _joined(declaration, bounds, own)).gap > tol:
                    break
                variables = other.variables | {w.name(): np.where(zeros, 0.0, other.variables[w.name()])}
                return replace(raw, value=other.value, variables=variables), joint
    return answer


def _at_a_corner(declaration: Declaration, w: cp.Variable, small: Mask) -> Mask:
    """The weights in an argument of |·|, of a norm or of ≤ that is 0 once the small weights are."""
    lower, upper = attribute_bounds(w)
    found = (lower == 0) | (upper == 0)
    set_value(w, np.where(small, 0.0, np.random.default_rng(0).uniform(1, 2, w.shape)))
    for argument, is_zero in _corners(declaration, w):
        if is_zero.any():
            jacobian = argument.grad[w]  # CVXPY gives a number for a 1 × 1 matrix
            uses = abs(sparse.csr_array(jacobian if sparse.issparse(jacobian) else np.atleast_2d(jacobian)))
            found = found | (uses @ is_zero.ravel("F") > 0).reshape(w.shape, order="F")
    return found & (lower <= 0) & (upper >= 0)


def _corners(declaration: Declaration, w: cp.Variable) -> Iterator[tuple[cp.Expression, Mask]]:
    """Each affine function of w alone that has a corner at 0, and which of its entries are there."""
    for node in all_nodes(declaration.problem):
        is_bound = isinstance(node, Inequality)
        name = "abs" if is_bound else atom_name(node)
        if name not in (*_CORNER_IN_EACH_ENTRY, *_CORNER_IN_A_GROUP):
            continue
        for argument in [node.expr] if is_bound else node.args:
            if [each.id for each in argument.variables()] != [w.id] or not argument.is_affine():
                continue
            is_zero = np.asarray(argument.value == 0)
            if name in _CORNER_IN_A_GROUP:  # all of w is no group: ‖w‖ may be squared
                whole = is_zero.all(axis=node.axis, keepdims=True) & w.value.any()
                is_zero = np.broadcast_to(whole, is_zero.shape)
            yield argument, is_zero


def _joined(declaration: Declaration, whole: Certificate, part: Certificate) -> Certificate:
    """The dual's bound holds only from the whole problem. The primal's is that of the new point."""
    is_minimum = declaration.objective.NAME == "minimize"
    lower, upper = (whole.lower, part.upper) if is_minimum else (part.lower, whole.upper)
    gap = max(enclose(lower, upper).gap, part.gap)
    return Certificate(lower, upper, gap, part.rounding, whole.assumption or part.assumption)
