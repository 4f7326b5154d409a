"""Answers as students write them: rounded, in fractions, or not normalised."""

import json
import math
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app

# With C = 6, w = (2/3, 0) and b = −5/3.
SIX = [[0, 0], [1, 2], [3, 1], [2, 1], [4, 3], [4, 0]], [-1, -1, -1, 1, 1, 1]
# The nearest points are (0, 0) and (3, 4), so w = 2 (3, 4)/25 and b = −1.
THREE = [[0, 0], [3, 4], [6, 5]], [-1, 1, 1]
# w = (1, 0) and b = −1. Every α = (s, ½ − s, s, ½ − s) with s in [0, ½] is optimal.
SQUARE = [[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1]
# The circle through the corners has centre (2, 1) and R² = 5, with α = (1/4, 5/12, 1/3).
TRIANGLE = [[0, 0], [4, 0], [1, 3], [2, 1]]
HARD = {"C": math.inf, "kernel": "linear"}


@pytest.mark.parametrize(
    ("w", "b", "decimals", "wrong"),
    [
        ([0.67, 0], -1.67, 2, []),
        ([0.6667, 0.004], -1.6667, 2, []),
        ([1, 0], -2, 0, []),
        ([0.66, 0], -1.67, 2, ["w"]),
        ([0.664, 0], -1.67, 2, ["w"]),
        ([0.67, 0.01], -1.66, 2, ["w", "b"]),
        ([0.67, 0], -1.67, 3, ["w", "b"]),
        ([2 / 3, 0], -5 / 3, 15, []),
    ],
)
def test_decimals_pass_what_rounds_to_the_optimum(w, b, decimals, wrong):
    report = svmqp.audit((w, b), *SIX, C=6, decimals=decimals)
    assert [check.name for check in report.checks[1:] if check.verdict != "confirmed"] == wrong
    assert report.ok == (not wrong)


@given(st.integers(1, 60), st.integers(0, 4), st.integers(-1, 1))
def test_only_the_nearest_decimal_passes(x, decimals, step):
    # Points at 0 and x give w = 2/x.
    unit = F(1, 10**decimals)
    w = round(F(2, x), decimals) + step * unit
    report = svmqp.audit((float(w), -1), [0, x], [-1, 1], C=math.inf, decimals=decimals)
    assert report.ok == (abs(w - F(2, x)) <= unit / 2)


@pytest.mark.parametrize(("b", "ok"), [(-1, True), (0.3, True), (0.8, True), (0.9, False), (-1.1, False)])
def test_any_optimal_offset_passes(b, ok):
    # Both α are at their bound 0.2, so w = 0.2, and both points have slack for b in [−1, 0.8].
    for how in ({"decimals": 1}, {"exact": True}):
        assert svmqp.audit((0.2, b), [0, 1], [-1, 1], C=0.4, **how).ok == ok


@pytest.mark.parametrize(
    ("alpha", "how", "ok"),
    [
        ([0.5, 0, 0.5, 0], {"decimals": 2}, True),
        ([0.17, 0.33, 0.17, 0.33], {"decimals": 2}, True),
        ([1 / 7, 5 / 14, 1 / 7, 5 / 14], {"decimals": 12}, True),
        ([0.17, 0.33, 0.19, 0.31], {"decimals": 2}, False),
        ([0.6, -0.1, 0.6, -0.1], {"decimals": 2}, False),
        ([0.2, 0.2, 0.2, 0.2], {"decimals": 2}, False),
        (["1/6", "1/3", "1/6", "1/3"], {}, True),
        (["1/6", "1/3", "1/3", "1/6"], {}, False),
        (["3/5", "-1/10", "3/5", "-1/10"], {}, False),
    ],
)
def test_any_optimal_alpha_passes(alpha, how, ok):
    assert svmqp.audit(alpha, *SQUARE, **HARD, **how).ok == ok


@pytest.mark.parametrize("how", [{"decimals": 2}, {"exact": True}])
def test_an_alpha_with_the_right_w_but_a_lower_value_fails(how):
    # w = 1 from the points 0 and 2. The outer points give it too, but they are no support vectors.
    problem = [-1, 0, 2, 3], [-1, -1, 1, 1]
    assert svmqp.audit([0, 0.5, 0.5, 0], *problem, **HARD, **how).ok
    assert not svmqp.audit([0.25, 0, 0, 0.25], *problem, **HARD, **how).ok


def test_fractions_are_judged_exactly():
    near = {"w": [F(1, 4), F(5, 16)], "b": -1}
    assert svmqp.audit(near, *THREE, C=1000, exact=False).ok
    assert svmqp.audit(near, *THREE, C=1000)["w"].detail == "the optimum has w = (6/25, 8/25)"
    assert svmqp.audit((["6/25", 0.32], "-1"), *THREE, C=1000).ok
    assert not svmqp.audit(([F(6, 25) + F(1, 10**30), "8/25"], -1), *THREE, C=1000).ok
    assert not svmqp.audit(([2 / 3, 0], -5 / 3), *SIX, C=6, exact=True).ok
    assert svmqp.audit({"w": "5/3", "rho": 5}, [1, 3, 7], nu="1/2").ok


def test_class_weights_count_in_an_exact_mark():
    # α is capped by the smaller penalty, 1/10, and the other point is on the margin.
    keywords = {"C": 1, "class_weight": {-1: 0.2}, "kernel": "linear"}
    assert svmqp.audit({"alpha": ["1/10"] * 2, "w": "1/10", "b": "9/10"}, [0, 1], [-1, 1], **keywords).ok
    assert not svmqp.audit(["1/2", "1/2"], [0, 1], [-1, 1], **keywords).ok


def test_an_irrational_optimum_is_marked_to_decimals_only():
    # Two points have α = 1/(1 − k) = 2.5415, with k = exp(−½).
    def marked(alpha, **how):
        return svmqp.audit(
            {"alpha": [alpha] * 2, "b": 0}, [0, 1], [-1, 1], C=math.inf, kernel=svmqp.Gaussian(1), **how
        )

    assert marked(2.54, decimals=2).ok
    assert marked(2.55, decimals=2)["alpha"].verdict == "refuted"
    assert marked(1 / (1 - math.exp(-0.5)), decimals=14)["optimality"].verdict == "inconclusive"
    assert marked("5083/2000", exact=True)["optimality"].verdict == "inconclusive"
    assert marked("5083/2000").ok


@pytest.mark.parametrize("how", [{}, {"decimals": 3}, {"exact": True}])
@pytest.mark.parametrize("C", [math.inf, 1000])
@pytest.mark.parametrize("t", [1, 0.01, 300])
def test_a_positive_multiple_is_the_right_hyperplane(t, C, how):
    report = svmqp.audit(([3 * t, 4 * t], -12.5 * t), *THREE, C=C, **how)
    assert not report.ok
    assert "the right hyperplane, not normalised" in str(report)
    assert "%" not in str(report)


@pytest.mark.parametrize("answer", [([-3, -4], 12.5), ([3, 4], -12), ([3, 4.1], -12.5), ([0, 0], 1)])
def test_another_hyperplane_is_not_called_right(answer):
    assert "right hyperplane" not in str(svmqp.audit(answer, *THREE, C=math.inf))


@pytest.mark.parametrize("how", [{}, {"decimals": 2}])
@pytest.mark.parametrize("C", [math.inf, 1])
def test_a_student_who_gave_no_alpha_reads_of_none(C, how):
    report = svmqp.audit(([1, -0.2], -0.5), *THREE, C=C, **how)
    assert not report.ok
    for text in (str(report), report._repr_html_(), str(report.to_dict())):
        assert "α" not in text
        assert "alpha" not in text


@pytest.mark.parametrize(
    ("answer", "how", "ok"),
    [
        ({"center": [2, 1], "radius": 5**0.5}, {}, True),
        ({"center": [2, 1]}, {}, True),
        ({"center": [2, 1], "radius": 2.2}, {}, False),
        ({"center": [2, 1], "radius": 2.3}, {}, False),
        ({"center": [2, 1], "radius": 2.24}, {"decimals": 2}, True),
        ({"center": [2, 1], "radius": 2.23}, {"decimals": 2}, False),
        ({"center": [2, 1], "radius_squared": 5}, {"exact": True}, True),
        ({"alpha": ["1/4", "5/12", "1/3", 0], "radius_squared": 5}, {"kernel": "linear"}, True),
        ({"alpha": ["1/3", "1/3", "1/3", 0], "radius_squared": 5}, {"kernel": "linear"}, False),
    ],
)
def test_the_enclosing_circle(answer, how, ok):
    assert svmqp.audit(answer, TRIANGLE, **how).ok == ok


@given(st.floats(-2, 9), st.floats(0, 6), st.sampled_from([0, 1e6]))
def test_a_sphere_is_judged_as_it_stands(c, radius, shift):
    # With u = ½, the ends have α = ½, so c = 4 and the optimum is 9.
    x = np.array([1, 3, 7])
    value = radius**2 + np.maximum((x - c) ** 2 - radius**2, 0).sum() / 2
    report = svmqp.audit({"center": c + shift, "radius": radius}, x + shift, C=1.5)
    assert (report.objective, report.optimum.lower) == pytest.approx((value, 9))
    parts = sum(report[name].measured for name in ("stationarity", "support", "slack"))
    assert parts == pytest.approx(value / 9 - 1, abs=1e-7)


@pytest.mark.parametrize(
    ("answer", "keywords", "message"),
    [
        (([1, 0], 0), {"decimals": -1}, "whole number"),
        (([1, 0], 0), {"decimals": 2.5}, "whole number"),
        (([1, 0], 0), {"decimals": 2, "exact": True}, "not both"),
        ((["1/0", 0], 0), {}, "not a number"),
        (([1, 0], 0), {"classes": {1: -1, 2: 1}}, "LIBSVM"),
        ("model", {"decimals": 2}, "written as numbers"),
        ({"center": [1, 0], "radius": 1}, {}, "takes no labels"),
        ({"centr": [1, 0], "radius": 1}, {"y": None}, "Did you mean 'center'"),
        ({"center": [1, 0], "radius": -1}, {"y": None}, "negative"),
        ({"center": [1, 0], "radius": 1}, {"y": None, "nu": 0.5}, "not both"),
    ],
)
def test_refusals(answer, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.audit(answer, THREE[0], **{"y": THREE[1], "C": 1} | keywords)


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        ("--C 6 --w 0.67,0 --b -1.67 --decimals 2", 0, "right, to 2 decimals"),
        ("--C 6 --w 0.67,0 --b -1.67", 0, "right, to the digits"),
        ("--C 6 --w 0.67,0 --b -1.67 --tol 1e-4", 1, "above the optimum"),
        ("--C 12/2 --w 2/3,0 --b -5/3 --json", 0, '"exact": true'),
        ("--C 6 --w 2,0 --b -5", 1, "not normalised"),
        ("--center 2,1.5 --radius 2.5 --exact", 0, "enclosing_sphere"),
        ("--C 6 --w 0,67,0", 2, "3 values, not 2"),
        ("--C six --w 1,0", 2, "not a number"),
        ("--C 6 --w0 −1,67 --margin 3 --support 2,3,4,5,6", 0, "right, to the digits"),
        ("--C 6 --w 0,67;0 --xi 0;0;4/3;4/3;0;0", 0, "right, to the digits"),
        ("--C 6 --w 1,0 --b -2", 1, "Points count from 1"),
        ("--nu 2/3 --w 1/3,0 --b -3/4 --rho 7/12", 0, "nu_svc"),
        ("--C 6 --epsilon 1 --w 0,0", 0, "epsilon_svr"),
        ("--C 6 --formulation no_bias --w 0.4,-0.2", 0, "no_bias"),
        ("--C 6", 2, "Give MODEL and DATA"),
    ],
)
def test_the_command_marks_an_answer(tmp_path, flags, status, text):
    np.savetxt(tmp_path / "six.csv", np.column_stack(SIX), delimiter=",", fmt="%d")
    result = CliRunner().invoke(app, ["audit", str(tmp_path / "six.csv"), *flags.split()])
    assert result.exit_code == status, result.output
    assert text in (
        json.dumps(json.loads(result.stdout)) if "--json" in flags else " ".join(result.output.split())
    )


