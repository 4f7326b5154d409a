"""Model files of many classes, several targets and further data, and data files with several targets."""

import json
import zipfile

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import svmqp
from support.published import (
    crammer_singer,
    laplacian_svm,
    multi_output_svr,
    sample,
    universum,
    weston_watkins,
)

M = 24


def many_classes(primal=weston_watkins, **keywords):
    X, y = sample("multiclass", M)
    return svmqp.solve(primal, X, np.array(["a", "b", "c"])[y], task="multiclass", C=1, **keywords)


def several_targets(**keywords):
    X, Y = sample("multioutput", M)
    return svmqp.solve(multi_output_svr, X, Y, task="regression", C=1, epsilon=0.2, **keywords)


def more_points(**keywords):
    X, y = sample("classification", M)
    params = {"C": 1, "C_u": 1, "epsilon": 0.1, "U": svmqp.Points(X[:5] / 2)}
    return svmqp.solve(universum, X, y, params=params, **keywords)


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize("model", [many_classes, several_targets, more_points])
def test_a_loaded_model_is_the_same(model, kernel, tmp_path):
    solution, Z = model(kernel=kernel, standardize=True), np.random.default_rng(1).normal(size=(9, 4))
    solution.save(tmp_path / "model")
    loaded = svmqp.load(tmp_path / "model")
    assert np.array_equal(loaded.decision_function(Z), solution.decision_function(Z))
    assert np.array_equal(loaded.predict(Z), solution.predict(Z))
    np.testing.assert_equal(loaded.variables, solution.variables)
    assert json.dumps(loaded.to_dict()) == json.dumps(solution.to_dict())


def test_many_classes_under_a_precomputed_kernel(tmp_path):
    X, y = sample("multiclass", M)
    solution = svmqp.solve(crammer_singer, X @ X.T, y, task="multiclass", C=1, kernel="precomputed")
    solution.save(tmp_path / "model")
    scores = svmqp.load(tmp_path / "model").decision_function(X @ X.T)
    assert np.array_equal(scores, solution.decision_function(X @ X.T))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_large_parameter_is_saved_as_its_shape(form, tmp_path):
    X, y = sample("classification", M)
    params = {"gamma_A": 1, "gamma_I": 1, "L": form(M * np.eye(M) - 1), "labelled": np.arange(M) < 9}
    svmqp.solve(laplacian_svm, X, y, params=params).save(tmp_path / "model")
    assert svmqp.load(tmp_path / "model").parameters["L"] == "24 × 24 values"


@pytest.mark.parametrize("classes", [None, ["a", "b"], ["a", "c", "b"], ["a", "a", "b"], list("abcd")])
def test_damaged_classes(classes, tmp_path):
    many_classes().save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        header = json.dumps(json.loads(good.read("model.json")) | {"classes": classes})
        for name in good.namelist():
            bad.writestr(name, header if name == "model.json" else good.read(name))
    with pytest.raises(svmqp.InputError, match=r"damaged: .*classes"):
        svmqp.load(tmp_path / "bad")


@pytest.mark.parametrize(
    ("model", "cause"), [(many_classes, "classes together"), (several_targets, "several")]
)
def test_libsvm_cannot_hold_them(model, cause, tmp_path):
    with pytest.raises(svmqp.InputError, match=cause):
        model().export_libsvm(tmp_path / "model")


@pytest.mark.parametrize(
    ("text", "y"),
    [("b,a,x\n3,2,1\n", [[3, 2]]), ("2,1,3\n", [[3, 2]]), ("x\n1\n", None), ("x,a\n1,2\n", None)],
)
def test_several_targets_keep_their_order_in_a_test_file(text, y, tmp_path):
    (tmp_path / "train.csv").write_text("a,x,b\n1,2,3\n4,5,6\n")
    (tmp_path / "test.csv").write_text(text)
    train = svmqp.read_data(tmp_path / "train.csv", label="b,a", regression=True)
    assert (train.X.tolist(), train.y.tolist()) == ([[2], [5]], [[3, 1], [6, 4]])
    test = svmqp.read_data(tmp_path / "test.csv", like=svmqp.Layout.from_dict(train.layout.to_dict()))
    assert (test.X.tolist(), test.y if y is None else test.y.tolist()) == ([[1]], y)


def test_an_array_of_several_targets(tmp_path):
    np.savez(tmp_path / "data.npz", X=[[1], [2], [3]], y=[[1, 2], [3, np.nan], [5, 6]])
    data = svmqp.read_data(tmp_path / "data.npz", regression=True, drop_missing=True)
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [3]], [[1, 2], [5, 6]])
    (tmp_path / "test.csv").write_text("7,9,8\n")
    assert svmqp.read_data(tmp_path / "test.csv", like=data.layout).y.tolist() == [[9, 8]]


def test_code_in_any_pair_is_not_saved_without_it(tmp_path):
    def primal(X, y):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w)), [cp.multiply(y, X @ w + b) >= 1])
        rule = (lambda f: np.where(f > 5, 1, -1)) if len(y) == 5 else None  # not in the first pair
        return svmqp.Model(problem, score=lambda Z: Z @ w + b, predict=rule)

    with pytest.raises(svmqp.InputError, match="its predict is code"):
        svmqp.solve(primal, [0, 1, 4, 5, 8, 9, 10], list("aabbccc")).save(tmp_path / "model")
