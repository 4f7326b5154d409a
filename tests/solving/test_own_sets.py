"""Own primals over pairs, subsets, more points and classes: the engine against plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import svmqp
from support import published

GAUSSIAN, M = svmqp.Gaussian(gamma=0.2), 24
NEW = np.random.default_rng(5).normal(size=(5, 4))
PAIRS = np.random.default_rng(2).integers(M, size=(50, 2))  # with repeats, and a point against itself
COSTS = np.array([[0, 1, 2], [1, 0, 3], [0.5, 1, 0]])


def plane(loss, *, bias=True):
    """`loss` gets the function that scores points. It returns the loss, and then any constraints."""

    def primal(X, y, **params):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b") if bias else 0
        value, *constraints = loss(lambda Z: Z @ w + b, X, y, **params)
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + value), constraints)
        return svmqp.Model(problem, score=lambda Z: Z @ w + b)

    return primal


def columns(loss, *, bias=None):
    """`loss` gets the scores S, the table Y of the classes, and by how much each score beats the own one."""

    def primal(X, y, **params):
        Y = np.eye(int(y.max()) + 1)[y]
        W, b = cp.Variable((X.shape[1], Y.shape[1]), name="W"), cp.Variable((1, Y.shape[1]), name="b")
        S, norm = X @ W if bias is None else X @ W + 2 * b, cp.sum_squares(W)
        value, *constraints = loss(S, Y, S - cp.sum(cp.multiply(Y, S), axis=1, keepdims=True), y, **params)
        norm = norm + bias * cp.sum_squares(b) if bias else norm
        problem = cp.Problem(cp.Minimize(0.3 * norm + value), constraints)
        return svmqp.Model(problem, score=lambda Z: Z @ W if bias is None else Z @ W + 2 * b)

    return primal


def hinge(f, X, y):
    return cp.sum(cp.pos(1 - cp.multiply(y, f(X))))


def ranking(f, X, y, pairs):
    return [cp.sum(cp.pos(1 - f(X[pairs[:, 0]] - X[pairs[:, 1]])))]


def squared_ranking(f, X, y, i, j):
    return [cp.sum_squares(cp.pos(1 - f(X)[i] + f(X)[j]))]


def logistic_ranking(f, X, y, pairs):
    return [cp.sum(cp.logistic(f(X)[pairs[:, 1]] - f(X)[pairs[:, 0]]))]


def tube_on_pairs(f, X, y, pairs):
    a, b = pairs.T
    return [cp.sum(cp.pos(cp.abs(f(X[a] - X[b]) - (y[a] - y[b])) - 0.1))]


def hard_pairs(f, X, y, pairs):
    return [0, f(X[pairs[:, 0]]) >= f(X[pairs[:, 1]]) + 1]


def slack_for_one_class(f, X, y):
    xi = cp.Variable(len(X[y == -1]), name="xi")
    return [cp.sum(xi), f(X[y == 1]) >= 1, f(X[y == -1]) <= xi - 1, xi >= 0]


def equal_means(f, X, y, z):
    return [hinge(f, X, y), cp.abs(cp.mean(f(X)[z == 1]) - cp.mean(f(X)[z == 0])) <= 0.05]


def universum(f, X, y, U):
    return [hinge(f, X, y) + cp.sum(cp.pos(cp.abs(f(U)) - 0.1)) / 2]


def shared_slack(S, Y, lead, y, C, D):
    xi = cp.Variable(len(y), name="xi")
    return [C[y] @ xi, D[y] + lead <= xi[:, None]]


def slack_for_each_rival(S, Y, lead, y):
    xi = cp.Variable(Y.shape, name="xi", nonneg=True)
    return [cp.sum(xi), cp.multiply(1 - Y, xi - lead - 2) >= 0]


def strongest(S, Y, lead, y):
    return [cp.mean(cp.max(S + 2 * (1 - Y), axis=1) - cp.sum(cp.multiply(Y, S), axis=1))]


def softmax(S, Y, lead, y, u):
    return [u @ (cp.log_sum_exp(S, axis=1) - cp.sum(cp.multiply(Y, S), axis=1))]


PENALTIES = {"u": np.linspace(0.5, 2, M)}
FITS = {
    "pairs": (plane(ranking, bias=False), "regression", {"pairs": PAIRS}),
    "as many pairs as points": (plane(ranking, bias=False), "regression", {"pairs": PAIRS[:M]}),
    "two vectors": (plane(squared_ranking, bias=False), "regression", {"i": PAIRS[:, 0], "j": PAIRS[:, 1]}),
    "as long as X": (
        plane(squared_ranking, bias=False),
        "regression",
        {"i": PAIRS[:M, 0], "j": PAIRS[:M, 1]},
    ),
    "smooth pairs": (plane(logistic_ranking, bias=False), "regression", {"pairs": PAIRS}),
    "two sides of a pair": (plane(tube_on_pairs, bias=False), "regression", {"pairs": PAIRS}),
    "hard pairs": (
        plane(hard_pairs, bias=False),
        "regression",
        {"pairs": np.array([[0, 1], [1, 2], [5, 3], [5, 2]])},
    ),
    "mask": (plane(lambda f, X, y, s: [hinge(f, X[s], y[s])]), "classification", {"s": np.arange(M) % 3 > 0}),
    "positions": (
        plane(lambda f, X, y, s: [hinge(f, X[s], y[s])]),
        "classification",
        {"s": np.arange(3, 20)},
    ),
    "one class": (plane(slack_for_one_class), "classification", {}),
    "groups": (plane(equal_means), "classification", {"z": np.arange(M) % 2.0}),
    "as many more points": (
        plane(universum),
        "classification",
        {"U": np.cos(np.arange(4.0 * M) ** 2).reshape(M, 4)},
    ),
    "costs": (columns(shared_slack), "multiclass", {"C": np.array([1.0, 2, 3]), "D": COSTS}),
    "margin 2": (columns(slack_for_each_rival), "multiclass", {}),
    "strongest": (columns(strongest), "multiclass", {}),
    "squared bias": (columns(strongest, bias=3), "multiclass", {}),
    "the own class pays": (
        columns(lambda S, Y, lead, y: [cp.sum_squares(cp.pos(1 + lead))]),
        "multiclass",
        {},
    ),
    "softmax": (columns(softmax), "multiclass", PENALTIES),
    "softmax with a bias": (columns(softmax, bias=0), "multiclass", PENALTIES),
}
MISFITS = {
    "a hinge with free biases": (columns(strongest, bias=0), "multiclass", {}),
    "no rivals": (
        columns(lambda S, Y, lead, y: [cp.sum(cp.pos(1 - cp.multiply(2 * Y - 1, S)))]),
        "multiclass",
        {},
    ),
    "a point without penalty": (columns(softmax), "multiclass", {"u": np.arange(M) % 4.0}),
    "a squared shared slack": (
        columns(lambda S, Y, lead, y: [cp.sum_squares(cp.pos(cp.max(1 - Y + lead, axis=1)))]),
        "multiclass",
        {},
    ),
}


def check(primal, task, params, kernel, *, points=None):
    """Solves it, and compares the value and the scores of new points with CVXPY's on explicit features."""
    X, y = points or published.sample(task, M)
    new = np.resize(NEW, (5, X.shape[1]))
    tables = [X, new, params.get("U", new + 1)]
    if kernel is not None:
        F = np.linalg.cholesky(rbf_kernel(np.vstack(tables), gamma=kernel.gamma))
        tables = np.split(F, [len(X), len(X) + len(new)])
    model = primal(tables[0], y, **params | ({"U": tables[2]} if "U" in params else {}))
    value = model.problem.solve("CLARABEL", tol_gap_rel=1e-10, tol_gap_abs=1e-10)
    marked = params | ({"U": svmqp.Points(params["U"])} if "U" in params else {})
    solution = svmqp.solve(primal, X, y, task=task, params=marked, kernel=kernel)
    assert solution.objective == pytest.approx(value, rel=1e-7)
    ours, theirs = solution.decision_function(new), model.score(tables[1]).value
    if task == "multiclass":  # one number may be added to every free bias
        ours, theirs = ours - ours[:, :1], theirs - theirs[:, :1]
    assert ours == pytest.approx(theirs, abs=5e-4)
    return solution


