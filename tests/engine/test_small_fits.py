"""SVC through the method for small pairs."""

import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_iris, make_blobs
from threadpoolctl import threadpool_limits

import svmqp
from svmqp.engine import small_fits
from svmqp.estimators import SVC, NuSVC, classifiers
from svmqp.kernels.gram import GramBlocks
from svmqp.optimality import batch
from svmqp.optimality.program import Program
from svmqp.solving.one_against_one import PairFit

X, Y = make_blobs([150, 300, 90, 200, 260], 4, cluster_std=4, random_state=0)
IRIS = load_iris(return_X_y=True)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_it_agrees_with_libsvm_without_the_general_engine(kernel, layout, monkeypatch):
    monkeypatch.delattr(SVC, "_fit_pair")
    weights = np.arange(150) % 3 + 0.5
    settings = {"kernel": kernel, "gamma": 0.1, "C": 2, "decision_function_shape": "ovo"}
    ours = SVC(**settings).fit(layout(IRIS[0]), IRIS[1], weights)
    peer = svm.SVC(**settings, tol=1e-10).fit(*IRIS, weights)
    # LIBSVM keeps its kernel values in single precision.
    assert ours.decision_function(IRIS[0]) == pytest.approx(peer.decision_function(IRIS[0]), abs=1e-2)
    assert max(certificate.gap for certificate in ours.certificates_) <= 1e-8


@pytest.mark.parametrize("d", [1, 7])
def test_rows_on_demand_give_the_general_engines_optimum(d, monkeypatch):
    points, labels = make_blobs([550, 500, 30], d, cluster_std=5, random_state=1)
    points[::2] += 1e6  # far from their mean, where an expanded distance would lose its digits
    general = SVC(gamma=0.02, max_iter=10**6).fit(points, labels)
    monkeypatch.delattr(SVC, "_fit_pair")
    monkeypatch.delattr(GramBlocks, "_values")
    for ours, other in zip(
        SVC(gamma=0.02).fit(points, labels).certificates_, general.certificates_, strict=True
    ):
        assert max(ours.lower, other.lower) <= min(ours.upper, other.upper)
        assert ours.gap <= 1e-8


def test_a_pair_that_is_not_certified_goes_to_the_general_engine(monkeypatch):
    right, solve = SVC().fit(*IRIS), small_fits.Solver.solve
    monkeypatch.setattr(small_fits.Solver, "solve", lambda *given: solve(*given) / 2)
    assert SVC().fit(*IRIS).intercept_ == pytest.approx(right.intercept_, abs=1e-7)


def test_neither_threads_nor_storage_changes_a_bit():
    fits = []
    for threads, cache_size in ((1, 200), (2, 200), (3, 4.5)):
        with threadpool_limits(threads):
            fits.append(SVC(cache_size=cache_size).fit(X, Y))
    fits.append(SVC().fit(np.asfortranarray(X), Y))
    for fit in fits[1:]:
        assert np.array_equal(fit.dual_coef_, fits[0].dual_coef_)
        assert fit.certificates_ == fits[0].certificates_


