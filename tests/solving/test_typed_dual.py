"""A typed dual, and a primal in the form αᵀKα, are models. scikit-learn and CVXPY give the scores."""

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

import svmqp

RNG = np.random.default_rng(0)
Y = np.where(np.arange(24) % 3 == 0, 1.0, -1.0)
X, Z = RNG.normal(size=(24, 2)) + 0.9 * Y[:, None] + 1, RNG.normal(size=(7, 2)) + 1
TARGETS = np.sin(X[:, 0]) + X[:, 1] + 0.3 * RNG.normal(size=24) + 2
KERNELS = pytest.mark.parametrize("gamma", [None, 0.4])


def solved(function, y=Y, gamma=None, **keywords):
    task = "regression" if y is TARGETS else keywords.pop("task", None)
    return svmqp.solve(function, X, y, kernel=gamma and svmqp.Gaussian(gamma=gamma), task=task, **keywords)


def gram(A, gamma):
    return rbf_kernel(A, X, gamma=gamma) if gamma else A @ X.T


def fitted(kind, y, gamma, **keywords):
    model = kind(kernel="rbf" if gamma else "linear", gamma=gamma or 1, tol=1e-10, **keywords).fit(X, y)
    return getattr(model, "decision_function", model.predict)(Z)


def textbook(X, y, C=1.0):
    a = cp.Variable(len(y))
    objective = cp.sum(a) - cp.quad_form(a, np.outer(y, y) * (X @ X.T)) / 2
    return cp.Problem(cp.Maximize(objective), [a >= 0, a <= C, y @ a == 0])


def minimised(X, y, C=1.0):
    w = cp.Variable(len(y), bounds=[0, C])
    objective = 3 * cp.sum_squares(X.T @ cp.multiply(w, y)) - 6 * cp.sum(w)
    return cp.Problem(cp.Minimize(objective), [cp.sum(w[y < 0]) * 5 == 5 * cp.sum(w[y > 0])])


def signed(X, y, K, C=1.0):
    b = cp.Variable(len(y))
    box = [cp.multiply(y, b) >= 0, cp.multiply(y, b) <= C]
    return cp.Problem(cp.Maximize(y @ b - cp.quad_form(b, cp.psd_wrap(K)) / 2), [*box, cp.sum(b) == 0])


def column(X, y, K, C=1.0):
    a = cp.Variable((len(y), 1), nonneg=True)
    objective = cp.sum(a) - 0.5 * a.T @ (np.diag(y) @ K @ np.diag(y)) @ a
    return cp.Problem(cp.Maximize(objective), [y @ a == 0, *(a[i] <= C for i in range(len(y)))])


def without_the_half(X, y, C=1.0):
    """The dual of ¼‖w‖² + (C/2) Σξ, which has w = 2 Σ α_i y_i x_i."""
    a = cp.Variable(len(y), bounds=[0, C / 2])
    return cp.Problem(cp.Maximize(cp.sum(a) - cp.sum_squares(X.T @ cp.multiply(a, y))), [y @ a == 0])


def with_w(X, y, C=1.0):
    a, beta, w = cp.Variable(len(y), bounds=[0, C]), cp.Variable(len(y)), cp.Variable(X.shape[1])
    definitions = [w == X.T @ beta, cp.multiply(y, a) == beta]
    return cp.Problem(cp.Maximize(cp.sum(a) - cp.sum_squares(w) / 2), [*definitions, cp.sum(beta) == 0])


def representer(X, y, K, C=1.0):
    a, b = cp.Variable(len(y)), cp.Variable()
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, K @ a + b)))
    return cp.Problem(cp.Minimize(cp.quad_form(a, cp.psd_wrap(K)) / 2 + C * hinge))


def representer_with_labels(X, y, C=1.0):
    a, b, xi, G = cp.Variable(len(y)), cp.Variable(), cp.Variable(len(y)), np.outer(y, y) * (X @ X.T)
    return cp.Problem(cp.Minimize(a @ G @ a / 2 + C * cp.sum(xi)), [G @ a - b * y >= 1 - xi, xi >= 0])


