"""Another way of writing an existing family is one file and one row of the table."""

from fractions import Fraction

import pytest

import svmqp
from svmqp import formulations
from svmqp.formulations.table import FORMULATIONS, Formulation
from svmqp.optimality.families import Family

FILE = '''"""One-class with its slack written as a loss."""

import cvxpy as cp

from svmqp.formulations.declaration import Declaration


def declare(X, price):
    w, rho, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="rho"), cp.Variable(len(price))
    objective = cp.Minimize(cp.sum_squares(w) / 2 - rho + price @ cp.pos(xi))
    return Declaration(objective, {"margin": X @ w + xi >= rho})
'''


@pytest.mark.parametrize("solver", ["clarabel", "engine"])
def test_it_is_solved_proved_saved_and_typeset(solver, tmp_path, monkeypatch):
    (tmp_path / "one_class_loss.py").write_text(FILE)
    monkeypatch.setattr(formulations, "__path__", [*formulations.__path__, str(tmp_path)])
    row = Formulation("one_class_loss", Family.ONE_CLASS, "slack as a loss", ("nu", "sample_weight"))
    monkeypatch.setitem(FORMULATIONS, row.name, row)

    # α = (2/3, 1/3, 0) is nearest to the origin, so w = 4/3 and the value is −w²/2.
    solution = svmqp.solve(row.name, [1, 2, 4], nu=0.5, solver=solver)
    assert svmqp.prove(solution).objective == Fraction(-8, 9)
    solution.save(tmp_path / "model")
    assert svmqp.load(tmp_path / "model").predict([0, 5]).tolist() == [-1, 1]
    assert r"\rho" in svmqp.build(row.name, [1, 2, 4])._repr_latex_()
