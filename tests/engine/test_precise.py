"""Problems whose kernel sums cancel too many digits, against closed forms and 50-digit arithmetic."""

import json
import math
import pickle
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

import svmqp
from support import blobs
from svmqp.estimators import SVC, SVR, FormulationClassifier, NuSVC
from svmqp.kernels.higher_precision import DoubleDouble, precise_features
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
    K, F = precise_gram(kernel, X), precise_features(KernelSpace(kernel, X), 1e-27, 25, lambda: False).rows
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
    margins = signs * solution.decision_function(X)
    own = float(beta @ precise_gram(kernel, X[support]) @ beta / 2) + C * np.maximum(1 - margins, 0).sum()
    assert own == pytest.approx(solution.certificate.upper, rel=2e-8)
    assert solution.certificate.assumption is None
    assert {*map(tuple, solution.predictor.precise.vectors)} <= {*map(tuple, X[support])}
    assert margins[solution.alpha < C].min() > 1 - 1e-4
    assert margins[support].max() < 1 + 1e-4


CUBIC = svmqp.Polynomial(3, 0, 0.5)


def far_points(seed=1, classes=2):
    """Their kernel values are near 7e14, and their scores near 1."""
    random = np.random.default_rng(seed)
    return random.normal(300, 1, (20, 2)), np.arange(20) % classes


def cubic_features(X):
    """φ with ⟨φ(x), φ(z)⟩ = (⟨x, z⟩/2)³."""
    first, second = X.T
    return np.column_stack([math.sqrt(math.comb(3, k) / 8) * first**k * second ** (3 - k) for k in range(4)])


def squared_norm(precise):
    coefficients = decimals(precise.coefficients.high) + decimals(precise.coefficients.low)
    return float(coefficients @ precise_gram(precise.kernel, precise.vectors) @ coefficients)


def hinge(shortfall):
    return np.maximum(shortfall, 0).sum()


# formulation: its objective without ½‖w‖², from the scores f, the labels or targets y, and b
LOSSES = {
    "soft_margin": lambda f, y, b: hinge(1 - y * f),
    "kernel_dual": lambda f, y, b: hinge(1 - y * f),
    "no_bias": lambda f, y, b: hinge(1 - y * f),
    "penalized_bias": lambda f, y, b: hinge(1 - y * f) + b**2 / 2,
    "least_squares": lambda f, y, b: ((1 - y * f) ** 2).sum(),
    "epsilon_svr": lambda f, y, b: hinge(np.abs(y - f) - 0.25),
}


@pytest.mark.parametrize("name", LOSSES)
def test_the_model_has_the_certified_objective_and_keeps_it_in_a_file(name, tmp_path):
    X, classes = far_points()
    y, tube = 2.0 * classes - 1, {"epsilon": 0.25} if name == "epsilon_svr" else {}
    solution = svmqp.solve(name, X, y, C=1, reduction="sum", kernel=CUBIC, **tube)
    scores, bounds = solution.decision_function(X), solution.certificate
    own = squared_norm(solution.predictor.precise) / 2 + LOSSES[name](scores, y, solution.b)
    assert bounds.lower <= own <= bounds.upper
    solution.save(tmp_path / "model.svmqp")
    assert svmqp.load(tmp_path / "model.svmqp").decision_function(X).tolist() == scores.tolist()
    with np.load(tmp_path / "model.svmqp") as saved:
        assert json.loads(saved["model.json"])["version"] == 3


@pytest.mark.parametrize(
    ("kind", "keywords", "classes"),
    [
        (SVC, {}, 2),
        (SVC, {"decision_function_shape": "ovo"}, 3),
        (NuSVC, {"nu": 0.9}, 2),
        (SVR, {}, 3),
        (FormulationClassifier, {"formulation": "squared_hinge"}, 2),
    ],
)
def test_a_pickled_estimator_scores_like_the_linear_one_on_explicit_features(kind, keywords, classes):
    (X, y), new = far_points(classes=classes), far_points(seed=2)[0]
    model = pickle.loads(pickle.dumps(kind(kernel="poly", gamma=0.5, **keywords).fit(X, y)))
    explicit = kind(kernel="linear", **keywords).fit(cubic_features(X), y)
    method = "predict" if kind is SVR else "decision_function"
    expected = getattr(explicit, method)(cubic_features(new))
    assert getattr(model, method)(new) == pytest.approx(expected, abs=1e-3)  # the root of the gap


def test_tuning_scores_its_folds_with_every_digit():
    X, y = far_points()
    keywords = {"C": [1, 10], "reduction": "sum", "folds": 2, "seed": 0, "n_jobs": 1}
    tuned = svmqp.tune(X, y, kernel=CUBIC, **keywords)
    explicit = svmqp.tune(cubic_features(X), y, kernel="linear", **keywords)
    assert tuned.fold_scores.ravel().tolist() == explicit.fold_scores.ravel().tolist()
    expected = explicit.solution.decision_function(cubic_features(X))
    assert tuned.solution.decision_function(X) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", [2, 7])
def test_a_penalised_bias_keeps_its_digits_beside_huge_multipliers(seed):
    X, y = np.random.default_rng(seed).normal(0, 1, (18, 2)), np.where(np.arange(18) % 3, 1, -1)
    solution = svmqp.solve("penalized_bias", X, y, C=1e8, reduction="sum", kernel=svmqp.Gaussian(gamma=0.01))
    loss = 1e8 * hinge(1 - y * solution.decision_function(X))
    own = (squared_norm(solution.predictor.precise) + solution.b**2) / 2 + loss
    assert own == pytest.approx(solution.objective, rel=1e-10)


def test_libsvm_is_not_given_a_model_that_it_would_score_wrongly(tmp_path):
    solution = svmqp.solve("kernel_dual", *far_points(), C=1, reduction="sum", kernel=CUBIC)
    with pytest.raises(svmqp.InputError, match="cancel too many digits"):
        solution.export_libsvm(tmp_path / "model")


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_a_class_of_tiny_weight_costs_two_for_each_of_its_points(kernel):
    X, y = blobs(0, 60)
    keywords = {"C": 1, "reduction": "sum", "sample_weight": np.where(y > 0, 1e-10, 1), "kernel": kernel}
    assert svmqp.solve("kernel_dual", X, y, solver="engine", **keywords).objective == pytest.approx(
        40e-10, rel=1e-8
    )


def test_no_second_solver_is_tried_on_a_margin_too_thin_for_double_precision(monkeypatch):
    monkeypatch.setattr(literal, "literal_points", lambda *_: pytest.fail("a CVXPY solver was tried"))
    with pytest.raises(svmqp.NotConvergedError, match=r"with engine reached .* too small"):
        svmqp.solve("hard_margin", *blobs(0, 550, 2, 0.5), kernel="gaussian")
