"""Every operation on the data is recorded or refused, also one that changes nothing on a small sample."""

import math
import re

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy import asarray
from sklearn.preprocessing import scale

import svmqp
from support.primals import margins, minimise, variables
from svmqp.duality.reading.function import read
from svmqp.duality.values import Values
from svmqp.formulations.user import Trial, read_function

C = 2.0


def changed_by(change, task="regression"):
    """`change(X, y, C)` gives the points, the labels and the penalty."""

    def primal(X, y, C):
        X, y, u = change(X, y, C)
        w, b, _ = variables(X)
        loss = cp.abs(y - X @ w - b) if task == "regression" else cp.pos(1 - margins(X, y, w, b))
        return minimise(cp.sum_squares(w) + cp.sum(cp.multiply(u, loss)))

    return primal


def reading_of(change, task="regression"):
    return read(read_function("primal", changed_by(change, task)), task, {"C": C})


def wild(task="regression", m=40, d=3):
    rng = np.random.default_rng(0)
    y = np.exp(5 * rng.normal(size=m)) if task == "regression" else np.resize([1.0, -1, -1], m)
    return Trial("wild", task, 1e3 * rng.normal(size=(m, d)), y, {"C": 5000.0}), rng


def written(array, key, value):
    array[key] = value
    return array


def filled(y, C):
    u = np.zeros(len(y))
    for i in range(len(y)):
        u[i] = {1: C, -1: 2}[int(y[i])]
    return u


def doubled_in_place(y):
    same = y
    same *= 2
    return y


def through_a_view(y):
    column = y.reshape(-1, 1)
    column[column > 100] = 100
    return y


@pytest.mark.parametrize(
    ("task", "change"),
    [
        ("regression", lambda X, y, C: (X, np.minimum(y, 100), np.minimum(C, 1000))),
        ("regression", lambda X, y, C: (np.array(X, dtype=float), asarray(y).clip(-100, 100), float(C))),
        ("regression", lambda X, y, C: (X, np.round(np.log(y), 3), math.sqrt(C) / (len(y) - 1))),
        ("regression", lambda X, y, C: (X, np.nan_to_num(y).astype(np.float32), np.full(len(y), C))),
        ("regression", lambda X, y, C: (X, written(y, y > 100, 100), C / len(y[y < 100]))),
        ("regression", lambda X, y, C: (X, np.clip(y, 0, 100, out=y), np.arange(len(y)) < 35)),
        ("regression", lambda X, y, C: (X, doubled_in_place(y), 0.7 / X.shape[0])),
        ("classification", lambda X, y, C: (X, y, np.array([C if label > 0 else 1 for label in y]))),
        ("classification", lambda X, y, C: (X, np.where(y == np.unique(y)[1], 1, -1), filled(y, C))),
        ("classification", lambda X, y, C: (X, y, written(np.ones(len(y)), y == 1, C / sum(y == 1)))),
    ],
)
def test_what_is_recorded_holds_on_wild_data(task, change):
    assert reading_of(change, task).agrees_on(*wild(task))


@pytest.mark.parametrize(
    ("change", "guard"),
    [
        (lambda X, y, C: (X, y, min(C, 1000)), "np.greater(C, 1000)"),
        (lambda X, y, C: (X, y, 2 if np.asarray(y).max() > 100 else 1), "np.greater(np.max(y), 100)"),
        (lambda X, y, C: (X, y, 2 if len(y) > 200 else 1), "np.greater(m, 200)"),
        (lambda X, y, C: (X, y, 2 if X.shape[1] > 200 else 1), "np.greater(d, 200)"),
        (lambda X, y, C: (X, y, 2 if cp.Variable(len(y)).size > 200 else 1), "np.greater(m, 200)"),
    ],
)
def test_a_branch_becomes_a_guard(change, guard):
    assert reading_of(change).guards == {guard: False}


