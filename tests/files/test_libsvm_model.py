import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp
from support import blobs, labels_for
from svmqp.files.libsvm_model import read_libsvm_model

svmutil = pytest.importorskip("libsvm.svmutil")
X, y = blobs(m=40, d=3)
NEW = blobs(seed=1, d=3)[0]
MODEL = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 2
rho 0.25
label 3 7
nr_sv 1 1
SV
1 1:1 3:2
-1 2:4
"""


def libsvm_results(path, points):
    rows = [dict(enumerate(row, 1)) for row in points]
    labels, _, scores = svmutil.svm_predict([], rows, svmutil.svm_load_model(str(path)), "-q")
    return labels, np.ravel(scores)


@pytest.mark.parametrize("name", ["soft_margin", "one_class"])
@pytest.mark.parametrize("kernel", ["linear", svmqp.Polynomial(3, 0.7, 1 / 30), svmqp.Gaussian(1.3)], ids=str)
def test_libsvm_scores_an_export_as_we_do(tmp_path, name, kernel):
    solution = svmqp.solve(name, X, labels_for(name, np.where(y > 0, 3, 7)), kernel=kernel)
    solution.export_libsvm(tmp_path / "model")
    points = np.vstack([X, NEW])
    labels, scores = libsvm_results(tmp_path / "model", points)
    np.testing.assert_allclose(scores, solution.decision_function(points), rtol=0, atol=1e-10)
    assert labels == solution.predict(points).tolist()


@pytest.mark.parametrize("name", ["soft_margin", "least_squares", "epsilon_svr"])
@pytest.mark.parametrize("keywords", [{"standardize": True}, {"kernel": svmqp.Gaussian(1.3)}], ids=str)
def test_libsvm_predicts_many_classes_and_a_regression_as_we_do(tmp_path, name, keywords):
    solution = svmqp.solve(
        name, X, 3 * np.digitize(X[:, 0], np.quantile(X[:, 0], [0.2, 0.5, 0.8])), **keywords
    )
    solution.export_libsvm(tmp_path / "model")
    assert libsvm_results(tmp_path / "model", NEW)[0] == pytest.approx(solution.predict(NEW), abs=1e-10)


@pytest.mark.parametrize("standardize", [False, True])
def test_centring_and_standardising_are_folded_into_a_linear_model(tmp_path, standardize):
    units = np.array([1, 100, 0.01])
    solution = svmqp.solve("soft_margin", X * units + 5000, y, standardize=standardize)
    solution.export_libsvm(tmp_path / "model")
    scores = libsvm_results(tmp_path / "model", NEW * units + 5000)[1]
    np.testing.assert_allclose(scores, solution.decision_function(NEW * units + 5000), atol=1e-9)


def test_a_precomputed_kernel_is_exported_by_row_number(tmp_path):
    solution = svmqp.solve("dual", X @ X.T, y, kernel="precomputed", sample_weight=np.arange(40) % 4)
    solution.export_libsvm(tmp_path / "model")
    model = svmutil.svm_load_model(str(tmp_path / "model"))
    scores = svmutil.svm_predict([], [[1, *row] for row in NEW @ X.T], model, "-q")[2]
    np.testing.assert_allclose(np.ravel(scores), solution.decision_function(NEW @ X.T), atol=1e-11)


@pytest.mark.parametrize("classes", [("no", "yes"), (0.25, 0.5), (0, 2**40)])
def test_other_labels_become_minus_one_and_one(tmp_path, classes):
    solution = svmqp.solve("hard_margin", [1, 3], classes)
    with pytest.warns(svmqp.SvmqpWarning, match=f"{classes[1]!r} is written as 1"):
        solution.export_libsvm(tmp_path / "model")
    assert libsvm_results(tmp_path / "model", [[1], [3]])[0] == [-1, 1]
    assert svmqp.audit(tmp_path / "model", [1, 3], classes, C=10).ok


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("svdd", {}, "no spheres"),
        ("dual", {"kernel": lambda x, z: x @ z.T}, "a function"),
        ("dual", {"kernel": "gaussian", "standardize": True}, "standardisation"),
    ],
)
def test_what_the_format_cannot_hold_leaves_the_old_file(tmp_path, name, keywords, message):
    (tmp_path / "model").write_text("old")
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve(name, X, labels_for(name, y), **keywords).export_libsvm(tmp_path / "model")
    assert (tmp_path / "model").read_text() == "old"


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", " \r\n"), ("utf-16", "\n\n")])
def test_reading(tmp_path, encoding, end):
    (tmp_path / "model").write_bytes(MODEL.replace("\n", end).encode(encoding))
    model = read_libsvm_model(tmp_path / "model")
    assert (model.kernel, model.labels, model.rho) == (svmqp.Gaussian(1), (3, 7), 0.25)
    assert model.coefficients.tolist() == [1, -1]
    assert model.vectors.toarray().tolist() == [[0, 1, 0, 2], [0, 0, 4, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (MODEL, "", "no line 'SV'"),
        (MODEL, "+1 1:0.5", "not a LIBSVM model file: line 1"),
        (MODEL, "PK\x03\x04\0", "which is plain text"),
        ("svm_type", "solver_type", "LIBLINEAR"),
        ("c_svc", "nu_svc", "Only c_svc"),
        ("rbf", "sigmoid", "semidefinite"),
        ("gamma 0.5\n", "", "needs a line 'gamma'"),
        ("gamma 0.5", "rho 1", "second time"),
        ("0.25", "0,25", "not a finite number"),
        ("nr_class 2", "nr_class 3", "3 classes"),
        ("3 7", "3 3", "two different"),
        ("-1 2:4\n", "", "damaged"),
        ("1:1 3:2", "3:1 1:2", "line 10.*ascending"),
        ("2:4", "2000000000:4", "limit"),
        ("2:4", "2:nan", "line 11"),
    ],
)
def test_bad_files(tmp_path, old, new, message):
    (tmp_path / "model").write_text(MODEL.replace(old, new))
    with pytest.raises(svmqp.InputError, match=message):
        read_libsvm_model(tmp_path / "model")


@given(st.integers(0, MODEL.index("\n-1")))
def test_a_file_cut_short_is_refused(tmp_path, length):
    (tmp_path / "model").write_text(MODEL[:length])
    with pytest.raises(svmqp.InputError):
        read_libsvm_model(tmp_path / "model")
