"""Limits, repeatability, memory and start-up."""

import io
import subprocess
import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import svmqp
from support import blobs
from svmqp import engine
from svmqp.engine import kernel_values
from svmqp.engine.control import Control
from svmqp.formulations.keywords import read_task
from svmqp.tuning.path import Walk

GAUSSIAN = {"kernel": svmqp.Gaussian(gamma=0.5), "C": 5, "reduction": "sum"}


def solved(X, y, **keywords):
    return svmqp.solve("kernel_dual", X, y, solver="engine", **(GAUSSIAN | keywords))


def program_of(name, X, y, **keywords):
    return read_task(name, X, y, keywords).program


@pytest.mark.parametrize("m", [400, 2500])
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 1e-9}])
def test_a_limit_ends_with_bounds_that_hold(m, limit):
    X, y = blobs(1, m, 4, 0.5)
    with pytest.raises(svmqp.NotConvergedError, match=next(iter(limit))) as caught:
        solved(X, y, **limit)
    bounds = caught.value.best.certificate
    assert caught.value.gap == bounds.gap > 1e-8
    assert bounds.lower <= solved(X, y).objective <= bounds.upper


def test_the_same_input_gives_the_same_bits_on_any_number_of_threads():
    X, y = blobs(2, 3000, 5, 0.5)
    answers = []
    for threads in (1, 2, 2):
        with threadpool_limits(threads):
            answers.append(solved(X, y).alpha)
    assert np.array_equal(answers[0], answers[1])
    assert np.array_equal(answers[1], answers[2])


def test_an_interrupt_passes_through_and_gives_blas_its_threads_back():
    gaps = []

    def interrupt(gap):
        gaps.append(gap)
        if len(gaps) == 3:
            raise KeyboardInterrupt

    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(KeyboardInterrupt):
            engine.solve(program_of("dual", *blobs(3, 2500, 4, 0.5), **GAUSSIAN), Control(progress=interrupt))
        assert threadpool_info() == before
    assert all(0 < gap <= 1 for gap in gaps)


@pytest.mark.parametrize("m", [60, 1100])
@pytest.mark.parametrize("kernel", [svmqp.Polynomial(), svmqp.Gaussian()])
def test_inseparable_data_end_without_an_answer(m, kernel):
    X, y = blobs(4, m, 2, 0.5)
    X[y > 0] = np.resize(X[y <= 0], X[y > 0].shape)
    point = engine.solve(program_of("hard_margin", X, y, kernel=kernel), Control())
    assert point.certificate.gap == np.inf


def test_a_tolerance_below_rounding_error_ends_near_it():
    with pytest.raises(svmqp.NotConvergedError) as caught:
        solved(*blobs(5, 1500, 3, 1.0), tol=1e-17)
    assert caught.value.gap < 1e-11


def peak_megabytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("d", [4, 120])
def test_cache_mb_bounds_the_memory_and_leaves_the_answer(d):
    X, y = blobs(6, 4000, 4, 2.0)
    X = np.pad(X, ((0, 0), (0, d - 4)))
    roomy = solved(X, y)
    tight, peak = peak_megabytes(lambda: solved(X, y, cache_mb=4))
    assert tight.objective == pytest.approx(roomy.objective, rel=2e-8)
    assert peak < 4 + 2 + 3 * X.nbytes / 2**20  # the whole matrix would be 122


@pytest.mark.parametrize("kernel", [svmqp.Linear(), svmqp.Gaussian(gamma=0.1)])
def test_sparse_data_stay_sparse(kernel):
    X = sparse.random_array((1200, 50_000), density=4e-4, rng=0, format="csr")
    y = np.sign(X @ np.random.default_rng(0).standard_normal(50_000) + 0.1)
    solved(X, y, kernel=kernel)
    assert peak_megabytes(lambda: solved(X, y, kernel=kernel))[1] < 60  # dense, X alone would be 458


def test_a_warm_start_takes_fewer_steps_to_the_same_optimum():
    X, y = blobs(7, 4000, 3, 1.0)
    first = engine.solve(program_of("dual", X, y, **GAUSSIAN), Control())
    dearer, cold, warm = program_of("dual", X, y, **(GAUSSIAN | {"C": 6})), Control(), Control()
    expected = engine.solve(dearer, cold).value
    start = np.where(first.alpha == 5, 6, first.alpha * 1.2)
    assert engine.solve(dearer, warm, start).value == pytest.approx(expected, rel=2e-8)
    assert warm.iterations < cold.iterations / 2


def test_a_path_keeps_gaussian_values_only_if_they_all_fit(monkeypatch):
    monkeypatch.setattr(kernel_values, "_DEAR_IF_REUSED", 1.0)  # which 60 features reach on any processor
    X, y = blobs(7, 2000, 4, 1.0)
    X, keywords = np.pad(X, ((0, 0), (0, 56))), GAUSSIAN | {"C": [1, 2, 4]}
    expected = solved(X, y, C=4).objective
    whole = 4 * len(X) ** 2 / 2**20
    for cache_mb, kept in ((100, True), (10, False)):
        steps, peak = peak_megabytes(partial(svmqp.path, "dual", X, y, cache_mb=cache_mb, **keywords))
        assert steps[-1].objective == pytest.approx(expected, rel=2e-8)
        assert peak > whole if kept else peak < cache_mb


def test_a_long_path_of_short_steps_shows_progress(monkeypatch):
    terminal, now, begin = io.StringIO(), [0.0], Walk.solve
    terminal.isatty = lambda: True

    def a_second_later(walk, task):
        now[0] += 1
        return begin(walk, task)

    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + now[0])
    monkeypatch.setattr(Walk, "solve", a_second_later)
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    svmqp.path("dual", *blobs(7, 100, 2, 1.0), **(GAUSSIAN | {"C": [1, 2, 4, 8]}))
    assert "dual: gap" in terminal.getvalue()


def test_a_control_used_on_other_data_forgets_the_first():
    control = Control()
    for seed in (8, 9):
        point = engine.solve(program_of("dual", *blobs(seed, 1200, 3, 1.0), **GAUSSIAN), control)
        assert point.certificate.gap <= control.tol


@pytest.mark.parametrize(
    ("m", "d", "faster"), [(40, 2, False), (300, 30, False), (2000, 2, True), (40, 9000, True)]
)
def test_auto_leaves_teaching_problems_to_the_declarations(m, d, faster):
    assert engine.is_faster(program_of("dual", *blobs(0, m, d))) is faster


def test_a_small_problem_loads_neither_numba_nor_cvxpy():
    script = (
        "import sys, numpy as np, svmqp\n"
        "X = np.random.default_rng(0).standard_normal((1000, 3))\n"
        "svmqp.solve('dual', X, X[:, 0] > 0, kernel='gaussian', solver='engine').predict(X)\n"
        "print([name for name in ('numba', 'cvxpy') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["hard_margin", "soft_margin"])
def test_huge_kernel_values_give_no_warning_of_overflow(name):
    # K times s divides the hard margin's α and optimum by s. So small an α never reaches its penalty.
    X, y = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 2
    K = svmqp.Gaussian(1)(X)
    unit = svmqp.solve("hard_margin", K, y, kernel="precomputed", solver="engine")
    huge = svmqp.solve(name, 1e200 * K, y, kernel="precomputed", solver="engine")
    assert 1e200 * huge.objective == pytest.approx(unit.objective, rel=1e-7)
