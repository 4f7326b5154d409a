"""The certificate of a user's primal is for the problem that the function builds on the user's data."""

from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import svmqp
from support import blobs
from support.primals import margins, minimise, variables
from svmqp.duality import analysis
from svmqp.optimality import recovery
from svmqp.solving import derived_route

X, Y = blobs(3)
GAUSSIAN = svmqp.Gaussian(2)


def tube_of(setting):
    def tube(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) / 2 + 100 * cp.sum(cp.pos(cp.abs(y - X @ w - b) - setting["eps"])))

    return tube


def test_a_global_that_changes_between_solves_is_seen():
    # The line must pass within eps of (0, 0) and (20, 200), so w = 10 − eps/10.
    tube = tube_of(setting := {})
    for setting["eps"], optimum in ((10, Fraction(81, 2)), (50, Fraction(25, 2))):
        solution = svmqp.solve(tube, [0, 10, 20], [0, 100, 200], task="regression")
        assert solution.objective == pytest.approx(optimum)
        assert svmqp.prove(solution).objective == optimum


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize("kernel", [None, svmqp.Polynomial(1, c=0)], ids=str)
def test_formulas_that_differ_from_the_function_certify_nothing(monkeypatch, blocks, kernel):
    # Read with the narrower tube, the answer is feasible and has its value. Its lower bound is false.
    stale, read = tube_of({"eps": 10}), analysis.read
    monkeypatch.setattr(analysis, "read", lambda user, *rest: read(replace(user, function=stale), *rest))
    points = np.array([[0.0], [10], [20]])
    arguments = (tube_of({"eps": 50}), da.from_array(points, 2) if blocks else points, [0, 100, 200])
    if blocks:
        with pytest.raises(svmqp.InputError, match=r"linear kernel|cannot be solved on Dask"):
            svmqp.solve(*arguments, task="regression", kernel=kernel)
    else:
        assert svmqp.solve(*arguments, task="regression", kernel=kernel).objective == pytest.approx(12.5)


def test_capped_targets_in_memory_and_on_dask():
    def capped(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + cp.sum_squares(np.minimum(y, 100) - X @ w - b))

    points, targets = np.linspace(0, 1, 1000)[:, None], np.linspace(0, 1, 1000)
    targets[501] = 1e4
    x, t = points[:, 0] - points.mean(), np.minimum(targets, 100) - np.minimum(targets, 100).mean()
    for data in (points, da.from_array(points, 300)):
        solution = svmqp.solve(capped, data, targets, task="regression")
        assert solution.objective == pytest.approx(t @ t - (x @ t) ** 2 / (x @ x + 1))


def test_on_dask_a_loop_cannot_hide_the_costs_of_late_points():
    costs = [1.0] * 280 + [9.0] * 20

    def looped(X, y):
        w, b, _ = variables(X)
        losses = [cost * cp.pos(1 - label * (x @ w + b)) for x, label, cost in zip(X, y, costs, strict=False)]
        return minimise(cp.sum_squares(w) + cp.sum(cp.hstack(losses)))

    points, labels = blobs(m=300)
    with pytest.raises(svmqp.InputError, match="cannot be solved on Dask"):
        svmqp.solve(looped, da.from_array(points, (150, -1)), labels)


def clipped(X, y):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - margins(np.clip(X, -5, 5), y, w, b))))


def norm_by_size(X, y):
    w, b, _ = variables(X)
    size = cp.norm1(w) if len(y) > 200 else cp.norm2(w)
    return minimise(size**2 + cp.sum(cp.pos(1 - margins(X, y, w, b))))


@pytest.mark.parametrize("primal", [clipped, norm_by_size])
def test_what_a_small_sample_does_not_show_has_no_kernel_form(primal):
    points, labels = blobs(m=210)
    value = primal(9 * points, labels).solve("CLARABEL")
    assert svmqp.solve(primal, 9 * points, labels).objective == pytest.approx(value, rel=1e-6)
    with pytest.raises(svmqp.InputError, match="kernel"):
        svmqp.solve(primal, 9 * points, labels, kernel=GAUSSIAN)


@pytest.mark.filterwarnings("ignore:.*matrix multiplication", r"ignore:\s*This use of")
@pytest.mark.parametrize("use", [lambda f: svmqp.solve(f, X, Y), svmqp.derive], ids=["solve", "derive"])
def test_the_two_slips_are_refused_with_their_line(use):
    def star(X, y):
        w, b, xi = variables(X)
        return minimise(cp.sum_squares(w) + cp.sum(xi), y * (X @ w + b) >= 1 - xi, xi >= 0)

    def column(X, y):
        w, b = cp.Variable((X.shape[1], 1)), cp.Variable()
        return minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b))))

    for primal, remedy in ((star, r"inner product.*cp\.multiply"), (column, r"all pairs.*cp\.Variable\(d\)")):
        with pytest.raises(svmqp.InputError, match=f"line {primal.__code__.co_firstlineno + 2}: .*{remedy}"):
            use(primal)


