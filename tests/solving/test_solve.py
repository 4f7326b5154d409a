"""Every formulation under every solver, against independent answers."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_breast_cancer

import svmqp
from support import blobs, labels_for, solvers_for
from svmqp.solving import literal, solvers

GAUSSIAN = svmqp.Gaussian(gamma=0.4)
NEW = blobs(seed=9)[0]


@pytest.mark.parametrize("kernel", [svmqp.Linear(), GAUSSIAN, svmqp.Polynomial(2, 0.5, 0.1)], ids=str)
@pytest.mark.parametrize("name", svmqp.catalogue())
def test_each_solver_meets_the_literal_problem(name, kernel):
    X, y = blobs(m=20, gap=8 if "hard" in name or name == "max_margin" else 1.5)
    y = labels_for(name, y)
    literal_value = svmqp.build(name, X, y, kernel=kernel).problem.solve(solver="CLARABEL")
    solutions = [svmqp.solve(name, X, y, kernel=kernel, solver=solver) for solver in solvers_for(name)]
    for solver, solution in zip(solvers_for(name), solutions, strict=True):
        assert solution.solver == solver
        assert solution.certificate.lower <= solution.objective <= solution.certificate.upper
        assert solution.objective == pytest.approx(literal_value, rel=1e-5)
        assert solution.decision_function(NEW) == pytest.approx(solutions[0].decision_function(NEW), abs=1e-7)


@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        (svmqp.Linear(), {"kernel": "linear"}),
        (svmqp.Gaussian(sigma=2), {"gamma": 1 / 8}),
        (svmqp.Polynomial(2, 0.5), {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 0.5}),
    ],
)
def test_agrees_with_scikit_learn_svc(kernel, theirs):
    X, y = blobs(m=40)
    weights = 1 + np.arange(40) % 3
    peer = svm.SVC(C=20 / weights.sum(), tol=1e-9, **theirs).fit(X, y, sample_weight=weights)
    solution = svmqp.solve("soft_margin", X, y, C=20, kernel=kernel, sample_weight=weights)
    assert solution.decision_function(NEW) == pytest.approx(peer.decision_function(NEW), abs=1e-3)
    assert solution.support.tolist() == sorted(peer.support_)
    assert (y * solution.alpha)[peer.support_] == pytest.approx(peer.dual_coef_[0], abs=1e-3)


def test_agrees_with_scikit_learn_one_class():
    X, _ = blobs(m=40)
    peer, scale = svm.OneClassSVM(nu=0.33, gamma=0.4, tol=1e-9).fit(X), 0.33 * 40
    solution = svmqp.solve("one_class", X, nu=0.33, kernel=GAUSSIAN)
    assert scale * solution.decision_function(NEW) == pytest.approx(peer.decision_function(NEW), abs=1e-5)
    assert scale * solution.rho == pytest.approx(peer.offset_[0], rel=1e-6)
    assert scale * solution.alpha[peer.support_] == pytest.approx(peer.dual_coef_[0], abs=1e-4)
    assert (solution.predict(X) == -1).sum() <= scale


@pytest.mark.parametrize(
    ("file", "name", "keywords", "optimum"),
    [
        ("heart_scale", "soft_margin", {}, 92.47337462),
        ("sonar.csv", "dual", {}, 102.3296655),
        ("heart_scale", "kernel_dual", {"kernel": svmqp.Gaussian(gamma=1 / 13)}, 100.8772916),
        ("heart_scale", "enclosing_sphere", {}, 8.959514849),
        ("sonar.csv", "hard_margin", {}, 428309.92),
    ],
)
def test_reference_optima(shared_data, file, name, keywords, optimum):
    data = svmqp.read_data(shared_data / file)
    for solver in ["auto", *solvers_for(name)]:
        solution = svmqp.solve(name, data.X, labels_for(name, data.y), solver=solver, **keywords)
        assert solution.objective == pytest.approx(optimum, rel=1e-8)
        if keywords:
            assert (len(solution.support), (solution.predict(data.X) == data.y).sum()) == (132, 234)


def test_unscaled_breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    assert svmqp.solve("soft_margin", X, y).objective == pytest.approx(48.87572571, rel=1e-8)
    hard = svmqp.solve("hard_margin", X, y)
    assert ((2 * y - 1) * (X @ hard.w + hard.b)).min() == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("name", ["hinge", "kernel_dual", "svdd", "one_class"])
def test_a_function_and_a_matrix_are_the_same_kernel(name):
    X, y = blobs(m=15)
    y, weights = labels_for(name, y), np.arange(15) % 4
    expected = svmqp.solve(name, X, y, kernel=GAUSSIAN, sample_weight=weights).decision_function(NEW)
    for function in (lambda x, z: np.exp(-0.4 * np.sum((x - z) ** 2)), GAUSSIAN.__call__):
        solution = svmqp.solve(name, X, y, kernel=function, sample_weight=weights)
        assert solution.decision_function(NEW) == pytest.approx(expected, abs=1e-8)
    solution = svmqp.solve(name, GAUSSIAN(X), y, kernel="precomputed", sample_weight=weights)
    diagonal = np.ones(len(NEW)) if name == "svdd" else None
    assert solution.decision_function(GAUSSIAN(NEW, X), diagonal=diagonal) == pytest.approx(
        expected, abs=1e-8
    )


def test_standardize_reports_in_the_users_coordinates():
    X, y = blobs()
    X = np.column_stack([X * [100, 0.01], np.full(len(X), 0.1)])
    Z = (X[:, :2] - X[:, :2].mean(axis=0)) / X[:, :2].std(axis=0)
    solution, plain = svmqp.solve("dual", X, y, standardize=True), svmqp.solve("dual", Z, y)
    assert X @ solution.w + solution.b == pytest.approx(plain.decision_function(Z))
    assert solution.decision_function(X) == pytest.approx(plain.decision_function(Z))
    center = svmqp.solve("svdd", Z).center * X[:, :2].std(axis=0) + X[:, :2].mean(axis=0)
    assert svmqp.solve("svdd", X, standardize=True).center == pytest.approx([*center, 0.1])


def test_default_memberships_fall_with_distance():
    solution = svmqp.solve("fuzzy", [0, 1, 5, 9], [-1, -1, -1, 1])
    assert solution.membership == pytest.approx([1 - 2 / 3.003, 1 - 1 / 3.003, 1 - 3 / 3.003, 1])


@pytest.mark.parametrize("kernel", [None, "polynomial", "gaussian"])
def test_the_witness_lies_in_both_hulls(kernel):
    X, y = blobs(m=60, gap=0)
    X[1] = X[0] if kernel == "gaussian" else X[1]
    with pytest.raises(svmqp.NotSeparableError) as caught:
        svmqp.solve("max_margin", X, y, kernel=kernel)
    witness = caught.value.witness
    assert witness.weights.min() >= 0
    for side in (y > 0, y < 0):
        assert witness.weights[side].sum() == pytest.approx(1)
        if kernel != "polynomial":
            assert witness.weights[side] @ X[side] == pytest.approx(witness.point, abs=1e-12)
    if kernel == "polynomial":
        assert (y * witness.weights) @ (X @ X.T + 1) ** 2 == pytest.approx(0, abs=1e-9)


def test_a_hair_of_separation_is_enough():
    solution = svmqp.solve("hard_margin", [[0, 0], [2, 0], [1, 1e-7], [1, 1]], [-1, -1, 1, 1], tol=1e-6)
    assert solution.margin == pytest.approx(1e-7, rel=1e-6)


def test_an_unreachable_tol_raises_with_the_best_answer_and_a_reachable_tol():
    X, y, kernel = [10, 20, 30, 40], [-1, 1, -1, 1], lambda A, B: (A @ B.T) ** 3  # known only in doubles
    with pytest.raises(svmqp.NotConvergedError, match="Rounding error") as caught:
        svmqp.solve("kernel_dual", X, y, kernel=kernel)
    assert caught.value.best.certificate.gap == caught.value.gap > 1e-8
    tol = float(str(caught.value).split("ask for tol=")[1].split(",")[0])
    assert svmqp.solve("kernel_dual", X, y, kernel=kernel, tol=tol).objective == pytest.approx(
        2.6031746, rel=tol
    )


def test_a_solver_that_lies_is_not_believed(monkeypatch):
    lie = literal.Raw("osqp", "optimal", 1.0, 0.0, {"alpha": np.zeros(30)})
    solve = literal.OnData.solve
    monkeypatch.setattr(
        literal.OnData, "solve", lambda on, *given: lie if len(on.data.y) == 30 else solve(on, *given)
    )
    monkeypatch.setattr(literal, "polish", lambda program, start, _: start)
    with pytest.raises(svmqp.NotConvergedError):
        svmqp.solve("dual", *blobs(), solver="osqp")
    assert svmqp.solve("dual", *blobs()).solver == "engine"


@pytest.mark.parametrize("name", ["max_margin", "enclosing_sphere", "svdd"])
def test_osqp_says_who_can_take_quadratic_constraints(name):
    X, y = blobs(gap=8)
    with pytest.raises(svmqp.InputError, match="These can: clarabel, ecos"):
        svmqp.solve(name, X, labels_for(name, y), solver="osqp")


def test_a_missing_ecos_is_explained(monkeypatch):
    monkeypatch.setattr(solvers, "is_installed", lambda _: False)
    with pytest.raises(svmqp.InputError, match="`ecos` extra"):
        svmqp.solve("dual", *blobs(), solver="ecos")


def test_any_other_cvxpy_solver():
    assert svmqp.solve("dual", [1, 3], [-1, 1], solver="SCS").objective == pytest.approx(0.5)


def test_osqp_prints_nothing(capfd):
    svmqp.solve("hard_one_class", [1, 3], solver="osqp")
    svmqp.solve("dual", *blobs(), solver="osqp")
    assert capfd.readouterr() == ("", "")


def test_one_class_around_the_origin_warns():
    with pytest.warns(svmqp.SvmqpWarning, match="svdd"):
        solution = svmqp.solve("one_class", [-1, 2, 3], nu=0.25)
    assert solution.decision_function([-5, 7]).tolist() == [0, 0]


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_a_sphere_round_one_point(kernel):
    solution = svmqp.solve("enclosing_sphere", [[0.1, 0.7]] * 3, kernel=kernel)
    assert solution.radius == 0
    assert solution.predict([[0.1, 0.7], [0.2, 0.7]]).tolist() == [1, -1]


def test_the_summary_shows_both_prices_and_the_interval():
    text = str(svmqp.solve("dual", [0, 1], ["no", "yes"], C=1))
    assert "C/m = 0.5 per unit of slack (scikit-learn's C)" in text
    assert "[-1, 0.5]" in text
    assert "undefined" in str(svmqp.solve("dual", [0, 1, 2], [1, -1, 1]))
