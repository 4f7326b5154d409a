"""Programs written against release 0.1.0 still run, and what it stored still opens.

tests/released/ holds what that release wrote and predicted. support/release.py recorded it.
"""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

import svmqp
from support import release
from support.release import STORE
from svmqp.cli import app

RECORD = json.loads((STORE / "record.json").read_text("utf-8"))


def assert_predicts(model, form, recorded, tolerance):
    found = release.predictions(model, form)
    np.testing.assert_allclose(found["scores"], recorded["scores"], rtol=tolerance, atol=tolerance)
    assert found["labels"] == recorded["labels"]


def test_the_names_are_still_exported():
    exported = [*svmqp.__all__, *(f"estimators.{name}" for name in svmqp.estimators.__all__)]
    assert [name for name in RECORD["names"] if name not in exported or not release.member(name)] == []
    assert list(svmqp.catalogue()) == RECORD["catalogue"]


def test_the_public_modules_import_in_a_fresh_interpreter():
    program = """
import svmqp
from svmqp.errors import InputError, NotConvergedError, NotSeparableError, SvmqpError, SvmqpWarning
from svmqp.kernels import FunctionKernel, Gaussian, Kernel, Linear, Polynomial, Precomputed
assert svmqp.errors.InputError is svmqp.InputError and svmqp.kernels.Gaussian is svmqp.Gaussian
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", RECORD["signatures"])
def test_a_signature_takes_what_it_took(name):
    today, released = release.parameters_of(release.member(name)), RECORD["signatures"][name]
    for parameter, (place, default) in released.items():
        assert parameter in today
        assert place in (None, today[parameter][0]), parameter
        assert default in (None, today[parameter][1]), parameter
    assert [new for new, (_, default) in today.items() if new not in released and default is None] == []


@pytest.mark.parametrize("name", RECORD["results"])
def test_a_call_still_gives_its_fields(name):
    result, recorded = release.RESULTS[name](), RECORD["results"][name]
    assert [member for member in recorded["members"] if not hasattr(result, member)] == []
    if "keys" in recorded:
        assert set(recorded["keys"]) <= set(result.to_dict())
    if "objective" in recorded:
        assert result.objective == pytest.approx(recorded["objective"], rel=1e-6)


def test_the_commands_take_what_they_took():
    today = release.commands()
    for name, released in RECORD["commands"].items():
        assert released["flags"].items() <= today[name]["flags"].items(), name
        assert len(today[name]["arguments"]) >= len(released["arguments"]), name
        assert sum(today[name]["arguments"]) <= sum(released["arguments"]), name


@pytest.mark.parametrize("name", RECORD["estimators"])
def test_a_pickled_estimator_predicts_as_it_did_and_fits_again(name):
    _, _, form, y = release.ESTIMATORS[name]
    recorded = RECORD["estimators"][name]
    opened = pickle.loads((STORE / f"{name}.pickle").read_bytes())
    refitted = clone(opened).fit(release.FORMS[form](release.X), y)
    assert_predicts(opened, form, recorded, 1e-10)
    assert_predicts(pickle.loads(pickle.dumps(opened)), form, recorded, 1e-10)
    assert_predicts(refitted, form, recorded, 1e-3)  # a gap of 1e-8 fixes w to about its square root
    for model in (opened, refitted):
        assert [each for each in recorded["attributes"] if not hasattr(model, each)] == []
        assert "gap" in repr(model.certificate_)
    assert opened.certificate_.upper == pytest.approx(refitted.certificate_.upper, rel=2e-8)


@pytest.mark.parametrize("name", RECORD["models"])
def test_a_model_file_predicts_as_it_did(name):
    formulation, _, form, _ = release.MODELS[name]
    recorded, opened, again = (
        RECORD["models"][name],
        svmqp.load(STORE / f"{name}.svmqp"),
        release.solved(name),
    )
    assert_predicts(opened, form, recorded, 1e-10)
    assert_predicts(again, form, recorded, 1e-3)
    assert (opened.formulation, opened.objective) == (formulation, recorded["objective"])
    assert again.objective == pytest.approx(recorded["objective"], rel=2e-8)
    assert opened.family == again.family
    assert opened.family in ("classifier", "sphere", "one-class")
    assert formulation in repr(opened)


@pytest.mark.parametrize("path", sorted(STORE.glob("problems/*.toml")), ids=lambda path: path.stem)
def test_a_problem_file_meets_its_own_expectations(path):
    result = CliRunner().invoke(app, ["solve", str(path)])
    assert result.exit_code == 0, result.output
