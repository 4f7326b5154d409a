"""The literal problems, and the facts about CVXPY and its solvers that the code relies on."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support import CASES, SOLVERS, blobs, case_keywords, labels_for
from svmqp.solving.cvxpy_solvers import solve_declaration
from svmqp.solving.solvers import options

X, Y = [0, 4, 5, 6], [-1, 1, -1, 1]  # w = 1/3, b = −1, value 43/18


@pytest.mark.parametrize("name", svmqp.catalogue())
def test_a_real_convex_problem_with_names(name):
    X, y = blobs()
    declared = svmqp.build(name, X, labels_for(name, y))
    assert isinstance(declared.problem, cp.Problem)
    assert declared.problem.is_dcp()
    assert list(declared.constraints.values()) == declared.problem.constraints
    assert set(declared.variables) <= {"w", "b", "xi", "alpha", "delta", "c", "t", "rho"}


def test_it_is_on_the_data_as_given_and_takes_a_constraint():
    declared = svmqp.build("hard_margin", [101, 103], [-1, 1])
    declared.problem.solve(solver="CLARABEL")
    assert declared.variables["b"].value == pytest.approx(-102, rel=1e-5)
    steeper = declared.subject_to(steep=declared.variables["w"] >= 2)
    assert steeper.problem.solve(solver="CLARABEL") == pytest.approx(2, rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_duals_multipliers_are_b_and_xi_and_its_error_is_honest(solver):
    for accuracy in (1e-5, 1e-11):
        raw = solve_declaration(svmqp.build("dual", X, Y), solver, options(solver, accuracy))
        assert abs(raw.value - 43 / 18) <= raw.error
    assert raw.error < 1e-7
    assert raw.multipliers["balance"] == pytest.approx(-1, abs=1e-4)
    assert raw.multipliers["box"] == pytest.approx([0, 2 / 3, 5 / 3, 0], abs=1e-4)


def test_the_factored_form_is_the_same_problem():
    case = CASES["smooth-gaussian"]
    factored = svmqp.build("kernel_dual", case["X"], case["y"], **case_keywords(case)).factored()
    assert cp.atoms.QuadForm not in factored.problem.atoms()
    for solver in SOLVERS:
        assert factored.problem.solve(solver=solver.upper()) == pytest.approx(5.7991508, rel=1e-4)


def test_psd_wrap_checks_nothing_so_we_must():
    indefinite = np.array([[1.0, 2], [2, 1]])
    assert cp.quad_form(cp.Variable(2), cp.psd_wrap(indefinite)).is_convex()
    with pytest.raises(svmqp.InputError, match="eigenvalue is -1"):
        svmqp.build("kernel_dual", indefinite, [-1, 1], kernel="precomputed")
