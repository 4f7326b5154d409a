"""solve does not correct a wrong declaration in silence, nor blame a right one."""

import pytest

import svmqp
from support import SOLVERS, blobs, labels_for
from support.corruptions import corrupt
from svmqp.solving import literal

pytestmark = pytest.mark.usefixtures("shared_answers")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("soft_margin", "price @ xi", "price @ cp.square(xi)", "finds the value"),
        ("soft_margin", "multiply(y,", "multiply(-y,", "finds a w at the distance"),
        ("soft_margin", "drop", "slack", "unbounded"),
        ("kernel_dual", "<= price", "<= 2 * price", "finds the value"),
        ("hard_one_class", "X @ w", "X[:-1] @ w", "one value for each point"),
        ("elzinga_hearn", "X @ w", "-X @ w", "finds a center at the distance"),
    ],
)
def test_a_wrong_declaration_is_an_error(monkeypatch, solver, name, old, new, message):
    corrupt(monkeypatch, name, old, new)
    X, y = blobs()
    with pytest.raises(svmqp.SvmqpError, match=f"The declaration of {name} contradicts.*{message}"):
        svmqp.solve(name, X, labels_for(name, y), solver=solver)


def test_negated_labels_show_under_a_kernel_too(monkeypatch):
    corrupt(monkeypatch, "soft_margin", "multiply(y,", "multiply(-y,")
    with pytest.raises(svmqp.SvmqpError, match="contradicts"):
        svmqp.solve("soft_margin", *blobs(), kernel=svmqp.Gaussian(), solver="clarabel")


@pytest.mark.parametrize("name", svmqp.catalogue())
def test_a_right_declaration_passes_on_the_control_samples_and_ordinary_data_do_not_need_them(
    monkeypatch, name
):
    literal._require_right_declaration(name)
    monkeypatch.setattr(literal, "_require_right_declaration", pytest.fail)
    X, y = blobs(gap=8)
    assert svmqp.solve(name, X, labels_for(name, y), solver="clarabel").solver == "clarabel"


def test_a_solver_that_bad_scaling_misleads_does_not_blame_the_declaration():
    # With slack nearly free of ‖w‖², the best line has the slacks (0, 2/3, 5/3, 0).
    solution = svmqp.solve("dual", [0, 4e7, 5e7, 6e7], [-1, 1, -1, 1], tol=1e-6)
    assert solution.objective == pytest.approx(7 / 3, rel=1e-6)