def representer_by_rows(X, y, K, C=1.0):
    a, b, xi = cp.Variable(len(y)), cp.Variable(), cp.Variable(len(y), nonneg=True)
    beta = cp.multiply(y, a)
    margins = [y[i] * (K[i] @ beta + b) >= 1 - xi[i] for i in range(len(y))]
    return cp.Problem(cp.Minimize(cp.sum_squares(X.T @ beta) / 2 + C * cp.sum(xi)), margins)


def in_the_span(X, y, C=1.0):
    a, w, b = cp.Variable(len(y)), cp.Variable(X.shape[1]), cp.Variable()
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * hinge), [w == X.T @ a])


def stated(X, y, K, C=1.0):
    a, b = (problem := representer(X, y, K, C)).variables()
    return svmqp.Model(problem, score=lambda Z: Z @ X.T @ a + b)


@KERNELS
@pytest.mark.parametrize(
    "function",
    [
        *(textbook, minimised, signed, column, without_the_half, with_w),
        *(representer, representer_with_labels, representer_by_rows, in_the_span, stated),
    ],
)
def test_each_way_to_write_the_soft_margin_gives_its_model(function, gamma, tmp_path):
    solution, expected = solved(function, gamma=gamma), fitted(svm.SVC, Y, gamma)
    assert solution.decision_function(Z) == pytest.approx(expected, abs=1e-4)
    solution.save(tmp_path / "m.svmqp")
    assert svmqp.load(tmp_path / "m.svmqp").decision_function(Z) == pytest.approx(expected, abs=1e-4)


def test_a_loss_with_a_small_weight_is_not_overlooked():
    expected = svm.SVC(kernel="linear", C=1e-4, tol=1e-12).fit(X, Y).coef_[0]
    assert solved(representer, C=1e-4).w == pytest.approx(expected, rel=1e-3)


def test_the_fields_of_a_dual_are_those_of_its_primal():
    w, b, xi = cp.Variable(2), cp.Variable(), cp.Variable(24, nonneg=True)
    margins = cp.multiply(Y, X @ w + b) >= 1 - xi
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi)), [margins]).solve("CLARABEL")
    solution = solved(minimised)
    found = [*solution.w, solution.b, solution.margin, *solution.slack, *solution.alpha]
    expected = [*w.value, float(b.value), 2 / np.linalg.norm(w.value), *xi.value, *margins.dual_value]
    assert found == pytest.approx(expected, abs=1e-5)
    assert solution.support.tolist() == np.flatnonzero(margins.dual_value > 1e-5).tolist()
    assert "margin" in repr(solution)
    assert solution.plot(ax=Figure().add_subplot()).collections


def test_b_is_the_midpoint_of_its_interval():
    """α = C = 0.1 for the points 0 and 3, so w = 0.3. Both are within the margin: −1 ≤ b ≤ 1 − 0.9."""
    solution = svmqp.solve(textbook, [[0], [3]], [-1, 1], C=0.1)
    assert [*solution.w, *solution.b_interval, solution.b] == pytest.approx([0.3, -1, 0.1, -0.45], abs=1e-7)
    solution = svmqp.solve(textbook, [[0], [3], [4]], [-1, 1, 1], C=0.1)  # and now 1.2 + b ≥ 1
    assert [*solution.b_interval, solution.b] == pytest.approx([-0.2, 0.1, -0.05], abs=1e-7)


def test_a_hard_margin_with_as_many_points_as_features():
    def hard(X, y):
        a = cp.Variable(len(y), nonneg=True)
        return cp.Problem(cp.Maximize(cp.sum(a) - cp.sum_squares((y[:, None] * X).T @ a) / 2), [a @ y == 0])

    solution = svmqp.solve(hard, [[0, 0], [2, 2]], ["no", "yes"])
    assert [*solution.w, solution.b, *solution.alpha] == pytest.approx([0.5, 0.5, -1, 0.25, 0.25], abs=1e-7)


