"""Variants and a user's primal from the command line."""

import json
import sys

import pytest
from typer.testing import CliRunner

from svmqp.cli import app

PRIMAL = """
import cvxpy as cp

task = "regression"
params = {"C": [8, 1]}


def primal(X, y, C):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum_squares(X @ w + b - y)))
"""


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ridge.py").write_text(PRIMAL)
    (tmp_path / "line.csv").write_text("x,t\n0,1.5\n2,5.5\n")


def run(*arguments):
    return CliRunner().invoke(app, list(arguments))


@pytest.mark.parametrize(("flags", "C"), [((), 8), (("--param", "C=1/4"), 0.25), (("--C", "2"), 2)])
def test_a_primal_takes_its_parameters_from_flags_or_its_file(flags, C):
    # The residuals are ±(2 − w), so the objective is w²/2 + 2C (2 − w)².
    result = json.loads(run("solve", "ridge.py", "line.csv", "--json", *flags).stdout)
    assert result["formulation"] == "ridge"
    assert result["variables"]["w"] == pytest.approx([8 * C / (1 + 4 * C)])


def test_a_saved_regression_predicts_without_the_code(tmp_path):
    assert run("solve", "ridge.py", "line.csv", "--param", "C=1/4", "--save", "model").exit_code == 0
    (tmp_path / "ridge.py").unlink()
    assert json.loads(run("predict", "model", "line.csv", "--json").stdout)["rmse"] == pytest.approx(1)


def test_a_regression_variant_reads_real_targets():
    result = json.loads(
        run("solve", "epsilon_svr", "line.csv", "--epsilon", "1", "--C", "9", "--json").stdout
    )
    assert [*result["w"], result["b"], result["epsilon"]] == pytest.approx([1, 2.5, 1])


@pytest.mark.parametrize(
    ("setting", "message"), [("C", "NAME=VALUE"), ("D=1", "no parameter 'D'"), ("C=1,5", "one number")]
)
def test_a_bad_param_is_named(setting, message):
    result = run("solve", "ridge.py", "line.csv", "--param", setting)
    assert result.exit_code == 2
    assert message in result.output


def test_a_file_without_a_task_follows_the_labels(tmp_path):
    (tmp_path / "ball.py").write_text(
        "import cvxpy as cp\n"
        "def primal(X, y):\n"
        "    c, t = cp.Variable(X.shape[1]), cp.Variable()\n"
        "    return cp.Problem(cp.Minimize(t), [cp.sum_squares(x - c) <= t for x in X])\n"
    )
    result = json.loads(run("solve", "ball.py", "line.csv", "--no-label", "--json").stdout)
    assert result["center"] == pytest.approx([1, 3.5])
    (tmp_path / "three.csv").write_text("x,t\n0,1.5\n2,5.5\n3,6\n")
    assert "--task regression" in " ".join(run("solve", "ball.py", "three.csv").output.split())


def test_a_weight_column_needs_a_parameter(tmp_path):
    (tmp_path / "weighted.csv").write_text("x,u,t\n0,1,1.5\n2,3,5.5\n")
    result = run("solve", "ridge.py", "weighted.csv", "--weight", "u")
    assert "add a parameter of that name" in " ".join(result.output.split())


def test_a_primal_imports_its_neighbours_only_while_the_command_runs(tmp_path):
    (tmp_path / "early_neighbour.py").write_text("import cvxpy as cp\n")
    (tmp_path / "late_neighbour.py").write_text("HALF = 0.5\n")
    (tmp_path / "two.csv").write_text("x,y\n0,-1\n2,1\n")
    (tmp_path / "mine.py").write_text(
        "from early_neighbour import cp\n"
        "def primal(X, y):\n"
        "    from late_neighbour import HALF\n"
        "    w, b = cp.Variable(X.shape[1]), cp.Variable()\n"
        "    return cp.Problem(cp.Minimize(HALF * cp.sum_squares(w)), [cp.multiply(y, X @ w + b) >= 1])\n"
    )
    result = CliRunner().invoke(
        app, ["solve", str(tmp_path / "mine.py"), str(tmp_path / "two.csv"), "--json"]
    )
    assert json.loads(result.stdout)["objective"] == pytest.approx(0.5)  # w = 1
    assert str(tmp_path.resolve()) not in sys.path
