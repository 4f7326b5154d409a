"""Saving and loading: nothing changes on the way."""

import datetime
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import svmqp
from support import blobs, labels_for

X, Y = blobs(gap=8)
NEW = blobs(seed=1, m=12)[0]
SAVED = Path(__file__).with_name("saved_models")


def solved(name="soft_margin", X=X, y=Y, **keywords):
    return svmqp.solve(name, X, labels_for(name, y), solver="engine", **keywords)


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model"

    def save_and_load(solution):
        solution.save(path)
        return svmqp.load(path)

    return save_and_load


@pytest.mark.parametrize("name", svmqp.catalogue())
@pytest.mark.parametrize(
    "kernel", [svmqp.Linear(), svmqp.Polynomial(2, 0.5, 0.1), svmqp.Gaussian(1.7)], ids=repr
)
def test_every_field_and_score_survives(name, kernel, reloaded):
    solution = solved(name, kernel=kernel, standardize="one_class" not in name)
    loaded = reloaded(solution)
    assert loaded.to_dict() == solution.to_dict()
    assert (loaded.kernel, loaded.certificate, str(loaded)) == (kernel, solution.certificate, str(solution))
    np.testing.assert_array_equal(loaded.decision_function(NEW), solution.decision_function(NEW))
    np.testing.assert_array_equal(loaded.predict(X), solution.predict(X))


@pytest.mark.parametrize("name", ["soft_margin", "svdd", "one_class"])
def test_a_precomputed_kernel_survives_rows_of_weight_zero(name, reloaded):
    kernel = svmqp.Gaussian(2)
    solution = solved(name, kernel(X), kernel="precomputed", sample_weight=np.arange(len(X)) % 4)
    arguments = {"X": kernel(NEW, X), "diagonal": np.ones(len(NEW)) if name == "svdd" else None}
    scores = reloaded(solution).decision_function(**arguments)
    np.testing.assert_array_equal(scores, solution.decision_function(**arguments))


def test_an_unbounded_interval_and_an_undefined_margin_survive(reloaded):
    assert reloaded(solved("one_class", nu=1)).rho_interval[1] == np.inf
    assert reloaded(solved(X=[[1.0], [1.0]], y=[0, 1])).margin is None


def test_sparse_support_vectors_stay_sparse(tmp_path):
    rows = sparse.random_array((40, 50_000), density=1e-4, format="csr", rng=0)
    solution = solved(X=rows, y=np.arange(40) % 2, kernel="gaussian")
    solution.save(tmp_path / "model")
    loaded = svmqp.load(tmp_path / "model")
    assert sparse.issparse(loaded.predictor.vectors)
    assert (tmp_path / "model").stat().st_size < 20_000
    np.testing.assert_array_equal(loaded.decision_function(rows), solution.decision_function(rows))


LABELS = [st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.booleans(), st.text()]
FIRST = solved()


@given(st.one_of(st.lists(kind, min_size=2, max_size=2, unique=True) for kind in LABELS))
def test_labels_keep_their_value_and_type(reloaded, labels):
    classes = tuple(sorted(labels))
    loaded = reloaded(replace(FIRST, classes=classes)).classes
    assert loaded == classes
    assert list(map(type, loaded)) == list(map(type, classes))


def test_text_that_looks_like_a_number_stays_text(reloaded):
    assert reloaded(solved(y=np.where(Y > 0, "inf", "1"))).classes == ("1", "inf")


def test_columns_are_matched_by_name_after_loading(reloaded):
    frame = pd.DataFrame(X, columns=["âge", "=poids"])
    loaded = reloaded(solved(X=frame))
    np.testing.assert_array_equal(loaded.predict(frame[["=poids", "âge"]]), Y)


def test_the_solution_and_not_the_layout_names_the_columns(reloaded):
    layout = svmqp.Layout(feature_count=2, feature_names=("old", "older"), label_name="kind")
    loaded = reloaded(replace(FIRST, feature_names=("a", "b"), layout=layout))
    assert loaded.layout == replace(layout, feature_names=("a", "b"))
    np.testing.assert_array_equal(loaded.predict(pd.DataFrame({"b": X[:, 1], "a": X[:, 0]})), Y)


def test_saving_a_loaded_model_gives_the_same_bytes(tmp_path):
    solved("svdd", kernel="gaussian", standardize=True).save(tmp_path / "first")
    svmqp.load(tmp_path / "first").save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"kernel": lambda x, z: x @ z}, "holds no code"),
        ({"y": [datetime.date(2000, 1, 2 + sign) for sign in Y]}, "not date"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(keywords, reason, tmp_path):
    with pytest.raises(svmqp.InputError, match=reason):
        solved(**keywords).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_model(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    FIRST.save(tmp_path / "model")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(svmqp.InputError, match="No space"):
        solved("svdd").save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert svmqp.load(tmp_path / "model").formulation == "soft_margin"


# Files of format version 1, which are never written again. Each is a problem on the line, solved by hand.
X_NEW = np.array([0.0, 1.5, 2.5, 9.0])


def bell(centre):
    return np.exp(-((X_NEW - centre) ** 2) / 2)


VERSION_1 = {
    # x = (1, 3), labelled "no" and "yes", standardised
    "classifier": X_NEW - 2,
    # the same under (xz + 1)², with sparse vectors: K = [[4, 16], [16, 100]] gives α = 1/36 and b = −4/3
    "sparse_classifier": ((3 * X_NEW + 1) ** 2 - (X_NEW + 1) ** 2) / 36 - 4 / 3,
    # x = (1, 3, 7): c = 4, R = 3
    "sphere": 9 - (X_NEW - 4) ** 2,
    # x = (1, 3), σ = 1, ν = 1/2: α = (1/2, 1/2) by symmetry
    "one_class": (bell(1) + bell(3) - 1 - np.exp(-2)) / 2,
}


@pytest.mark.parametrize("name", VERSION_1)
def test_files_of_version_1_still_open(name):
    scores = svmqp.load(SAVED / f"{name}.v1.svmqp").decision_function(X_NEW)
    np.testing.assert_allclose(scores, VERSION_1[name], rtol=1e-9)
