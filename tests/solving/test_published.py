"""Published primals, typed as they are printed, against plain CVXPY on explicit features."""

import inspect
import pickle

import cloudpickle
import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

import svmqp
from support import published
from support.primals import margins, minimise, variables

GAUSSIAN, M = svmqp.Gaussian(gamma=0.2), 24
TASKS = {"ordinal": "multiclass", "multioutput": "regression"}
KINDS = {function.__name__: (kind, params) for function, kind, params in published.PRIMALS}
NEW = np.random.default_rng(5).normal(size=(5, 4))
X, Y = published.sample("classification", M)
_, CODES = published.sample("multiclass", M)


def plane(Z, v):
    return Z @ v["w"] + v.get("b", 0)


def columns(Z, v):
    return Z @ v["W"] + v.get("b", 0)


SCORES = {
    "crammer_singer": columns,
    "weston_watkins": columns,
    "multi_output_svr": columns,
    "proximal_svm": lambda Z, v: Z @ v["w"][:-1] + v["w"][-1],
    **dict.fromkeys(["kernel_logistic", "dwd", "ldm", "universum", "fair_svm", "robust_socp"], plane),
}
STATED = {
    "ordinal_chu_keerthi": lambda Z, v: Z @ v["w"],
    "ranking_svm": plane,
    "multi_task": lambda Z, v: cp.vstack([Z @ (v["w"] + v["V"][t]) for t in range(3)]).T,
    "laplacian_svm": lambda Z, v: Z @ v["w"],
}
FOR_THE_ENGINE = {
    "crammer_singer",
    "proximal_svm",
    "kernel_logistic",
    "ldm",
    "universum",
    "fair_svm",
    "ranking_svm",
}


