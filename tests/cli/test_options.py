import inspect
import subprocess
import sys
from typing import Any

import pytest
import typer
from typer.testing import CliRunner

from svmqp import read_data
from svmqp.cli.options import READING, SCORING, option, reading_options, with_options

MODEL = {"C": option(float, "--C", panel="Model"), "nu": option(float, "--nu", panel="Model")}


def run(*arguments):
    app, received = typer.Typer(), []

    @app.command()
    @reading_options
    @with_options("model", MODEL, without=["nu"])
    def command(path: str, model: dict[str, Any], reading: dict[str, Any], quiet: bool = False):
        received.extend([path, model, reading, quiet])

    return CliRunner().invoke(app, arguments), received


def test_a_command_gets_only_the_options_given():
    assert run("f")[1] == ["f", {}, {}, False]
    _, received = run(
        "f", "--C", "0", "--no-header", "--ignore", "a", "--ignore", "2", "--no-label", "--quiet"
    )
    assert received == ["f", {"C": 0}, {"header": False, "ignore": ["a", "2"], "no_label": True}, True]


def test_an_option_left_out_is_unknown():
    assert run("f", "--nu", "1")[0].exit_code == 2


def test_help_has_the_panel():
    assert "Reading the file" in run("--help")[0].output


def test_a_command_must_have_the_parameter():
    with pytest.raises(TypeError, match="no parameter 'model'"):
        with_options("model", MODEL)(lambda path: None)


def test_every_keyword_of_read_data_has_a_flag():
    from_the_model = {"like", "regression", "precomputed"}
    assert {*READING, *SCORING, "path", *from_the_model} == set(inspect.signature(read_data).parameters)


def test_the_options_load_no_numpy():
    check = "import sys, svmqp.cli.options; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
