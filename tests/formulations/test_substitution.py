"""The slides' own forms. Expected values are worked by hand, or come from plain CVXPY on the convex form."""

import inspect
import json
import re
from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app
from svmqp.estimators import FormulationDetector

# The smallest circle has the hypotenuse as its diameter: c = (3, 4) and R = 5.
TRIANGLE = np.array([[0.0, 0], [6, 0], [0, 8], [2, 2]])
# The nearest points are 5 apart, so w = (6, 8)/25 and b = −1.
POINTS, LABELS = np.array([[0.0, 0], [3, 4], [-1, -2], [5, 6]]), np.array([-1, 1, -1, 1])
CLOUD = np.random.default_rng(0).normal(size=(14, 2)) + 1
NEAR = np.where(np.linalg.norm(CLOUD - [1, 1.2], axis=1) < 1.1, 1, -1) * np.repeat([-1, 1], [1, 13])
GAUSSIAN = svmqp.Gaussian(gamma=0.5)


def distances(X, c):
    return cp.sum(cp.square(X - c[None, :]), axis=1)


def sphere(X):
    c, R = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(R**2), [cp.sum_squares(x - c) <= R**2 for x in X])


def sphere_with(objective, constraints, **attributes):
    def primal(X):
        c, R = cp.Variable(X.shape[1]), cp.Variable(**attributes)
        return cp.Problem(cp.Minimize(objective(R)), constraints(X, c, R))

    return primal


def margin_with(objective):
    def primal(X, y):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        return cp.Problem(objective(w), [cp.multiply(y, X @ w + b) >= 1])

    return primal


margin = margin_with(lambda w: cp.Maximize(2 / cp.norm(w)))


def svdd(X, C):
    c, R, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(X))
    return cp.Problem(cp.Minimize(R**2 + C * cp.sum(xi)), [distances(X, c) <= R**2 + xi, xi >= 0, R >= 0])


def svdd_by_hinge(X, C):
    c, R = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(R**2 + C * cp.sum(cp.pos(distances(X, c) - R**2))))


def negatives(X, y, C):
    c, R, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(X))
    sides = [cp.multiply(y, distances(X, c) - R**2) <= xi, xi >= 0]
    return cp.Problem(cp.Minimize(R**2 + C * cp.sum(xi)), sides)


def negatives_in_a_loop(X, y, C):
    c, R, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(X))
    sides = [
        cp.sum_squares(x - c) <= R**2 + xi[i] if y[i] > 0 else cp.sum_squares(x - c) >= R**2 - xi[i]
        for i, x in enumerate(X)
    ]
    return cp.Problem(cp.Minimize(R**2 + C * cp.sum(xi)), [*sides, xi >= 0])


def inside(X, c, R):
    return [distances(X, c) <= R**2]


def features(kernel):
    if kernel is None:
        return CLOUD
    return np.linalg.cholesky(np.exp(-0.5 * np.sum((CLOUD[:, None] - CLOUD) ** 2, axis=2)))


SPHERES = {
    "loop": (sphere, 25),
    "square": (sphere_with(cp.square, lambda X, c, R: [distances(X, c) <= cp.square(R), R >= 0]), 25),
    "product": (sphere_with(lambda R: 2 * R * R, lambda X, c, R: [distances(X, c) <= R * R]), 50),
    "radius": (sphere_with(lambda R: R, lambda X, c, R: [*inside(X, c, R), R >= 0]), 5),
    "diameter": (sphere_with(lambda R: 2 * R, inside, nonneg=True), 10),
    "one entry": (sphere_with(cp.square, inside, shape=1), 25),
    "norms": (sphere_with(cp.square, lambda X, c, R: [cp.norm(x - c) ** 2 <= R**2 for x in X]), 25),
    "bounded": (sphere_with(cp.square, inside, bounds=[1, 6]), 25),
}


@pytest.mark.parametrize(("primal", "value"), SPHERES.values(), ids=SPHERES)
def test_a_sphere_is_reported_as_it_was_written(primal, value):
    solution = svmqp.solve(primal, TRIANGLE)
    assert solution.solver == "engine"
    assert solution.certificate.lower <= value <= solution.certificate.upper
    assert solution.objective == pytest.approx(value)
    assert solution.variables == {"R": pytest.approx(5), "c": pytest.approx([3, 4])}
    assert solution.decision_function([[3, 0], [3, 10]]) == pytest.approx([9, -11])
    assert "the variable t = R² in place of R" in repr(solution)
    proof = svmqp.prove(solution)
    assert (proof.proved, proof.objective, proof.variables) == (True, value, {"c": (3, 4), "R": 5})


