"""Regressions, ν models and detectors by the method for small fits, against their formulations."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.base import clone

import svmqp
from svmqp.data.arrays import dense
from svmqp.estimators import SVDD, SVR, EnclosingSphere, NuSVC, NuSVR, OneClassSVM
from svmqp.estimators.base import KernelEstimator
from svmqp.kernels.gram import GramBlocks

MODELS = [SVR(C=3), NuSVR(nu=0.4), NuSVC(nu=0.5), OneClassSVM(nu=0.3), SVDD(nu=0.3), EnclosingSphere()]
NAMES = [type(model).__name__ for model in MODELS]


def data(model, seed=0, m=60):
    random = np.random.default_rng(seed)
    X = 2 + random.standard_normal((m, 3))
    y = X[:, 0] + np.sin(X[:, 1]) + 0.2 * random.standard_normal(m)
    return X, y.argsort().argsort() * 3 // m if isinstance(model, NuSVC) else y


def scores(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


@pytest.mark.filterwarnings("ignore:nu=0.5 is too small")
@pytest.mark.parametrize("model", MODELS, ids=NAMES)
@settings(max_examples=6)
@given(
    st.integers(0, 999),
    st.sampled_from([30, 150]),
    st.sampled_from(["rbf", "poly", "linear"]),
    st.sampled_from([np.array, sparse.csr_array]),
)
def test_the_fit_is_that_of_the_formulation(model, seed, m, kernel, layout):
    X, y = data(model, seed, m)
    weights = {} if isinstance(model, EnclosingSphere) else {"sample_weight": np.arange(m) % 4 / 2}
    small = clone(model).set_params(kernel=kernel, gamma=0.3, degree=2).fit(layout(X), y, **weights)
    general = clone(small).set_params(max_iter=10**6).fit(layout(X), y, **weights)
    ours, theirs = small.certificate_, general.certificate_
    assert max(ours.lower, theirs.lower) <= min(ours.upper, theirs.upper)
    assert ours.gap <= 1e-8
    assert scores(small, X) == pytest.approx(scores(general, X), rel=1e-5, abs=1e-5)
    for name in ("intercept_", "offset_", "epsilon_", "rho_", "radius_", "center_", "coef_"):
        if hasattr(general, name):
            assert dense(getattr(small, name)) == pytest.approx(
                dense(getattr(general, name)), rel=1e-5, abs=1e-5
            )
    if hasattr(small, "offset_"):  # a point on the boundary is normal
        assert np.array_equal(small.predict(X), general.predict(X))


@pytest.mark.parametrize("model", MODELS[:4], ids=NAMES[:4])
@pytest.mark.parametrize("m", [60, 1100])
def test_it_agrees_with_libsvm_without_the_general_engine(model, m, monkeypatch):
    monkeypatch.delattr(KernelEstimator, "_solve")
    X, y = data(model, m=m)
    ours = clone(model).fit(X, y)
    own = {name: value for name, value in model.get_params().items() if name in ("C", "nu")}
    peer = getattr(svm, type(model).__name__)(tol=1e-9, **own).fit(X, y)
    # LIBSVM keeps its kernel values in single precision.
    assert scores(ours, X) == pytest.approx(scores(peer, X), abs=1e-3)
    if m == 60:
        assert ours.dual_coef_ == pytest.approx(peer.dual_coef_, abs=1e-3)


@pytest.mark.parametrize("model", MODELS, ids=NAMES)
def test_wrong_kernel_values_are_caught(model, monkeypatch):
    right = GramBlocks._values
    monkeypatch.setattr(GramBlocks, "_values", lambda *arguments: right(*arguments) ** 1.001)
    with pytest.raises(svmqp.SvmqpError, match="last check"):
        clone(model).set_params(kernel="rbf").fit(*data(model))


def test_a_tube_of_width_zero_has_multipliers_on_both_of_its_sides(monkeypatch):
    monkeypatch.delattr(KernelEstimator, "_solve")
    X, y = data(None)
    model = NuSVR(C=20, gamma=3).fit(X, y)
    assert model.epsilon_ == pytest.approx(0, abs=1e-9)
    assert model.predict(X) == pytest.approx(y, abs=1e-8)


def test_the_first_fits_load_neither_the_compiler_nor_cvxpy():
    script = f"""
import sys
import numpy as np
from svmqp import estimators
X = np.random.default_rng(0).standard_normal((100, 4))
for name in {NAMES}:
    getattr(estimators, name)().fit(X, np.sign(X[:, 0])).predict(X)
assert not {{"numba", "cvxpy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