@KERNELS
@pytest.mark.parametrize("bias", ["free", "none", "penalised"])
def test_the_squared_hinge_with_each_kind_of_bias(bias, gamma):
    def dual(X, y, K):
        a = cp.Variable(len(y), nonneg=True)
        G = np.outer(y, y) * (K + (bias == "penalised")) + np.eye(len(y)) / 2
        return cp.Problem(cp.Maximize(cp.sum(a) - cp.quad_form(a, G) / 2), [y @ a == 0] * (bias == "free"))

    a, b, K = cp.Variable(24), cp.Variable(), gram(X, gamma)
    loss = cp.sum_squares(cp.pos(1 - cp.multiply(Y, K @ a + b))) + (bias == "penalised") * b**2 / 2
    objective = cp.quad_form(a, cp.psd_wrap(K)) / 2 + loss
    cp.Problem(cp.Minimize(objective), [b == 0] * (bias == "none")).solve("CLARABEL")
    expected = gram(Z, gamma) @ a.value + b.value
    assert solved(dual, gamma=gamma).decision_function(Z) == pytest.approx(expected, abs=1e-4)


@KERNELS
@pytest.mark.parametrize("by_class", [False, True])
def test_nu_svc(by_class, gamma):
    def dual(X, y, K):
        a = cp.Variable(len(y), bounds=[0, 1 / len(y)])
        sums = [cp.sum(a[y == s]) == 0.225 for s in (1, -1)] if by_class else [y @ a == 0, cp.sum(a) >= 0.45]
        return cp.Problem(cp.Minimize(cp.quad_form(cp.multiply(y, a), K) / 2), sums)

    solution = solved(dual, gamma=gamma)
    expected = fitted(svm.NuSVC, Y, gamma, nu=0.45)
    assert solution.decision_function(Z) / solution.rho == pytest.approx(expected, abs=1e-4)


def svr(X, y, K):
    up, down = cp.Variable(len(y), bounds=[0, 1]), cp.Variable(len(y), bounds=[0, 1])
    objective = y @ (up - down) - 0.2 * cp.sum(up + down) - cp.quad_form(up - down, K) / 2
    return cp.Problem(cp.Maximize(objective), [cp.sum(up) == cp.sum(down)])


def svr_stacked(X, y, K):
    a, s = cp.Variable(2 * len(y)), np.repeat([1, -1], len(y))
    objective = cp.quad_form(a, np.block([[K, -K], [-K, K]])) / 2 + np.r_[0.2 + y, 0.2 - y] @ a
    return cp.Problem(cp.Minimize(objective), [s @ a == 0, a >= 0, a <= 1])


def svr_signed(X, y, K):
    a = cp.Variable(len(y))
    objective = 2 * y @ a - 0.4 * cp.norm1(a) - cp.quad_form(a, K)
    return cp.Problem(cp.Maximize(objective), [cp.sum(a) == 0, cp.abs(a) <= 1])


def svr_representer(X, y, K):
    up, down, b = cp.Variable(len(y), nonneg=True), cp.Variable(len(y), bounds=[0, 9]), cp.Variable()
    loss = cp.sum(cp.pos(cp.abs(y - K @ (up - down) - b) - 0.2))
    return cp.Problem(cp.Minimize(cp.quad_form(up - down, K) / 2 + loss))


@KERNELS
@pytest.mark.parametrize("function", [svr, svr_stacked, svr_signed, svr_representer])
def test_epsilon_svr(function, gamma):
    solution = solved(function, TARGETS, gamma)
    assert solution.predict(Z) == pytest.approx(fitted(svm.SVR, TARGETS, gamma, epsilon=0.2), abs=1e-4)
    assert function is svr_representer or solution.epsilon == pytest.approx(0.2)


