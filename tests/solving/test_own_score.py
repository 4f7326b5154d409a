"""A user's primal predicts by the rule that its loss rewards, or by the one that it states, or not at all."""

import cProfile

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics.pairwise import rbf_kernel

import svmqp
from support import blobs
from support.primals import margins, minimise, variables
from svmqp.estimators import FormulationClassifier, FormulationDetector, FormulationRegressor

X, Y = blobs(3, m=30)
X = X + 5
T = 100 + np.sin(X[:, 0]) + X[:, 1]
Z = np.random.default_rng(1).normal(5, 4, size=(7, X.shape[1]))
GAUSSIAN = svmqp.Gaussian(2)
REFUSAL = r"cannot predict: .*svmqp\.Model\(problem, score="


def hinge(score, name="b", labels=lambda y: y):
    def primal(X, y):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name=name)
        return minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - cp.multiply(labels(y), score(X, w, b)))))

    return primal


def squares(targets):
    def primal(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + cp.sum_squares(targets(y) - X @ w - b))

    return primal


def by_entries(X, w):
    return cp.hstack([sum(x[k] * w[k] for k in range(len(x))) for x in X])


def radius_named_t(X, y):
    c, t = cp.Variable(X.shape[1]), cp.Variable()
    return minimise(t, cp.norm(X - c[None, :], axis=1) <= t)


def rho_added(X, y):
    w, rho = cp.Variable(X.shape[1]), cp.Variable()
    return minimise(cp.sum_squares(w) / 2 + rho + 5 * cp.mean(cp.pos(-rho - X @ w)))


def class_means(X, y):
    w, b, _ = variables(X)
    spreads = (cp.norm((X[y == s] - X[y == s].mean(axis=0)) @ w) for s in (1, -1))
    return minimise(sum(spreads), *(s * (X[y == s].mean(axis=0) @ w + b) >= 1 for s in (1, -1)))


def bias_outside(X, y):
    w, b, _ = variables(X)
    slack = cp.Variable(nonneg=True)
    sides = cp.min(X[y > 0] @ w) + b >= 1 - slack, cp.max(X[y < 0] @ w) + b <= slack - 1
    return minimise(cp.sum_squares(w - 1) + slack, *sides)


def scores_as_variables(X, y):
    w, b, f = variables(X)
    return minimise(cp.sum_squares(w) + b**2 + cp.sum(cp.pos(1 - cp.multiply(y, f + b))), f == X @ w)


def margin_of_one_class(X, y):
    (w, b, _), rho = variables(X), cp.Variable()
    return minimise(cp.sum_squares(w - 1) - rho, X[y > 0] @ w + b >= rho, X[y < 0] @ w + b <= -1)


def uneven_margins(X, y):
    w, b, _ = variables(X)
    losses = cp.pos(1 - X[y > 0] @ w - b), cp.pos(0.2 + X[y < 0] @ w + b)
    return minimise(cp.sum_squares(w) + sum(map(cp.sum, losses)))


def logistic_on_0_and_1(X, y):
    w, b, _ = variables(X)
    f = X @ w + b
    return minimise(cp.sum_squares(w) + cp.sum(cp.logistic(f) - cp.multiply((y + 1) / 2, f)))


def split_weights(X, y):
    u, v = cp.Variable(X.shape[1], nonneg=True), cp.Variable(X.shape[1], nonneg=True)
    b = cp.Variable()
    return minimise(cp.sum(u + v) + cp.sum(cp.pos(1 - margins(X, y, u - v, b))))


def column_of_ones(X, y):
    w = cp.Variable(X.shape[1] + 1)
    return minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - cp.multiply(y, np.c_[np.ones(len(X)), X] @ w))))


def weights_from_the_points(X, y):
    w, b, _ = variables(X)
    distances = np.linalg.norm(X - X.mean(axis=0), axis=1)
    return minimise(cp.sum_squares(w) + (1.5 - distances / distances.max()) @ cp.pos(1 - margins(X, y, w, b)))


