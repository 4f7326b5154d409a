"""Duals over classes, subsets, pairs and further points. CVXPY's value of the primal is what is expected."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support import published
from support.primals import minimise


def hinge(y, scores):
    return cp.sum(cp.pos(1 - cp.multiply(y, scores)))


def multinomial(X, y, C):
    k = len(np.unique(y))
    W = cp.Variable((k, X.shape[1]))
    S = X @ W.T
    return minimise(cp.norm(W, "fro") ** 2 + C * cp.sum(cp.log_sum_exp(S, axis=1) - S[np.arange(len(y)), y]))


def largest_rival(X, y, C):
    Y = np.zeros((len(y), y.max() + 1))
    Y[np.arange(len(y)), y] = 1
    A = np.c_[X, np.ones(len(y))]
    W = cp.Variable((A.shape[1], Y.shape[1]))
    loss = cp.sum(cp.max(A @ W + 1 - Y, axis=1)) - cp.sum(cp.multiply(Y, A @ W))
    return minimise(cp.sum_squares(W) + C * loss)


def sparse_weights(X, y, C):
    Y = np.eye(y.max() + 1)[y]
    W = cp.Variable((X.shape[1], Y.shape[1]))
    return minimise(cp.norm1(W) + C * hinge(2 * Y - 1, X @ W))


def one_against_the_rest(X, y, C, cost):
    signs = np.where(y[:, None] == np.arange(y.max() + 1), 1.0, -1.0)
    W = cp.Variable((X.shape[1], signs.shape[1]))
    return minimise(cp.sum_squares(W) + C * cost[y] @ cp.sum(cp.pos(1 - cp.multiply(signs, X @ W)), axis=1))


def bias_last(X, y, C):
    w = cp.Variable(X.shape[1] + 1)
    return minimise(cp.sum_squares(w[:-1]) + C * hinge(y, X @ w[:-1] + w[-1]))


def bias_first(X, y, C):
    A = np.column_stack([np.ones(len(X)), X])
    w = cp.Variable(A.shape[1])
    return minimise(cp.norm(w) ** 2 + cp.norm1(w[1:]) + C * hinge(y, A @ w), w >= -0.3)


def slack_for_one_class(X, y, C):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(np.sum(y < 0))
    return minimise(
        cp.sum_squares(w) + C * cp.sum_squares(xi), X[y > 0] @ w + b >= 1, X[y < 0] @ w + b <= xi - 1
    )


def two_groups(X, y, C, z):
    w, xi = cp.Variable(X.shape[1]), cp.Variable(len(y), nonneg=True)
    loss = C * cp.mean(xi[z == 1]) + cp.mean(xi[z == 0])
    return minimise(cp.sum_squares(w) + loss, cp.multiply(y, X @ w) >= 1 - xi)


def logistic_on_pairs(X, y, C, pairs):
    w = cp.Variable(X.shape[1])
    f = X @ w
    return minimise(cp.sum_squares(w) + C * cp.sum(cp.logistic(f[pairs[:, 1]] - f[pairs[:, 0]])))


def weighted_features(X, y, C, scale):
    w = cp.Variable(X.shape[1])
    return minimise(cp.sum_squares(cp.multiply(scale, w)) + C * hinge(y, X @ w))


def some_features(X, y, C, kept):
    w = cp.Variable(kept.sum())
    return minimise(cp.sum_squares(w) + C * hinge(y, X[:, kept] @ w))


def metric(X, y, C, Q):
    w = cp.Variable(X.shape[1])
    return minimise(cp.quad_form(w, Q) + C * hinge(y, X @ w))


PUBLISHED = {primal.__name__: (primal, kind, params) for primal, kind, params in published.PRIMALS}
NAMES = """crammer_singer weston_watkins multi_output_svr ranking_svm laplacian_svm universum twin_svm
    proximal_svm sign_constrained representer_k""".split()  # noqa: SIM905
CASES = [PUBLISHED[name] for name in NAMES] + [
    (primal, kind, {"C": 1.5} | params)
    for primal, kind, params in [
        (multinomial, "multiclass", {}),
        (largest_rival, "multiclass", {}),
        (one_against_the_rest, "multiclass", {"cost": np.array([1, 2.5, 0.5])}),
        (sparse_weights, "multiclass", {}),
        (bias_last, "classification", {}),
        (bias_first, "classification", {}),
        (slack_for_one_class, "classification", {}),
        (two_groups, "classification", {"z": lambda X, y: 1.0 * (X[:, 0] > 0.5)}),
        (logistic_on_pairs, "regression", {"pairs": PUBLISHED["ranking_svm"][2]["pairs"]}),
        (weighted_features, "classification", {"scale": lambda X, y: X.std(axis=0)}),
        (some_features, "classification", {"kept": lambda X, y: np.arange(X.shape[1]) != 1}),
        (metric, "classification", {"Q": lambda X, y: np.cov(X.T)}),
    ]
]
NO_KERNEL = (published.sign_constrained, sparse_weights, bias_first, weighted_features, some_features, metric)


def derived(primal, kind, params):
    X, y = published.sample(kind, m=30)
    given = {k: svmqp.Points(v) if k == "U" else v for k, v in published.resolve(params, X, y).items()}
    return svmqp.derive(primal, kind.replace("multioutput", "regression"), X=X, y=y, params=given)


@pytest.mark.parametrize(("primal", "kind", "params"), CASES, ids=[case[0].__name__ for case in CASES])
def test_the_source_reaches_the_primals_value_on_data_of_another_size(primal, kind, params):
    derivation, (X, y) = derived(primal, kind, params), published.sample(kind, m=24, d=5, seed=3)
    params = published.resolve(params, X, y)
    wanted = primal(X, y, **params).solve("CLARABEL")
    assert derivation.dual(X, y, **params).solve("CLARABEL") == pytest.approx(wanted, rel=1e-6)
    assert derivation.kernelizable == (primal not in NO_KERNEL)


def test_the_page_says_what_each_index_runs_over():
    text = " ".join(str(derived(*PUBLISHED["ranking_svm"])).split())
    assert "The index p runs over the n₁ rows of pairs" in text
    assert "0 ≤ α_p ≤ C, p = 1, …, n₁" in text


def test_the_source_refuses_an_array_of_another_shape_and_a_matrix_that_is_not_semidefinite():
    derivation, (X, y) = derived(*CASES[-1]), published.sample("classification")
    with pytest.raises(ValueError, match="the shape"):
        derivation.dual(X, y, C=1, Q=np.eye(3))
    with pytest.raises(ValueError, match="another branch"):
        derivation.dual(X, y, C=1, Q=np.diag([1.0, 1, 1, -1]))


X, Y = published.sample("classification", m=30)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": Y}, "needs X too"),
        ({"X": X}, "one entry for each point"),
        ({"X": X, "y": Y[1:]}, "one entry for each point"),
        ({"X": X, "y": np.arange(30) % 3}, "3 different values"),
        ({"X": X[:4], "y": Y[:4]}, "for each point or for each feature"),
        ({}, "one value for each feature"),
    ],
)
def test_an_example_that_does_not_show_the_shapes_is_refused(given, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.derive(weighted_features, params={"scale": np.arange(1.0, 5)}, **given)


def test_a_function_that_differs_on_the_example_is_refused():
    def primal(X, y, C):
        return bias_last(X, y, C if len(y) < 30 else 2 * C)

    with pytest.raises(svmqp.InputError, match="cannot be derived for your data"):
        svmqp.derive(primal, X=X, y=Y)


@pytest.mark.parametrize("part", [slice(None, 3), slice(2, None), slice(None, -2), slice(None, 13)])
def test_another_slice_is_not_taken_for_the_features(part):
    def primal(X, y, C):
        w = cp.Variable(X.shape[1] + 1)
        return minimise(cp.sum_squares(w) + cp.sum(w[part]) + C * hinge(y, X @ w[:-1] + w[-1]))

    with pytest.raises(svmqp.InputError, match=r"takes a part|failed on"):
        svmqp.derive(primal)


def test_a_matrix_that_hides_the_points_is_refused():
    def primal(X, y, L):
        w = cp.Variable(X.shape[1])
        return minimise(cp.quad_form(w, cp.psd_wrap(X.T @ L @ X)) + hinge(y, X @ w))

    with pytest.raises(svmqp.InputError, match="points inside the matrix"):
        svmqp.derive(primal, X=X, y=Y, params={"L": np.eye(30) - 1 / 30})