def test_a_problem_in_fractions_is_not_rounded():
    # With ν = 1/3 the first two points have α = ½, so w = 3/2, and ρ is anywhere in [3, 6].
    assert svmqp.audit(("3/2", 5), [1, 2, 4, 5, 7, 8], nu=F(1, 3)).ok
    assert svmqp.audit({"alpha": [18, 18], "w": 6}, ["1/3", "2/3"], [0, 1], exact=True, **HARD).ok
    assert svmqp.audit({"center": "1/2", "radius": "1/6"}, ["1/3", "2/3"], nu="1/3").ok


def test_any_alpha_that_gives_w_zero_passes():
    # The origin is in the hull, so w = 0. Every α with Σ α_i x_i = 0 is optimal.
    points = [[0.1, 0.7], [-0.1, -0.7], [0.3, -0.2], [-0.3, 0.2], [0.9, 0.1], [-0.3, -0.1]]
    for alpha in ([0.5, 0.5, 0, 0, 0, 0], [0.17, 0.17, 0.33, 0.33, 0, 0]):
        assert svmqp.audit(alpha, points, nu=0.1, kernel="linear", decimals=2).ok
    points = [[0, 1], [-1, -2], [1, -1], [2, -2], [1, 1]]
    assert svmqp.audit([0.539, 0.25, 0.066, 0.04, 0.105], points, nu=0.25, kernel="linear", decimals=3).ok


def test_an_optimal_alpha_with_no_room_around_it_passes():
    # w = 0: the two positive points are at their bound 24/7, and the others have the same weighted sum.
    points, labels = [[1, 2], [-2, -2], [-1, 0], [1, 1], [2, -2], [-2, -1], [-2, 1]], [0, 1, 0, 1, 0, 0, 0]
    alpha = [0.541, 3.429, 1.39, 3.429, 1.818, 1.991, 1.117]
    assert svmqp.audit(alpha, points, labels, C=24, kernel="linear", decimals=3).ok
