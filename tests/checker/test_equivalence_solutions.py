"""Pairs with the same solution, pairs under a kernel, and data in extreme units."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from support import blobs
from svmqp.checker import counterexample, equivalence
from svmqp.checker.primal_and_dual import decide, read_pair
from svmqp.formulations.user import OWN, Trial


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(equivalence, "_LEAST_TRIALS", 8)
    monkeypatch.setattr(counterexample, "_MOST_ATTEMPTS", 5)


def built(name, factor=1):
    return lambda X, y, C: svmqp.build(name, X, y, C=factor * C)


def hard_margin(cost):
    def problem(X, y):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
        return cp.Problem(cp.Minimize(cost(w)), [cp.multiply(y, X @ w + b) >= 1])

    return problem


SPHERES = {
    "primal": lambda X, y: svmqp.build("enclosing_sphere", X),
    "dual": lambda X, y: svmqp.build("elzinga_hearn", X),
    "task": "unlabelled",
}


def centre(X, y, w, rho):
    return {"c": w, "t": w @ w - 2 * rho}


def test_values_that_differ_by_a_factor_with_a_right_rule():
    by_values = svmqp.check_equivalence(**SPHERES, recover=centre)
    assert by_values["values"].verdict == "refuted"
    assert "the first problem's is 2 times the second problem's" in str(by_values)
    assert "compare='solutions'" in str(by_values).replace('"', "'")
    assert svmqp.check_equivalence(**SPHERES, recover=centre, compare="solutions").ok


def test_only_a_problem_of_the_opposite_sense_is_called_the_dual():
    two_primals = str(svmqp.check_equivalence(built("soft_margin"), built("hinge", 2)))
    assert "the second problem has the value" in two_primals
    assert "the dual" not in two_primals
    assert "and the dual is" in str(svmqp.check_equivalence(built("soft_margin"), built("dual", 2)))


def test_a_wrong_rule_is_refuted_when_only_solutions_are_compared():
    report = svmqp.check_equivalence(**SPHERES, recover=lambda X, y, w: {"c": w / 2}, compare="solutions")
    assert (report.ok, report.counterexample.check) == (False, "recovery")


def test_the_norm_and_its_square_have_the_same_solution():
    pair = hard_margin(lambda w: cp.norm(w) / 2), hard_margin(lambda w: cp.sum_squares(w) / 2)
    assert svmqp.check_equivalence(*pair, compare="solutions").ok
    text = str(svmqp.check_equivalence(*pair))
    assert ("had the same solution" in text, "constant factor" in text) == (True, False)


@pytest.mark.parametrize("cost", [cp.norm1, lambda w: 0 * cp.sum(w)], ids=["1-norm", "any separator"])
def test_another_cost_has_another_solution(cost):
    report = svmqp.check_equivalence(hard_margin(cost), hard_margin(cp.sum_squares), compare="solutions")
    assert report["recovery"].verdict == "refuted"
    assert "one has the solution" in report.counterexample.finding


def test_a_wrong_dual_gets_no_excuse():
    text = str(svmqp.check_equivalence(built("soft_margin"), built("soft_margin", 2)))
    assert "The values differ" not in text


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"compare": "solutions"}, "no variable in common"),
        ({"compare": "solution"}, "Did you mean 'solutions'"),
        ({"kernel": "precomputed"}, "precomputed"),
        ({"primal": built("svdd_dual"), "params": {"C": 0.5}}, "svdd_dual is infeasible"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.check_equivalence(**SPHERES | keywords)


def test_a_sample_that_a_built_in_formulation_refuses_is_skipped():
    report = svmqp.check_equivalence(built("svdd"), built("svdd_dual"), task="unlabelled")
    assert report.ok
    assert "3 of the samples were skipped" in report.notes[0]


@pytest.mark.parametrize("kernel", [svmqp.Gaussian(2), svmqp.Polynomial(2)], ids=repr)
def test_a_dual_in_the_kernel_matrix(kernel):
    seen = []

    def dual(X, y, C, K):
        seen.append(K)
        alpha, G = cp.Variable(len(y), name="alpha"), np.outer(y, y) * K
        value = cp.sum(alpha) - cp.quad_form(alpha, G) / 2
        return cp.Problem(cp.Maximize(value), [alpha >= 0, alpha <= C / len(y), y @ alpha == 0])

    X, y = blobs(m=6)
    assert svmqp.check_equivalence(built("soft_margin"), dual, X, y, kernel=kernel, params={"C": 4}).ok
    assert any(K.shape == (6, 6) and np.allclose(K, kernel(X)) for K in seen)


def test_a_slip_that_only_a_kernel_shows():
    def without_lengths(X, y, K):  # right only where K_ii = 1
        alpha = cp.Variable(len(K), nonneg=True)
        return cp.Problem(cp.Maximize(1 - cp.quad_form(alpha, K)), [cp.sum(alpha) == 1])

    pair = SPHERES | {"dual": without_lengths}
    assert svmqp.check_equivalence(**pair, kernel="gaussian").ok
    assert svmqp.check_equivalence(**pair)["values"].verdict == "refuted"


def test_data_beyond_the_solvers_end_ok_with_a_note():
    X, y = 1.7e12 + np.array([0, 4e7, 5e7, 6e7]), [-1, 1, -1, 1]
    report = svmqp.check_equivalence(built("soft_margin"), built("kernel_dual"), X, y, params={"C": 4})
    assert report.ok
    assert "checked with the columns standardised" in str(report)


@settings(max_examples=8)
@given(
    st.integers(0, 99),
    st.lists(st.integers(-10, 10), min_size=2, max_size=2),
    st.sampled_from([0, 1e6, 1e12]),
)
def test_units_neither_refute_a_right_pair_nor_leave_it_undecided(seed, powers, offset):
    X, y = blobs(seed, m=9)
    trial = Trial(OWN, "classification", X * 10.0 ** np.array(powers) + offset, 1.0 * y, {"C": 9})
    pair = read_pair(built("soft_margin"), built("dual"), lambda X, y, alpha: {"w": X.T @ (y * alpha)})
    outcome = decide(pair, trial)
    assert (outcome.values.verdict, outcome.recovery.comparison.verdict) == ("confirmed", "confirmed")


@pytest.mark.parametrize("compare", ["values", "solutions"])
def test_dates_are_not_said_to_have_no_optimum(compare):
    def declared(name):
        return lambda X, y: svmqp.build(name, X, y, C=1)

    X, y = 1e12 + np.array([0, 4e7, 5e7, 6e7]), [-1, 1, -1, 1]
    report = svmqp.check_equivalence(declared("soft_margin"), declared("hinge"), X, y, compare=compare)
    assert report.ok
    assert "no optimum" not in str(report)  # a soft margin always has one
