from dataclasses import replace
from fractions import Fraction as F

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support.primals import PRIMALS, margins, minimise, variables

PAIR = [-1, 1], [-1, 1]
X = np.array([[0, 0], [1, 2], [3, 1], [2, 1], [4, 3], [4, 0]])
Y, TARGETS = np.array([-1, -1, -1, 1, 1, 1]), np.array([0, 2, 1, 3, 5, 1])
THIRD = {"C": "1/3", "reduction": "sum"}


def proved(*problem, **keywords):
    proof = svmqp.prove(svmqp.solve(*problem, **keywords))
    assert proof.proved, proof.reason
    return proof


@pytest.mark.parametrize(
    ("name", "data", "keywords", "value", "expected"),
    [
        # ½w² + ⅔(1 − w)²
        ("squared_hinge", PAIR, THIRD, F(2, 7), {"w": (F(4, 7),), "b": 0}),
        ("least_squares", PAIR, THIRD, F(2, 7), {"w": (F(4, 7),), "b": 0}),
        # Both points have slack, so (w, b) = ⅓ (1, 1) − ⅓ (0, 1).
        ("penalized_bias", ([0, 1], [-1, 1]), THIRD, F(11, 18), {"w": (F(1, 3),), "b": 0}),
        # Both points are on the margin: b = −1 and w + b = 1.
        ("penalized_bias", ([0, 1], [-1, 1]), {"C": 100}, F(5, 2), {"w": (2,), "b": -1}),
        ("no_bias", PAIR, THIRD, F(4, 9), {"w": (F(2, 3),)}),
        # α = ν/2 on each point, so w = ν and ρ = w.
        ("nu_svc", PAIR, {"nu": "1/3"}, F(-1, 18), {"w": (F(1, 3),), "b": 0, "rho": F(1, 3)}),
        # The flattest line that passes within 1/7 of (0, 0) and (1, 1/3).
        (
            "epsilon_svr",
            ([0, 1], [0, "1/3"]),
            {"epsilon": "1/7"},
            F(1, 882),
            {"w": (F(1, 21),), "b": F(1, 7)},
        ),
        # ½w² + 2νε with ε = 1 − w.
        ("nu_svr", PAIR, {"nu": "1/3"}, F(4, 9), {"w": (F(2, 3),), "b": 0, "epsilon": F(1, 3)}),
        # The negative point is far outside the smallest sphere around 0 and 1.
        ("svdd_negatives", ([0, 1, 5], [1, 1, -1]), {}, F(1, 4), {"c": (F(1, 2),), "rho": 0}),
    ],
)
def test_worked_variants(name, data, keywords, value, expected):
    proof = proved(name, *data, **keywords)
    assert (proof.objective, proof.variables) == (value, expected)


def test_a_rounded_nu_does_not_refute_a_right_solution():
    # With ν = 1/3, the points 2 and 4 have α at its bound 1/6, so w = 1/3 and the offsets are not unique.
    # With ν = 0.3333333333333333 they are unique, but only in exact arithmetic.
    proof = proved("nu_svc", [0, 1, 2, 4, 6, 7], Y, nu=1 / 3)
    assert proof.w == (F("0.3333333333333333"),)


def test_an_interval_and_the_users_coordinates():
    # With w = ⅔ the two slacks sum to ⅔ for every b in [−⅓, ⅓], and x = 2z + 3.
    proof = proved(PRIMALS["pinball"][0], [1, 5], [-1, 1], params={"C": "1/3", "tau": 0}, standardize=True)
    assert proof.variables == {"w": (F(2, 3),), "b": 0}
    assert (proof.w, proof.b, proof.b_interval) == ((F(1, 3),), -1, (F(-4, 3), F(-2, 3)))


def test_a_users_parameters_and_constants_are_exact():
    def primal(X, y, C, weights):
        w, b, xi = variables(X)
        prices = cp.multiply(np.where(y > 0, C, 2 * C), weights)
        return minimise(cp.sum_squares(w) / 6 + prices @ xi + 1, margins(X, y, w, b) >= 1 - xi, xi >= 0)

    # The positive point has the smaller penalty u = 1/77. The value w²/6 + 2u(1 − w) + 1 is least at w = 6u.
    proof = proved(primal, *PAIR, params={"C": F(1, 7), "weights": [1, "1/11"]})
    assert (proof.w, proof.objective) == ((F(6, 77),), 1 + F(2, 77) - F(6, 77**2))


def test_floats_that_the_function_computes_are_disclosed():
    proof = proved(PRIMALS["own_weights"][0], *PAIR, params={"C": "1/3"})  # w = 2u, and u = C exp(−1/4)
    assert proof.w == (F(2, 3) * F(repr(float(np.exp(-0.25)))),)
    assert "computes with NumPy" in str(proof)


@pytest.mark.parametrize(
    "name", ["pinball", "huber_regression", "quantile", "squared_sphere", "sphere_with_pos"]
)
def test_cvxpy_agrees_with_the_proof(name):
    function, task, params, _ = PRIMALS[name]
    y = {"classification": Y, "regression": TARGETS}.get(task)
    proof = proved(function, X, y, task=task, params=params)
    assert float(proof.objective) == pytest.approx(function(X, y, **params).solve("CLARABEL"), rel=1e-6)


def test_gaussian_bounds_hold_the_closed_form():
    # α = 1/6 on each point, so the value is −(1 − k)/36, where k = exp(−4).
    proof = proved("nu_svc", *PAIR, nu="1/3", kernel=svmqp.Gaussian(gamma=1))
    assert proof.lower - F(1, 10**17) < F(np.expm1(-4) / 36) < proof.upper + F(1, 10**17)
    assert proof.upper - proof.lower < 1e-12


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_no_altered_field_is_proved(kernel):
    solution = svmqp.solve("nu_svr", X, TARGETS, kernel=kernel)
    assert svmqp.prove(solution).proved
    for field in ("objective", "b", "epsilon", "alpha", "slack"):
        assert not svmqp.prove(replace(solution, **{field: getattr(solution, field) * (1 + 1e-6)}))
    assert not svmqp.prove(replace(solution, primal_variables=solution.variables | {"epsilon": 9.0}))


def test_a_bias_under_another_name_is_not_taken_for_zero():
    proof = proved(PRIMALS["proximal"][0], X, Y, params=PRIMALS["proximal"][2])
    assert proof.b == -proof.variables["gamma"] != 0
    assert len(proof.variables) == 2


def test_a_point_that_costs_nothing():
    # Without the third point, ½w² + 2(1 − w)/3 is least at w = ⅔.
    params = {"C": "2/3", "weights": [1, 1, 0]}
    assert proved(PRIMALS["weighted"][0], [-1, 1, 5], [-1, 1, -1], params=params).w == (F(2, 3),)


def test_a_primal_outside_the_shape():
    assert "no exact method" in svmqp.prove(svmqp.solve("l1_margin", X, Y)).reason