def test_a_bound_on_the_radius_can_be_active():
    solution = svmqp.solve(sphere_with(lambda R: R, lambda X, c, R: [*inside(X, c, R), R >= 7]), TRIANGLE)
    assert (solution.objective, solution.variables["R"]) == pytest.approx((7, 7))


MARGINS = {
    "2/norm": (lambda w: cp.Maximize(2 / cp.norm(w)), 5),
    "inv_pos": (lambda w: cp.Maximize(cp.inv_pos(cp.norm(w))), Fraction(5, 2)),
    "2/square": (lambda w: cp.Maximize(2 / cp.sum_squares(w)), Fraction(25, 2)),
    "norm squared": (lambda w: cp.Maximize(3 * (1 / cp.norm(w) ** 2)), Fraction(75, 4)),
    "root": (lambda w: cp.Maximize(2 / cp.sqrt(w @ w)), 5),
    "negated": (lambda w: cp.Minimize(-2 / cp.norm(w)), -5),
}


@pytest.mark.parametrize(("objective", "value"), MARGINS.values(), ids=MARGINS)
def test_a_margin_is_reported_as_it_was_written(objective, value):
    solution = svmqp.solve(margin_with(objective), POINTS, LABELS)
    assert solution.solver == "engine"
    assert solution.certificate.lower <= value <= solution.certificate.upper
    assert solution.objective == pytest.approx(float(value))
    assert solution.variables == {"w": pytest.approx([0.24, 0.32]), "b": pytest.approx(-1)}
    proof = svmqp.prove(solution)
    assert (proof.proved, proof.objective) == (True, value)


@pytest.mark.parametrize(("objective", "value"), MARGINS.values(), ids=MARGINS)
def test_a_margin_on_a_line(objective, value):
    assert svmqp.solve(margin_with(objective), [0, 5], [-1, 1]).objective == pytest.approx(float(value))


def test_the_width_in_another_norm():
    # The least ‖w‖₁ with 3w₁ + 4w₂ ≥ 2 is ½.
    solution = svmqp.solve(margin_with(lambda w: cp.Maximize(2 / cp.norm1(w))), POINTS, LABELS)
    assert solution.objective == pytest.approx(4)
    assert solution.substitution == "min ‖w‖₁ in place of max 2/‖w‖₁"


@pytest.mark.parametrize("kernel", [None, GAUSSIAN])
@pytest.mark.parametrize(("primal", "C"), [(svdd, 0.3), (svdd, 0.05), (svdd_by_hinge, 0.3)])
def test_slack_agrees_with_the_convex_form(primal, C, kernel):
    """With C = 0.05 the penalties sum to less than 1, and R = 0."""
    F = features(kernel)
    c, t = cp.Variable(F.shape[1]), cp.Variable(nonneg=True)
    value = cp.Problem(cp.Minimize(t + C * cp.sum(cp.pos(distances(F, c) - t)))).solve("CLARABEL")
    solution = svmqp.solve(primal, CLOUD, C=C, kernel=kernel)
    assert solution.objective == pytest.approx(value, rel=1e-6)
    assert solution.variables["R"] ** 2 == pytest.approx(t.value, abs=1e-4)
    assert solution.decision_function(CLOUD) == pytest.approx((t - distances(F, c)).value, abs=1e-3)


@pytest.mark.parametrize("kernel", [None, GAUSSIAN])
@pytest.mark.parametrize("primal", [negatives, negatives_in_a_loop])
def test_negative_examples_agree_with_the_dual_of_tax_and_duin(primal, kernel):
    F, a, C = features(kernel), cp.Variable(len(CLOUD)), 0.7
    signed = cp.multiply(NEAR, a)
    gain = cp.Maximize(signed @ np.sum(F**2, axis=1) - cp.sum_squares(F.T @ signed))
    value = cp.Problem(gain, [a >= 0, a <= C, cp.sum(signed) == 1]).solve("CLARABEL")
    squares = np.sum((F - F.T @ signed.value) ** 2, axis=1)
    R2 = squares[np.argmin(np.abs(a.value - C / 2))]
    solution = svmqp.solve(primal, CLOUD, NEAR, C=C, kernel=kernel)
    assert (solution.solver, solution.objective) == ("engine", pytest.approx(value, rel=1e-6))
    assert solution.variables["R"] ** 2 == pytest.approx(R2, abs=1e-4)
    assert solution.decision_function(CLOUD) == pytest.approx(R2 - squares, abs=1e-4)
    proof = svmqp.prove(solution)
    assert proof.proved if kernel is None else "R² ≥ 0" in proof.reason