def named(function, *arguments, **keywords):
    """Its problem, and its variables by the names that the function gives them."""
    made, make = [], cp.Variable
    frames = []

    def recording(*shape, **attributes):
        frames.append(inspect.currentframe().f_back)
        made.append(make(*shape, **attributes))
        return made[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(published, "cp", type("cp", (), vars(cp) | {"Variable": recording}))
        problem = function(*arguments, **keywords)
    return problem, {name: v for name, v in frames[0].f_locals.items() if isinstance(v, make)}


def features(kernel, *tables):
    """Explicit features of the rows of each table."""
    if kernel is None:
        return tables
    F = np.linalg.cholesky(rbf_kernel(np.vstack(tables), gamma=kernel.gamma))
    return np.split(F, np.cumsum([len(table) for table in tables])[:-1])


@pytest.mark.parametrize("kernel", [None, GAUSSIAN], ids=["linear", "gaussian"])
@pytest.mark.parametrize("name", SCORES | STATED)
def test_the_value_and_the_scores_of_new_points_are_cvxpys(name, kernel):
    (kind, params), function, score = KINDS[name], getattr(published, name), (SCORES | STATED)[name]
    points, y = published.sample(kind, M)
    params = published.resolve(params, points, y)
    F, Z, U = features(kernel, points, NEW, params.get("U", NEW + 1))
    problem, v = named(function, F, y, **params | ({"U": U} if "U" in params else {}))
    value = problem.solve("CLARABEL", tol_gap_rel=1e-10, tol_gap_abs=1e-10)

    def stating(X, y, **params):
        problem, v = named(function, X, y, **params)
        return svmqp.Model(problem, score=lambda Z: score(Z, v))

    params |= {"U": svmqp.Points(params["U"])} if "U" in params else {}
    primal = stating if name in STATED else function
    solution = svmqp.solve(primal, points, y, task=TASKS.get(kind, kind), params=params, kernel=kernel)
    assert solution.objective == pytest.approx(value, rel=1e-7)
    assert solution.certificate.assumption is None
    assert (solution.solver == "engine") == (name in FOR_THE_ENGINE)
    ours, theirs = solution.decision_function(NEW), score(Z, v).value
    if name == "weston_watkins":  # one number may be added to every bias
        ours, theirs = ours - ours[:, :1], theirs - theirs[:, :1]
    assert ours == pytest.approx(theirs, abs=2e-4)


def test_kernel_logistic_regression_is_scikit_learns():
    F, Z = features(GAUSSIAN, X, NEW)
    theirs = LogisticRegression(C=3, tol=1e-12, max_iter=10**4).fit(F, Y).decision_function(Z)
    ours = svmqp.solve(published.kernel_logistic, X, Y, C=3, kernel=GAUSSIAN)
    assert ours.decision_function(NEW) == pytest.approx(theirs, abs=1e-4)
    given_K = svmqp.solve(published.kernel_logistic, rbf_kernel(X, gamma=0.2), Y, C=3, kernel="precomputed")
    assert given_K.decision_function(rbf_kernel(NEW, X, gamma=0.2)) == pytest.approx(theirs, abs=1e-4)


def logistic_with(term=lambda w, X: 0, constraints=lambda w: [], points=lambda X: X, **attributes):
    def primal(X, y):
        w, b = cp.Variable(X.shape[1], name="w", **attributes), cp.Variable()
        loss = cp.sum(cp.logistic(-margins(points(X), y, w, b)))
        return minimise(cp.sum_squares(w) + cp.norm(w) ** 3 + loss + term(w, X), *constraints(w))

    return primal


@pytest.mark.parametrize(
    "primal",
    [
        logistic_with(lambda w, X: 1e-4 * cp.norm1(w)),
        logistic_with(lambda w, X: cp.sum_squares(w - 1)),
        logistic_with(lambda w, X: cp.sum_squares(w) / X.shape[1]),
        logistic_with(lambda w, X: cp.pos(cp.norm_inf(w) - 1e3)),
        logistic_with(constraints=lambda w: [w <= 1e6]),
        logistic_with(constraints=lambda w: [cp.sum(w) == 0]),
        logistic_with(constraints=lambda w: [w[0] >= -1e6]),
        logistic_with(constraints=lambda w: [entry >= -9 for entry in w]),
        logistic_with(points=lambda X: np.clip(X, -50, 50)),
        logistic_with(points=lambda X: X / X.std(axis=0)),
        logistic_with(nonneg=True),
        logistic_with(bounds=[-1e6, 1e6]),
    ],
)
def test_a_use_of_coordinates_is_refused_even_where_it_is_not_active(primal):
    with pytest.raises(svmqp.InputError, match=r"only the linear kernel.*coordinate"):
        svmqp.solve(primal, X, Y, kernel=GAUSSIAN)


def ones_first(X, y):
    w = cp.Variable(X.shape[1] + 1)
    scores = np.column_stack([np.ones(len(X)), X]) @ w
    return minimise(cp.sum_squares(w[1:]) / 2 + cp.sum(cp.logistic(-cp.multiply(y, scores))))


def through_a_cone(X, y):
    (w, b, _), v, t = variables(X), cp.Variable((X.shape[1], 1)), cp.Variable()
    loss = cp.sum(cp.logistic(-margins(X, y, w, b)))
    return minimise(t**2 / 2 + loss, cp.SOC(t, v[:, 0]), v[:, 0] == w)


def centred(X, y):
    (w, b, _), mean = variables(X), X.mean(axis=0)
    problem = minimise(cp.sum_squares(w) / 2 + cp.sum(cp.logistic(-margins(X - mean, y, w, b))))
    return svmqp.Model(problem, score=lambda Z: (Z - mean) @ w + b)


@pytest.mark.parametrize("primal", [ones_first, through_a_cone, centred])
def test_other_ways_to_write_logistic_regression_take_a_kernel(primal):
    F, Z = features(GAUSSIAN, X, NEW)
    theirs = LogisticRegression(tol=1e-12, max_iter=10**4).fit(F, Y).decision_function(Z)
    assert svmqp.solve(primal, X, Y, kernel=GAUSSIAN).decision_function(NEW) == pytest.approx(
        theirs, abs=2e-4
    )


@pytest.mark.parametrize("kernel", [None, "gaussian"])
def test_points_share_the_standardisation(kernel):
    U, params, units = NEW / 2, {"C": 1, "C_u": 2, "epsilon": 0.01}, np.array([1, 10, 100, 1000])
    mean, scale = X.mean(axis=0), X.std(axis=0)
    by_hand = params | {"U": svmqp.Points((U - mean) / scale)}
    theirs = svmqp.solve(published.universum, (X - mean) / scale, Y, params=by_hand, kernel=kernel)
    marked = params | {"U": svmqp.Points(sparse.csr_array(U * units))}
    ours = svmqp.solve(published.universum, X * units, Y, params=marked, kernel=kernel, standardize=True)
    assert ours.decision_function(NEW * units) == pytest.approx(
        theirs.decision_function((NEW - mean) / scale), abs=1e-5
    )


@pytest.mark.parametrize(
    ("U", "kernel", "message"),
    [
        (NEW, GAUSSIAN, r"svmqp\.Points\(U\)"),
        (svmqp.Points(NEW[:, :3]), None, "3 columns, but X has 4"),
        (svmqp.Points(NEW), "precomputed", "no values for the points of U"),
    ],
)
def test_more_points_that_cannot_be_used(U, kernel, message):
    params = {"C": 1, "C_u": 1, "epsilon": 0.1, "U": U}
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve(
            published.universum, X @ X.T if kernel == "precomputed" else X, Y, params=params, kernel=kernel
        )


def softmax(table=lambda S, Y: S, order=slice(None), bias=lambda S, b: S + b):
    def primal(X, y):
        Y = np.eye(y.max() + 1)[y][:, order]
        W, b = cp.Variable((X.shape[1], Y.shape[1])), cp.Variable((1, Y.shape[1]))
        S = table(bias(X @ W, b), Y)
        return minimise(cp.sum_squares(W) / 2 + cp.sum(cp.log_sum_exp(S, axis=1)) - cp.sum(cp.multiply(Y, S)))

    return primal


@settings(max_examples=6, deadline=None, derandomize=True)
@given(k=st.integers(3, 5), d=st.integers(1, 6), sign=st.sampled_from([1, -1]), seed=st.integers(0, 99))
def test_softmax_predicts_the_labels_of_scikit_learn(k, d, sign, seed):
    rng, labels = np.random.default_rng(seed), np.array(list("edcba"))[np.arange(M) % k]
    points, new = rng.normal(size=(2, M, d))
    theirs = LogisticRegression(tol=1e-12, max_iter=10**4).fit(points, labels)
    ours = svmqp.solve(softmax(lambda S, Y: sign * S), points, labels, task="multiclass")
    scores = ours.decision_function(new)
    assert scores - scores.mean(axis=1)[:, None] == pytest.approx(theirs.decision_function(new), abs=1e-3)
    assert ours.predict(new).tolist() == theirs.classes_[scores.argmax(axis=1)].tolist()


def residuals(targets=lambda y: y, points=lambda X: X):
    def primal(X, y):
        W, b = cp.Variable((X.shape[1], y.shape[1])), cp.Variable((1, y.shape[1]))
        return minimise(cp.sum_squares(W) + cp.sum_squares(targets(y) - points(X) @ W - b))

    return primal


@pytest.mark.parametrize(
    ("primal", "kind"),
    [
        (softmax(order=[1, 2, 0]), "multiclass"),
        (softmax(lambda S, Y: S + np.log([[0.6, 0.3, 0.1]])), "multiclass"),
        (softmax(lambda S, Y: S @ np.array([[1, 2, 0], [0, 1, 0], [3, 0, 1]])), "multiclass"),
        (
            softmax(lambda S, Y: cp.multiply(S, Y + 1), bias=lambda S, b: cp.multiply(CODES[:, None], S) + b),
            "multiclass",
        ),
        (published.ordinal_chu_keerthi, "ordinal"),
        (residuals(np.exp), "multioutput"),
        (residuals(lambda y: y - y.mean(axis=0)), "multioutput"),
        (residuals(lambda y: y[:, ::-1]), "multioutput"),
        (residuals(points=lambda X: X - X.mean(axis=0)), "multioutput"),
    ],
)
def test_columns_that_the_loss_does_not_reward_give_no_prediction(primal, kind):
    params = KINDS[primal.__name__][1] if primal.__name__ in KINDS else {}
    solution = svmqp.solve(primal, *published.sample(kind, M), task=TASKS.get(kind, kind), params=params)
    with pytest.raises(svmqp.InputError, match=r"cannot predict: .*score=lambda Z: Z @ W \+ b"):
        solution.predict(NEW)


def test_several_targets_are_predicted_in_their_own_units():
    points, targets = published.sample("multioutput", M)
    A = points - points.mean(axis=0)
    W = np.linalg.solve(A.T @ A + np.eye(4) / 9, A.T @ targets)
    solution = svmqp.solve(residuals(lambda y: -y, lambda X: 3 * X), points, targets, task="regression")
    assert solution.predict(NEW) == pytest.approx((NEW - points.mean(axis=0)) @ W + targets.mean(axis=0))


def ordinal(predict):
    def primal(X, y):
        problem, v = named(published.ordinal_chu_keerthi, X, y, 10)
        return svmqp.Model(problem, score=lambda Z: Z @ v["w"], predict=lambda f: predict(f, v["b"].value))

    return primal


@pytest.mark.parametrize("kernel", [None, svmqp.Polynomial(1)], ids=str)
def test_an_ordinal_model_predicts_through_its_thresholds(kernel, tmp_path):
    points, grades = [0, 1, 3, 4, 6, 7], list("aabbcc")
    solution = svmqp.solve(ordinal(np.digitize), points, grades, task="multiclass", kernel=kernel)
    assert solution.predict([-9, 1.9, 2.1, 4.9, 5.1]).tolist() == list("aabbc")
    with pytest.raises(svmqp.InputError, match="its predict is code"):
        solution.save(tmp_path / "model")
    with pytest.raises(svmqp.InputError, match="one of 0, …, 2 for each point, but gave 3"):
        svmqp.solve(ordinal(lambda f, b: np.digitize(f, b) + 1), points, grades, task="multiclass")


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [
        (CODES, None, "task='multiclass'"),
        (0 * CODES, "multiclass", "only one class"),
        (X[:, 0], "multiclass", "do not look like classes"),
        (X[1:], "regression", "y has 23 rows, but X has 24"),
    ],
)
def test_labels_that_do_not_fit_the_task(y, task, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve(softmax(), X, y, task=task)


def test_each_weight_vector_counts_in_the_size_of_a_problem():
    def columns_of_losses(X, y):
        W = cp.Variable((X.shape[1], 50))
        return minimise(cp.sum_squares(W) + cp.sum(cp.exp(X @ W)))

    with pytest.raises(svmqp.InputError, match=r"too large for a CVXPY solver: it would hold 50,000,000"):
        svmqp.solve(
            columns_of_losses, np.arange(1000), np.arange(1000) % 50, task="multiclass", kernel=GAUSSIAN
        )


def test_a_stated_prediction_reaches_another_process():
    solution = svmqp.solve(ordinal(np.digitize), [0, 1, 3, 4, 6, 7], list("aabbcc"), task="multiclass")
    assert pickle.loads(cloudpickle.dumps(solution.predictor)).decisions([1.9, 2.1, 5.1]).tolist() == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("primal", "params"), [(published.literal_sphere, {}), (published.svdd_squared, {"C": 1e3})]
)
@pytest.mark.parametrize("offset", [1e4, -1e7])
def test_a_sphere_far_from_the_origin_keeps_its_digits(primal, params, offset):
    """The points ±2 give R² + 2C(4 − R²)², which is least at R² = 4 − 1/(4C)."""
    X, slack = np.array([[-2, 0], [2, 0], [0, 1], [0, -1]]) + offset, 1 / (4 * params.get("C", np.inf))
    solution = svmqp.solve(primal, X, params=params)
    assert solution.objective == pytest.approx(4 - slack / 2, rel=1e-8)
    centre = solution.variables["a" if params else "c"]
    assert np.array([centre, solution.center]) - offset == pytest.approx(0, abs=1e-6)
    assert solution.decision_function([[offset, offset + 3]]) == pytest.approx(-5 - slack, abs=1e-6)
    proof = svmqp.prove(solution)
    assert proof.proved
    assert list(proof.center) == [offset, offset]


