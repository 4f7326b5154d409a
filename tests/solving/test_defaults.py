"""What is taken from the data: their standardisation, a Gaussian width, and a regression's ε and C."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app
from svmqp.estimators import FormulationRegressor
from svmqp.files.problem_file import read_problem


def wide(m, d):
    """Sparse, with one full column far from the origin."""
    random = np.random.default_rng(0)
    few = sparse.random_array((m, d), density=10 / d, rng=random)
    X = sparse.hstack([few, 1e6 + random.normal(size=(m, 1))], format="csr")
    return sparse.csr_array(X), np.arange(m) % 2


@pytest.mark.parametrize("kernel", ["linear", svmqp.Gaussian(30)])
def test_large_sparse_data_are_standardised_without_becoming_dense(kernel):
    X, y = wide(100, 110_000)
    solution = svmqp.solve("soft_margin", X, y, C=1e-3, reduction="sum", kernel=kernel, standardize=True)
    Z = StandardScaler().fit_transform(X[:, np.unique(X.indices)].toarray())
    peer = svm.SVC(C=1e-3, kernel="linear" if kernel == "linear" else "rbf", gamma=1 / 1800, tol=1e-10)
    wanted = peer.fit(Z, y).decision_function(Z[:3])
    np.testing.assert_allclose(solution.decision_function(X[:3]), wanted, atol=1e-6)
    assert solution.task.sample.X.nnz == X.nnz


@pytest.mark.parametrize(("name", "kernel"), [("no_bias", "linear"), ("soft_margin", "polynomial")])
def test_a_model_that_needs_the_centring_is_refused_before_it_fills_the_memory(name, kernel):
    with pytest.raises(svmqp.InputError, match="makes sparse data dense"):
        svmqp.solve(name, *wide(5000, 40_000), kernel=kernel, standardize=True)
    # 7·10⁷ values, in a tenth of the columns: held as a sparse array, they took 5 GB.
    with pytest.raises(svmqp.InputError, match="makes sparse data dense"):
        svmqp.solve(name, *wide(2800, 250_000), kernel=kernel, standardize=True, time_limit=1)


def width(X, **keywords):
    return svmqp.build("sphere_dual", X, kernel="gaussian", **keywords).task.sample.kernel.sigma


def test_the_name_gaussian_takes_its_width_from_the_data(tmp_path):
    # The variances are 9 and 9, so 2σ² = 18.
    X, y, path = [[0, 0], [6, 0], [0, 6], [6, 6]], [0, 1, 1, 0], tmp_path / "xor.csv"
    np.savetxt(path, np.c_[X, y], delimiter=",")
    printed = [
        svmqp.solve("dual", X, y, kernel="rbf"),
        svmqp.path("dual", X, y, kernel="gaussian", C=[1, 2])[1],
        svmqp.verify(X, y, kernel="gaussian", claims="strong-duality").title,
        CliRunner().invoke(app, ["solve", "dual", str(path), "--kernel", "gaussian"]).stdout,
    ]
    assert all("σ = 3," in str(each) for each in printed)
    assert width(X) == pytest.approx(3)
    assert width(np.c_[X, X, np.ones(4)], standardize=True) == pytest.approx(2**0.5)
    assert width([[0.1, 7]] * 3) == 1
    assert svmqp.solve("dual", X, y, kernel=svmqp.Gaussian()).kernel.sigma == 1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(-20, 20), st.floats(-1e6, 1e6), st.booleans())
def test_the_width_scales_with_the_points_and_counts_a_weight_as_copies(seed, power, shift, standardize):
    random, unit = np.random.default_rng(seed), 10.0**power
    X, counts = random.normal(size=(8, 3)), random.permutation(8) % 3
    keywords = {"kernel": "gaussian", "standardize": standardize, "solver": "engine"}
    moved = svmqp.solve("svdd", unit * (X + shift), sample_weight=counts, **keywords)
    wanted = 1.5**0.5 if standardize else unit * (X.repeat(counts, axis=0).var(axis=0).sum() / 2) ** 0.5
    assert moved.kernel.sigma == pytest.approx(wanted, rel=1e-8, abs=0)


def test_sparse_points_have_the_width_of_dense_ones():
    X, y = wide(50, 30_000)
    counts = np.arange(50) % 3
    solution = svmqp.solve("dual", X, y, kernel="gaussian", sample_weight=counts, solver="engine")
    assert solution.kernel.gamma == pytest.approx(1 / X.toarray().repeat(counts, axis=0).var(axis=0).sum())


LINE = np.arange(6.0)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from(["epsilon_svr", "nu_svr"]),
    st.sampled_from(["linear", "gaussian"]),
    st.sampled_from([1e-9, -0.02, 7, 1e9]),
    st.floats(-1e4, 1e4),
)
def test_a_regressions_defaults_follow_the_units_of_y(name, kernel, k, shift):
    random = np.random.default_rng(0)
    X, counts = random.normal(size=(20, 2)), np.arange(20) % 3
    y = np.sin(X[:, 0]) + X[:, 1]
    ours = svmqp.solve(name, X, k * (y + shift), kernel=kernel, sample_weight=counts)
    points, targets = X.repeat(counts, axis=0), y.repeat(counts)
    kind, tube = (svm.NuSVR, {}) if name == "nu_svr" else (svm.SVR, {"epsilon": targets.std() / 10})
    shape = {"kernel": kernel.replace("gaussian", "rbf"), "gamma": 1 / points.var(axis=0).sum()}
    peer = kind(C=targets.std(), tol=1e-10, **tube, **shape).fit(points, targets)
    np.testing.assert_allclose(ours.predict(X) / k - shift, peer.predict(X), atol=1e-4)


def test_tune_follows_the_units_of_y():
    options = {"formulation": "epsilon_svr", "kernel": "linear", "folds": 3}
    small, large = (svmqp.tune(LINE, y, **options).solution for y in (1 + 0.02 * LINE, 7 * LINE))
    # The flattest line in the tube misses each end by ε.
    assert large.w[0] == pytest.approx(7 - 2 * np.std(7 * LINE) / 10 / 5)
    np.testing.assert_allclose((small.predict(LINE) - 1) * 350, large.predict(LINE), atol=1e-5)


@pytest.mark.parametrize("name", ["epsilon_svr", "nu_svr"])
@pytest.mark.parametrize("y", [[0] * 6, [1e-30] * 6, [-7e12] * 6, [0.3, 0.1 + 0.2] * 3])
def test_constant_targets_give_that_constant(name, y):
    np.testing.assert_allclose(svmqp.solve(name, LINE, y).predict([-3, 9]), y[0], rtol=1e-9)


@pytest.mark.parametrize(("more", "C"), [("", 2), ("sample_weight = [1, 4]", 5), ('reduction = "sum"', 1)])
def test_a_problem_file_takes_no_default_from_its_data(tmp_path, more, C):
    path = tmp_path / "line.toml"
    path.write_text(
        f'formulation = "epsilon_svr"\nX = [0, 9]\ny = [0, 50]\n[params]\nkernel = "gaussian"\n{more}'
    )
    problem = read_problem(path)
    solution = svmqp.solve(problem.formulation, problem.X, problem.y, **problem.params)
    assert (solution.kernel.sigma, solution.parameters["C"], solution.epsilon) == (1, C, 0.1)


def test_the_estimator_of_a_named_regression_keeps_scikit_learns_defaults():
    ours, peer = FormulationRegressor("epsilon_svr"), svm.SVR(kernel="linear", tol=1e-9)
    found, wanted = (model.fit(LINE[:, None], 50 * LINE).predict([[0], [5]]) for model in (ours, peer))
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("name", ["soft_margin", "svdd"])
def test_no_step_of_a_standardised_solve_makes_sparse_data_dense(name):
    X, y = wide(300, 40_000)
    tracemalloc.start()
    svmqp.solve(name, X, None if name == "svdd" else y, standardize=True, solver="engine")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 300 * 40_000