def test_negative_examples_are_refused_where_the_radius_would_be_imaginary():
    with pytest.raises(svmqp.InputError, match="convex only without the condition R² ≥ 0"):
        svmqp.solve(negatives, CLOUD, NEAR, C=0.01)


def test_a_margin_under_a_kernel():
    F, w, b = features(GAUSSIAN), cp.Variable(len(CLOUD)), cp.Variable()
    norm = cp.Problem(cp.Minimize(cp.norm(w)), [cp.multiply(NEAR, F @ w + b) >= 1]).solve("CLARABEL")
    solution = svmqp.solve(margin, CLOUD, NEAR, kernel=GAUSSIAN)
    assert solution.objective == pytest.approx(2 / norm, rel=1e-6)
    proof = svmqp.prove(solution)
    assert proof.proved
    assert (float(proof.lower), float(proof.upper)) == pytest.approx((2 / norm, 2 / norm), rel=1e-6)


def test_classes_that_overlap_have_no_margin():
    with pytest.raises(svmqp.NotSeparableError):
        svmqp.solve(margin, [0, 1, 2], [1, -1, 1])


def test_a_margin_without_limit_is_refused():
    def free_slack(X, y):
        w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
        return cp.Problem(cp.Maximize(2 / cp.norm(w)), [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0])

    with pytest.raises(svmqp.InputError, match="is infinite"):
        svmqp.solve(free_slack, POINTS, LABELS)


def test_a_stated_score_may_use_the_radius():
    def primal(X):
        c, R = cp.Variable(X.shape[1]), cp.Variable()
        problem = cp.Problem(cp.Minimize(R**2), inside(X, c, R))
        return svmqp.Model(problem, score=lambda Z: R - cp.norm(Z - c[None, :], axis=1))

    assert svmqp.solve(primal, TRIANGLE).decision_function([[3, 0], [3, 10]]) == pytest.approx([1, -1])


@pytest.mark.parametrize("given", [(sphere, TRIANGLE), (margin, POINTS, LABELS)])
def test_it_is_saved_and_drawn(given, tmp_path):
    solution = svmqp.solve(*given)
    solution.save(tmp_path / "model.svmqp")
    assert repr(svmqp.load(tmp_path / "model.svmqp")) == repr(solution)
    assert solution.to_dict()["substitution"] == solution.substitution
    assert solution.plot(ax=Figure().add_subplot()).has_data()


def test_dask_reports_the_margin_as_written():
    array = pytest.importorskip("dask.array")
    solution = svmqp.solve(margin, array.from_array(POINTS, (2, 2)), array.from_array(LABELS, 2))
    assert solution.objective == pytest.approx(5)
    assert "objective    5\n" in repr(solution)


def test_prove_judges_the_values_as_written():
    circle, plane = svmqp.solve(sphere, TRIANGLE), svmqp.solve(margin, POINTS, LABELS)
    assert not svmqp.prove(replace(circle, primal_variables=circle.variables | {"R": 25.0}))
    assert not svmqp.prove(replace(plane, objective=0.08))
    assert r"in place of max $2/\Vert w\Vert" in svmqp.prove(plane).to_latex()
    irrational = svmqp.prove(svmqp.solve(SPHERES["radius"][0], [[0, 0], [2, 2]]))
    assert (irrational.objective, irrational.variables["R²"]) == (None, 2)
    assert irrational.lower**2 < 2 < irrational.upper**2


@pytest.mark.parametrize(
    ("primal", "cause"),
    [
        (sphere_with(lambda R: R, inside), "Add R >= 0"),
        (sphere_with(lambda R: R**2 + R, inside, nonneg=True), "both R and R²"),
        (sphere_with(cp.square, lambda X, c, R: [*inside(X, c, R), R <= 6]), "only where R >= 0"),
        (sphere_with(cp.square, lambda X, c, R: [*inside(X, c, R), distances(X, c) >= R**2 / 4]), "cancels"),
        (margin_with(lambda w: cp.Maximize(2 / cp.norm(w) - cp.sum(w))), "the whole objective"),
        (margin_with(lambda w: cp.Minimize(2 / cp.norm(w))), "is not convex"),
    ],
)
def test_what_has_no_equivalent_is_refused(primal, cause):
    with pytest.raises(svmqp.InputError, match=re.escape(cause)):
        svmqp.derive(primal)


