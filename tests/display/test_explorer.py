import cvxpy as cp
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


def test_a_regression_has_a_slider_for_its_tube():
    explorer = svmqp.explore([0, 1], [0, 2], task="regression", params={"C": 100})
    explorer.controls["epsilon"].value = 0.5
    assert explorer.solution.w == pytest.approx([1])  # the flattest line within 0.5 of both targets
    explorer.controls["formulation"].value = "nu_svr"
    assert explorer.solution.formulation == "nu_svr"
    assert explorer.controls["epsilon"].disabled


def test_each_number_of_an_own_primal_has_a_slider():
    def ridge(X, y, C, copies=1, sigma=0.0):
        if sigma > 0.5:
            raise ValueError("sigma is <too> large")
        w = cp.Variable(X.shape[1])
        loss = sum(cp.sum_squares(X @ w - y) for _ in range(copies))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) + C * loss))

    explorer = svmqp.explore([1, -1], [1, -1], formulation=ridge, task="regression", params={"C": 1})
    explorer.controls["C"].value = 1.5
    explorer.controls["copies"].value = 3
    assert explorer.solution.w == pytest.approx([9 / 10])  # the minimiser of w² + 9 (w − 1)²
    explorer.controls["params.sigma"].value = 1
    assert explorer.solution is None
    assert "sigma is &lt;too&gt; large" in explorer.message.value


@pytest.mark.parametrize("start", [{}, {"task": "multiclass"}, {"formulation": "crammer_singer"}])
def test_many_classes(start):
    X, y = [[2, 0], [-1, 2], [-1, -2]], ["a", "b", "c"]
    explorer = svmqp.explore(X, y, **start)
    assert explorer.solution.predict(X).tolist() == y
    assert {"soft_margin", "weston_watkins"} <= set(explorer.controls["formulation"].options)
    assert "hulls" not in explorer.controls["picture"].options


def test_many_classes_that_no_lines_separate():
    explorer = svmqp.explore([0, 1, 2, 3], ["a", "b", "a", "c"], formulation="svdd")
    explorer.controls["formulation"].value = "hard_margin"
    assert "cannot be separated" in explorer.message.value
    assert explorer.picture.layout.visibility == "hidden"