@KERNELS
def test_nu_svr(gamma):
    def dual(X, y, K):
        a = cp.Variable((len(y), 2), bounds=[0, 1])
        beta = a[:, 1] - a[:, 0]
        sums = [cp.sum(beta) == 0, cp.sum(a) <= 0.45 * len(y)]
        return cp.Problem(cp.Maximize(y @ beta - cp.quad_form(beta, K) / 2), sums)

    solution, expected = solved(dual, TARGETS, gamma), fitted(svm.NuSVR, TARGETS, gamma, nu=0.45)
    assert solution.predict(Z) == pytest.approx(expected, abs=1e-4)
    free = (np.abs(solution.alpha) > 1e-4) & (np.abs(solution.alpha) < 1 - 1e-4)
    assert np.abs(TARGETS - solution.predict(X))[free] == pytest.approx(solution.epsilon, abs=1e-5)


@KERNELS
def test_one_class(gamma):
    def dual(X, y, K):
        a = cp.Variable(len(X), bounds=[0, 1])
        return cp.Problem(cp.Minimize(cp.quad_form(a, K)), [cp.sum(a) == 0.7 * len(X)])

    expected = fitted(svm.OneClassSVM, None, gamma, nu=0.7)
    assert solved(dual, None, gamma).decision_function(Z) == pytest.approx(expected, abs=1e-4)


def sphere(X, y, K, C=0.15, half=1.0):
    a = cp.Variable(len(X), bounds=[0, C])
    return cp.Problem(cp.Maximize(np.diag(K) @ a - half * cp.quad_form(a, K)), [cp.sum(a) == 1])


@KERNELS
@pytest.mark.parametrize("C", [0.15, 2])
def test_svdd_and_the_smallest_sphere(C, gamma):
    problem, K = sphere(X, None, gram(X, gamma) + 1e-12 * np.eye(24), C), gram(X, gamma)
    problem.solve("CLARABEL")
    a = problem.variables()[0].value
    free = np.argmax(np.minimum(a, C - a))
    squared_radius = K[free, free] - 2 * K[free] @ a + a @ K @ a
    distances = (1 if gamma else (Z**2).sum(axis=1)) - 2 * gram(Z, gamma) @ a + a @ K @ a
    solution = solved(sphere, None, gamma, C=C)
    assert solution.decision_function(Z) == pytest.approx(squared_radius - distances, abs=1e-4)
    assert solution.radius**2 == pytest.approx(squared_radius, abs=1e-4)


@KERNELS
def test_the_linear_programming_machine(gamma):
    def machine(X, y, K):
        a, b = cp.Variable(len(y)), cp.Variable()
        return cp.Problem(cp.Minimize(cp.norm1(a) + cp.sum_squares(cp.pos(1 - cp.multiply(y, K @ a + b)))))

    (problem := machine(X, Y, gram(X, gamma))).solve("CLARABEL")
    a, b = (variable.value for variable in problem.variables())
    assert solved(machine, gamma=gamma).decision_function(Z) == pytest.approx(
        gram(Z, gamma) @ a + b, abs=1e-3
    )


@KERNELS
def test_many_classes_in_the_form_of_a_representer(gamma):
    def ridge(X, y, K):
        A = cp.Variable((len(y), 3))
        norms = sum(cp.quad_form(A[:, k], K) for k in range(3))
        return cp.Problem(cp.Minimize(cp.sum_squares(K @ A - np.eye(3)[y]) + norms))

    y = np.argsort(np.argsort(X[:, 0])) // 8
    expected = gram(Z, gamma) @ np.linalg.solve(gram(X, gamma) + np.eye(24), np.eye(3)[y])
    assert solved(ridge, y, gamma, task="multiclass").decision_function(Z) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("function", [signed, representer])
def test_a_matrix_that_is_given(function):
    K, expected = gram(X, 0.4), pytest.approx(fitted(svm.SVC, Y, 0.4), abs=1e-4)
    assert solved(function, gamma=0.4, params={"K": K}).decision_function(Z) == expected
    assert svmqp.solve(function, K, Y, kernel="precomputed").decision_function(gram(Z, 0.4)) == expected
    other = solved(function, params={"K": K})
    assert other.objective == pytest.approx(function(X, Y, K).solve("CLARABEL"), rel=1e-6)
    with pytest.raises(svmqp.InputError, match="the K that you gave is not the matrix of the kernel"):
        other.predict(Z)


