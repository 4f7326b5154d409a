import pytest

import svmqp
from svmqp.display import explorer as module


def test_each_control_changes_the_answer_and_the_picture():
    explorer = svmqp.explore([0, 1], [-1, 1])
    controls, before = explorer.controls, bytes(explorer.picture.value)
    controls["C"].value = 1
    assert explorer.solution.objective == pytest.approx(7 / 8)
    assert bytes(explorer.picture.value) != before
    assert [name for name, control in controls.items() if control.disabled] == ["nu", "sigma", "degree"]
    for name, value in {"kernel": "gaussian", "sigma": 2, "formulation": "one_class", "nu": 0.5}.items():
        controls[name].value = value
    assert explorer.solution.kernel == svmqp.Gaussian(sigma=2)
    assert explorer.solution.parameters["nu"] == 0.5
    assert controls["C"].disabled
    assert explorer._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")


def test_a_setting_with_no_answer_says_why():
    explorer = svmqp.explore([0, 1, 2], [1, -1, 1], formulation="hard_margin")
    assert explorer.solution is None
    assert "cannot be separated" in explorer.message.value
    assert explorer.picture.layout.visibility == "visible"
    explorer.controls["C"].value = 0.5
    explorer.controls["formulation"].value = "svdd_dual"
    assert "infeasible" in explorer.message.value
    assert explorer.picture.layout.visibility == "hidden"


def test_a_picture_that_cannot_be_drawn_leaves_no_older_one():
    explorer = svmqp.explore([1, 3])
    explorer.controls["picture"].value = "hulls"
    shown = explorer._repr_mimebundle_()
    assert explorer.solution is None
    assert "image/png" not in shown
    assert "has no labels" in shown["text/html"]


def test_unlabelled_data_get_the_detectors():
    assert list(svmqp.explore([1, 3]).controls["formulation"].options) == svmqp.catalogue()[8:]
    with pytest.raises(svmqp.InputError, match="needs the labels"):
        svmqp.explore([1, 3], formulation="dual")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(module, "ipywidgets", None)
    with pytest.raises(svmqp.InputError, match="notebooks extra"):
        svmqp.explore([1, 3])