def split_products(X, y):
    u, v = cp.Variable(X.shape[1], nonneg=True), cp.Variable(X.shape[1], nonneg=True)
    b = cp.Variable()
    return minimise(cp.sum(u + v) + cp.sum(cp.pos(1 - cp.multiply(y, X @ u - X @ v + b))))


def two_numbers(X, y):
    w1, w2, b = cp.Variable(), cp.Variable(), cp.Variable()
    return minimise(w1**2 + w2**2 + cp.sum(cp.pos(1 - cp.multiply(y, w1 * X[:, 0] + w2 * X[:, 1] + b))))


def margin_from_the_points(X, y):
    w, b, _ = variables(X)
    needed = 1 + np.linalg.norm(X, axis=1) / 9
    return minimise(cp.sum_squares(w) + cp.sum(cp.pos(needed - margins(X, y, w, b))))


def tube(above, below):
    def primal(X, y):
        w, b, _ = variables(X)
        losses = cp.pos(y - X @ w - b - above(y)) + cp.pos(X @ w + b - y - below(y))
        return minimise(cp.sum_squares(w) + cp.sum(losses))

    return primal


def residual_less(term):
    def primal(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + cp.sum_squares((y - X @ w - b) / 2 - term(X, y)))

    return primal


def quantile(X, y):
    w, b, _ = variables(X)
    residual = y - X @ w - b
    return minimise(cp.sum_squares(w) + cp.sum(cp.abs(residual) / 2 + 0.3 * residual))


def plain(v):
    return Z @ v["w"] + v["b"]


# The primal, its y, and the true scores of Z from its variables.
READ = {
    "minus b, by entries": (hinge(lambda X, w, b: by_entries(X, w) - b), Y, lambda v: Z @ v["w"] - v["b"]),
    "minus b": (hinge(lambda X, w, b: X @ w - b), Y, lambda v: Z @ v["w"] - v["b"]),
    "rho as the bias": (hinge(lambda X, w, b: X @ w - b, "rho"), Y, lambda v: Z @ v["w"] - v["rho"]),
    "a scaled bias": (hinge(lambda X, w, b: X @ w + 10 * b), Y, lambda v: Z @ v["w"] + 10 * v["b"]),
    "minus w": (hinge(lambda X, w, b: b - X @ w), Y, lambda v: v["b"] - Z @ v["w"]),
    "no bias": (hinge(lambda X, w, b: by_entries(X, w)), Y, lambda v: Z @ v["w"]),
    "pixels": (hinge(lambda X, w, b: X / 2.55 @ w + b), Y, lambda v: Z / 2.55 @ v["w"] + v["b"]),
    "moved": (hinge(lambda X, w, b: (X - 5) @ w + b + 1), Y, lambda v: (Z - 5) @ v["w"] + v["b"] + 1),
    "flipped labels": (hinge(lambda X, w, b: X @ w + b, labels=np.negative), Y, lambda v: -plain(v)),
    "t as the radius": (radius_named_t, None, lambda v: v["t"] ** 2 - ((Z - v["c"]) ** 2).sum(axis=1)),
    "plus rho": (rho_added, None, lambda v: Z @ v["w"] + v["rho"]),
    "scaled targets": (squares(lambda y: (y - 100) / -8), T, lambda v: 100 - 8 * plain(v)),
    "split weights": (split_weights, Y, lambda v: Z @ (v["u"] - v["v"]) + v["b"]),
    "split products": (split_products, Y, lambda v: Z @ (v["u"] - v["v"]) + v["b"]),
    "two numbers": (two_numbers, Y, lambda v: Z[:, :2] @ [v["w1"], v["w2"]] + v["b"]),
    "reversed columns": (hinge(lambda X, w, b: X[:, ::-1] @ w + b), Y, lambda v: Z @ v["w"][::-1] + v["b"]),
    "a given plane added": (hinge(lambda X, w, b: X[:, 0] + X @ w + b), Y, lambda v: Z[:, 0] + plain(v)),
    "a quantile": (quantile, T, plain),
    "an uneven tube": (tube(lambda y: 0.1, lambda y: 0.5), T, plain),
    "a relative tube": (tube(lambda y: y / 500, lambda y: y / 500), T, plain),
    "a tube from the spread": (tube(lambda y: y.std() / 9, lambda y: y.std() / 9), T, plain),
    "a tube about y − 90": (tube(lambda y: 90.1, lambda y: -89.9), T, lambda v: 90 + plain(v)),
    "a column of ones": (column_of_ones, Y, lambda v: Z @ v["w"][1:] + v["w"][0]),
    **{
        f.__name__: (f, Y, plain)
        for f in (
            *(class_means, bias_outside, scores_as_variables, margin_of_one_class),
            *(uneven_margins, logistic_on_0_and_1, weights_from_the_points, margin_from_the_points),
        )
    },
}


