from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.metrics.pairwise import additive_chi2_kernel

import svmqp
from support import blobs
from svmqp.estimators import SVC

SOLVERS = ["engine", "clarabel", "osqp"]
X, Y = blobs(m=30)
X, NEW = np.abs(X + 2), np.abs(blobs(m=8)[0] + 1)


def negative_distance(X, Z):
    return -cdist(X, Z)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", ["kernel_dual", "soft_margin", "hard_margin", "hinge"])
def test_two_points(name, solver):
    # α₁ = α₂ = a gives 2a − 2a², so a = 1/2. The scores without b are ∓1.
    K = [[0, -2], [-2, 0]]
    solution = svmqp.solve(name, K, [0, 1], kernel="precomputed", solver=solver)
    assert solution.certificate.lower <= 0.5 <= solution.certificate.upper
    assert solution.decision_function(K) == pytest.approx([-1, 1])
    proof = svmqp.prove(solution)
    assert (proof.proved, proof.objective, proof.b, proof.alpha) == (True, F(1, 2), 0, (F(1, 2),) * 2)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", [negative_distance, additive_chi2_kernel])
def test_libsvm_agrees(kernel, solver):
    weights = np.arange(30) % 4  # the first point is left out
    kept = np.flatnonzero(weights)
    reference = svm.SVC(kernel=kernel, tol=1e-9).fit(X[kept], Y[kept], weights[kept])
    keywords = {"C": 1, "reduction": "sum", "sample_weight": weights, "solver": solver}
    function = svmqp.solve("soft_margin", X, Y, kernel=kernel, **keywords)
    matrix = svmqp.solve("dual", kernel(X, X), Y, kernel="precomputed", **keywords)
    for solution, new in ((function, NEW), (matrix, kernel(NEW, X))):
        assert solution.b == pytest.approx(reference.intercept_[0], abs=1e-4)
        assert solution.decision_function(new) == pytest.approx(reference.decision_function(NEW), abs=1e-4)
    # The χ² matrix is singular to rounding, so read exactly it is not semidefinite.
    assert svmqp.prove(matrix).proved == (kernel is negative_distance)


def test_minus_half_the_squared_distance_is_the_linear_kernel():
    # −½‖x − z‖² = ⟨x, z⟩ − ½‖x‖² − ½‖z‖², and the linear optimum is 43/18 with f(x) = x/3 − 1.
    x, y = np.array([0, 4, 5, 6]), [-1, 1, -1, 1]
    K = -(np.subtract.outer(x, x) ** 2) / 2 - 1e12 - 0.25
    solution = svmqp.solve("soft_margin", K, y, kernel="precomputed")
    assert solution.certificate.lower <= 43 / 18 <= solution.certificate.upper
    assert solution.decision_function(K) == pytest.approx(x / 3 - 1, abs=1e-2)
    assert svmqp.prove(solution).objective == F(43, 18)


def test_an_estimator_a_saved_model_and_single_precision(tmp_path):
    expected = svm.SVC(kernel=negative_distance, tol=1e-9).fit(X, Y).decision_function(NEW)
    assert SVC(kernel=negative_distance).fit(X, Y).decision_function(NEW) == pytest.approx(expected, abs=1e-4)
    svmqp.solve("dual", negative_distance(X, X), Y, kernel="precomputed").save(tmp_path / "m.svmqp")
    found = svmqp.load(tmp_path / "m.svmqp").decision_function(negative_distance(NEW, X))
    assert found == pytest.approx(expected, abs=1e-4)
    K = (-cdist(X, X, "sqeuclidean") / 2).astype(np.float32)
    rounded = svmqp.solve("dual", K, Y, kernel="precomputed")
    assert rounded.decision_function(K) == pytest.approx(
        svmqp.solve("dual", X, Y).decision_function(X), abs=1e-4
    )


@pytest.mark.parametrize("solver", ["engine", "clarabel"])
@pytest.mark.parametrize("name", ["squared_hinge", "least_squares", "nu_svc", "epsilon_svr", "nu_svr"])
def test_variants_with_a_bias(name, solver):
    x, y = np.array([1, 2, 4, 9, 10, 12]), [-1, -1, 1, -1, 1, 1]
    K, keywords = -(np.subtract.outer(x, x) ** 2) / 2, {"nu": 0.75} if "nu" in name else {}
    solution = svmqp.solve(name, K, y, kernel="precomputed", solver=solver, **keywords)
    linear = svmqp.solve(name, x, y, **keywords)
    assert solution.decision_function(K) == pytest.approx(linear.decision_function(x), abs=1e-6)
    proof = svmqp.prove(solution)
    assert (proof.proved, proof.objective) == (True, svmqp.prove(linear).objective)


@pytest.mark.parametrize("name", ["no_bias", "penalized_bias", "svdd_negatives"])
def test_variants_without_a_free_bias_refuse_it(name):
    with pytest.raises(svmqp.InputError, match=r"not positive semidefinite.*free bias"):
        svmqp.solve(name, X, Y, kernel=negative_distance)


def test_libsvms_regression_agrees():
    expected = svm.SVR(kernel=negative_distance, tol=1e-9).fit(X, X[:, 0] + 100).predict(NEW)
    solution = svmqp.solve("epsilon_svr", X, X[:, 0] + 100, C=len(X), epsilon=0.1, kernel=negative_distance)
    assert solution.predict(NEW) == pytest.approx(expected, abs=1e-4)


def test_b_goes_with_the_solutions_own_alpha():
    # At the corners of a trapezium many α are optimal, and Σ α_i y_i ‖x_i‖² differs between them.
    corners, y = np.array([[0, 0], [0, 4], [2, 1], [2, 2]]), [-1, -1, 1, 1]
    K = -cdist(corners, corners, "sqeuclidean") / 2
    solution = svmqp.solve("dual", K, y, kernel="precomputed")
    for share in (0.25, 0.75):
        alpha = np.array([3 - share, 1 + share, 4 - 4 * share, 4 * share]) / 8
        b = 1 - K[2] @ (alpha * y)
        other = replace(solution, alpha=alpha, support=np.arange(4), b=b, b_interval=(b, b))
        assert svmqp.prove(other).proved
        assert not svmqp.prove(replace(other, b=b + 1e-6)).proved


def test_classes_that_meet():
    with pytest.raises(svmqp.NotSeparableError):
        svmqp.solve("hard_margin", [0, 1, 2], [1, -1, 1], kernel=lambda x, z: -cdist(x, z, "sqeuclidean"))


@pytest.mark.parametrize("name", ["svdd", "one_class"])
def test_other_families_refuse_it(name):
    with pytest.raises(svmqp.InputError, match=r"not positive semidefinite.*classifier with a bias"):
        svmqp.solve(name, X, kernel=negative_distance)


def test_a_kernel_that_is_not_even_conditionally_semidefinite():
    with pytest.raises(svmqp.InputError, match=r"not convex\.$"):
        svmqp.solve("dual", cdist(X, X), Y, kernel="precomputed")
