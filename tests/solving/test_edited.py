"""Declarations from `build`, edited or not, are solved with a certificate and give a model."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support import blobs, labels_for

X, Y = blobs(1, m=24, gap=8)


@pytest.mark.filterwarnings("ignore::svmqp.SvmqpWarning")
@pytest.mark.parametrize("kernel", [None, svmqp.Gaussian(3)], ids=["linear", "gaussian"])
@pytest.mark.parametrize("name", svmqp.catalogue())
def test_an_unedited_declaration_gives_the_model_of_its_name(name, kernel):
    arguments = (name, X, labels_for(name, Y))
    by_name, declared = svmqp.solve(*arguments, kernel=kernel), svmqp.build(*arguments, kernel=kernel)
    solution = svmqp.solve(declared, tol=1e-7)
    assert solution.objective == pytest.approx(by_name.objective, rel=1e-6)
    scale = solution.variables["delta"] if name == "max_margin" else 1
    expected = by_name.decision_function(X + 0.3)
    assert solution.decision_function(X + 0.3) / scale == pytest.approx(expected, abs=1e-3 * np.ptp(expected))


def test_a_sign_constraint_on_w():
    # Free, w = (1, −1)/2. With w ≥ 0 only the first column helps: w = (1, 0) and b = −1.
    declared = svmqp.build("hard_margin", [[0, 2], [2, 0]], ["a", "b"])
    solution = svmqp.solve(declared.subject_to(positive=declared.variables["w"] >= 0))
    assert solution.certificate.lower <= 0.5 <= solution.certificate.upper
    assert solution.certificate.assumption is None
    assert [*solution.w, solution.b] == pytest.approx([1, 0, -1], abs=1e-7)
    assert solution.predict([[3, 9], [0, -9]]).tolist() == ["b", "a"]
    assert solution.formulation == "hard_margin (edited)"


def test_the_dual_without_its_balance_has_no_bias():
    # min ½w² + [1 + w]₊ + [1 − 3w]₊ is least at w = 1/3, where it is 1/18 + 4/3.
    solution = svmqp.solve(svmqp.build("dual", [1, 3], [-1, 1]).without("balance"))
    assert solution.certificate.lower <= 25 / 18 <= solution.certificate.upper
    assert [*solution.w, solution.b] == pytest.approx([1 / 3, 0], abs=1e-7)


def test_editing_leaves_the_original_as_it_was():
    declared = svmqp.build("soft_margin", X, Y)
    assert len(declared.problem.constraints) == 2
    assert len(declared.without("slack").problem.constraints) == 1
    assert list(declared.constraints) == ["margin", "slack"]
    with pytest.raises(svmqp.InputError, match="Did you mean 'slack'"):
        declared.without("slacks")


def test_no_optimum_is_said_plainly():
    declared = svmqp.build("soft_margin", X, Y)
    with pytest.raises(svmqp.InputError, match="unbounded"):
        svmqp.solve(declared.without("slack"))
    with pytest.raises(svmqp.InputError, match="infeasible"):
        svmqp.solve(declared.subject_to(wrong=declared.variables["xi"] <= -1))


def test_a_solver_that_is_misled_by_the_units_is_not_believed():
    # Any w is feasible, but Clarabel reports "infeasible" at this size.
    declared = svmqp.build("soft_margin", [0, 4e7, 5e7, 6e7], [-1, 1, -1, 1])
    solution = svmqp.solve(declared.subject_to(fixed=declared.variables["w"] == 0.5), tol=1e-6)
    assert solution.objective == pytest.approx(5e6 + 2.125, rel=1e-6)


def test_under_a_kernel_only_the_length_of_w_can_be_bounded():
    declared = svmqp.build("soft_margin", X, Y, kernel="gaussian")
    w = declared.variables["w"]
    assert svmqp.solve(declared.subject_to(short=cp.norm(w) <= 0.5)).margin == pytest.approx(4, rel=1e-6)
    with pytest.raises(svmqp.InputError, match="no kernel form"):
        svmqp.solve(declared.subject_to(positive=w >= 0))


def test_a_declaration_takes_no_second_sample_and_a_bare_problem_is_refused():
    declared = svmqp.build("soft_margin", X, Y)
    with pytest.raises(svmqp.InputError, match="Give C to build"):
        svmqp.solve(declared, C=3)
    with pytest.raises(svmqp.InputError, match="does not know its data"):
        svmqp.solve(declared.problem, X, Y)


def test_a_bound_on_w_is_refused_under_a_kernel_whose_feature_space_is_a_line():
    declared = svmqp.build("soft_margin", [-1, 2], [-1, 1], kernel=svmqp.Polynomial(degree=1, c=0))
    with pytest.raises(svmqp.InputError, match="no kernel form"):
        svmqp.solve(declared.subject_to(steep=declared.variables["w"] >= 3))


def test_the_vector_of_one_class_may_have_its_norm_bounded_under_a_kernel():
    """A bound that the optimum meets anyway leaves the value as it is."""
    data = {"X": [0, 1, 2], "y": ["a", "b", "c"], "kernel": "gaussian"}
    declared = svmqp.build("crammer_singer", **data)
    bounded = svmqp.solve(declared.subject_to(short=cp.norm(declared.variables["W"][:, 0]) <= 100))
    assert bounded.objective == pytest.approx(svmqp.solve("crammer_singer", **data).objective, rel=1e-7)