def mistyped(X, y, fault):
    a, K = cp.Variable(len(y), bounds=[0, 1]), rbf_kernel(X) if fault == "own kernel" else X @ X.T
    K = (X - X.mean(axis=0)) @ (X - X.mean(axis=0)).T if fault == "centred" else K
    G = K if fault == "no y" else np.outer(y, y) * K
    linear = {"sign": -cp.sum(a), "y twice": y @ a}.get(fault, cp.sum(a))
    sums = {"plain sum": [cp.sum(a) == 0], "unknown term": [y @ a == 0, (y * np.arange(len(y))) @ a == 0]}
    return cp.Problem(cp.Maximize(linear - cp.quad_form(a, G) / 2), sums.get(fault, [y @ a == 0]))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no y", "do not follow the labels"),
        ("y twice", "do not follow the labels"),
        ("sign", "wrong sign"),
        ("plain sum", "α = 0"),
        ("unknown term", "unknown at a new point"),
        ("own kernel", "computes a kernel itself"),
        ("centred", "inner products K of X"),
    ],
)
def test_a_dual_of_no_known_model_is_solved_but_does_not_predict(fault, cause):
    solution = solved(mistyped, params={"fault": fault})
    with pytest.raises(svmqp.InputError, match=cause):
        solution.predict(Z)


def test_a_sphere_with_a_stray_half_does_not_predict():
    with pytest.raises(svmqp.InputError, match="no weighted mean"):
        solved(sphere, None, params={"half": 0.5}).predict(Z)


def test_a_sphere_in_the_form_of_a_representer_is_not_taken_for_a_plane():
    def primal(X, y, K):
        a, t = cp.Variable(len(X)), cp.Variable()
        return cp.Problem(cp.Minimize(t), [np.diag(K) - 2 * K @ a + cp.quad_form(a, K) <= t])

    with pytest.raises(svmqp.InputError, match="uses K otherwise"):
        solved(primal, None).predict(Z)


@pytest.mark.parametrize("function", [textbook, representer])
def test_a_kernel_matrix_that_is_too_large_is_never_built(function):
    with pytest.raises(svmqp.InputError, match="too large for a CVXPY solver"):
        svmqp.solve(function, np.arange(200_000.0), np.arange(200_000) % 2)


def test_each_fold_gets_its_own_matrix():
    found, expected = (
        svmqp.tune(X, Y, formulation=function, params={"C": [0.1, 1]}, folds=2)
        for function in (signed, textbook)
    )
    assert found.solution.decision_function(Z) == pytest.approx(
        expected.solution.decision_function(Z), abs=1e-5
    )


def test_dask_holds_no_kernel_matrix():
    with pytest.raises(svmqp.InputError, match="needs the whole kernel matrix K"):
        svmqp.solve(signed, da.from_array(X, chunks=12), da.from_array(Y, chunks=12))


def nearest_points(X, y, K):
    a = cp.Variable(len(y))
    return cp.Problem(cp.Minimize(cp.quad_form(cp.multiply(a, y), K)), [a >= 0, y @ a == 0, cp.sum(a) == 2])


def test_a_dual_whose_margin_is_a_multiplier_is_drawn():
    solution = svmqp.solve(nearest_points, [[0, 0], [0, 1], [2, 0]], [-1, -1, 1])
    assert solution.margin == pytest.approx(2)
    assert solution.plot("scores", ax=Figure().add_subplot()).has_data()


@pytest.mark.parametrize("kernel", ["linear", svmqp.Polynomial(2)])
def test_a_dual_with_w_0_does_not_predict_by_the_noise_of_its_solver(kernel):
    """The classes alternate, so their hulls meet, on the line and on the parabola."""
    X = [0.1, 1.3, 2.2, 3.7, 4.1]
    with pytest.warns(svmqp.SvmqpWarning, match="empty"):
        solution = svmqp.solve(nearest_points, X, [1, -1, 1, -1, 1], kernel=kernel)
    assert not solution.decision_function(X).any()
