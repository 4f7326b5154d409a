import json

from typer.testing import CliRunner

from svmqp.cli import app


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
