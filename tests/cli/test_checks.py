import json

import pytest
from typer.testing import CliRunner

from support import ROOT
from svmqp.checker import equivalence
from svmqp.cli import app

NU_SVM = (ROOT / "problems" / "nu_svm.py").read_text("utf-8")
HEAD = "import cvxpy as cp\ndef primal(X, y):\n"


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(equivalence, "_LEAST_TRIALS", 8)

    def run(text, *arguments):
        (tmp_path / "pair.py").write_text(text, "utf-8")
        return CliRunner().invoke(app, ["check", "pair.py", *arguments])

    return run


def test_a_right_pair_on_a_data_file_with_clean_json(check, tmp_path):
    (tmp_path / "data.csv").write_text("size,kind\n1,cat\n2,dog\n4,cat\n7,dog\n")
    result = check(NU_SVM + "print('noise')\nif __name__ == '__main__': 1 / 0\n", "data.csv", "--json")
    content = json.loads(result.stdout)
    assert (result.exit_code, content["ok"], content["counterexample"]) == (0, True, None)
    assert "your data" in content["title"]


def test_a_wrong_pair_prints_its_counterexample(check):
    result = check(NU_SVM.replace(", y @ alpha == 0", ""))
    assert result.exit_code == 1
    assert "Counterexample: X = [[" in result.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\ndef primal(X, y:\n", "pair.py, line 2: SyntaxError"),
        ("\nimport not_installed\n", "pair.py, line 2: ModuleNotFoundError"),
        ("raise SystemExit(0)", "pair.py, line 1: SystemExit"),
        (HEAD + "    pass\n", "has no dual"),
        (HEAD + "    w = cp.Variable(99)\n    return X @ w\ndual = primal", "pair.py, line 4: ValueError"),
        (HEAD + "    return cp.Problem(cp.Maximize(cp.Variable()**4))\ndual = primal", "(pair.py, line 2)"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(check, text, message):
    result = check(text)
    assert result.exit_code == 2
    assert message in result.stderr


def test_solutions_can_be_compared_under_a_kernel(check):
    pair = (
        "import svmqp\ntask = 'unlabelled'\n"
        "primal = lambda X, y: svmqp.build('enclosing_sphere', X)\n"
        "dual = lambda X, y: svmqp.build('elzinga_hearn', X)\n"
        "recover = lambda X, y, w: {'c': w}\n"
    )
    result = check(pair, "--compare", "solutions", "--kernel", "gaussian", "--sigma", "2", "--json")
    assert result.exit_code == 0
    assert "Gaussian" in json.loads(result.stdout)["parameters"]["kernel"]


def refute(*arguments):
    return CliRunner().invoke(app, ["refute", *arguments])


def test_a_refutation_is_a_success():
    result = refute("gamma-sigma")
    assert result.exit_code == 0
    assert "refuted on ‖x − z‖ = 1, σ = 1: γ gives 0.368" in result.stdout


def test_json():
    content = json.loads(refute("five-features", "--json").stdout)
    assert content["ok"]
    assert [check["verdict"] for check in content["checks"]] == ["refuted", "confirmed"]


def test_a_mistyped_name():
    result = refute("free_radius")
    assert result.exit_code == 2
    assert "Did you mean 'free-radius'" in result.stderr
