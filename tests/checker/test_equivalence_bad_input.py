import re

import cvxpy as cp
import numpy as np
import pytest

import svmqp


def primal(X, y, C):
    return svmqp.build("soft_margin", X, y, C=C)


def dual(X, y, C):
    return svmqp.build("dual", X, y, C=C)


def minimising(cost, **attributes):
    return lambda X, y, C: cp.Problem(cp.Minimize(cost(cp.Variable(2, **attributes))))


def maximising(gain):
    return lambda X, y, C: cp.Problem(cp.Maximize(gain(cp.Variable(2))))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"primal": cp.Problem(cp.Minimize(0))}, "primal must be a function of X and y"),
        ({"dual": lambda: None}, "must take X and y first"),
        ({"dual": lambda X, C, y: None}, "must take X and y first"),
        ({"recover": lambda alpha, X, y: None}, "must take X and y first"),
        ({"dual": minimising(lambda v: np.nan * cp.sum(v))}, "NaN or None among its constants"),
        ({"dual": lambda X, y: None}, "must return a cvxpy.Problem, but returned nothing"),
        ({"dual": lambda X, y, nu: None}, "needs 'nu'"),
        ({"dual": lambda X, y: X[99]}, "IndexError"),
        ({"dual": minimising(lambda v: 0)}, "no variables"),
        ({"dual": minimising(lambda v: -cp.sum_squares(v))}, "wrong sign"),
        ({"dual": maximising(lambda v: cp.sum(v) + cp.quad_form(v, np.ones((2, 2))) / 2)}, "wrong sign"),
        ({"dual": maximising(lambda v: cp.sum(v) + v @ np.eye(2) @ v / 2)}, "wrong sign"),
        ({"dual": maximising(lambda v: cp.sum_squares(v) / 2 - cp.norm1(v))}, "wrong sign"),
        ({"dual": minimising(lambda v: cp.sum(cp.sqrt(cp.exp(v) + 1)))}, "of convex terms"),
        ({"dual": minimising(lambda v: cp.quad_form(v, cp.psd_wrap(np.diag([1, -2]))))}, "eigenvalue -2"),
        ({"dual": minimising(cp.sum, integer=True)}, "integer variables"),
        ({"dual": minimising(lambda v: cp.Parameter(2, name="q") @ v)}, "Parameter q without a value"),
        ({"task": "clasification"}, "Did you mean 'classification'"),
        ({"params": {"c": 1}}, "'c', which none of the functions takes"),
        ({"params": {"C": []}}, "no value for 'C'"),
        ({"params": {"C": np.nan}}, "NaN for 'C'"),
        ({"params": {"C": range(1, 999)}}, "998 combinations"),
        ({"params": {"U": svmqp.Points([[0, 1]])}}, "has Points for 'U'"),
        ({"params": [1, 2]}, "params must be a dictionary"),
        ({"seed": -1}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"X": [1, 2]}, "needs y"),
        ({"y": [1, 2]}, "X is missing"),
        ({"X": [1, 2], "y": [1, 2], "task": "unlabelled"}, "y was given"),
        ({"X": [1, 2, 3], "y": [1, 2, 3]}, "3 classes"),
        ({"recover": lambda X, y, alpha: alpha}, "variables by name"),
        ({"recover": lambda X, y, alpha: {"W": 0}}, "returns 'W', but the primal's variables are"),
        ({"recover": lambda X, y, alpha: {"w": alpha}}, "with shape (9,), not (2,)"),
        ({"recover": lambda X, y, alpha, beta: {}}, "takes 'beta'"),
        ({"recover": lambda X, y, alpha: {"w": X @ alpha}}, "ValueError"),
    ],
)
def test_the_error_names_the_cause(changes, message):
    with pytest.raises(svmqp.InputError, match=re.escape(message)):
        svmqp.check_equivalence(**{"primal": primal, "dual": dual} | changes)
