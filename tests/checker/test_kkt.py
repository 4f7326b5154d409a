import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import svmqp
from support import SOLVERS, blobs, labels_for


def solved(objective, *constraints, solver="CLARABEL"):
    problem = cp.Problem(objective, list(constraints))
    problem.solve(solver=solver)
    return problem


def named(report, verdict):
    return {check.name for check in report.checks if check.verdict == verdict}


@pytest.fixture
def x():
    return cp.Variable(2, name="x")


def distance(x):
    return cp.sum_squares(x - np.array([3, -1])) / 2


@pytest.mark.parametrize("name", [name for name in svmqp.catalogue() if name != "hinge"])
def test_our_own_formulations_pass(name):
    X, y = blobs(m=9, gap=8)
    declared = svmqp.build(name, X, labels_for(name, y))
    declared.problem.solve(solver="CLARABEL")
    report = svmqp.check_kkt(declared)
    assert report.ok, report
    assert {f"stationarity:{variable}" for variable in declared.variables} <= named(report, "confirmed")


def test_an_extra_constraint_is_checked_under_its_name():
    declared = svmqp.build("soft_margin", *blobs())
    capped = declared.subject_to(cap=declared.variables["w"][0] <= 0.5)
    capped.problem.solve()
    assert svmqp.check_kkt(capped)["complementarity:cap"].verdict == "confirmed"
    assert svmqp.check_kkt(capped).ok
    assert named(svmqp.check_kkt(declared), "refuted") == {"stationarity:w"}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("sense", [cp.Minimize, lambda cost: cp.Maximize(-cost)])
def test_every_spelling_of_a_constraint(x, solver, sense):
    one, total = cp.Constant(1), cp.sum(x)
    for rule in (total == 1, one == total, cp.Zero(1 - total), one >= total, cp.NonNeg(1 - total)):
        problem = solved(sense(distance(x)), rule, solver=solver.upper())
        assert svmqp.check_kkt(problem, tol=1e-3 if solver == "ecos" else 1e-6).ok


@pytest.mark.parametrize(
    ("point", "multiplier", "refuted"),
    [
        ([1, -1], [2, 0], set()),
        ([2, -1], [1, 0], {"primal-feasibility:cap"}),
        ([0, -1], [3, 0], {"complementarity:cap"}),
        ([1, 1], [2, -2], {"dual-feasibility:cap"}),
        ([1, -1], [2.01, 0], {"stationarity:x"}),
    ],
)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_each_condition_fails_alone_in_any_unit(x, point, multiplier, refuted, unit):
    # Stationarity is x − (3, −1) + λ = 0.
    cap = (x <= unit).set_label("cap")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - unit * np.array([3, -1])) / 2), [cap])
    x.value, cap.dual_variables[0].value = unit * np.array(point), unit * np.array(multiplier)
    report = svmqp.check_kkt(problem)
    assert (named(report, "refuted"), report.ok) == (refuted, not refuted)
    assert x.value.tolist() == [unit * entry for entry in point]


@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from([0.01, 1, 1e4]), st.sampled_from([1.5, 8]))
def test_a_w_that_is_one_percent_off_fails(seed, C, gap):
    declared = svmqp.build("soft_margin", *blobs(seed, gap=gap), C=C, reduction="sum")
    declared.problem.solve(solver="CLARABEL")
    assert svmqp.check_kkt(declared).ok
    w = declared.variables["w"]
    w.value = w.value + 0.01 * max(1, np.abs(w.value).max())
    assert not svmqp.check_kkt(declared).ok


def test_a_matrix_variable_and_the_place_of_a_fault():
    M, target = cp.Variable((2, 3), name="M"), np.array([[2, -1, 0.5], [0, 3, -4]])
    problem = solved(cp.Minimize(cp.sum_squares(M - target)), M >= 0, cp.sum(M, axis=0) == 1)
    assert svmqp.check_kkt(problem).ok
    M.value = M.value - np.array([[0, 1, 0], [0, 0, 0]])
    detail = svmqp.check_kkt(problem)["primal-feasibility:0"].detail
    assert detail == "fails on 1 of 6 entries, worst first: [0, 1]"


@pytest.mark.parametrize(
    "cost",
    [
        cp.sum,
        cp.sum_squares,
        lambda x: 0,
        lambda x: cp.quad_form(x, sparse.csc_array(np.diag([1.0, 2]))) - cp.sum(x),
        lambda x: cp.sum_squares(cp.pos(x - np.array([-1, 0]))),
        lambda x: distance(x) + cp.norm1(x + 1),
    ],
)
def test_zero_solutions_and_smooth_points_pass(x, cost):
    assert svmqp.check_kkt(solved(cp.Minimize(cost(x)), x >= 0)).ok