@pytest.mark.parametrize("offset", [0, 1e3, -1e9])
def test_a_sphere_with_a_point_to_leave_out_keeps_its_digits(offset):
    """The sphere around 0 and 3 has R² = 9/4. The point 1 is inside by ξ = 2, at the penalty 10/4."""
    solution = svmqp.solve("svdd_negatives", np.array([0, 1, 3, 2]) + offset, [1, -1, 1, 1])
    assert (solution.objective, solution.radius) == pytest.approx((9 / 4 + 5, 3 / 2), rel=1e-8)
    assert solution.center - offset == pytest.approx([3 / 2], abs=1e-6)
    assert solution.variables["rho"] == pytest.approx(9 / 4 - (offset + 3 / 2) ** 2, rel=1e-12, abs=1e-8)
    assert svmqp.prove(solution).proved


def test_a_sphere_that_has_lost_its_digits_is_not_called_optimal():
    """With a point at the origin nothing can be centred, and ‖x‖² = 10¹⁸ hides R² = 9/4."""
    with pytest.raises(svmqp.NotConvergedError):
        svmqp.solve("svdd_negatives", [1e9, 1e9 + 1, 1e9 + 3, 0], [1, 1, 1, -1])


@pytest.mark.parametrize(
    ("X", "y", "kernel"),
    [
        ([1, 3], [-1, 1], None),
        ([1, 1], [-1, 1], None),
        ([0.1, 7, 7, 7], [-1, 1, 1, 1], None),
        ([0.1, 0.2, 7], [-1, -1, 1], svmqp.Polynomial(degree=3)),
    ],
)
def test_a_sphere_around_one_point_has_the_optimum_zero(X, y, kernel):
    solution = svmqp.solve("svdd_negatives", X, y, kernel=kernel)
    assert solution.certificate.lower <= 0 <= solution.certificate.upper < 1e-8
    assert solution.radius == 0
    assert "near 0" in solution.certificate.assumption