@pytest.mark.parametrize("kernel", [None, GAUSSIAN], ids=["linear", "gaussian"])
@pytest.mark.parametrize("name", FITS)
def test_the_engine_gives_the_value_and_the_scores_of_plain_cvxpy(name, kernel):
    assert check(*FITS[name], kernel).solver == "engine"


@pytest.mark.parametrize("name", MISFITS)
def test_what_does_not_fit_is_solved_as_written(name):
    assert check(*MISFITS[name], None).solver == "clarabel"


@pytest.mark.parametrize(("name", "d"), [("pairs", M), ("mask", M), ("softmax", M), ("costs", 3)])
def test_as_many_features_as_points_or_classes(name, d):
    primal, task, params = FITS[name]
    assert check(primal, task, params, None, points=published.sample(task, M, d)).solver == "engine"


def test_a_subset_that_is_chosen_by_a_coordinate():
    primal = plane(lambda f, X, y: [hinge(f, X[X[:, 1] > -0.5], y[X[:, 1] > -0.5])])
    X, y = published.sample("classification", M)
    value = check(primal, "classification", {}, None).objective
    assert svmqp.solve(primal, sparse.csr_array(X), y).objective == pytest.approx(value)
    with pytest.raises(svmqp.InputError, match="coordinates"):
        svmqp.solve(primal, X, y, kernel=GAUSSIAN)


def test_the_multipliers_of_pairs_give_w_and_sparse_points_stay_sparse():
    X, y = published.sample("regression", M)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((M, 10**6))], "csr")
    solution = svmqp.solve(published.ranking_svm, wide, y, task="regression", params={"C": 2, "pairs": PAIRS})
    assert solution.objective == pytest.approx(published.ranking_svm(X, y, 2, PAIRS).solve("CLARABEL"))
    assert sparse.issparse(solution.task.program.space.X)
    alpha, beta = solution.multipliers.values()
    assert alpha @ (X[PAIRS[:, 0]] - X[PAIRS[:, 1]]) == pytest.approx(solution.variables["w"][:4], abs=1e-5)
    assert alpha + beta == pytest.approx(np.full(len(PAIRS), 2))
    assert not svmqp.prove(solution).proved