def task_of(y):
    return "regression" if y is T else None


@pytest.mark.parametrize("name", READ)
def test_the_score_is_read_whatever_the_spelling(name):
    primal, y, truth = READ[name]
    solution = svmqp.solve(primal, X, y, task=task_of(y), tol=1e-7)
    assert solution.objective == pytest.approx(primal(X, y).solve("CLARABEL"), rel=1e-6)
    assert solution.decision_function(Z) == pytest.approx(truth(solution.variables), rel=1e-9)
    if solution.alpha is not None:
        direction = solution.w if solution.center is None else solution.center
        assert (solution.alpha * (y if y is Y else 1)) @ X == pytest.approx(direction, abs=1e-4)


@pytest.mark.parametrize("name", ["minus b", "minus w", "flipped labels", "rho as the bias"])
def test_another_spelling_is_the_same_model_under_a_kernel_on_dask_and_in_a_proof(name):
    usual, primal = hinge(lambda X, w, b: X @ w + b), READ[name][0]
    ours, theirs = (svmqp.solve(each, X, Y, kernel=GAUSSIAN) for each in (primal, usual))
    assert ours.decision_function(Z) == pytest.approx(theirs.decision_function(Z), abs=1e-6)
    assert ours.alpha == pytest.approx(theirs.alpha, abs=1e-6)
    # Two points at 0 and 4: the constraints hold with w = 1/2 and b = −1, and slack would cost more.
    split = svmqp.solve(primal, da.from_array(np.array([[0.0], [4]]), 1), [-1, 1])
    proof = svmqp.prove(svmqp.solve(primal, [0, 4], [-1, 1]))
    assert [*split.w, split.b, split.margin] == pytest.approx([0.5, -1, 4])
    assert (proof.proved, list(proof.w), proof.b) == (True, [0.5], -1)


def two_tasks(X, y):
    w, V = cp.Variable(X.shape[1]), cp.Variable((2, X.shape[1]))
    losses = (cp.sum(cp.pos(1 - cp.multiply(y[t::2], X[t::2] @ (w + V[t])))) for t in range(2))
    return minimise(cp.sum_squares(w) + cp.sum_squares(V) + sum(losses))


def intercept_for_each_group(X, y):
    w, b = cp.Variable(X.shape[1]), cp.Variable(4)
    return minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - margins(X, y, w, b[np.arange(len(y)) % 4]))))


def twin(X, y):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(X[y > 0] @ w + b) + cp.sum(cp.pos(1 + X[y < 0] @ w + b)))


def slab(X, y, stated=False):
    w, rho = cp.Variable(X.shape[1]), cp.Variable()
    loss = cp.pos(rho - X @ w) + cp.pos(X @ w - rho - 0.5)
    problem = minimise(cp.sum_squares(w) / 2 - rho + 5 * cp.mean(loss))
    sides = lambda Z: cp.vstack([Z @ w - rho, rho + 0.5 - Z @ w]).T  # noqa: E731
    return svmqp.Model(problem, score=sides) if stated else problem


