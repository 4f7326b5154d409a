import json
import math
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

import svmqp
from support import CASES, blobs, case_keywords, labels_for
from svmqp.optimality.certificate import certify
from svmqp.solving.solution import solution_of

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.SvmqpWarning")
RUNS = [(title, name) for title, case in CASES.items() if "expect" in case for name in case["solve"].split()]
LINE = [0, 4, 5, 6], [-1, 1, -1, 1]


def proved(name, X, y=None, **keywords):
    proof = svmqp.prove(svmqp.solve(name, X, y, **keywords))
    assert proof.proved, proof.reason
    return proof


def exact(value):
    return tuple(map(exact, value)) if isinstance(value, list) else math.inf if value == "inf" else F(value)


@pytest.mark.parametrize(("title", "name"), RUNS)
def test_worked_case(title, name):
    case = CASES[title]
    proof = proved(name, case["X"], case.get("y"), **case_keywords(case))
    for field, expected in case["expect"].items():
        if isinstance(expected, float):
            assert [float(proof.lower), float(proof.upper)] == pytest.approx([expected] * 2, rel=5e-8)
        elif field == "support":
            assert np.flatnonzero(proof.alpha).tolist() == expected
        elif field != "predict":
            assert getattr(proof, field) == exact(expected)


def test_the_answer_key_is_printed_in_fractions():
    proof = proved("soft_margin", *LINE, C=1, reduction="sum")
    assert {type(proof.objective), type(proof.b), type(proof.w[0])} == {F}
    assert proof.slack == (0, F(2, 3), F(5, 3), 0)
    assert all(text in str(proof) for text in ("43/18", "(1/3)", "shortest decimal"))
    assert json.loads(json.dumps(proof.to_dict()))["alpha"] == ["2/9", "1", "1", "2/9"]


@pytest.mark.parametrize(
    ("keywords", "price"),
    [
        ({"C": 1, "sample_weight": [1, 1, 1]}, F(1, 3)),
        ({"C": 0.1, "sample_weight": [0.1, 0.1, 0.1]}, F(1, 30)),
        ({"sample_weight": [0.1, 0.1, 0.1]}, F(1, 10)),
    ],
)
def test_prices_are_rebuilt_without_rounding(keywords, price):
    # The lone positive pays its full price u, so w = u and the value is 2u − u²/2.
    proof = proved("soft_margin", [0, 0, 1], [-1, -1, 1], **keywords)
    assert (proof.w, proof.objective) == ((price,), 2 * price - price**2 / 2)


def test_the_default_svdd_price_is_exact():
    assert "u = 10/3." in str(proved("svdd", [0, 1, 5], reduction="sum"))


def test_a_tie_that_only_the_decimal_breaks():
    # ν m is just under 1, so ρ is the lowest score; at ν = 1/3 itself it could be anything up to 3.
    assert proved("one_class", [1, 3, 7], nu=1 / 3).rho_interval == (1, 1)
    assert proved("svdd", [0, 1, 5], C=1 / 3, reduction="sum").radius_squared == 0
    proof = svmqp.prove(svmqp.solve("svdd_dual", [0, 1, 5], C=1 / 3, reduction="sum"))
    assert "infeasible. For a sum of exactly 1, give C=1 with reduction='mean'" in proof.reason
    assert proved("svdd_dual", [0, 1, 5], C=1, reduction="mean").objective == F(14, 3)


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "engine"])
def test_among_many_optimal_alpha_the_key_has_a_short_one(solver):
    # w = 1/3, so each class has 1/18 to share among its three equal rows. A vertex gives it to one.
    proof = proved("hard_margin_dual", [0, 0, 0, 6, 6, 6], [0, 0, 0, 1, 1, 1], solver=solver)
    assert sorted(proof.alpha) == [0, 0, 0, 0, F(1, 18), F(1, 18)]


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_margin_is_judged_in_any_units(unit):
    solution = svmqp.solve("max_margin", [0, 7 * unit], [-1, 1])
    assert float(svmqp.prove(solution).objective) == pytest.approx(7 * unit, rel=1e-12, abs=0)
    assert svmqp.prove(solution).proved
    assert not svmqp.prove(replace(solution, w=solution.w * 1.000001)).proved


def test_an_irrational_margin_is_enclosed():
    proof = proved("max_margin", [[0, 0], [1, 1]], [-1, 1])
    assert (proof.objective, proof.margin_squared, proof.w) == (None, 2, (1, 1))
    assert proof.lower**2 < 2 < proof.upper**2 < 2 + F(1, 10**25)


@pytest.mark.parametrize(
    ("name", "keywords", "value"),
    [
        ("hard_margin", {}, lambda k: 1 / (1 - k)),
        ("soft_margin", {"C": 1}, lambda k: 1 - (1 - k) / 4),
        ("enclosing_sphere", {}, lambda k: (1 - k) / 2),
        ("svdd", {"C": 0.5}, lambda k: (1 - k) / 4),
        ("one_class", {"nu": 1}, lambda k: -(1 + k) / 4),
    ],
)
def test_gaussian_bounds_hold_the_closed_form(name, keywords, value):
    k = sum(F((-1) ** n, math.factorial(n)) for n in range(60))  # exp(−1), to 80 digits
    proof = proved(name, [0, 1], labels_for(name, [-1, 1]), kernel=svmqp.Gaussian(gamma=1), **keywords)
    assert proof.objective is None
    assert proof.lower <= value(k) <= proof.upper < proof.lower + F(1, 10**10)