def test_a_sphere_that_is_drawn_to_the_origin_is_not_moved():
    """For the points 99 and 101, (101 − c)² + c²/100 is least at c = 100."""

    def drawn(X):
        c, t = cp.Variable(X.shape[1]), cp.Variable()
        return cp.Problem(cp.Minimize(t + cp.sum_squares(c) / 100), [cp.sum_squares(x - c) <= t for x in X])

    assert svmqp.solve(drawn, [99, 101]).objective == pytest.approx(101)


def test_a_numbered_parameter_is_not_taken_for_the_labels():
    def one_class(X, nu1):
        w, rho = cp.Variable(X.shape[1]), cp.Variable()
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 - rho + cp.mean(cp.pos(rho - X @ w)) / nu1))

    assert svmqp.solve(one_class, [2, 3], nu1=0.25).objective == pytest.approx(-2)


@pytest.mark.parametrize("kernel", [None, svmqp.Gaussian(gamma=0.3)], ids=["linear", "gaussian"])
def test_the_engine_meets_an_equality_on_a_combination_of_points(kernel):
    def fixed_covariance(X, y, z):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        f = X @ w + b
        loss = cp.sum(cp.pos(1 - cp.multiply(y, f)))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), [(z - z.mean()) @ f == 0.1])

    X = np.random.default_rng(0).normal(size=(24, 3))
    y, z = np.sign(X[:, 0]), 1.0 * (X[:, 0] + X[:, 1] > 0)
    features = X if kernel is None else np.linalg.cholesky(kernel.matrix(X, X))
    found = svmqp.solve(fixed_covariance, X, y, params={"z": z}, kernel=kernel, solver="engine")
    assert found.objective == pytest.approx(fixed_covariance(features, y, z).solve("CLARABEL"), rel=1e-6)
    assert (z - z.mean()) @ found.decision_function(X) == pytest.approx(0.1)


def test_contradictory_constraints_are_named_under_a_kernel():
    def contradictory(X, y, z):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        f = X @ w + b
        loss, covariance = cp.sum(cp.square(cp.pos(1 - cp.multiply(y, f)))), (z - z.mean()) @ f / len(y)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), [covariance <= -0.1, covariance >= 0.1])

    X = np.random.default_rng(3).normal(size=(24, 3))
    y, z = np.sign(X[:, 0]), 1.0 * (X[:, 1] > 0)
    with pytest.raises(svmqp.InputError, match="is infeasible on these data"):
        svmqp.solve(contradictory, X, y, params={"z": z}, kernel=svmqp.Gaussian(gamma=0.3))