def test_the_first_fits_load_no_compiler_and_give_the_compiled_bits():
    script = """
import sys
from sklearn.datasets import load_iris
from svmqp.engine import small_solver
from svmqp.estimators import SVC
X, y = load_iris(return_X_y=True)
first = SVC().fit(X, y)
first.predict(X)
for kernel in ("rbf", "linear", "poly"):
    SVC(kernel=kernel).fit(X, y)
assert "numba" not in sys.modules
small_solver._NUMPY_SECONDS = small_solver._numpy.seconds  # so the twins change places after the next round
while "numba" not in sys.modules:
    second = SVC().fit(X, y)
assert (first.dual_coef_ == second.dual_coef_).all() and first.certificates_ == second.certificates_
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_wrong_kernel_values_are_caught(monkeypatch):
    right = GramBlocks._values
    monkeypatch.setattr(GramBlocks, "_values", lambda *arguments: right(*arguments) ** 1.001)
    with pytest.raises(svmqp.SvmqpError, match="last check"):
        SVC().fit(*IRIS)
    with pytest.raises(svmqp.SvmqpError, match="disagree with its formula"):
        svmqp.tune(IRIS[0], IRIS[1] == 1, C=1, sigma=1)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_wrong_offset_is_caught(monkeypatch, kernel):
    right = PairFit.of_answer
    monkeypatch.setattr(PairFit, "of_answer", lambda *given: replace(right(*given), b=-right(*given).b))
    with pytest.raises(svmqp.SvmqpError, match="last check"):
        SVC(kernel=kernel).fit(*IRIS)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda v: replace(v, intervals=((-v.offsets[1], -v.offsets[0]),)),
        lambda v: replace(v, intervals=((v.offsets[0], v.offsets[1] + 1e-3),)),
        lambda v: replace(v, scale=0.999 * v.scale),
    ],
    ids=["sign of b", "b", "scale"],
)
def test_a_verdict_that_is_not_the_certified_point_is_caught(monkeypatch, spoil):
    check = batch._require_certified_values
    monkeypatch.setattr(
        batch, "_require_certified_values", lambda rows, points: check(rows, [*map(spoil, points)])
    )
    for kernel in ("rbf", "linear"):
        with pytest.raises(svmqp.SvmqpError, match="last check"):
            SVC(kernel=kernel).fit(*IRIS)
    with pytest.raises(svmqp.SvmqpError, match="last check"):
        svmqp.tune(IRIS[0], IRIS[1] == 1, C=100, sigma=1)


def test_classes_that_change_places_are_caught(monkeypatch):
    monkeypatch.setattr(small_fits, "Program", lambda space, signs, *rest: Program(space, -signs, *rest))
    with pytest.raises(svmqp.SvmqpError, match="last check"):
        SVC().fit(*IRIS)


@pytest.mark.parametrize("model", [SVC(), SVC(max_iter=10**6), NuSVC()], ids=["small", "general", "nu"])
def test_a_wrong_layout_of_the_pairs_is_caught(monkeypatch, model):
    right = classifiers.lay_out
    monkeypatch.setattr(classifiers, "lay_out", lambda *given: (*right(*given)[:2], right(*given)[2][::-1]))
    with pytest.raises(svmqp.SvmqpError, match="last check"):
        model.fit(*IRIS)


def test_a_wrong_w_is_caught(monkeypatch):
    right = PairFit.of_answer
    monkeypatch.setattr(
        PairFit,
        "of_answer",
        lambda a, *rows: replace(right(a, *rows), w=a.point.w * 1.000001),
    )
    with pytest.raises(svmqp.SvmqpError, match="last check"):
        SVC(kernel="linear").fit(*IRIS)


@pytest.mark.parametrize("wrong", [slice(None), slice(-1, None)])
def test_wrong_rows_on_demand_are_caught(monkeypatch, wrong):
    right = small_fits.PairMatrices.fill

    def fill(*given):
        features, gamma = right(*given)
        features[:, wrong] *= 1.001
        return features, gamma

    monkeypatch.setattr(small_fits.PairMatrices, "fill", fill)
    points, labels = make_blobs([550, 500], 2, cluster_std=1, random_state=1)
    with pytest.raises(svmqp.SvmqpError, match="last check"):
        SVC().fit(points, labels)


@pytest.mark.parametrize("max_iter", [-1, 1000])
@pytest.mark.parametrize("offset", [0, 1e3, 1e10])
def test_a_rounded_intercept_is_within_the_bounds_or_says_so(offset, max_iter):
    points, signs = np.array([[0.1], [0.8]]) + offset, [-1, 1]
    model = SVC(kernel="linear", C=100, max_iter=max_iter).fit(points, signs)
    w, b = Fraction(model.coef_[0, 0]), Fraction(model.intercept_[0])
    losses = [max(0, 1 - y * (w * Fraction(x) + b)) for x, y in zip(points[:, 0], signs, strict=True)]
    is_within = w * w / 2 + 100 * sum(losses) <= model.certificate_.upper * (1 + 1e-8)
    assert is_within == (offset < 1e10) == (model.certificate_.assumption is None)