def test_a_gaussian_kernel_that_underflows():
    proof = proved("max_margin", [0, 1e15], [-1, 1], kernel=svmqp.Gaussian(gamma=1))
    assert proof.lower**2 <= 2 <= proof.upper**2


def test_standardised_data_and_computed_memberships_are_disclosed():
    proof = proved("fuzzy", [1, 5], [-1, 1], standardize=True)
    assert (proof.objective, proof.w, proof.b) == (F(1, 2), (F(1, 2),), F(-3, 2))
    assert "standardised table" in str(proof)
    assert "memberships" in str(proof)


def test_a_precomputed_matrix_must_be_exactly_semidefinite():
    assert proved("hard_margin", [[1, 3], [3, 9]], [-1, 1], kernel="precomputed").b == -2
    almost = svmqp.solve("hard_margin", [[1, 3], [3, 8.999999999999998]], [-1, 1], kernel="precomputed")
    assert "not positive semidefinite" in svmqp.prove(almost).reason


@pytest.mark.parametrize("kernel", ["linear", "polynomial", "gaussian"])
@pytest.mark.parametrize("name", ["soft_margin", "svdd", "one_class", "elzinga_hearn"])
def test_no_altered_field_is_proved(name, kernel):
    X, y = blobs(m=12)
    solution = svmqp.solve(name, X, labels_for(name, y), kernel=kernel)
    assert svmqp.prove(solution).proved
    for field in ("objective", "w", "b", "alpha", "center", "radius", "rho", "margin", "slack", "b_interval"):
        if (value := getattr(solution, field)) is not None:
            value = np.array(value)
            for wrong in (value + 1e-7 * (1 + abs(value)), value * np.nan, None, [[1, 2]]):
                proof = svmqp.prove(replace(solution, **{field: wrong}))
                assert not proof
                assert field in proof.reason


def test_another_optimal_answer_is_proved():
    solution = svmqp.solve("dual", [[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1])
    assert svmqp.prove(replace(solution, alpha=np.array([1, 3, 1, 3]) / 8, support=np.arange(4))).proved
    assert not svmqp.prove(replace(solution, alpha=np.array([1, 3, 3, 1]) / 8, support=np.arange(4))).proved


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_an_unconverged_answer_is_not_proved(kernel):
    X, y = blobs()
    task = svmqp.solve("soft_margin", X, y, kernel=kernel).task
    proof = svmqp.prove(solution_of(task, certify(task.program, np.full(len(y), 0.3)), "guess"))
    assert not proof.proved
    assert proof.lower <= proved("soft_margin", X, y, kernel=kernel).upper


def test_what_cannot_be_proved_is_reported():
    assert "function" in svmqp.prove(svmqp.solve("dual", *LINE, kernel=lambda x, z: x @ z.T)).reason
    solution = svmqp.solve("dual", *LINE)
    assert "time_limit" in svmqp.prove(solution, time_limit=1e-9).reason
    with pytest.raises(svmqp.InputError, match="audit"):
        svmqp.prove([1, 2])
    with pytest.raises(svmqp.InputError, match="no training points"):
        svmqp.prove(replace(solution, task=None))


def test_fractions_beyond_pythons_limit_on_digits_are_printed():
    X, y = blobs(m=40, d=30)
    proof = proved("soft_margin", X, y, kernel=svmqp.Polynomial(6, gamma=0.003))
    assert proof.objective.denominator > 10**4300
    assert len(str(proof)) < 1000
    assert len(proof.to_dict()["objective"]) == len(str(proof.objective)) < len(repr(proof.objective))


def test_breast_cancer():
    proof = proved("soft_margin", *load_breast_cancer(return_X_y=True), C=1, reduction="sum")
    assert float(proof.objective) == pytest.approx(48.87572571, rel=2e-10)


@pytest.mark.parametrize(("file", "optimum"), [("heart_scale", 92.47337462), ("sonar.csv", 102.3296655)])
def test_public_data(shared_data, file, optimum):
    data = svmqp.read_data(shared_data / file)
    proof = proved("soft_margin", data.X, data.y, C=1, reduction="sum")
    assert float(proof.objective) == pytest.approx(optimum, rel=1e-9)


@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(-2, 2), st.sampled_from([-1, 1])), min_size=2))
def test_plain_fractions_close_the_duality_gap(rows):
    table = np.array(rows, dtype=object)
    X, y, price = table[:, :2], table[:, 2], F(7, len(rows))
    assume(len(set(y)) == 2)
    proof = proved("soft_margin", X, y, C=7)
    w, alpha = np.array(proof.w), np.array(proof.alpha)
    assert 0 == alpha @ y <= min(alpha) <= max(alpha) <= price
    assert ((alpha * y) @ X == w).all()
    for b in proof.b_interval:
        primal = w @ w / 2 + price * sum(max(0, 1 - margin) for margin in y * (X @ w + b))
        assert primal == proof.objective == sum(alpha) - w @ w / 2


def test_a_course_formulation_is_proved_without_cvxpy():
    code = "import svmqp, sys; solution = svmqp.solve('soft_margin', [1, 3], [0, 1], solver='engine')"
    code += "; assert svmqp.prove(solution); sys.exit('cvxpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
