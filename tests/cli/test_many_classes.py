"""Many classes, several targets and further data from the command line."""

import io
import json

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
