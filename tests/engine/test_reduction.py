import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.svm import SVC

from svmqp.engine import reduction
from svmqp.engine.control import Control
from svmqp.kernels import Gaussian, Linear
from svmqp.kernels.space import space_of
from svmqp.optimality.families import Family


def program(X, y=None, price=1.0, family=Family.CLASSIFIER, kernel=None):
    space = space_of(kernel or Linear(), X, centre=family is not Family.ONE_CLASS)
    return family.program(space, y, price * np.ones(len(space)))


def solved(problem):
    point = reduction.solve(problem, Control(max_iter=600))
    assert point.certificate.gap <= 1e-8
    return point


def overlapping(m, d, noise=1.0, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((m, d))
    return X, np.where(X[:, 0] + 0.4 + noise * random.standard_normal(m) > 0, 1.0, -1.0)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_two_points_in_any_unit(unit):
    point = solved(program(unit * np.array([[1.0], [3.0]]), np.array([-1.0, 1.0]), np.inf))
    assert point.w == pytest.approx([1 / unit], rel=1e-12)
    assert point.alpha == pytest.approx([0.5 / unit**2] * 2, rel=1e-12)


def test_working_sets_end_at_the_weighted_optimum_of_libsvm():
    X, y = overlapping(4000, 3)
    price = np.random.default_rng(1).uniform(0.05, 0.2, len(y))
    point, peer = solved(program(X, y, price)), SVC(kernel="linear", tol=1e-7).fit(X, y, price)
    assert point.w == pytest.approx(peer.coef_[0], abs=1e-4)
    assert set(np.flatnonzero(point.alpha)) == set(peer.support_)
    assert np.count_nonzero((point.alpha > 0) & (point.alpha < price)) <= 4  # d + 1 in general position


def test_unscaled_breast_cancer():
    X, labels = load_breast_cancer(return_X_y=True)
    y = 2.0 * labels - 1
    assert solved(program(X, y)).value == pytest.approx(48.87572571, rel=1e-9)
    hard = solved(program(X, y, np.inf))
    scores = X @ hard.w
    assert scores[y > 0].min() - scores[y < 0].max() == pytest.approx(2, rel=1e-6)
    assert hard.alpha.sum() == pytest.approx(hard.w @ hard.w, rel=1e-8)


def test_a_sphere_finds_its_few_rows_among_many():
    X = np.random.default_rng(0).uniform(-1, 1, (20_000, 4))
    X[[17, 15_000]] = [[5, 0, 0, 0], [-3, 0, 0, 0]]
    point = solved(program(X, price=np.inf, family=Family.SPHERE))
    assert 2 * point.value == pytest.approx(16, rel=1e-12)
    assert list(np.flatnonzero(point.alpha)) == [17, 15_000]


def test_one_class_on_a_line_averages_the_nearest_rows():
    x = np.random.default_rng(0).permutation(np.arange(1.0, 5001))
    point = solved(program(x[:, None], price=1 / 500, family=Family.ONE_CLASS))
    assert point.w == pytest.approx([250.5], rel=1e-12)
    assert np.array_equal(point.alpha > 0, x <= 500)


def test_prices_that_sum_to_one_leave_one_feasible_point():
    X, _ = overlapping(8, 2)
    assert np.array_equal(solved(program(X, price=1 / 8, family=Family.SPHERE)).alpha, [1 / 8] * 8)


@pytest.mark.parametrize("m", [40, 20_000])
def test_w_is_zero_when_every_point_has_both_labels(m):
    X = np.repeat(overlapping(m // 4, 3)[0], 4, axis=0)
    point = solved(program(X, np.tile([1.0, 1, 1, -1], m // 4)))
    assert point.value == pytest.approx(m / 2, rel=1e-12)
    assert not point.w.any()


def test_sparse_rows_with_full_and_rare_columns_match_dense_rows():
    X, y = overlapping(5000, 20)
    X *= np.random.default_rng(1).random(X.shape) < np.geomspace(1, 0.002, 20)
    assert solved(program(sparse.csr_array(X), y)).w == pytest.approx(solved(program(X, y)).w, abs=1e-8)


def test_a_band_that_is_far_too_narrow_costs_only_time(monkeypatch):
    problem = program(*overlapping(30_000, 5))
    expected = solved(problem).value
    monkeypatch.setattr(reduction, "_DOUBT", 0.05)
    assert solved(problem).value == pytest.approx(expected, rel=1e-10)


def test_rows_that_tie_do_not_stall_the_shrinking():
    X = np.zeros((3000, 1))
    X[:3] = [[1], [2], [3]]
    # A tenth of the mass is on the far rows and the rest at 0, so c = 0.2 and Σαx² = 14/30.
    price = np.where(X[:, 0] > 0, 1 / 30, 1 / 2000)
    point = solved(program(sparse.csr_array(X), price=price, family=Family.SPHERE))
    assert 2 * point.value == pytest.approx(14 / 30 - 0.04, rel=1e-10)


def test_inseparable_classes_end_without_a_certificate():
    control = Control()
    assert reduction.solve(program(*overlapping(3000, 2), np.inf), control).certificate.gap > 0.5
    assert control.iterations < 1000


@pytest.mark.parametrize("steps", [1, 9, 14])
def test_a_stopped_run_still_encloses_the_optimum(steps):
    problem, gaps = program(*overlapping(20_000, 5)), []
    control = Control(max_iter=steps, progress=gaps.append)
    bounds = reduction.solve(problem, control).certificate
    assert (control.stopped_by, len(gaps)) == (f"max_iter={steps}", steps + 1)
    assert bounds.lower < solved(problem).value < bounds.upper < np.inf


def test_the_time_limit_stops_the_first_step():
    control = Control(time_limit=1e-9)
    reduction.solve(program(*overlapping(500, 2)), control)
    assert (control.iterations, control.stopped_by) == (0, "time_limit=1e-09")


def test_the_same_input_gives_the_same_bits():
    first, second = (solved(program(*overlapping(10_000, 4))) for _ in range(2))
    assert np.array_equal(first.alpha, second.alpha)


def test_it_suits_only_few_explicit_features():
    assert reduction.suits(program(*overlapping(50, 3)))
    assert not reduction.suits(program(*overlapping(50, 1000)))
    assert not reduction.suits(program(*overlapping(50, 3), kernel=Gaussian()))


@given(
    seed=st.integers(0, 10_000),
    m=st.sampled_from([6, 60, 2500]),
    family=st.sampled_from([Family.CLASSIFIER, Family.SPHERE, Family.ONE_CLASS]),
    unit=st.sampled_from([1e-6, 1.0, 1e6]),
    repeated=st.booleans(),
    hard=st.booleans(),
)
def test_awkward_data_are_certified(seed, m, family, unit, repeated, hard):
    random = np.random.default_rng(seed)
    X = random.standard_normal((m, 3))
    X = np.round(X) if repeated else X
    X[:2, 0] = [-1, 1]
    y = np.where(X[:, 0] + (0 if hard else 0.5) * random.standard_normal(m) * (np.arange(m) > 1) > 0, 1.0, -1)
    price = np.inf if hard else random.uniform(2, 20, m) / m
    solved(program(unit * (X + 2) * [1, 30, 0.01], y, price, family))


def test_a_very_low_price_still_pins_w_down():
    # As u → 0, the rarer class pays in full, and is matched by the nearest rows of the other.
    x = np.concatenate([np.arange(1.0, 4001), -np.arange(1.0, 1001)])
    point = solved(program(x[:, None] / 1000, np.sign(x), 1e-13))
    assert point.w / 1e-13 == pytest.approx([1001], rel=1e-3)


def test_one_class_around_the_origin_with_many_rows_of_zeros():
    X, _ = overlapping(6000, 3)
    X[:1500] = 0
    assert solved(program(X, price=1 / 3000, family=Family.ONE_CLASS)).value == 0