@pytest.mark.parametrize(
    ("primal", "data", "step", "name", "value"),
    [
        (sphere, (TRIANGLE, None), "t = R²", "R", 5),
        (svdd, (TRIANGLE, None, 2.0), "t = R²", "R", 5),
        (negatives, (np.vstack([TRIANGLE, [9, 9]]), np.array([1, 1, 1, 1, -1]), 2.0), "R² − ‖c‖²", "R", 5),
        (margin, (POINTS, LABELS), "So minimise ½‖w‖²", "b", -1),
    ],
)
def test_the_substitution_is_the_first_step_of_a_derivation(primal, data, step, name, value):
    derivation = svmqp.derive(primal)
    assert step in " ".join(derivation.steps[0].text.split())
    (dual := derivation.dual(*data)).solve("CLARABEL")
    point = derivation.recover(*data[:2], dual.var_dict["alpha"].value, *data[2:])
    assert point[name] == pytest.approx(value, abs=1e-3)


def elzinga_hearn(X):
    w, rho = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 - rho), [X @ w >= rho + np.sum(X**2, axis=1) / 2])


@pytest.mark.parametrize(("factor", "verdict"), [(2, "confirmed"), (1, "refuted")])
def test_the_exercise_of_elzinga_and_hearn(factor, verdict):
    def recover(X, w, rho):
        return {"c": w, "R": np.sqrt(np.abs(w @ w - factor * rho))}

    report = svmqp.check_equivalence(sphere, elzinga_hearn, recover=recover, compare="solutions")
    assert report["recovery"].verdict == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(1, "confirmed"), (0.5, "refuted")])
def test_the_dual_of_the_sphere(factor, verdict):
    def dual(X, K):
        a = cp.Variable(len(X))
        return cp.Problem(cp.Maximize(a @ np.diag(K) - factor * cp.quad_form(a, K)), [a >= 0, cp.sum(a) == 1])

    report = svmqp.check_equivalence(sphere, dual)
    assert (report["values"].verdict, report.equal_for) == (verdict, "all data" * (factor == 1))


@pytest.mark.parametrize("name", ["hard_margin_dual", "max_margin"])
def test_the_margin_is_compared_in_the_scale_of_the_other_problem(name):
    report = svmqp.check_equivalence(margin, lambda X, y: svmqp.build(name, X, y))
    assert report.ok
    assert ("converted back" in repr(report)) == (name == "max_margin")


def test_half_the_margin_is_refuted():
    half = margin_with(MARGINS["inv_pos"][0])
    assert svmqp.check_equivalence(half, margin)["values"].verdict == "refuted"


def test_a_function_without_y_takes_no_labels():
    assert FormulationDetector(sphere).fit(TRIANGLE).predict([[3, 0], [3, 10]]).tolist() == [1, -1]
    with pytest.raises(svmqp.InputError, match="takes no y"):
        svmqp.solve(sphere, POINTS, LABELS)


def test_a_chained_comparison_is_explained():
    def dual(X, y, C):
        α = cp.Variable(len(y))
        return cp.Problem(cp.Maximize(cp.sum(α)), [α @ y == 0, 0 <= α <= C / 2])

    line = dual.__code__.co_firstlineno + 2
    with pytest.raises(svmqp.InputError, match=rf"test_substitution.py, line {line}: Python reads") as caught:
        svmqp.solve(dual, POINTS, LABELS, C=1)
    assert "[0 <= α, α <= C / 2]" in str(caught.value)


def test_the_shell_takes_a_primal_without_y(tmp_path):
    (file := tmp_path / "ball.py").write_text(
        f"import cvxpy as cp\n{inspect.getsource(sphere)}primal = sphere"
    )
    (data := tmp_path / "points.csv").write_text("a,b\n0,0\n6,0\n0,8\n")
    solved = CliRunner().invoke(app, ["solve", str(file), str(data), "--no-label", "--json"])
    assert json.loads(solved.stdout)["variables"]["R"] == pytest.approx(5)
    derived = CliRunner().invoke(app, ["derive", str(file), "--json"])
    assert json.loads(derived.stdout)["task"] == "unlabelled"
