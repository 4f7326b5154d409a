import cvxpy as cp
import pytest

from svmqp.formulations.cvxpy_adapter import atom_name


@pytest.mark.parametrize(
    ("build", "name"),
    [(cp.huber, "huber"), (cp.square, "Power"), (cp.norm2, "Pnorm"), (cp.sum_squares, "quad_over_lin")],
)
def test_an_atom_has_one_name_in_every_version_of_cvxpy(build, name):
    assert atom_name(build(cp.Variable(3))) == name
