"""Problems whose kernel sums cancel too many digits, against closed forms and 50-digit arithmetic."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

import svmqp
from support import blobs
from svmqp.kernels.double_double import DoubleDouble
from svmqp.kernels.precise_features import precise_features
from svmqp.kernels.space import KernelSpace
from svmqp.solving import literal

decimals = np.vectorize(Decimal, otypes=[object])


@pytest.fixture(autouse=True)
def fifty_digits():
    with localcontext(prec=50):
        yield


def precise_gram(kernel, X):
    X, gamma = decimals(X), Decimal(kernel.gamma)
    if isinstance(kernel, svmqp.Polynomial):
        return (gamma * (X @ X.T) + Decimal(kernel.c)) ** kernel.degree
    return np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))


@given(st.floats(-60, 0))
def test_the_exponential_has_thirty_digits(x):
    found = DoubleDouble(np.array([x]), np.array([x * 1e-17])).exp()
    with localcontext(prec=50):
        assert (
            abs(Decimal(found.high[0]) + Decimal(found.low[0]) - (Decimal(x) + Decimal(x * 1e-17)).exp())
            < 1e-30
        )


@given(st.lists(st.integers(1, 10**15), min_size=1, max_size=9))
def test_a_sum_of_squares_has_thirty_digits(numbers):
    found = DoubleDouble.product_of(np.array(numbers, float), np.array(numbers, float)).sum()
    assert abs((Fraction(found.high) + Fraction(found.low)) / sum(n * n for n in numbers) - 1) < 1e-30


@pytest.mark.parametrize("kernel", [svmqp.Gaussian(gamma=1e-5), svmqp.Polynomial(3, 1, 0.1)])
def test_features_keep_a_norm_that_double_precision_loses(kernel):
    X = np.random.default_rng(0).uniform(30, 33, (25, 2))
    K, F = precise_gram(kernel, X), precise_features(KernelSpace(kernel, X), 1e-27, 25, lambda: False)
    beta = decimals(np.linalg.svd(F)[0][:, 9])
    norm = beta @ K @ beta
    assert norm < 1e-13 * float(K.max())
    assert float(((beta @ decimals(F)) ** 2).sum() / norm) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("C", [5e6, 1e11])
def test_one_point_with_both_labels_at_a_high_price(C):
    # The middle pair pays 2C, and the outer pair has α = 1/(1 − k(0, 2)).
    keywords = {"C": C, "reduction": "sum", "kernel": svmqp.Gaussian(gamma=2), "tol": 1e-11}
    solution = svmqp.solve("kernel_dual", [0, 1, 1, 2], [0, 0, 1, 1], **keywords)
    outer = 1 / (1 - math.exp(-8))
    assert solution.certificate.lower <= 2 * C + outer <= solution.certificate.upper
    assert solution.alpha == pytest.approx([outer, C, C, outer], rel=1e-4)


@pytest.mark.parametrize("polynomial", [False, True])
def test_alpha_has_the_certified_value_and_predicts_as_certified(polynomial):
    X, y = (part[::2] for part in load_breast_cancer(return_X_y=True)) if polynomial else blobs(0, 150)
    kernel, C = (svmqp.Polynomial(3, 0, 1 / 30), 1) if polynomial else (svmqp.Gaussian(gamma=0.2), 1e7)
    solution = svmqp.solve("kernel_dual", X, y, C=C, reduction="sum", kernel=kernel, solver="engine")
    signs, support = np.where(y > 0, 1, -1), solution.support
    beta = decimals((signs * solution.alpha)[support])
    value = np.abs(beta).sum() - beta @ precise_gram(kernel, X[support]) @ beta / 2
    assert solution.objective == pytest.approx(float(value), rel=1e-8)
    margins, caution = signs * solution.decision_function(X), solution.certificate.assumption
    assert "predicts from α in double precision" in caution
    own = float(beta @ precise_gram(kernel, X[support]) @ beta / 2) + C * np.maximum(1 - margins, 0).sum()
    assert "its own objective" in caution or own <= solution.certificate.upper * (1 + 1e-7)
    assert "its own objective" in caution or not polynomial
    assert margins[solution.alpha < C].min() > 1 - 1e-4
    assert margins[support].max() < 1 + 1e-4


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_a_class_of_tiny_weight_costs_two_for_each_of_its_points(kernel):
    X, y = blobs(0, 60)
    keywords = {"C": 1, "reduction": "sum", "sample_weight": np.where(y > 0, 1e-10, 1), "kernel": kernel}
    assert svmqp.solve("kernel_dual", X, y, solver="engine", **keywords).objective == pytest.approx(
        40e-10, rel=1e-8
    )


def test_no_second_solver_is_tried_on_a_margin_too_thin_for_double_precision(monkeypatch):
    monkeypatch.setattr(literal, "attempts", lambda *_: pytest.fail("a CVXPY solver was tried"))
    with pytest.raises(svmqp.NotConvergedError, match=r"with engine reached .* too small"):
        svmqp.solve("hard_margin", *blobs(0, 550, 2, 0.5), kernel="gaussian")
