"""Many classes, several targets and further data from the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from typer.testing import CliRunner

from support.published import sample
from svmqp.cli import app

RIDGES = """
import cvxpy as cp
import numpy as np


def primal(X, y):
    Y = y if y.ndim == 2 else 2 * np.eye(y.max() + 1)[y] - 1
    W, b = cp.Variable((X.shape[1], Y.shape[1])), cp.Variable((1, Y.shape[1]))
    return cp.Problem(cp.Minimize(cp.sum_squares(W) + cp.sum_squares(X @ W + b - Y)))
"""
FURTHER = """
import cvxpy as cp
import svmqp

task = "regression"


def primal(X, y, z, U):
    w = cp.Variable(X.shape[1], name="w")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(U @ w) + cp.sum_squares(X @ w - y - z)))
    return svmqp.Model(problem, score=lambda Z: Z @ w)
"""
X, CODES = sample("multiclass", 30)
KINDS = np.array(["a", "b", "c"])[CODES]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ridges.py").write_text(RIDGES)
    (tmp_path / "further.py").write_text(FURTHER)
    (tmp_path / "more.csv").write_text("q,p\n0,2\n2,0\n")
    pd.DataFrame(X, columns=list("pqrs")).assign(kind=KINDS).to_csv("data.csv", index=False)


def run(line):
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == 0, (result.output, result.exception)
    return result


def test_many_classes():
    run("solve ridges.py data.csv --task multiclass --save model")
    result, expected = run("predict model data.csv"), RidgeClassifier().fit(X, KINDS)
    table = pd.read_csv(io.StringIO(result.stdout))
    assert table[["score a", "score b", "score c"]].to_numpy() == pytest.approx(
        expected.decision_function(X), abs=1e-6
    )
    assert table["predicted"].tolist() == expected.predict(X).tolist()
    assert f"Accuracy: {expected.score(X, KINDS):.2%}" in result.stderr
    counts = json.loads(run("predict model data.csv --json --no-label").stdout)["counts"]
    assert counts == np.unique(expected.predict(X), return_counts=True)[1].tolist()


def test_tuning_many_classes():
    result = json.loads(
        run("tune data.csv --formulation ridges.py --task multiclass --kernel linear --folds 2 --json").stdout
    )
    cv = StratifiedKFold(2, shuffle=True, random_state=0)
    assert result["best_score"] == pytest.approx(cross_val_score(RidgeClassifier(), X, KINDS, cv=cv).mean())


def test_several_targets():
    run("solve ridges.py data.csv --task regression --label s,r --ignore kind --save model")
    result = json.loads(run("predict model data.csv --json").stdout)
    for name, target in (("s", X[:, 3]), ("r", X[:, 2])):
        expected = Ridge().fit(X[:, :2], target)
        assert result[f"predicted {name}"] == pytest.approx(expected.predict(X[:, :2]), abs=1e-6)
        assert result["errors"][name]["r2"] == pytest.approx(expected.score(X[:, :2], target), abs=1e-6)
    assert "Target r" in run("predict model data.csv").stderr


def test_a_column_and_a_file_of_points():
    flags = "data.csv --label s --ignore kind --column z=r --points U=more.csv"
    expected = Ridge(4, fit_intercept=False).fit(X[:, :2], X[:, 3] + X[:, 2])
    result = json.loads(run(f"solve further.py {flags} --json").stdout)
    assert result["variables"]["w"] == pytest.approx(expected.coef_, abs=1e-6)
    run(f"tune {flags} --formulation further.py --kernel linear --folds 2 --save model")
    predicted = json.loads(run("predict model data.csv --json").stdout)["predicted"]
    assert predicted == pytest.approx(expected.predict(X[:, :2]), abs=1e-6)


SHIFTED = "solve further.py {} --points U=u.csv --json --column z={}"


@pytest.mark.parametrize(
    ("text", "column"),
    [("x,t,query_id\n1,2,3\n2,4,6\n", "query_id"), ("3,1,2\n6,2,4\n", "1"), (None, "shift")],
    ids=["named as an identifier", "no header", "an array"],
)
def test_any_column_of_numbers_can_be_a_parameter(text, column):
    # w² + (w − 5)² + (2w − 10)² is least at w = 25/6.
    np.savez("shifts.npz", X=[1, 2], y=[2, 4], shift=[3, 6])
    Path("shifts.csv").write_text(text or "")
    Path("u.csv").write_text("1\n")
    result = run(SHIFTED.format("shifts.csv" if text else "shifts.npz", column))
    assert json.loads(result.stdout)["variables"]["w"] == pytest.approx([25 / 6])


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("x,z,t\n1,a,2\n2,b,4\n", "", "line 2, column 2 ('z'): 'a' is not a number. A parameter's column"),
        ("x,z,t\n1,3,2\n2,,4\n", "--impute", "line 3, column 2 ('z'): the cell is empty"),
        ("x,z,t\n1,3,2\n2,-200,4\n", "--missing -200", "line 3, column 2 ('z'): the value is missing"),
        ("x,z,t\n1,3,2\n2,6,4\n", "--param z=1", "z is given twice"),
        ("2 1:1 2:3\n4 1:2 2:6\n", "", "LIBSVM file has no column"),
    ],
)
def test_a_bad_column_is_refused(text, flags, message):
    Path("shifts.csv").write_text(text)
    result = CliRunner().invoke(app, f"{SHIFTED.format('shifts.csv', 'z')} {flags}".split())
    assert result.exit_code == 2
    assert message in result.output


def test_verify_takes_a_pair_however_it_is_spelled():
    Path("three.csv").write_text("0,-1\n1,-1\n4,0\n5,0\n8,1\n9,1\n")
    result = run("verify three.csv --pair +1,0.0 --claims kkt-w --json")
    assert json.loads(result.stdout)["parameters"]["pair"] == [0, 1]