def test_the_dual_refuses_the_branch_that_was_not_derived():
    derivation = svmqp.derive(changed_by(lambda X, y, C: (X, y, C if len(y) < 200 else 1)), "regression")
    assert "np.less(m, 200)" in derivation.steps[0].text
    with pytest.raises(ValueError, match="another branch"):
        derivation.dual(np.ones((200, 2)), np.ones(200), C=C)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y, C: (np.clip(X, -50, 50), y, C), "uses clip on X"),
        (lambda X, y, C: (np.nan_to_num(np.asarray(X)), y, C), "uses nan_to_num on X"),
        (lambda X, y, C: (np.where(abs(X) > 9, 0, X), y, C), "uses absolute on X"),
        (lambda X, y, C: (X.astype(np.float32), y, C), "converts X to float32"),
        (lambda X, y, C: (X.clip(max=50) if isinstance(X, np.ndarray) else X, y, C), "uses clip on X"),
        (lambda X, y, C: (scale(X, with_mean=False, with_std=False), y, C), "passes X to sklearn"),
        (lambda X, y, C: (X[:1000], y[:1000], C), "takes a part of X"),
        (lambda X, y, C: (X[y < 100], y[y < 100], C), "takes a part of X"),
        (lambda X, y, C: (X, np.array([min(target, 100) for target in y]), C), "branches on a value"),
        (lambda X, y, C: (X, y, 2 if len(y) > 20 else 1), "branches on np.greater(m, 20)"),
        (lambda X, y, C: (X, y, cp.max(y).value), "reads the value of a CVXPY expression"),
    ],
)
def test_a_refusal_names_the_operation_and_its_line(change, cause):
    with pytest.raises(
        svmqp.InputError, match=re.escape(f"{change.__code__.co_firstlineno}: the primal {cause}")
    ):
        reading_of(change)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y, C: (X, through_a_view(y), C), "writes into"),
        (lambda X, y, C: (X, np.nan_to_num(y, copy=False), C), "cannot be followed"),
        (lambda X, y, C: (X, y, [1 if i < 500 else 2 for i in range(len(y))]), "from number 500 on"),
        (lambda X, y, C: (X, y, [1 + i // 500 for i, _ in enumerate(y)]), "from number 500 on"),
        (lambda X, y, C: (X, y, [([1] * 100 + [2] * 200)[i] for i in range(len(y))]), "one formula for all"),
    ],
)
def test_a_hidden_change_is_refused(change, cause):
    with pytest.raises(svmqp.InputError, match=cause):
        svmqp.derive(changed_by(change), "regression")


def test_a_reading_leaves_the_users_module_and_cvxpy_as_they_were():
    before = dict(globals()), dict(vars(cp.Expression))
    with pytest.raises(svmqp.InputError):
        reading_of(lambda X, y, C: (np.clip(np.asarray(X), -50, 50), y, C / len(y)))
    assert (globals(), dict(vars(cp.Expression))) == before


def test_capped_targets_on_dask():
    def capped(X, y):
        w = cp.Variable(X.shape[1], name="w")
        return minimise(cp.sum_squares(w) + cp.sum_squares(np.minimum(y, 100) - X @ w))

    x = np.linspace(0, 1, 1000)
    y = written(x.copy(), 501, 1e4)
    t = np.minimum(y, 100)
    lazy = da.from_array(x[:, None], chunks=(500, 1)), da.from_array(y, chunks=500)
    solution = svmqp.solve(capped, *lazy, task="regression")
    assert solution.objective == pytest.approx(t @ t - (x @ t) ** 2 / (1 + x @ x))


def hinge_with(term):
    def primal(X, y, s):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + term(cp.pos(1 - margins(X, y, w, b)), w, s))

    return primal


@pytest.mark.parametrize(
    ("term", "s", "cause"),
    [
        (
            lambda z, w, s: cp.sum(z) + cp.norm1(cp.multiply(s, w)),
            np.arange(4.0),
            "one value for each feature",
        ),
        (lambda z, w, s: cp.sum(z) + cp.norm1(s @ w), np.ones((5, 4)), "has the shape (5, 4)"),
        (lambda z, w, s: np.mean(s) * cp.sum(z), np.arange(1.0, 4), "a vector of any length"),
    ],
)
def test_an_array_that_is_not_for_each_point_is_refused(term, s, cause):
    with pytest.raises(svmqp.InputError, match=f"The parameter s .*{re.escape(cause)}"):
        svmqp.derive(hinge_with(term), params={"s": s})


