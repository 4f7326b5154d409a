import warnings
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app


def test_classes_are_named_only_if_they_are_not_the_signs():
    assert "classes" not in str(svmqp.solve("dual", [1, 3], [-1, 1]))
    assert "the label 0 is −1, and 1 is +1" in str(svmqp.solve("dual", [1, 3], [0, 1]))


def test_an_assumption_is_said_plainly():
    solution = svmqp.solve("dual", [1, 3], [-1, 1])
    doubtful = replace(solution, certificate=replace(solution.certificate, assumption="K is as given"))
    assert "assumption" not in str(solution)
    assert "these bounds rest on an assumption: K is as given" in str(doubtful)


def test_fuzzy_warns_when_every_default_membership_of_a_class_is_tiny():
    with pytest.warns(svmqp.SvmqpWarning, match="class -1 and of class 1 has the default membership 0.001"):
        svmqp.solve("fuzzy", [0, 1, 4, 5], [-1, -1, 1, 1])
    with warnings.catch_warnings():
        warnings.simplefilter("error", svmqp.SvmqpWarning)
        svmqp.solve("fuzzy", [0, 1, 3, 9], [-1, -1, -1, 1])
        svmqp.solve("fuzzy", [0, 1, 4, 5], [-1, -1, 1, 1], membership=[0.001] * 4)


def test_a_regression_is_summarised_and_scores_a_file(tmp_path, monkeypatch):
    # The flattest line within 0.5 of (0, 0) and (2, 5) is 2x + 0.5.
    solution = svmqp.solve("epsilon_svr", [0, 2], [0, 5], C=100, epsilon=0.5)
    assert str(solution).count("  epsilon  ") == 1
    monkeypatch.setattr("svmqp.files.loading.load", lambda _: solution)
    (data := tmp_path / "x.csv").write_text("1,3.5\n3,-0.5\n")  # the residuals are 1 and −7
    result = CliRunner().invoke(app, ["predict", "model", str(data)])
    assert result.stdout.startswith("line,predicted,target,residual\n")
    assert [line.split()[-1] for line in result.stderr.splitlines()[-3:]] == ["5", "4", "-5.2500"]


@pytest.mark.parametrize(
    ("name", "keywords"),
    [("epsilon_svr", {"epsilon": 1 / 3}), ("epsilon_svr", {"epsilon": 1}), ("nu_svr", {})],
)
def test_the_tube_is_stated_once(name, keywords):
    assert str(svmqp.solve(name, [0, 1, 2, 3], [0, 3, 2, 7], **keywords)).count("\n  epsilon ") == 1