def poisson(X, y):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) + cp.sum(cp.exp(X @ w + b) - cp.multiply(y, X @ w + b)))


def tube_around_centred_targets(X, y):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) + cp.sum(cp.pos(cp.abs(y - y.mean() - X @ w - b) - 0.1)))


REFUSED = {
    "centred": (hinge(lambda X, w, b: (X - X.mean(axis=0)) @ w + b), Y),
    "centred, with no bias": (hinge(lambda X, w, b: (X - X.mean(axis=0)) @ w), Y),
    "other features": (hinge(lambda X, w, b: X**2 @ w + b), Y),
    "scaled columns": (hinge(lambda X, w, b: X / X.std(axis=0) @ w), Y),
    "a clip that these points do not reach": (hinge(lambda X, w, b: np.clip(X, -99, 99) @ w + b), Y),
    "a clip at quantiles": (hinge(lambda X, w, b: np.clip(X, *np.quantile(X, [0.1, 0.9])) @ w + b), Y),
    "a curve added": (hinge(lambda X, w, b: X @ w + b + np.sin(X[:, 0])), Y),
    "a centred column added": (hinge(lambda X, w, b: X @ w + b + (X - X.mean(axis=0))[:, 0]), Y),
    "a residual less a curve": (residual_less(lambda X, y: np.sin(X[:, 0])), T),
    "a residual less the mean": (residual_less(lambda X, y: y.mean()), T),
    "a global X": (hinge(lambda _, w, b: X @ w + b), Y),
    "an offset for each point": (hinge(lambda X, w, b: X @ w + b + np.arange(len(X)) / 30), Y),
    "a hinge on 0 and 1": (hinge(lambda X, w, b: X @ w + b, labels=lambda y: (y + 1) / 2), Y),
    "squares on 0 and 1": (squares(lambda y: (y + 1) / 2), Y),
    "squares on moved labels": (squares(lambda y: y + 0.3), Y),
    "centred targets": (squares(lambda y: y - y.mean()), T),
    "logged targets": (squares(np.log), T),
    "capped targets": (squares(lambda y: np.minimum(y, 105)), T),
    **{f.__name__: (f, Y) for f in (two_tasks, intercept_for_each_group, twin)},
    **{f.__name__: (f, T) for f in (poisson, tube_around_centred_targets)},
    "slab": (slab, None),
}