def test_a_dual_for_a_number_refuses_a_vector():
    derivation = svmqp.derive(hinge_with(lambda z, w, s: cp.sum(z) + cp.norm1(cp.multiply(s, w))))
    with pytest.raises(ValueError, match="one number in s"):
        derivation.dual(np.eye(2), np.array([1.0, -1]), s=np.array([0.0, 1]))


@pytest.mark.parametrize(
    ("term", "s"),
    [
        (lambda z, w, s: (1 + ~s) @ z, np.arange(8) % 3 == 0),
        (lambda z, w, s: (2 - s) @ z, np.arange(8) % 3 == 0),
        (lambda z, w, s: (1 + (s & 1)) @ z, np.arange(8)),
    ],
)
def test_truth_values_and_whole_numbers_keep_their_type(term, s):
    X, y, primal = np.random.default_rng(0).normal(size=(8, 2)), np.resize([1.0, -1], 8), hinge_with(term)
    value = svmqp.derive(primal, params={"s": s}).dual(X, y, s=s).solve(solver="CLARABEL")
    assert value == pytest.approx(primal(X, y, s).solve(solver="CLARABEL"))


def limited_covariance(X, y, z):
    w, b, _ = variables(X)
    cost = cp.sum_squares(w) + cp.sum(cp.pos(1 - margins(X, y, w, b)))
    return minimise(cost, cp.abs(z @ (X @ w + b)) <= 0.05)


def slack_on_the_radius(X, y, z):
    c, R, xi = variables(X)
    return minimise(R**2 + cp.sum(xi) / 2, cp.norm(X - c[None, :], axis=1) <= R + xi, xi >= 0)


@pytest.mark.parametrize("primal", [limited_covariance, slack_on_the_radius])
def test_the_dual_has_the_primals_value(primal):
    X, y = np.random.default_rng(0).normal(size=(8, 2)), np.resize([1.0, -1], 8)
    z = np.repeat([1.0, -1], 4)  # its sum is 0, so the dual must not divide by that
    value = svmqp.derive(primal, params={"z": z}).dual(X, y, z=z).solve(solver="CLARABEL")
    assert value == pytest.approx(primal(X, y, z).solve(solver="CLARABEL"), rel=1e-6)


def pinball(z):
    return cp.maximum(z, -z / 2)


@pytest.mark.parametrize(
    ("task", "loss", "is_shown"),
    [
        ("regression", lambda f, y: cp.pos(cp.abs(y - f) - 0.1), True),
        ("regression", lambda f, y: cp.abs(y - y.mean() - f), False),
        ("regression", lambda f, y: cp.square(y - np.median(y) - f), False),
        ("regression", lambda f, y: cp.pos(cp.abs(y - 5 - f) - 0.1), False),
        ("regression", lambda f, y: cp.abs(np.log(y) - f), False),
        ("classification", lambda f, y: pinball(1 - cp.multiply(y, f)), True),
        ("classification", lambda f, y: cp.square(y - f), True),
        ("classification", lambda f, y: pinball(1 + cp.multiply(y, f)), False),
        ("classification", lambda f, y: cp.square((y + 1) / 2 - f), False),
        ("classification", lambda f, y: cp.sum_squares(f[y == 1]) + cp.sum(cp.pos(1 + f[y == -1])), False),
        ("unlabelled", lambda f, y: cp.pos(1 - f) + f / 2, True),
        ("unlabelled", lambda f, y: cp.pos(1 - f) + cp.pos(f - 1.1), False),
    ],
)
def test_the_decision_function_is_shown_only_if_the_loss_rewards_it(task, loss, is_shown):
    def primal(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + cp.sum(loss(X @ w + b, y)))

    assert ("f(x) =" in svmqp.derive(primal, task).steps[-1].text) == is_shown


