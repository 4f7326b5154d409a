import json

import numpy as np
import pytest
from typer.testing import CliRunner

import svmqp
from support import blobs, labels_for
from svmqp.cli import app

svmutil = pytest.importorskip("libsvm.svmutil")
X, y = blobs(m=40, d=3)


@pytest.fixture
def train(tmp_path):
    def run(options, points=X, labels=y, first=1):
        rows = [dict(enumerate(row, first)) for row in points]
        problem = svmutil.svm_problem(labels.tolist(), rows, isKernel=first == 0)
        svmutil.svm_save_model(str(tmp_path / "model"), svmutil.svm_train(problem, f"-q -e 1e-7 {options}"))
        return tmp_path / "model"

    return run


@pytest.mark.parametrize("labels", [y, np.where(y > 0, 2, 5), np.where(y > 0, 5, 2)])
@pytest.mark.parametrize("kernel", ["-t 0", "-t 1 -d 2 -r 1", "-t 2 -b 1"])
def test_a_model_passes_with_its_own_c_only(train, kernel, labels):
    path = train(f"{kernel} -c 2", labels=labels)
    assert svmqp.audit(path, X[::-1], labels[::-1], C=2, tol=1e-4).ok
    assert not svmqp.audit(path, X, labels, C=1).ok


def test_repeated_rows_share_their_alpha(train):
    points, labels = np.vstack([X, X, X[:5]]), np.concatenate([y, y, -y[:5]])
    assert svmqp.audit(train("-w1 3", points, labels), points, labels, C=1, class_weight={1: 3}).ok


def test_features_numbered_from_zero(train):
    assert svmqp.audit(train("", first=0), X, y, C=1).ok
    points = np.column_stack([np.zeros(40), X])
    assert svmqp.audit(train("", X), points, y, C=1).ok


def test_one_class(train):
    path = train("-s 2 -n 0.3")
    assert svmqp.audit(path, X, nu=0.3, tol=1e-5).ok
    report = svmqp.audit(path, X, nu=0.5)
    assert report["balance"].verdict == "refuted"
    assert "nu = 0.3 " in str(report)


def test_precomputed(train):
    numbered = np.column_stack([np.arange(1, 41), X @ X.T])
    path = train("-t 4", numbered, first=0)
    assert svmqp.audit(path, X @ X.T, y, C=1).ok
    assert svmqp.audit(path, numbered, y, C=1).ok


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize(
    ("name", "keywords"), [("dual", {"C": 9, "reduction": "mean"}), ("one_class", {"nu": 0.3})]
)
def test_our_own_export_passes(tmp_path, name, keywords, kernel):
    labels = labels_for(name, y)
    svmqp.solve(name, X, labels, kernel=kernel, **keywords).export_libsvm(tmp_path / "model")
    assert svmqp.audit(tmp_path / "model", X, labels, tol=1e-7, **keywords).ok


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        ((X, y), {}, "does not hold C"),
        ((X, y), {"C": 1, "kernel": "linear"}, "own kernel"),
        ((X + 1, y), {"C": 1}, "not a row"),
        ((X[:, :2], y), {"C": 1}, "feature 3"),
        ((X, y + 1), {"C": 1}, "labels are"),
    ],
)
def test_refusals(train, data, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.audit(train(""), *data, **keywords)


def test_the_command(train, tmp_path):
    np.savetxt(tmp_path / "data.csv", np.column_stack([X, y]), delimiter=",")
    command = ["audit", str(train("-c 2 -w1 3")), str(tmp_path / "data.csv")]

    def run(flags):
        return CliRunner().invoke(app, [*command, *flags.split()])

    assert run("--C 2 --class-weight +1=3").exit_code == 0
    unweighted = run("--C 2 --json")
    assert unweighted.exit_code == 1
    assert set(y[json.loads(unweighted.stdout)["failing_rows"]["box"]]) == {1}
    for flags, message in [("", "give --C"), ("--C 2 --class-weight 3", "LABEL=WEIGHT")]:
        result = run(flags)
        assert (result.exit_code, message in result.output) == (2, True)


def test_numbered_classes_are_matched_as_the_error_says(train, tmp_path):
    # As R's e1071 does: the levels no and yes become 1 and 2.
    model, words = train("", labels=np.where(y > 0, 2, 1)), np.where(y > 0, "yes", "no")
    with pytest.raises(svmqp.InputError, match=r"classes=\{1: 'no', 2: 'yes'\}"):
        svmqp.audit(model, X, words, C=1)
    assert svmqp.audit(model, X, words, C=1, classes={1: "no", 2: "yes"}).ok
    assert svmqp.audit(model, X, -y, C=1, classes={1: 1, 2: -1}).ok
    for classes, message in [({1: "yes", 2: "no"}, "other label"), ({1: "no", 2: "no"}, "must pair")]:
        with pytest.raises(svmqp.InputError, match=message):
            svmqp.audit(model, X, words, C=1, classes=classes)

    np.savetxt(tmp_path / "data.csv", np.column_stack([X, words]), delimiter=",", fmt="%s")
    command, advice = (
        ["audit", str(model), str(tmp_path / "data.csv"), "--C", "1"],
        "--classes 1=no --classes 2=yes",
    )
    assert advice in " ".join(CliRunner().invoke(app, command).output.split())
    assert CliRunner().invoke(app, [*command, *advice.split()]).exit_code == 0