@pytest.mark.filterwarnings("ignore::svmqp.SvmqpWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_any_other_rule_solves_but_does_not_predict(name):
    primal, y = REFUSED[name]
    solution = svmqp.solve(primal, X, y, task=task_of(y), tol=1e-7)
    assert solution.objective == pytest.approx(primal(X, y).solve("CLARABEL"), rel=1e-6)
    assert (solution.w, solution.b, solution.rho) == (None, None, None)
    with pytest.raises(svmqp.InputError, match=REFUSAL):
        solution.predict(X)


def test_a_hinge_about_a_sphere_is_not_taken_for_its_score():
    def sphere(X, y):
        c, t = cp.Variable(1), cp.Variable()
        return minimise(t + cp.sum_squares(c) + 5 * cp.sum(cp.pos((X**2).sum(axis=1) - 2 * X @ c - t)))

    # Slack costs more than it saves, so the sphere is the interval from 1 to 5.
    scores = svmqp.solve(sphere, np.linspace(1, 5, 21)).decision_function([0, 3])
    assert scores == pytest.approx([4 - 9, 4], abs=1e-6)


def test_a_picture_of_predictions_shows_no_margin_or_score():
    primal = stating(lambda Z, w, b: Z @ w + b, lambda f: np.where(f > 0.5, 1, -1))
    ax = svmqp.solve(primal, X, Y).plot("scores", ax=Figure().add_subplot())
    assert "predict(f(x))" in ax.get_xlabel()
    assert not any("margin" in text.get_text() for text in ax.get_legend().get_texts())


def test_names_and_predictions_are_the_same_under_a_profiler():
    def primal(X, y):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        return minimise(cp.sum_squares(w), margins(X, y, w, b) >= 1)

    solution = cProfile.Profile().runcall(svmqp.solve, primal, [0, 2], [-1, 1])
    assert solution.variables == pytest.approx({"w": 1, "b": -1})
    assert solution.decision_function([5]) == pytest.approx([4])


def logged(X, y, C=1.0):
    w, b, _ = variables(X)
    problem = minimise(cp.sum_squares(w) + C * cp.sum_squares(np.log(y) - X @ w - b))
    return svmqp.Model(problem, score=lambda Z: Z @ w + b, predict=np.exp)


def centred(X, y):
    w, mean = cp.Variable(X.shape[1]), y.mean()
    problem = minimise(cp.sum_squares(w) + cp.sum_squares(y - mean - X @ w))
    return svmqp.Model(problem, score=lambda Z: Z @ w + mean)


def test_a_stated_score_under_a_kernel_has_its_closed_form(tmp_path):
    K, across = rbf_kernel(X, gamma=1 / 8), rbf_kernel(Z, X, gamma=1 / 8)
    expected = across @ np.linalg.solve(K + np.eye(len(X)), T - T.mean()) + T.mean()
    svmqp.solve(centred, X, T, task="regression", kernel=GAUSSIAN).save(tmp_path / "model")
    assert svmqp.load(tmp_path / "model").predict(Z) == pytest.approx(expected, rel=1e-7)
    given = svmqp.solve(centred, K, T, task="regression", kernel="precomputed")
    assert given.predict(across) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("kernel", ["linear", GAUSSIAN], ids=str)
def test_predict_is_used_by_solve_tune_the_estimator_and_the_picture(kernel, tmp_path):
    on_logs = squares(lambda y: y)
    expected = np.exp(svmqp.solve(on_logs, X, np.log(T), task="regression", kernel=kernel).predict(Z))
    solution = svmqp.solve(logged, X, T, task="regression", kernel=kernel)
    assert solution.predict(Z) == pytest.approx(expected, rel=1e-7)
    assert solution.decision_function(Z) == pytest.approx(np.log(expected), rel=1e-7)
    assert FormulationRegressor(logged, kernel=kernel).fit(X, T).predict(Z) == pytest.approx(expected)
    tuning = svmqp.tune(X, T, formulation=logged, task="regression", C=[9], kernel=kernel, folds=2)
    assert tuning.fold_scores.max() < 2 * T.std()  # on the logarithms the error would be 100
    ax = solution.plot("scores", ax=Figure().add_subplot())
    assert min(*ax.get_xlim(), *ax.get_ylim()) > 90
    with pytest.raises(svmqp.InputError, match="its predict is code"):
        solution.save(tmp_path / "model")


@pytest.mark.parametrize("kernel", [None, GAUSSIAN], ids=str)
def test_a_point_is_normal_if_every_column_says_so(kernel, tmp_path):
    solution = svmqp.solve(slab, X, params={"stated": True}, kernel=kernel)
    points = np.vstack([X, Z, 100 + 0 * Z])
    level = (points @ X.T if kernel is None else rbf_kernel(points, X, gamma=1 / 8)) @ solution.alpha
    level -= solution.variables["rho"]
    solution.save(tmp_path / "model")
    estimator = FormulationDetector(slab, params={"stated": True}, kernel=kernel or "linear").fit(X)
    for model in (solution, svmqp.load(tmp_path / "model")):
        assert model.decision_function(points) == pytest.approx(np.c_[level, 0.5 - level], abs=1e-6)
        assert model.predict(points).tolist() == np.where(abs(level - 0.25) < 0.250001, 1, -1).tolist()
    assert estimator.predict(points).tolist() == solution.predict(points).tolist()
    lazy = solution.decision_function(da.from_array(points, (20, -1)))
    assert lazy.compute() == pytest.approx(solution.decision_function(points))


def stating(score, predict=None):
    def primal(X, y):
        w, b, _ = variables(X)
        problem = minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - margins(X, y, w, b))))
        return svmqp.Model(problem, score=lambda Z: score(Z, w, b), predict=predict)

    return primal


