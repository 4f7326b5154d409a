import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp
from support import blobs
from svmqp.estimators import SVDD, EnclosingSphere, OneClassSVM

X, NEW = blobs(m=47, d=3)[0], blobs(seed=1, d=3)[0]
LINE = [[1], [3], [7]]


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 3, len(X))], ids=["plain", "weighted"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_one_class_has_scikit_learns_scale(kernel, weights):
    parameters = {"kernel": kernel, "nu": 0.3, "gamma": 0.1}
    ours = OneClassSVM(**parameters).fit(X, sample_weight=weights)
    peer = svm.OneClassSVM(**parameters, tol=1e-9).fit(X, sample_weight=weights)
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_", "offset_"]
    for name in names + ["coef_"] * (kernel == "linear"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(peer, name), 1e-6, 1e-4, err_msg=name, strict=True
        )
    np.testing.assert_allclose(ours.score_samples(NEW), peer.score_samples(NEW), rtol=1e-5)
    np.testing.assert_array_equal(ours.predict(NEW), peer.predict(NEW))


@given(st.sampled_from([OneClassSVM, SVDD]), st.sampled_from([0.05, 0.1, 0.333, 0.9]), st.integers(0, 1000))
def test_at_most_nu_m_training_points_are_flagged(kind, nu, seed):
    points = np.random.default_rng(seed).normal(size=(100, 10))
    model = kind(nu=nu)
    assert np.count_nonzero(model.fit_predict(points) == -1) <= 100 * nu <= len(model.support_)


@pytest.mark.parametrize("model", [EnclosingSphere(), SVDD(C=1.5), SVDD(C=np.inf)], ids=repr)
def test_a_sphere_on_the_line(model):
    model.fit(LINE)
    assert (model.center_[0], model.radius_, model.certificate_.upper) == pytest.approx((4, 3, 9))
    assert model.decision_function([[0], [5]]) == pytest.approx([-7, 8])
    assert model.score_samples([[0], [5]]) == pytest.approx([-16, -1])
    assert model.predict([*LINE, [7.001]]).tolist() == [1, 1, 1, -1]


def test_gaussian_svdd_is_scikit_learns_one_class_svm():
    peer = svm.OneClassSVM(nu=0.2, tol=1e-9).fit(X)
    for model in (SVDD(nu=0.2, kernel="rbf"), SVDD(C=1 / (0.2 * len(X)), kernel="rbf")):
        scores = model.fit(X).decision_function(NEW) * 0.2 * len(X) / 2
        np.testing.assert_allclose(scores, peer.decision_function(NEW), atol=1e-5)
        assert not hasattr(model, "center_")


def test_a_sphere_on_a_kernel_matrix():
    model = EnclosingSphere(kernel="precomputed")
    assert model.fit_predict(np.outer(LINE, LINE)).tolist() == [1, 1, 1]
    assert model.decision_function([[5, 15, 35]], diagonal=[25]) == pytest.approx([8])


@pytest.mark.parametrize("kind", [OneClassSVM, SVDD, EnclosingSphere])
def test_a_grid_search_in_a_pipeline_prefers_a_width_that_generalises(kind):
    pipeline = make_pipeline(StandardScaler(), kind(kernel="rbf"))
    key = f"{kind.__name__.lower()}__gamma"
    search = GridSearchCV(pipeline, {key: [100, 0.05]}, scoring="accuracy", cv=3).fit(X, np.ones(len(X)))
    assert search.best_params_ == {key: 0.05}


def test_a_linear_one_class_model_of_centred_data_warns():
    with pytest.warns(svmqp.SvmqpWarning, match="w = 0"):
        OneClassSVM(kernel="linear").fit(X - X.mean(axis=0))


@pytest.mark.parametrize(
    ("model", "reason"),
    [(SVDD(nu=0.1, C=1), "not both"), (SVDD(nu=2), "fraction"), (OneClassSVM(nu=None), "number")],
)
def test_bad_parameters(model, reason):
    with pytest.raises(svmqp.InputError, match=reason):
        model.fit(X)
