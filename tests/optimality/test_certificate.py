"""A certificate encloses the optimum whatever it is handed, and is tight only at the optimum."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import CASES, case_keywords
from svmqp.formulations.keywords import read_task
from svmqp.optimality.certificate import certify, offset_interval
from svmqp.optimality.finish import polish

EXACT = [title for title, case in CASES.items() if isinstance(case.get("expect", {}).get("objective"), str)]


def task_of(title):
    case = CASES[title]
    return read_task(case["solve"].split()[0], case["X"], case.get("y"), case_keywords(case))


@pytest.mark.parametrize("title", EXACT)
def test_any_point_gives_true_bounds(title):
    task, rng = task_of(title), np.random.default_rng(0)
    for size in (0, 1e-3, 1, 1e3):
        alpha, w = size * rng.normal(size=len(task.rows)), size * rng.normal(size=task.sample.X.shape[1])
        for point in (certify(task.program, alpha), certify(task.program, alpha, w)):
            _, bounds = task.shape.value(task, point)
            assert bounds.lower <= Fraction(CASES[title]["expect"]["objective"]) <= bounds.upper


@pytest.mark.parametrize("title", EXACT)
def test_the_active_set_method_finishes_from_a_poor_start(title):
    task = task_of(title)
    point = polish(task.program, certify(task.program, np.zeros(len(task.rows))))
    optimum = float(Fraction(CASES[title]["expect"]["objective"]))
    assert task.shape.value(task, point)[0] == pytest.approx(optimum, rel=1e-12)


def test_a_small_error_in_alpha_shows_in_the_gap():
    program = task_of("bounded-support-vectors").program
    assert certify(program, np.array([2 / 9, 1, 1, 2 / 9])).certificate.gap < 1e-13
    # Moving both outer α by δ moves w by 6δ, and so lowers the dual by 18δ².
    bounds = certify(program, np.array([2 / 9 + 1e-4, 1, 1, 2 / 9 + 1e-4])).certificate
    assert bounds.lower == pytest.approx(43 / 18 - 18e-8, rel=1e-12)
    assert bounds.gap > 1e-8


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 3), st.booleans()), max_size=8))
def test_the_offset_interval_is_exactly_the_set_of_minimisers(rows):
    scores, weights, labels = map(np.array, zip((0, 1, False), (1, 2, True), *rows, strict=True))
    program = read_task("dual", scores, labels, {"sample_weight": weights, "C": 0.7}).program
    offsets = np.arange(-8, 9)
    costs = np.maximum(1 - np.where(labels, 1, -1) * (scores + offsets[:, None]), 0) @ weights
    best = offsets[costs == costs.min()]
    assert offset_interval(program, scores.astype(float)) == (best.min(), best.max())


@pytest.mark.parametrize(
    ("nu", "m", "interval"), [(0.1, 30, (3, 4)), (0.07, 100, (7, 8)), (0.25, 10, (3, 3))]
)
def test_a_whole_number_of_rows_survives_rounding(nu, m, interval):
    scores = np.arange(1.0, m + 1)
    lower, upper = offset_interval(read_task("one_class", scores, None, {"nu": nu}).program, scores)
    assert (-upper, -lower) == interval
