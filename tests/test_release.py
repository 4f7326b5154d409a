"""Programs written against a release still run, and what it stored still opens.

tests/released/ holds what each release wrote and predicted. support/release.py recorded it.
"""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

import svmqp
from support import release
from support.release import RELEASES, STORE

RECORDS = {
    commit: json.loads((each.folder / "record.json").read_text("utf-8")) for commit, each in RELEASES.items()
}
RECORD, LATER = RECORDS["53c2b9c"], RECORDS["7d56a63"]
# More of their points lie on the margin than a line in the plane needs.
ALPHA_IS_NOT_UNIQUE = ("hard_margin", "max_margin", "hard_margin_dual", "fuzzy", "nu_svc")


def stored(part):
    return [(commit, name) for commit, record in RECORDS.items() for name in record[part]]


def assert_predicts(model, form, recorded, tolerance):
    found = release.predictions(model, form)
    np.testing.assert_allclose(found["scores"], recorded["scores"], rtol=tolerance, atol=tolerance)
    is_regression = recorded["labels"] == recorded["scores"]
    assert found["labels"] == (found["scores"] if is_regression else recorded["labels"])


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
        # Its task now follows from the function, and is still "classification" for one that takes y.
        is_widened = (name, parameter) == ("check_equivalence", "task")
        assert is_widened or default in (None, today[parameter][1]), parameter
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


@pytest.mark.parametrize(("commit", "name"), stored("estimators"))
def test_a_pickled_estimator_predicts_as_it_did_and_fits_again(commit, name):
    _, _, form, y = RELEASES[commit].estimators[name]
    recorded = RECORDS[commit]["estimators"][name]
    opened = pickle.loads((RELEASES[commit].folder / f"{name}.pickle").read_bytes())
    refitted = clone(opened).fit(release.FORMS[form](release.X), y)
    assert_predicts(opened, form, recorded, 1e-10)
    assert_predicts(pickle.loads(pickle.dumps(opened)), form, recorded, 1e-10)
    assert_predicts(refitted, form, recorded, 1e-3)  # a gap of 1e-8 fixes w to about its square root
    for model in (opened, refitted):
        assert [each for each in recorded["attributes"] if not hasattr(model, each)] == []
        assert "gap" in repr(model.certificate_)
    assert opened.certificate_.upper == pytest.approx(refitted.certificate_.upper, rel=2e-8)


@pytest.mark.parametrize(("commit", "name"), stored("models"))
def test_a_model_file_predicts_as_it_did(commit, name, tmp_path):
    formulation, _, form, _ = case = RELEASES[commit].models[name]
    formulation, recorded = getattr(formulation, "__name__", formulation), RECORDS[commit]["models"][name]
    opened, again = svmqp.load(RELEASES[commit].folder / f"{name}.svmqp"), release.solved(case)
    opened.save(tmp_path / "copy.svmqp")
    assert_predicts(opened, form, recorded, 1e-10)
    assert_predicts(svmqp.load(tmp_path / "copy.svmqp"), form, recorded, 1e-10)
    assert_predicts(again, form, recorded, 1e-3)
    assert (opened.formulation, opened.objective) == (formulation, recorded["objective"])
    assert again.objective == pytest.approx(recorded["objective"], rel=2e-8)
    assert (opened.family, opened.classes) == (again.family, again.classes)
    assert opened.family in ("classifier", "sphere", "one-class", "regression", "sphere-classifier")
    assert opened.variables.keys() == again.variables.keys()
    assert formulation in repr(opened)


@pytest.mark.parametrize("name", LATER["shell"])
def test_a_model_saved_from_the_shell_reads_a_file_as_it_did(name):
    found = release.shell_predictions(RELEASES["7d56a63"].folder / f"{name}.svmqp")
    for key, recorded in LATER["shell"][name].items():
        is_real = np.asarray(recorded).dtype.kind == "f"
        assert found[key] == (pytest.approx(recorded, abs=1e-10) if is_real else recorded), key


@pytest.mark.parametrize("name", LATER["answers"])
def test_a_formulation_gives_the_answer_that_it_gave(name):
    found, recorded = release.numbers_of(release.solved(release.ANSWERS[name])), LATER["answers"][name]
    assert found.keys() - recorded.keys() == ({"w", "b", "margin", "scores"} if "unnamed" in name else set())
    assert found["objective"] == pytest.approx(recorded["objective"], rel=2e-8)
    if name.removesuffix(" linear") in ALPHA_IS_NOT_UNIQUE:
        found["alpha"], recorded = sum(found["alpha"]), recorded | {"alpha": sum(recorded["alpha"])}
    for field, values in recorded.items():
        np.testing.assert_allclose(found[field], values, rtol=1e-4, atol=1e-4, err_msg=field)


def test_every_formulation_of_the_release_has_a_recorded_answer():
    assert len({name.split()[0] for name in LATER["answers"]} & {*svmqp.catalogue(variants=True)}) == 25


@pytest.mark.parametrize(
    "path", sorted(STORE.glob("**/problems/*.toml")), ids=lambda path: f"{path.parts[-3]}-{path.stem}"
)
def test_a_problem_file_meets_its_own_expectations(path):
    release.shell("solve", path)
