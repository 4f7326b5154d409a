import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp

# The optimum is 43/18, at w = 1/3 and b = −1.
X, y, ALPHA = np.array([0, 4, 5, 6]), np.array([-1, 1, -1, 1]), [2 / 9, 1, 1, 2 / 9]


def audit(model, **keywords):
    return svmqp.audit(model, X, y, **({"C": 1, "reduction": "sum", "kernel": "linear"} | keywords))


@pytest.mark.parametrize(
    "model",
    [
        ALPHA,
        np.c_[ALPHA],
        (1 / 3, -1),
        [[1 / 3], [-1]],
        {"w": 1 / 3},
        {"alpha": ALPHA, "w": [1 / 3], "b": -1},
    ],
)
def test_the_optimum_passes_in_every_form(model):
    report = audit(model, tol=1e-10)
    assert report.ok
    assert report.failing_rows == {}
    assert report.certificate.lower <= 43 / 18 <= report.certificate.upper


@given(st.floats(-3, 3), st.floats(-9, 9))
def test_w_and_b_are_judged_as_they_stand(w, b):
    value = w * w / 2 + np.maximum(1 - y * (w * X + b), 0).sum()
    report = audit((w, b))
    assert report.objective == pytest.approx(value)
    assert report.excess == pytest.approx(value * 18 / 43 - 1, abs=1e-9)
    assert (report["optimality"].verdict == "confirmed") == (1 - 43 / 18 / value <= 1e-3)
    parts = sum(report[name].measured for name in ("stationarity", "support", "slack"))
    assert parts == pytest.approx(report.excess, abs=1e-9)


def test_a_wrong_bias_names_its_rows():
    # At b = −½, row 0 is inside the margin with α < u, and row 3 beyond it with α > 0.
    assert audit({"alpha": ALPHA, "b": -0.5}).failing_rows == {"support": (3,), "slack": (0,)}


def test_an_infeasible_alpha_fails_even_beside_the_right_w():
    report = audit({"alpha": [-0.5, 1, 1.2, 2 / 9], "w": 1 / 3, "b": -1})
    assert report["optimality"].verdict == "confirmed"
    assert report.failing_rows["box"] == (0, 2)
    assert report["balance"].verdict == report["stationarity"].verdict == "refuted"


def test_common_slips_get_a_hint():
    assert "reduction='sum'" in str(audit(ALPHA, reduction=None))
    assert "are y_i α_i" in str(audit(y * ALPHA))


def test_a_row_of_weight_zero_may_not_be_used():
    assert audit(ALPHA, sample_weight=[1, 1, 0, 1]).failing_rows["box"] == (2,)


def test_hard_margin():
    right, short, wrong = (
        svmqp.audit(model, [1, 3], [0, 1], C=math.inf) for model in [(1, -2), (0.5, -1), (-1, 2)]
    )
    assert right.ok
    assert short.failing_rows == {"margin": (0, 1)}
    assert (wrong["optimality"].verdict, wrong.certificate.gap) == ("refuted", math.inf)


def test_one_class():
    assert svmqp.audit((5 / 3, 5), [1, 3, 7], nu=0.5).ok
    assert svmqp.audit([2 / 3, 1 / 3, 0], [1, 3, 7], nu=0.5, kernel="linear").ok
    report = svmqp.audit({"w": 5 / 3, "rho": 4}, [1, 3, 7], nu=0.5)
    assert report.objective == pytest.approx(25 / 18 - 4 + 2 / 3 * (4 - 5 / 3))
    assert not report.ok


def test_without_time_to_find_the_optimum_nothing_is_refuted():
    points = np.random.default_rng(0).normal(size=(600, 5))
    labels = points[:, 0] + points[:, 1] ** 3 > 0
    best = svmqp.solve("soft_margin", points, labels, C=600)
    report = svmqp.audit((best.w, best.b), points, labels, C=600, time_limit=1e-9)
    assert report["optimality"].verdict == "inconclusive"
    assert "refuted" not in report.tally


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (ALPHA, {"C": None}, "does not hold C"),
        (ALPHA, {"kernel": None}, "does not hold the kernel"),
        (ALPHA[:3], {}, "3 values, not 4"),
        ([1, 1, np.nan, 1], {}, "NaN"),
        ((1e200, 0), {}, "diverged"),
        ((1, 0), {"kernel": "gaussian"}, "linear kernel"),
        ({"bais": 1}, {}, "Unknown part"),
        ({"b": None}, {}, "is empty"),
        ((ALPHA, -1), {}, "For α with its offset"),
        ([1 / 3], {"kernel": None}, "For w, give"),
        (([1 / 3], -1, ALPHA), {}, "give a dictionary"),
        (None, {}, "must be a fitted"),
        (ALPHA, {"tol": 1}, "below 1"),
        (ALPHA, {"class_weight": {2: 1}}, "classes are"),
    ],
)
def test_refusals(model, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        audit(model, **keywords)


def test_scikit_learn_is_not_loaded():
    code = "import svmqp, sys; assert svmqp.audit((1, -2), [1, 3], [0, 1], C=9)"
    code += "; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_percentage_is_given_only_where_it_has_a_meaning():
    assert "is 4, which is 67.4% above the optimum, 2.3888889." in str(audit((0, 0)))
    assert "%" not in str(svmqp.audit((1, 0), [-1, 2, 3], nu=0.25))