ON_POINTS = [
    lambda X: np.asarray(X, dtype=float),
    lambda X: X - X.mean(axis=0),
    lambda X: X / np.abs(X).max(),
    lambda X: X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 50),
    lambda X: np.array(X) / 3,
    lambda X: np.clip(X, -50, 50),
    lambda X: X / 2 if X.max() > 100 else X,
]
ON_TARGETS = [
    lambda y: np.asarray(y).copy(),
    lambda y: np.minimum(y, 100),
    lambda y: np.where(abs(y) < 1e-4, 0, y),
    lambda y: np.round(y, 6),
    lambda y: written(y, y < -100, 0),
    lambda y: y - np.median(y),
    lambda y: np.sign(y) * np.log1p(np.abs(y)),
    lambda y: y / max(1000, float(y.max())),
]
ON_PENALTIES = [
    lambda C: float(C) / 2,
    lambda C: min(C, 1000),
    lambda C: np.clip(C, 1e-3, 1000),
    lambda C: math.sqrt(2 * C),
]
LOSSES = [cp.abs, cp.square, cp.huber, pinball]


@settings(max_examples=12)
@given(
    *(st.lists(st.sampled_from(changes), max_size=2) for changes in (ON_POINTS, ON_TARGETS, ON_PENALTIES)),
    st.sampled_from(LOSSES),
)
@example(ON_POINTS[:2], ON_TARGETS[:3], ON_PENALTIES[2:], cp.abs)
def test_random_changes_give_the_right_dual_or_a_refusal(on_points, on_targets, on_penalty, loss):
    def applied(changes, value):
        for change in changes:
            value = change(value)
        return value

    def primal(X, y, C):
        X, y, C = applied(on_points, X), applied(on_targets, y), applied(on_penalty, C)
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + C * cp.sum(loss(y - X @ w - b)))

    if ON_POINTS[5] in on_points:
        with pytest.raises(svmqp.InputError, match="uses clip"):
            svmqp.derive(primal, "regression")
        return
    dual, rng = svmqp.derive(primal, "regression").dual, np.random.default_rng(0)
    reading = read(read_function("primal", primal), "regression", {"C": C})
    for size, penalty in ((1e-6, 1.0), (1e-2, 5000.0), (1, 1.0), (300, 1e-4), (1e6, 1.0)):
        X, y, params = size * rng.normal(size=(8, 2)), size * rng.normal(size=8), {"C": penalty}
        if not reading.passes_guards(Values(X, y, params)):
            with pytest.raises(ValueError, match="another branch"):
                dual(X, y, **params)
        elif size in (1e-6, 1e6):  # the solver is no oracle here, so the primal's expressions are compared
            assert reading.agrees_on(Trial("scaled", "regression", X, y, params), rng)
        else:
            value, optimum = (made(X, y, **params).solve(solver="CLARABEL") for made in (dual, primal))
            assert value == pytest.approx(optimum, rel=1e-5, abs=1e-7)


def by_columns(X, y):
    filled = np.empty(X.shape)
    for k in range(X.shape[1]):
        filled[:, k] = y * X[:, k]
    return filled


def test_each_way_into_cvxpy_keeps_the_formula():
    def plain(X, y, C):
        w, xi = cp.Variable(X.shape[1]), cp.Variable(len(y))
        cost = cp.sum_squares(w) + C * cp.sum(xi)
        return cp.Problem(cp.Minimize(cost), [cp.multiply(y, X @ w) >= 1 - xi, xi >= -C, xi <= len(y)])

    def roundabout(X, y, C):
        w, xi = cp.Variable(X.shape[1]), cp.Variable(len(y), bounds=[-C, len(y)])
        cost = cp.sum_squares(w) + (cp.Parameter(value=C) * cp.sum(xi) + cp.Constant([C] * len(y)) @ xi) / 2
        return cp.Problem(cp.Minimize(cost), [by_columns(X, y) @ w >= 1 - xi])

    first, second = (
        read(read_function("primal", f), "classification", {"C": 2}) for f in (plain, roundabout)
    )
    assert second.problem == first.problem
    assert not second.fixed
