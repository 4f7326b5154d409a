"""Random primals of the class. `derive` confirms each dual itself; here it is solved once more, afresh."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp

# Each entry is one piece of mathematics, in several spellings.
REGULARISERS = {
    "ridge": [
        lambda w, r: 0.5 * cp.sum_squares(w),
        lambda w, r: cp.norm(w) ** 2 / 2,
        lambda w, r: w @ w / 2,
        lambda w, r: cp.sum(cp.square(w / np.sqrt(2))),
    ],
    "weighted ridge": [lambda w, r: r * cp.sum_squares(w), lambda w, r: cp.quad_over_lin(w, 1 / r)],
    "1-norm": [
        lambda w, r: r * cp.norm1(w),
        lambda w, r: cp.sum(cp.abs(w)) * r,
        lambda w, r: cp.norm(r * w, 1),
    ],
    "2-norm": [lambda w, r: cp.norm(w) / 3, lambda w, r: cp.pnorm(w / 3, 2)],
    "∞-norm": [lambda w, r: cp.norm(w, "inf"), lambda w, r: cp.max(cp.abs(w))],
    "elastic": [
        lambda w, r: cp.sum_squares(w) + r * cp.norm1(w),
        lambda w, r: r * cp.norm(w, 1) + cp.norm(w) ** 2,
    ],
}
ERRORS = {
    "classification": [
        lambda X, y, w, b: 1 - cp.multiply(y, X @ w + b),
        lambda X, y, w, b: np.ones(len(y)) - (y[:, None] * X) @ w - y * b,
        lambda X, y, w, b: -(np.diag(y) @ (w @ X.T + b) - 1),
    ],
    "regression": [lambda X, y, w, b: y - X @ w - b, lambda X, y, w, b: -(b + X @ w) + y],
}
LOSSES = {
    "hinge": [
        lambda e, xi, t: (cp.pos(e), []),
        lambda e, xi, t: (-cp.minimum(0, -e), []),
        lambda e, xi, t: (xi, [xi >= 0, e <= xi]),
        lambda e, xi, t: (xi, [xi - e >= 0, -xi <= 0]),
    ],
    "squared hinge": [
        lambda e, xi, t: (cp.pos(e) ** 2, []),
        lambda e, xi, t: (cp.square(xi), [xi >= e]),
        lambda e, xi, t: (cp.power(xi, 2), [xi >= e, xi >= 0]),
    ],
    "square": [lambda e, xi, t: (cp.square(e), []), lambda e, xi, t: (xi**2, [xi == e])],
    "absolute": [lambda e, xi, t: (cp.abs(e), []), lambda e, xi, t: (xi, [e <= xi, -xi <= e])],
    "pinball": [
        lambda e, xi, t: (cp.maximum(e, -t * e), []),
        lambda e, xi, t: (cp.pos(e) + t * cp.neg(e), []),
        lambda e, xi, t: (xi, [xi >= e, xi / t + e >= 0]),
    ],
    "tube": [
        lambda e, xi, t: (cp.pos(cp.abs(e) - t), []),
        lambda e, xi, t: (cp.pos(e - t) + cp.pos(-e - t), []),
        lambda e, xi, t: (xi, [cp.abs(e) <= t + xi, xi >= 0]),
    ],
    "huber": [lambda e, xi, t: (cp.huber(e, t), [])],
    "squared tube": [lambda e, xi, t: (cp.square(cp.maximum(e - t, 0, -e - t)), [])],
}
TOTALS = {
    "sum": [lambda z, X, y, C, s: C * cp.sum(z), lambda z, X, y, C, s: np.full(len(y), C) @ z],
    "mean": [
        lambda z, X, y, C, s: C * cp.mean(z),
        lambda z, X, y, C, s: C / len(y) * cp.sum(z),
        lambda z, X, y, C, s: cp.sum(C * z) / X.shape[0],
    ],
    "weighted": [lambda z, X, y, C, s: C * s @ z, lambda z, X, y, C, s: cp.sum(cp.multiply(z, s * C))],
    "by class": [
        lambda z, X, y, C, s: (C * (1 + y) / 2 + (1 - y) / 2) @ z,
        lambda z, X, y, C, s: np.where(y > 0, C, 1) @ z,
    ],
}
LIMITS = {
    "none": [lambda w, b: []],
    "positive": [lambda w, b: [w >= 0], lambda w, b: [-w <= 0]],
    "ball": [lambda w, b: [cp.norm(w) <= 2], lambda w, b: [2 - cp.norm2(w) >= 0]],
    "box": [lambda w, b: [cp.norm_inf(w) <= 1], lambda w, b: [cp.max(cp.abs(w)) <= 1]],
    "bias": [lambda w, b: [b <= 0.25], lambda w, b: [b - 1 / 4 <= 0]],
}
BIASES = {
    "free": [lambda b: 0],
    "squared": [lambda b: b**2 / 2, lambda b: 0.5 * cp.sum_squares(b)],
    "absolute": [cp.abs, lambda b: cp.maximum(-b, b)],
    "huber": [cp.huber],
}
PARTS = (REGULARISERS, ERRORS, LOSSES, TOTALS, LIMITS, BIASES)


def primal_of(spellings):
    regulariser, error, loss, total, limits, bias = spellings

    def primal(X, y, C, r, t, s):
        w, b, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b"), cp.Variable(len(y), name="xi")
        losses, constraints = loss(error(X, y, w, b), xi, t)
        cost = regulariser(w, r) + total(losses, X, y, C, s) + bias(b)
        return cp.Problem(cp.Minimize(cost), constraints + limits(w, b))

    return primal


def dual_text(derivation):
    return next(step.text for step in derivation.steps if step.title == "Dual").split("\n\n")[1]


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=False))
def test_two_spellings_give_one_dual_with_the_primals_value(random):
    names = [random.choice(list(part)) for part in PARTS]
    task = names[1]
    names[3] = "sum" if (task, names[3]) == ("regression", "by class") else names[3]
    rng = np.random.default_rng(random.randrange(100))
    X, params = rng.normal(size=(10, 4)), {"C": 1.7, "r": 0.6, "t": 0.3, "s": rng.uniform(0.2, 2, 10)}
    y = rng.normal(size=10) if task == "regression" else np.resize([1.0, -1, -1], 10)
    first, second = (
        primal_of([random.choice(p[n]) for p, n in zip(PARTS, names, strict=True)]) for _ in "12"
    )
    derivations = [svmqp.derive(primal, task, params=params) for primal in (first, second)]
    assert dual_text(derivations[0]) == dual_text(derivations[1]), names
    other = params | {"C": 0.9, "t": 0.6}
    value = derivations[0].dual(X, y, **other).solve(solver="CLARABEL")
    spelled = primal_of([part[name][0] for part, name in zip(PARTS, names, strict=True)])
    assert value == pytest.approx(spelled(X, y, **other).solve(solver="CLARABEL"), rel=1e-5, abs=1e-7)
    assert derivations[0].kernelizable == (
        names[0] in ("ridge", "weighted ridge", "2-norm") and names[4] not in ("positive", "box")
    )