@pytest.mark.parametrize("row", [np.s_[None, :], np.s_[:]])
def test_a_table_of_pairs_is_no_slip(row):
    def ranking(X, y):
        w = cp.Variable(X.shape[1])
        f, above = X @ w, 1.0 * (y[:, None] > y)
        return minimise(cp.sum_squares(w) + 9 * cp.sum(cp.multiply(above, cp.pos(1 - (f[:, None] - f[row])))))

    # The nearest pair is 1 apart, so w = 1.
    assert svmqp.solve(ranking, [0, 1, 3], [0, 1, 2], task="regression").objective == pytest.approx(1)


@pytest.mark.parametrize("labelled", [np.arange(3) != 1, np.array([0, 2, 2]), [True, False, True]])
def test_masks_and_indices_arrive_as_they_were_given(labelled):
    def partly(X, y, labelled):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w), margins(X[labelled], y[labelled], w, b) >= 1)

    solution = svmqp.solve(partly, [0, 1, 4], [-1, 1, 1], params={"labelled": labelled})
    assert solution.variables == pytest.approx({"w": 0.5, "b": -1})


@pytest.mark.parametrize("blocks", [False, True])
def test_a_point_of_weight_zero_does_not_change_the_standardisation(blocks):
    def weighted(X, y, sample_weight):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) / 2 + sample_weight @ cp.pos(1 - margins(X, y, w, b)))

    points, labels = np.array([[0.0], [1], [2], [3], [4], [1000]]), [0, 0, 0, 1, 1, 1]
    given = da.from_array(points, 5) if blocks else points
    ours = svmqp.solve(weighted, given, labels, sample_weight=[1, 1, 1, 1, 1, 0], standardize=True)
    without = svmqp.solve("soft_margin", points[:5], labels[:5], standardize=True)
    assert ours.decision_function(points) == pytest.approx(without.decision_function(points), abs=1e-6)


def _negated(monkeypatch, owner, name, change):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: change(right(*arguments)))


def _with_negated_direction(found):
    return replace(found, directions={name: v.times(-1) for name, v in found.directions.items()})


@pytest.mark.parametrize(
    ("name", "kernel", "fault"),
    [
        *((name, None, "offset") for name in ("squared_hinge", "l1_margin", "epsilon_svr", norm_by_size)),
        ("nu_svc", GAUSSIAN, "offset"),
        ("epsilon_svr", GAUSSIAN, "direction"),
        ("svdd_negatives", None, "direction"),
    ],
)
def test_a_wrong_predictor_is_never_returned(monkeypatch, name, kernel, fault):
    if fault == "offset":
        _negated(monkeypatch, recovery, "_predictor", lambda right: replace(right, offset=-right.offset))
    else:
        _negated(monkeypatch, derived_route, "optimum_at", _with_negated_direction)
    with pytest.raises(svmqp.SvmqpError, match="failed its last check"):
        svmqp.solve(name, X + 1, X[:, 0] + 3 if name == "epsilon_svr" else Y, kernel=kernel)


# Each takes the training values and their scale, and gives the function that is applied to any values.
OF_POINTS = {
    "same": lambda X, s: lambda Z: Z,
    "scaled": lambda X, s: lambda Z: Z / 3,
    "negated": lambda X, s: np.negative,
    "moved": lambda X, s: lambda Z: Z + s,
    "centred": lambda X, s: lambda Z: Z - X.mean(axis=0),
    "whitened": lambda X, s: lambda Z: s * Z / X.std(axis=0),
    "clipped": lambda X, s: lambda Z: np.clip(Z, -s, s),
    "clipped far out": lambda X, s: lambda Z: np.minimum(Z, 6 * s),
    "absolute": lambda X, s: np.abs,
    "reversed": lambda X, s: lambda Z: Z[:, ::-1],
}
# These also give the way back from a score to a target, if there is one.
OF_TARGETS = {
    "same": lambda y, s: (y, lambda f: f),
    "scaled": lambda y, s: (-y / 4, lambda f: -4 * f),
    "moved": lambda y, s: (y - s, lambda f: f + s),
    "centred": lambda y, s: (y - y.mean(), lambda f: f + y.mean()),
    "capped": lambda y, s: (np.minimum(y, 5 * s), None),
    "logged": lambda y, s: (s * np.log(y / s), None),
}
LOSSES = {
    "hinge": lambda y, f, s: cp.sum(cp.pos(1 - cp.multiply(y, f))),
    "squared hinge": lambda y, f, s: cp.sum_squares(cp.pos(1 - cp.multiply(y, f))),
    "logistic": lambda y, f, s: cp.sum(cp.logistic(-cp.multiply(y, f))),
    "squares": lambda y, f, s: cp.sum_squares(y - f) / s**2,
    "tube": lambda y, f, s: cp.sum(cp.pos(cp.abs(y - f) - s / 5)) / s,
}