@pytest.mark.parametrize("kernel", [None, GAUSSIAN], ids=str)
def test_a_score_that_is_no_plane_stays_code(kernel, tmp_path):
    f = svmqp.solve(stating(lambda Z, w, b: Z @ w + b), X, Y, kernel=kernel).decision_function(Z)
    cubed = stating(lambda Z, w, b: cp.multiply(cp.square(Z @ w + b), Z @ w + b))
    solution = svmqp.solve(cubed, X, Y, kernel=kernel)
    assert solution.decision_function(Z) == pytest.approx(f**3, rel=1e-6)
    with pytest.raises(svmqp.InputError, match="its score, which is neither a plane nor a sphere"):
        solution.save(tmp_path / "model")
    threshold = stating(lambda Z, w, b: Z @ w + b, lambda f: np.where(f > 0.5, 1, -1))
    estimator = FormulationClassifier(threshold, kernel=kernel or "linear").fit(X, Y)
    assert estimator.predict(Z).tolist() == np.where(f > 0.5, 1, -1).tolist()


def test_a_stated_score_follows_the_functions_own_transformation(tmp_path):
    def whitened(X, y):
        w, b, _ = variables(X)
        mean, root = X.mean(axis=0), np.linalg.inv(np.linalg.cholesky(np.cov(X.T))).T
        score = lambda Z: (Z - mean) @ root @ w + b  # noqa: E731
        return svmqp.Model(minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - cp.multiply(y, score(X))))), score)

    model = whitened(X, Y)
    model.problem.solve("CLARABEL")
    svmqp.solve(whitened, X, Y).save(tmp_path / "model")
    loaded = svmqp.load(tmp_path / "model")
    assert loaded.decision_function(Z) == pytest.approx(model.score(Z).value, abs=1e-4)
    assert (loaded.alpha, loaded.support) == (None, None)


@pytest.mark.parametrize(
    ("score", "predict", "keywords", "message"),
    [
        (lambda Z, w, b: X @ w + b, None, {}, "one value, or one row, for each point"),
        (lambda Z, w, b: Z @ w + cp.Variable(), None, {}, "a variable that is not in the problem"),
        (lambda Z, w, b: Z @ w[:1], None, {}, r"score of primal .* failed .*line \d+"),
        (lambda Z, w, b: (Z - Z.mean(axis=0)) @ w + b, None, {}, "must not depend on the other new points"),
        (lambda Z, w, b: cp.vstack([Z @ w, Z @ w]).T, None, {}, "2 columns.*predict="),
        (lambda Z, w, b: Z @ w + b, lambda f: f > 0, {}, "must give −1 or \\+1"),
        (lambda Z, w, b: Z @ w + b, np.sum, {}, "one prediction for each point"),
        (lambda Z, w, b: Z @ w + b, 3, {}, "predict must be a function"),
        (lambda Z, w, b: Z[:, 0] * w[0] + b, None, {"kernel": GAUSSIAN}, "score has no kernel form"),
    ],
)
def test_a_bad_model_is_named(score, predict, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve(stating(score, predict), X, Y, **keywords).predict(X)


def test_on_dask_a_stated_score_may_not_use_the_data():
    blocks = da.from_array(X, (10, -1))
    ours, theirs = (svmqp.solve(logged, points, T, task="regression") for points in (blocks, X))
    assert ours.predict(Z) == pytest.approx(theirs.predict(Z), rel=1e-7)
    with pytest.raises(svmqp.InputError, match="uses a number that it computes from X or y"):
        svmqp.solve(centred, blocks, T, task="regression")