@pytest.mark.parametrize("pairs", [[[0, 1], [1, 2], [2, 0], [5, 2]], [[3, 3], [1, 2], [0, 4], [5, 2]]])
def test_pairs_in_a_circle_are_infeasible_before_the_engine_starts(pairs, monkeypatch):
    monkeypatch.delattr("svmqp.engine.solve")
    (X, y), params = published.sample("regression", M), {"pairs": np.array(pairs)}
    with pytest.raises(svmqp.InputError, match="infeasible"):
        svmqp.solve(plane(hard_pairs, bias=False), X, y, task="regression", params=params, kernel=GAUSSIAN)


def test_a_subset_may_be_empty():
    primal = plane(lambda f, X, y, mask: [hinge(f, X, y) + hinge(f, X[mask], y[mask])])
    check(primal, "classification", {"mask": np.zeros(M, bool)}, GAUSSIAN)


@pytest.mark.parametrize("name", ["pairs", "squared bias"])
def test_a_precomputed_kernel_and_a_saved_model_score_alike(name, tmp_path):
    (primal, task, params), K = FITS[name], lambda A, B: rbf_kernel(A, B, gamma=0.2)
    X, y = published.sample(task, M)
    svmqp.solve(primal, X, y, task=task, params=params, kernel=GAUSSIAN).save(tmp_path / "model")
    given = svmqp.solve(primal, K(X, X), y, task=task, params=params, kernel="precomputed")
    scores = svmqp.load(tmp_path / "model").decision_function(NEW)
    assert given.decision_function(K(NEW, X)) == pytest.approx(scores, abs=1e-5)


def test_a_function_that_changes_with_the_size_of_the_data_is_not_taken_for_its_formulas():
    def sly(S, Y, lead, y):
        return [cp.sum(cp.pos(1 - Y + lead)) * (2 if S.shape[0] == M else 1)]

    assert check(columns(sly), "multiclass", {}, None).solver == "clarabel"


def test_the_score_is_read_from_a_primal_with_costs_and_a_column_of_ones():
    def primal(X, y, D):
        A, Y = np.hstack([X, np.ones((len(y), 1))]), np.eye(len(D))[y]
        W, xi = cp.Variable((len(D), A.shape[1]), name="W"), cp.Variable(len(y))
        own = cp.sum(cp.multiply(Y, A @ W.T), axis=1, keepdims=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(W) + cp.sum(xi)), [own - A @ W.T >= D[y] - xi[:, None]])

    X, y = published.sample("multiclass", M)
    (problem := primal(X, y, COSTS)).solve("CLARABEL")
    W, solution = (
        problem.var_dict["W"].value,
        svmqp.solve(primal, X, y, task="multiclass", params={"D": COSTS}),
    )
    assert solution.solver == "engine"
    assert solution.variables["W"] == pytest.approx(W, abs=1e-4)
    assert solution.decision_function(NEW) == pytest.approx(NEW @ W[:, :-1].T + W[:, -1], abs=1e-3)


def unstated(table):
    """Weston and Watkins' primal in the scores `table(X, W)`, with no rule for new points."""

    def primal(X, y):
        Y, W = np.eye(y.max() + 1)[y], cp.Variable((X.shape[1], y.max() + 1), name="W")
        lead = table(X, W) - cp.sum(cp.multiply(Y, table(X, W)), axis=1, keepdims=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(W) + cp.sum(cp.pos(5 * (1 - Y + lead)))))

    return svmqp.solve(primal, *published.sample("multiclass", M), task="multiclass")


def test_a_factor_inside_the_loss_is_no_part_of_the_scores():
    solution = unstated(lambda X, W: X @ W)
    assert solution.solver == "engine"
    assert solution.decision_function(NEW) == pytest.approx(NEW @ solution.variables["W"])


def test_scores_are_not_taken_for_x_w_when_the_primal_changes_them():
    def primal(X, y, offsets):
        Y, W = np.eye(y.max() + 1)[y], cp.Variable((X.shape[1], y.max() + 1))
        S = X @ W + offsets[None, :]
        loss = cp.sum(cp.log_sum_exp(S, axis=1)) - cp.sum(cp.multiply(Y, S))
        return cp.Problem(cp.Minimize(cp.sum_squares(W) + loss))

    X, y = published.sample("multiclass", M)
    with_offsets = svmqp.solve(primal, X, y, task="multiclass", params={"offsets": np.array([0, 3.0, -1])})
    for solution in (with_offsets, unstated(lambda X, W: X / np.linalg.norm(X, axis=1, keepdims=True) @ W)):
        assert solution.solver == "engine"
        with pytest.raises(svmqp.InputError, match="no one table of scores"):
            solution.predict(NEW)