@pytest.mark.filterwarnings("ignore::svmqp.SvmqpWarning")
@settings(max_examples=40)
@given(
    st.sampled_from(list(LOSSES)),
    st.lists(st.sampled_from(list(OF_POINTS)), max_size=2),
    st.sampled_from(list(OF_TARGETS)),
    st.sampled_from([("w", "b"), ("beta", "beta_0"), ("b", "w"), ("c", "t"), ("alpha", "rho")]),
    st.sampled_from([1, -1, 3]),
    st.tuples(st.integers(-6, 6), st.integers(-6, 6)),
    st.booleans(),
)
@example("hinge", [], "same", ("w", "b"), 1, (6, 0), False)
@example("tube", [], "same", ("c", "t"), -1, (-6, 6), False)
def test_a_random_primal_is_right_or_refuses(loss, steps, target, names, factor, powers, states):
    is_regression = loss in ("squares", "tube")

    def written(X, y, size, spread):
        """The problem in any units, and its true predictions. The optimum is the same in all."""
        w, b, maps = cp.Variable(X.shape[1], name=names[0]), cp.Variable(name=names[1]), []
        for step in steps:
            maps.append(OF_POINTS[step](X, size))
            X = maps[-1](X)
        flip = -1 if target == "scaled" else 1
        y, back = OF_TARGETS[target](y, spread) if is_regression else (flip * y, lambda f: flip * f)

        def score(Z):
            for each in maps:
                Z = each(Z)
            return Z @ w + factor * b

        cost = (size / spread) ** 2 * cp.sum_squares(w) + LOSSES[loss](y, X @ w + factor * b, spread)
        return minimise(cost), score, back

    def primal(X, y):
        problem, score, back = written(X, y, size, spread)
        return svmqp.Model(problem, lambda Z: back(score(Z))) if states and back else problem

    rng = np.random.default_rng(0)
    points, new = rng.normal(size=(21, 2)), 5 * rng.normal(size=(9, 2))
    y = points @ [1, -0.5] + rng.normal(size=21) / 2
    y = y + 5 if is_regression else np.sign(y)
    size, spread = 10.0 ** powers[0], 10.0 ** (powers[1] * is_regression)
    problem, score, back = written(points, y, 1, 1)
    optimum = problem.solve("CLARABEL")
    task = "regression" if is_regression else "classification"
    solution = svmqp.solve(primal, size * points, spread * y, task=task, tol=1e-7)
    assert solution.certificate.lower - 1e-6 <= optimum <= solution.certificate.upper + 1e-6
    is_plain = set(steps) <= {"same", "scaled", "negated", "moved"} and target in ("same", "scaled", "moved")
    if solution.predictor.refusal is not None:
        assert not is_plain
        assert not (states and back)
        return
    assert back is not None
    # The offset need not be unique, so the true score is taken at the variables that were returned.
    problem, score, back = written(size * points, spread * y, size, spread)
    for variable in problem.variables():
        variable.value = solution.variables[variable.name()]
    assert problem.objective.value == pytest.approx(optimum, rel=1e-5)
    assert solution.decision_function(size * new) == pytest.approx(back(score(size * new).value), rel=1e-6)


@pytest.mark.parametrize("left", [1e-3, 0])
def test_a_constant_that_cancels_counts_in_the_gap(left):
    points, labels = blobs(m=600, d=5)

    def hinge(X, y, constant=0):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + cp.sum(cp.pos(1 - margins(X, y, w, b))) - constant)

    value = hinge(points, labels).solve("CLARABEL", tol_gap_rel=1e-12, tol_gap_abs=1e-12)
    bounds = svmqp.solve(hinge, points, labels, params={"constant": (1 - left) * value}, tol=1e-3).certificate
    assert bounds.lower - 1e-9 <= left * value <= bounds.upper + 1e-9
    assert bounds.upper - bounds.lower <= bounds.gap * (left * value * 1.001 or value * 1.001)
    assert left or "near 0" in bounds.assumption
