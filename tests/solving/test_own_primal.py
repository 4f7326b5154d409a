"""A primal that the user writes is solved, certified and used like a built-in formulation."""

import json
import zipfile

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import svmqp
from support import blobs
from support.primals import PRIMALS
from svmqp.formulations.user import OWN, Trial, declare, read_function

X, Y = blobs(3)
GAUSSIAN = svmqp.Gaussian(2)


def pinball(X, y, C, tau=0.3):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    shortfall = 1 - cp.multiply(y, X @ w + b)
    loss = cp.sum(cp.maximum(shortfall, -tau * shortfall))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * loss))


def doubled_soft_margin(X, y, C):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y), nonneg=True)
    return cp.Problem(
        cp.Minimize(cp.norm(w) ** 2 + 2 * C * cp.mean(xi) + 7), [cp.multiply(y, X @ w + b) + xi >= 1]
    )


def sphere(X, y, C):
    c, t, xi = cp.Variable(X.shape[1]), cp.Variable(nonneg=True), cp.Variable(X.shape[0], nonneg=True)
    return cp.Problem(cp.Minimize(t + C * cp.mean(xi)), [cp.sum_squares(X - c[None, :], axis=1) <= t + xi])


def one_class(X, y, nu):
    w, rho = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 - rho + cp.mean(cp.pos(rho - X @ w)) / nu))


def hard_margin(X, y):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [cp.multiply(y, X @ w + b) >= 1])


def ridge(X, y, weight):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(X @ w + b - y) + weight * cp.sum_squares(w)))


def logistic(X, y):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.logistic(-cp.multiply(y, X @ w + b)))))


@pytest.mark.parametrize("kernel", [None, GAUSSIAN], ids=str)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("primal", "name", "y", "params", "value"),
    [
        (doubled_soft_margin, "soft_margin", Y, {"C": 17}, lambda v: 2 * v + 7),
        (sphere, "svdd", None, {"C": 3.7}, lambda v: v),
        (one_class, "one_class", None, {"nu": 0.37}, lambda v: v),
    ],
    ids=["soft", "sphere", "one-class"],
)
@pytest.mark.filterwarnings("ignore::svmqp.SvmqpWarning")
def test_another_spelling_of_a_course_formulation_is_the_same_model(
    primal, name, y, params, value, standardize, kernel
):
    shared = {"kernel": kernel, "standardize": standardize}
    ours, course = (
        svmqp.solve(primal, X, y, params=params, **shared),
        svmqp.solve(name, X, y, **params, **shared),
    )
    assert (ours.solver, ours.family) == ("engine", course.family)
    assert ours.objective == pytest.approx(value(course.objective), rel=1e-7, abs=1e-12)
    assert ours.decision_function(X + 0.5) == pytest.approx(course.decision_function(X + 0.5), abs=1e-4)
    assert ours.slack == pytest.approx(course.slack, abs=1e-4)
    assert ours.predict(X).tolist() == course.predict(X).tolist()
    for field in ("w", "b", "center", "radius", "rho", "margin"):
        assert getattr(ours, field) == pytest.approx(getattr(course, field), abs=1e-4)


def test_a_loss_with_negative_multipliers():
    problem = pinball(X, Y, 0.7)
    solution = svmqp.solve(pinball, X, Y, C=0.7)
    assert solution.objective == pytest.approx(problem.solve(solver="CLARABEL"), rel=1e-7)
    assert (solution.solver, solution.parameters["tau"]) == ("engine", 0.3)
    assert (solution.alpha.min(), solution.alpha.max()) == pytest.approx((-0.21, 0.7))
    assert list(solution.variables) == ["w", "b"]


def test_kernel_ridge_regression_has_its_closed_form():
    targets, K = np.sin(X[:, 0]), GAUSSIAN.matrix(X, X)
    system = np.block([[K + 0.5 * np.eye(len(X)), np.ones((len(X), 1))], [np.ones(len(X)), 0]])
    *coefficients, b = np.linalg.solve(system, [*targets, 0])
    solution = svmqp.solve(ridge, X, targets, task="regression", params={"weight": 0.5}, kernel=GAUSSIAN)
    assert solution.predict(X) == pytest.approx(K @ coefficients + b, abs=1e-5)


def test_logistic_regression_has_bounds_that_assume_nothing():
    solution, theirs = svmqp.solve(logistic, X, Y), LogisticRegression(tol=1e-10, max_iter=10**4).fit(X, Y)
    assert [*solution.w, solution.b] == pytest.approx([*theirs.coef_[0], *theirs.intercept_], abs=1e-4)
    assert solution.certificate.assumption is None
    assert solution.solver == "engine"