@pytest.mark.parametrize("attributes", [{"nonneg": True}, {"bounds": [0, np.array([2, np.inf])]}])
def test_a_bound_given_as_an_attribute(attributes):
    x = cp.Variable(2, name="x", **attributes)
    problem = solved(cp.Minimize(distance(x)))
    report = svmqp.check_kkt(problem)
    assert report.ok
    assert "attribute has no multiplier" in report["dual-feasibility:x.bounds"].detail
    for wrong in ([0, 0], [x.value[0], 0.1]):
        x.value = np.array(wrong)
        assert named(svmqp.check_kkt(problem), "refuted") == {"stationarity:x"}


def test_what_cannot_be_checked_is_inconclusive(x):
    by_hand = cp.Problem(cp.Minimize(distance(x)), [x <= 1])
    for problem, reason in [
        (lambda: solved(cp.Minimize(distance(x) + 2 * cp.norm1(x))), "norm1 has no gradient"),
        (lambda: solved(cp.Minimize(cp.sum(x)), cp.SOC(cp.Constant(1), x)), "is a cone"),
        (lambda: by_hand, "has no multiplier"),
    ]:
        check = svmqp.check_kkt(problem())["stationarity:x"]
        assert (check.verdict, reason in check.detail) == ("inconclusive", True)


def test_a_problem_without_a_point(x):
    with pytest.raises(svmqp.InputError, match="has not been solved"):
        svmqp.check_kkt(cp.Problem(cp.Minimize(distance(x))))
    report = svmqp.check_kkt(solved(cp.Minimize(distance(x)), x >= 1, x <= 0))
    assert not report.ok
    assert "infeasible" in report["solved"].detail


@pytest.mark.parametrize(
    ("problem", "message"),
    [(None, "takes a cvxpy.Problem"), (cp.Problem(cp.Minimize(cp.Variable(integer=True))), "not integer")],
)
def test_bad_input(problem, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.check_kkt(problem)


def test_a_huge_entry_does_not_excuse_another_from_its_bound():
    cap = np.array([2e5, 0.5])
    free, bounded = cp.Variable(2, name="x"), cp.Variable(2, name="x", bounds=[None, cap])
    for x, constraints, name in ((free, [free <= cap], "0"), (bounded, [], "x.bounds")):
        problem = solved(cp.Minimize(cp.sum_squares(x - np.array([1e5, 1]))), *constraints)
        assert svmqp.check_kkt(problem).ok
        x.save_value(np.array([1e5, 3]))
        assert f"primal-feasibility:{name}" in named(svmqp.check_kkt(problem), "refuted")


@pytest.mark.parametrize(("shape", "optimum"), [((2,), -1.5), ((3, 1), -1), ((), -3)])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_argument_that_is_broadcast_counts_every_time(shape, optimum, sign):
    # Each entry of w appears k times in the sum, so w = −k/2.
    w, A = cp.Variable(shape, name="w"), np.full((3, 2), -9.0)
    terms = cp.maximum(w, A) if sign > 0 else -cp.minimum(-w, -A)
    problem = solved(cp.Minimize(cp.sum_squares(w) + cp.sum(terms)))
    for value, verdict in ((optimum, "confirmed"), (-0.5, "refuted")):
        w.value = np.full(shape, value)
        assert svmqp.check_kkt(problem)["stationarity:w"].verdict == verdict


@pytest.mark.parametrize(
    ("cost", "constraint"),
    [
        (lambda U: 0, lambda U: [U >= 1]),
        (lambda U: 0, lambda U: [U == 1]),
        (lambda U: 0, lambda U: [cp.square(U - 2) <= 1]),
        (lambda U: cp.sum_squares(U - 2), lambda U: []),
    ],
)
def test_the_entries_above_a_diagonal(cost, constraint):
    W = cp.Variable((3, 3), name="W")
    problem = solved(cp.Minimize(cp.sum_squares(W) + cost(cp.upper_tri(W))), *constraint(cp.upper_tri(W)))
    W.value = np.triu(np.ones((3, 3)), 1)
    assert svmqp.check_kkt(problem).ok
    W.value = 1.1 * W.value
    assert svmqp.check_kkt(problem)["stationarity:W"].verdict == "refuted"


@pytest.mark.parametrize("fault", [lambda gradient: 2 * gradient, lambda gradient: None])
def test_differences_replace_a_gradient_that_cvxpy_has_wrong(x, fault, monkeypatch):
    problem, right = solved(cp.Minimize(cp.sum(cp.exp(x)) - 3 * cp.sum(x))), cp.exp._grad
    monkeypatch.setattr(cp.exp, "_grad", lambda atom, values: [fault(each) for each in right(atom, values)])
    for slope, verdict in ((3, "confirmed"), (1.5, "refuted")):
        x.value = np.log([slope, slope])
        assert svmqp.check_kkt(problem)["stationarity:x"].verdict == verdict


def test_a_sum_along_an_axis_of_many_entries():
    declared = svmqp.build("svdd", np.random.default_rng(0).normal(size=(200, 30)))
    declared.problem.solve(solver="CLARABEL")
    assert svmqp.check_kkt(declared).ok
