"""Messages name keywords in Python and flags on the command line."""

import inspect
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command
from typer.testing import CliRunner

import svmqp
from support import ROOT
from svmqp.cli import app
from svmqp.cli.output import as_flag
from svmqp.errors import keyword, spelling_keywords


@pytest.mark.parametrize(
    ("arguments", "python", "flag"),
    [
        (["skip_lines"], "skip_lines", "--skip-lines"),
        (["skip_lines", 0], "skip_lines=0", "--skip-lines 0"),
        (["no_label", True], "no_label=True", "--no-label"),
        (["header", False], "header=False", "--no-header"),
        (["ignore", ["id", "a b"]], "ignore=['id', 'a b']", '--ignore id --ignore "a b"'),
        (["label", "no_label=True"], "label='no_label=True'", "--label no_label=True"),
        (["params", {"tau": 0.5}], "params={'tau': 0.5}", "--param tau=0.5"),
    ],
)
def test_a_keyword_is_spelled_for_its_reader(arguments, python, flag):
    with spelling_keywords(as_flag):
        assert keyword(*arguments) == flag
    assert keyword(*arguments) == python


@given(st.text("ab '\"$`\\;*é"))
def test_a_shell_reads_an_advised_value_back(column):
    assert shlex.split(as_flag("ignore", column)) == ["--ignore", column]


COMMANDS = get_command(app).commands
FUNCTIONS = {"check": svmqp.check_equivalence} | {
    name: getattr(svmqp, name) for name in ("solve", "verify", "audit", "tune")
}


@pytest.mark.parametrize("command", FUNCTIONS)
def test_a_flag_is_named_after_its_keyword(command):
    keywords = {
        *inspect.signature(FUNCTIONS[command]).parameters,
        *inspect.signature(svmqp.read_data).parameters,
    }
    options = [item for item in COMMANDS[command].params if item.param_type_name == "option"]
    flags = {item.name: [flag for flag in item.opts if flag.startswith("--")] for item in options}
    shared = keywords & set(flags) - {"params"}  # --param gives one of them
    assert shared
    assert {name: flags[name] for name in shared} == {
        name: ["--" + name.replace("_", "-")] for name in shared
    }


@pytest.mark.parametrize(
    "command", [["verify"], ["tune"], ["check", str(ROOT / "problems" / "nu_svm.py")], ["predict", "model"]]
)
def test_only_solve_reads_parquet(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    svmqp.solve("soft_margin", [0, 1], [-1, 1]).save("model")
    result = CliRunner().invoke(app, [*command, "parts/*.parquet"])
    assert result.exit_code == 2
    assert "only `svmqp solve` reads Parquet" in result.stderr