@pytest.mark.parametrize("kernel", [None, GAUSSIAN], ids=str)
def test_a_sphere_whose_radius_shrinks_to_zero(kernel):
    ours, course = (svmqp.solve(model, X, C=0.5, kernel=kernel, tol=1e-7) for model in (sphere, "svdd"))
    assert ours.objective == pytest.approx(course.objective, rel=1e-6)
    assert ours.decision_function(X) == pytest.approx(course.decision_function(X), abs=1e-3)


def test_a_hard_margin_on_overlapping_classes_gets_its_witness():
    with pytest.raises(svmqp.NotSeparableError):
        svmqp.solve(hard_margin, [0, 1, 2], [1, -1, 1])
    assert svmqp.solve(hard_margin, [0, 2], [-1, 1]).variables == pytest.approx({"w": 1, "b": -1})


def test_other_names_predict_and_are_saved(tmp_path):
    def renamed(X, y):
        beta, beta0 = cp.Variable(X.shape[1]), cp.Variable()
        return cp.Problem(cp.Minimize(cp.sum_squares(beta)), [cp.multiply(y, X @ beta + beta0) >= 1])

    solution = svmqp.solve(renamed, [0, 2], [-1, 1])
    assert solution.variables == pytest.approx({"beta": 1, "beta0": -1})
    solution.save(tmp_path / "model")
    assert svmqp.load(tmp_path / "model").decision_function([5]) == pytest.approx([4])


def test_a_primal_that_changes_with_the_size_of_its_data_is_caught():
    def two_faced(X, y):
        return doubled_soft_margin(X, y, 1 if len(y) < 100 else 50)

    X, y = blobs(m=120)
    assert svmqp.solve(two_faced, X, y).objective == pytest.approx(two_faced(X, y).solve(), rel=1e-6)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs a value of C"),
        ({"params": {"C": 1, "tua": 1}}, "no parameter 'tua'. It takes C, tau"),
        ({"params": {"C": 1}, "C": 2}, "C is given twice"),
        ({"params": {"C": float("nan")}}, "C must be finite"),
        ({"params": [1]}, "params must map names"),
        ({"C": 1, "task": "regresion"}, "Did you mean 'regression'"),
        ({"C": 1, "sample_weight": np.ones(len(X))}, "no parameter 'sample_weight'"),
        ({"C": -1}, "convex"),
    ],
)
def test_bad_parameters_are_named(keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve(pinball, X, Y, **keywords)


def test_only_the_sixteen_write_version_1(tmp_path):
    for model, version in (("soft_margin", 1), (pinball, 2)):
        svmqp.solve(model, X, Y, C=1).save(tmp_path / "model")
        assert json.loads(zipfile.ZipFile(tmp_path / "model").read("model.json"))["version"] == version


@pytest.mark.parametrize("tol", [1e-8, 1e-3])
@pytest.mark.parametrize("name", [name for name, (*_, fits) in PRIMALS.items() if fits])
def test_every_primal_that_fits_the_engine_agrees_with_cvxpy(name, tol):
    primal, task, params, _ = PRIMALS[name]
    y = {"classification": Y, "regression": np.sin(X[:, 0]) + X[:, 1], "unlabelled": None}[task]
    params = {key: np.resize(value, len(X)) if np.ndim(value) else value for key, value in params.items()}
    solution = svmqp.solve(primal, X, y, task=task, params=params, tol=tol)
    declared = declare(read_function("primal", primal), Trial(OWN, task, X, y, params))  # it accepts w @ w
    value = declared.problem.solve(solver="CLARABEL")
    assert solution.solver == "engine"
    assert solution.objective == pytest.approx(value, rel=tol + 1e-7)


def test_weights_from_the_coordinates_cannot_go_with_a_kernel():
    with pytest.raises(svmqp.InputError, match="computes numbers from the coordinates"):
        svmqp.solve(PRIMALS["own_weights"][0], X, Y, C=1, kernel=GAUSSIAN)


def test_an_optimum_that_cancels_to_zero_is_certified():
    # With b = 0 the objective is w²/2 + 2 (1 − w), which is 0 at its minimum, w = 2.
    solution = svmqp.solve(PRIMALS["worst_margin"][0], [-1, 1], [-1, 1], C=2)
    assert [solution.objective, *solution.w] == pytest.approx([0, 2], abs=1e-7)
