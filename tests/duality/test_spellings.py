"""Published primals, typed as their papers print them. CVXPY's value of the primal is what is expected."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from support import published
from support.primals import minimise


def hinge(margins):
    return cp.sum(cp.pos(1 - margins))


def plane(X):
    return cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")


def by_class(X, y):
    """W, and 1 for each rival class."""
    return cp.Variable((X.shape[1], y.max() + 1), name="W"), 1 - np.eye(y.max() + 1)[y]


def generalised_dwd(X, y):
    (w, b), xi, r = plane(X), cp.Variable(len(y), nonneg=True), cp.Variable(len(y), nonneg=True)
    return minimise(cp.sum(r**-2 + 5 * xi), r == cp.multiply(y, X @ w + b) + xi, cp.sum_squares(w) <= 1)


def power_of_a_slack(X, y, C):
    (w, b), xi = plane(X), cp.Variable(len(y), nonneg=True)
    return minimise(cp.sum_squares(w) + C * cp.sum(xi**3), C * cp.multiply(y, X @ w + b) >= 1 - xi)


def p_norm(X, y):
    w, b = plane(X)
    return minimise(cp.norm(w, 3) + hinge(cp.multiply(y, X @ w + b)))


def loop_over_pairs(X, y, pairs):
    w, _ = plane(X)
    return minimise(cp.sum_squares(w) + sum(cp.pos(1 - w @ (X[i] - X[j])) for i, j in pairs))


def pairs_from_the_targets(X, y):
    (w, _), (i, j) = plane(X), np.nonzero(y[:, None] > y + 1)
    return minimise(cp.sum_squares(w) + hinge((X[i] - X[j]) @ w))


def area_under_the_curve(X, y):
    w, _ = plane(X)
    return minimise(cp.sum_squares(w) + hinge((X[y > 0] @ w)[:, None] - (X[y < 0] @ w)[None, :]))


def positions_of_a_class(X, y):
    (w, b), P, U = plane(X), np.where(y == 1)[0], np.where(y == -1)[0]
    xi = cp.Variable(len(U), nonneg=True)
    return minimise(cp.sum_squares(w) + cp.sum(xi), X[P] @ w + b >= 1, X[U] @ w + b <= xi - 1)


def masked_squares(X, y, known):
    w, b = plane(X)
    return minimise(cp.sum_squares(w) + known @ cp.square(y - X @ w - b) / known.sum())


def masked_huber(X, y, known):
    w, b = plane(X)
    return minimise(cp.sum_squares(w) + ~known @ cp.huber(y - X @ w - b, 0.5))


def squares_on_one_class(X, y):
    (w, b), xi = plane(X), cp.Variable(len(y), nonneg=True)
    loss = cp.sum_squares(cp.multiply(1 + y, xi)) + cp.sum_squares(xi[y > 0]) + cp.sum(xi[y < 0])
    return minimise(cp.sum_squares(w) + loss, cp.multiply(y, X @ w + b) >= 1 - xi)


def mean_of_one_class(X, y):
    w, b = plane(X)
    f = X @ w + b
    return minimise(cp.sum_squares(w) + cp.mean(f[y < 0]) / 2 + cp.mean(cp.pos(-f[y > 0])))


def loop_over_classes(X, y):
    (W, _), xi = by_class(X, y), cp.Variable(len(y))
    own = cp.sum(cp.multiply(X, W.T[y]), axis=1)
    rivals = (own - X @ W[:, r] >= (y != r) - xi for r in range(y.max() + 1))
    return minimise(cp.sum_squares(W) + cp.sum(xi), *rivals)


def softmax_by_point(X, y):
    W, _ = by_class(X, y)
    return minimise(
        cp.sum_squares(W) + sum(cp.log_sum_exp(x @ W) - x @ W[:, c] for x, c in zip(X, y, strict=True))
    )


def squared_rivals(X, y):
    W, is_rival = by_class(X, y)
    lead = cp.sum(cp.multiply(X @ W, 1 - is_rival), axis=1, keepdims=True) - X @ W
    return minimise(cp.sum_squares(W) + cp.sum_squares(cp.multiply(-is_rival, cp.pos(1 - lead))))


def lee_lin_wahba(X, y):
    W, is_rival = by_class(X, y)
    xi = cp.Variable(is_rival.shape, nonneg=True)
    cost = cp.sum_squares(W) + cp.sum(cp.multiply(is_rival, xi))
    return minimise(cost, xi - 1 / y.max() >= X @ W, cp.sum(W, axis=1) == 0)


def all_thresholds(X, y):
    w, b = cp.Variable(X.shape[1]), cp.Variable(y.max())
    losses = (hinge(cp.multiply(np.where(y > j, 1, -1), X @ w - b[j])) for j in range(y.max()))
    return minimise(cp.sum_squares(w) + sum(losses))


def many_tasks(X, y, tasks):
    count = tasks.max() + 1
    w, V = cp.Variable(X.shape[1]), cp.Variable((count, X.shape[1]))
    f = X @ w + cp.sum(cp.multiply(X, V[tasks]), axis=1)
    return minimise(cp.sum_squares(w) + cp.sum_squares(V) / count + hinge(cp.multiply(y, f)))


PARAMS = {
    "C": lambda X, y: 2.0,
    "pairs": lambda X, y: [(i, (3 * i + 1) % len(y)) for i in range(len(y) - 4)],
    "known": lambda X, y: np.arange(len(y)) % 3 > 0,
    "tasks": lambda X, y: np.arange(len(y)) % (len(y) // 5),
}
# The task, a part of the printed dual, and whether the engine takes it.
PRIMALS = {
    generalised_dwd: ("classification", "(½α_i)^(2/3) − √(", False),
    power_of_a_slack: ("classification", "  Σ_i α_i y_i = 0", True),
    p_norm: ("classification", "‖Σ_i α_i y_i x_i‖_{3/2} ≤ 1", False),
    loop_over_pairs: ("regression", "0 ≤ α_p ≤ 1", True),
    pairs_from_the_targets: ("regression", "0 ≤ α_p ≤ 1", True),
    area_under_the_curve: ("classification", "0 ≤ α_ps ≤ 1", False),
    positions_of_a_class: ("classification", "0 ≤ α*_s ≤ 1", True),
    masked_squares: ("regression", "Σ_i known_i α_i = 0", True),
    squares_on_one_class: ("classification", "[y_i = +1]", True),
    masked_huber: ("regression", "α_i", True),
    mean_of_one_class: ("classification", "α_i", True),
    loop_over_classes: ("multiclass", "Σ_r α_ir = 1", True),
    softmax_by_point: ("multiclass", "Σ_r α_ir = 1", True),
    squared_rivals: ("multiclass", "a_ir = δ_y(i),r Σ_c α_ic − α_ir", True),
    lee_lin_wahba: ("multiclass", "a_ir = (1/n_c) Σ_c α_ic − α_ir", False),
    all_thresholds: ("multiclass", "0 ≤ α_pi ≤ 1", False),
    many_tasks: ("classification", "(n_c/4) Σ_i Σ_j Σ_r", False),
}


def data_for(primal, m):
    X, y = published.sample(PRIMALS[primal][0], m=m, seed=m)
    names = primal.__code__.co_varnames[2 : primal.__code__.co_argcount]
    return X, y, {name: PARAMS[name](X, y) for name in names}


@pytest.mark.parametrize("primal", PRIMALS, ids=lambda primal: primal.__name__)
def test_the_dual_is_the_papers_and_has_the_primals_value_on_fresh_data(primal):
    (task, text, fits_the_engine), (X, y, params) = PRIMALS[primal], data_for(primal, 15)
    derivation = svmqp.derive(primal, task, X=X, y=y, params=params)
    assert text in next(step.text for step in derivation.steps if step.title == "Dual")
    X, y, params = data_for(primal, 20)
    wanted = primal(X, y, **params).solve("CLARABEL")
    assert derivation.dual(X, y, **params).solve("CLARABEL") == pytest.approx(wanted, rel=1e-6)
    if fits_the_engine:
        solution = svmqp.solve(primal, X, y, task=task, params=params, solver="engine")
        assert solution.certificate.lower == pytest.approx(wanted, rel=1e-6)


def test_squared_slacks_of_many_classes_come_from_the_scores_and_not_from_a_rough_alpha():
    def primal(X, y):
        W, is_rival = by_class(X, y)
        xi = cp.Variable(is_rival.shape)
        lead = cp.sum(cp.multiply(X @ W, 1 - is_rival), axis=1, keepdims=True) - X @ W
        return minimise(cp.sum_squares(W) + cp.sum_squares(xi), lead >= is_rival - xi)

    X, y = published.sample("multiclass", m=200)
    solution = svmqp.solve(primal, X, y, task="multiclass", kernel="gaussian", solver="engine", tol=1e-5)
    scores = solution.decision_function(X)
    shortfall = 1 - np.eye(3)[y] + scores - scores[np.arange(len(y)), y, None]
    assert solution.variables["xi"] == pytest.approx(np.maximum(shortfall, 0), abs=1e-9)


def test_a_set_of_pairs_may_be_empty():
    solution = svmqp.solve(pairs_from_the_targets, [0, 1, 2], [0, 0.1, 0.2], task="regression")
    assert solution.objective == pytest.approx(0, abs=1e-9)


def test_a_slack_that_costs_nothing_does_not_hide_the_scores():
    X, y, _ = data_for(lee_lin_wahba, 15)
    solution = svmqp.solve(lee_lin_wahba, X, y, task="multiclass")
    assert solution.decision_function(X) == pytest.approx(X @ solution.variables["W"])


def test_fixed_weights_suit_the_interior_point_method_but_not_a_proof():
    X, y, _ = data_for(mean_of_one_class, 600)
    found = svmqp.solve(mean_of_one_class, X, y, solver="engine").objective
    assert found == pytest.approx(mean_of_one_class(X, y).solve("CLARABEL"), rel=1e-6)
    assert "a fixed weight in w" in svmqp.prove(svmqp.solve(mean_of_one_class, X[:9].round(), y[:9])).reason


def test_an_array_is_points_or_not_whatever_an_earlier_call_took_it_for():
    def universum(X, y, U):
        w, b = plane(X)
        return minimise(cp.sum_squares(w) + hinge(cp.multiply(y, X @ w + b)) + cp.sum_squares(U @ w + b))

    X, y = published.sample("classification", m=15)
    plain, marked = (svmqp.derive(universum, X=X, y=y, params={"U": U}) for U in (X[:6], svmqp.Points(X[:6])))
    assert (plain.kernelizable, marked.kernelizable) == (False, True)
    assert "svmqp.Points(U)" in plain.steps[-1].text


def test_a_refusal_names_its_cause():
    def masked(X, y, known):
        w, _ = plane(X)
        return minimise(cp.sum_squares(w) + known @ cp.logistic(-cp.multiply(y, X @ w)))

    def near(X, y, start):
        w, _ = plane(X)
        return minimise(cp.sum_squares(w - start) + hinge(cp.multiply(y, X @ w)))

    X, y = published.sample("classification", m=15)
    with pytest.raises(svmqp.InputError, match=r"the weight 0.*f\[mask\]"):
        svmqp.derive(masked, X=X, y=y, params={"known": PARAMS["known"](X, y)})
    with pytest.raises(svmqp.InputError, match=r"each pass of a loop \(write \(y == r\) @ loss"):
        svmqp.derive(published.multi_task, X=X, y=y, params={"tasks": PARAMS["tasks"](X, y)})
    with pytest.raises(svmqp.InputError, match="start has a value for each feature"):
        svmqp.solve(near, X, y, params={"start": np.ones(4)}, solver="engine")


def test_a_dual_that_was_derived_for_a_mask_says_so_and_takes_no_weights():
    X, y, params = data_for(masked_squares, 15)
    derivation = svmqp.derive(masked_squares, "regression", X=X, y=y, params=params)
    assert "each known_i is 0 or 1" in " ".join(derivation.steps[0].text.split())
    with pytest.raises(ValueError, match="each entry of known must be True or False"):
        derivation.dual(X, y, known=2.5 * params["known"])
