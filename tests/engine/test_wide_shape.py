"""Both methods and the certificate on the whole of the common shape, against primals written out in CVXPY."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import SVR, NuSVC

import svmqp
from support.wide import EPSILON, NU, VARIANTS, literal_value, wide_data, wide_program
from svmqp import engine
from svmqp.data.blocks import Blocks
from svmqp.engine import reduction, working_set
from svmqp.engine.control import Control
from svmqp.kernels.gram import factor
from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import certify, midpoint
from svmqp.optimality.finish import polish
from svmqp.optimality.program import reachable_sums

LINEAR, GAUSSIAN = svmqp.Linear(), svmqp.Gaussian(gamma=0.5)


def solved(program, method=engine):
    point = method.solve(program, Control(max_iter=5000))
    assert point.certificate.gap <= 1e-8
    return point


@pytest.mark.parametrize("name", VARIANTS)
@settings(max_examples=5)
@given(
    seed=st.integers(0, 1000),
    kernel=st.sampled_from([LINEAR, GAUSSIAN, svmqp.Polynomial()]),
    C=st.sampled_from([0.01, 1, 30]),
    repeated=st.booleans(),
)
def test_every_method_finds_the_literal_optimum_and_any_point_encloses_it(name, seed, kernel, C, repeated):
    X, y, t, u = wide_data(seed, 20)
    X = np.round(X) if repeated else X
    program, expected = (
        wide_program(name, kernel, X, y, t, C * u),
        literal_value(name, factor(kernel(X)), y, t, C * u),
    )
    guess = certify(program, C * np.random.default_rng(seed).standard_normal(len(program)))
    assert guess.certificate.lower <= expected + 1e-9
    assert guess.certificate.upper >= expected - 1e-9
    for point in (solved(program), solved(program, working_set), polish(program, guess)):
        assert point.value == pytest.approx(expected, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("name", VARIANTS)
def test_shrinking_working_sets_and_interior_points_agree(name):
    X, y, t, u = wide_data(1, 2000)
    program = wide_program(name, LINEAR, X, y, t, u / 10)
    as_sparse = wide_program(name, LINEAR, sparse.csr_array(X), y, t, u / 10)
    as_kernel = wide_program(name, svmqp.Polynomial(1, 0), X, y, t, u / 10)
    for point in (solved(program, working_set), solved(as_sparse), solved(as_kernel)):
        assert point.value == pytest.approx(solved(program).value, rel=2e-8, abs=1e-13)


@pytest.mark.parametrize("width", [3, 130])  # computed each time, and cached
def test_regression_predicts_as_libsvm_does(width):
    X, y, t, u = wide_data(2, 1200)
    X = np.pad(X, ((0, 0), (0, width - 3)))
    point = solved(wide_program("epsilon_svr", GAUSSIAN, X, y, t, u))
    peer = SVR(gamma=0.5, epsilon=EPSILON, tol=1e-7).fit(X, t, u)
    assert point.scores.values + midpoint(point.offsets) == pytest.approx(peer.predict(X), abs=1e-4)


def test_the_two_offsets_of_nu_classification_give_libsvms_scores():
    X, y, t, u = wide_data(3, 1300)
    X[:, 0] += y / 2
    point = solved(wide_program("nu_svc", GAUSSIAN, X, y, t, u))
    positive, negative = map(midpoint, point.intervals)
    scores = (point.scores.values + (positive + negative) / 2) / ((negative - positive) / 2)
    assert scores == pytest.approx(NuSVC(nu=NU, gamma=0.5, tol=1e-7).fit(X, y).decision_function(X), abs=1e-4)


@pytest.mark.parametrize("kernel", [LINEAR, svmqp.Polynomial(1, 0)])
def test_a_constant_in_the_kernel_stands_for_a_penalised_bias(kernel):
    # Both points are on the margin: w + b = −1 and 3w + b = 1.
    program = wide_program(
        "penalized_bias", kernel, np.array([[1.0], [3]]), np.array([-1.0, 1]), np.zeros(2), np.full(2, 9.0)
    )
    point = solved(program)
    assert point.value == pytest.approx((1 + 4) / 2)
    assert program.space.split(point.w, point.scale * program.coefficients(point.alpha))[1] == pytest.approx(
        -2
    )


@pytest.mark.parametrize("kernel", [LINEAR, svmqp.Polynomial(1, 0)])
@pytest.mark.parametrize("price", [50, np.inf])
def test_a_multiplier_may_exceed_one_when_signs_differ(kernel, price):
    # The circle through (±1, 0) that leaves out (0, 1/4) has its centre at (0, −15/8), so α₃ = 15/2.
    X, y = np.array([[1.0, 0], [-1, 0], [0, 0.25]]), np.array([1.0, 1, -1])
    point = solved(wide_program("svdd_negatives", kernel, X, y, y, np.full(3, price)))
    assert 2 * point.value == pytest.approx(1 + (15 / 8) ** 2, rel=1e-8)
    assert point.alpha[2] == pytest.approx(7.5, rel=1e-6)


@pytest.mark.parametrize("kernel", [LINEAR, GAUSSIAN])
@pytest.mark.parametrize("m", [10, 1200])
@pytest.mark.parametrize(
    ("name", "epsilon"), [("epsilon_svr", 0), ("epsilon_svr", 1), ("nu_svr", 0), ("huber_regression", 0)]
)
def test_constant_targets_have_the_optimum_zero(kernel, m, name, epsilon):
    X, y, _, u = wide_data(4, m)
    point = solved(wide_program(name, kernel, X, y, np.full(m, 0.7), u, epsilon=epsilon))
    assert point.value == pytest.approx(0, abs=1e-11)


@pytest.mark.parametrize("kernel", [LINEAR, GAUSSIAN])
def test_nu_is_feasible_up_to_twice_the_smaller_share(kernel):
    X, y, t, u = wide_data(5, 50)
    program = wide_program("nu_svc", kernel, X, y, t, u, nu=0.8)
    assert reachable_sums(program) == [pytest.approx((0, 0.6)), pytest.approx((-0.4, 0))]
    assert solved(program).alpha[y < 0] == pytest.approx(1 / 50)
    with pytest.raises(svmqp.InputError, match=r"unbounded.* -0\.405.* -0\.4 and 0"):
        solved(wide_program("nu_svc", kernel, X, y, t, u, nu=0.81))


@pytest.mark.parametrize("kernel", [LINEAR, svmqp.Polynomial(1, 0)])
@pytest.mark.parametrize("m", [30, 1200])
@pytest.mark.parametrize("name", ["no_bias", "epsilon_svr", "svdd_negatives"])
def test_constraints_that_cannot_be_met_end_without_a_bound(kernel, m, name):
    X, y, t, _ = wide_data(6, m)
    X[3], t[3] = X[0], t[0] + 1  # one point, with two labels and two targets
    X[4] = (X[0] + X[1]) / 2
    control = Control()
    point = engine.solve(wide_program(name, kernel, X, y, t, np.full(m, np.inf)), control)
    assert point.certificate.gap == np.inf
    assert control.iterations < 2000


@pytest.mark.parametrize("kernel", [LINEAR, svmqp.Polynomial(1, 0)])
def test_a_tube_without_slack_is_certified(kernel):
    # The flattest line within 1/4 of (0, 0), (1, 1) and (2, 2) has slope 3/4.
    t = np.arange(3.0)
    program = wide_program("epsilon_svr", kernel, t[:, None], t, t, np.full(3, np.inf), epsilon=0.25)
    assert solved(program).value == pytest.approx(9 / 32, rel=1e-8)


def test_a_second_solve_in_the_same_space_may_change_the_diagonal_term():
    X, y, t, u = wide_data(7, 1200)
    first, control = wide_program("squared_hinge", GAUSSIAN, X, y, t, u), Control()
    second = replace(first, diagonal_term=first.diagonal_term / 2)
    start = engine.solve(first, control).alpha
    assert engine.solve(second, control, start).value == pytest.approx(solved(second).value, rel=2e-8)


def test_a_tube_at_a_price_that_magnifies_rounding_is_certified():
    t = np.arange(3.0) / 1000
    program = wide_program("epsilon_svr", LINEAR, 1000 * t[:, None], t, t, np.full(3, 1e8), epsilon=0.00025)
    assert solved(program).value == pytest.approx(9e-6 / 32, rel=1e-8)


class Listed(Blocks):
    def __init__(self, parts):
        self.parts = parts

    def each(self, function, arguments, entries):
        return Listed(self.gather(function, arguments))

    def gather(self, function, arguments):
        columns = [each.parts if isinstance(each, Listed) else [each] * len(self.parts) for each in arguments]
        return list(map(function, *columns))

    def deal(self, values):
        return Listed(values)


class InBlocks(Listed):
    """A program cut by its points, with one small block that holds a single class."""

    def __init__(self, whole, y):
        place = np.where((np.arange(len(y)) < 20) & (y > 0), 0, 1 + (np.arange(len(y)) > len(y) / 3))
        parts = [whole.subset(np.flatnonzero(whole.at_multipliers(place) == block)) for block in range(3)]
        super().__init__(parts)
        self.terms = Listed([replace(part, space=LinearSpace(part.space.X[:, :0])) for part in parts])
        self.count = len(whole)
        self.combined, self.class_offsets, self.has_features = 0, False, True
        for name in ("sums", "hard", "width", "is_linear", "gap_floor", "loss"):
            setattr(self, name, getattr(whole, name))

    def __len__(self):
        return self.count


@pytest.mark.parametrize("name", VARIANTS)
def test_blocks_give_the_optimum_of_the_whole(name):
    X, y, t, u = wide_data(8, 1500)
    X[:, 0] += y
    whole = wide_program(name, LINEAR, X, y, t, u / 10)
    assert solved(InBlocks(whole, y), reduction).value == pytest.approx(solved(whole).value, rel=2e-8)
