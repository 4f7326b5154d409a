from dataclasses import replace

import numpy as np
import pytest
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

from support import labels_for
from svmqp.formulations.keywords import read_task
from svmqp.proof.exact_dual import Optimum
from svmqp.proof.exact_gram import RationalMatrix
from svmqp.proof.exact_problem import read_exactly
from svmqp.proof.exact_search import search
from svmqp.proof.rationals import Budget, Unproved


def problem(name, X, y, price):
    found = read_exactly(read_task(name, X, labels_for(name, y), {}), Budget(30))
    return replace(found.dual, upper=[price] * len(X)), found.gram


def optimum_from(alpha, dual, gram):
    return Optimum(dual, gram, search(dual, gram, dual.feasible_near(np.array(alpha)), Budget(30)))


@given(st.lists(st.sampled_from([0, 0.3, 0.5, 1]), min_size=4, max_size=4))
def test_any_guess_is_corrected(alpha):
    found = optimum_from(alpha, *problem("soft_margin", [0, 4, 5, 6], [-1, 1, -1, 1], fmpq(1)))
    assert (found.value, found.w) == (fmpq(43, 18), [fmpq(1, 3)])


@given(st.integers(0, 10**6), st.sampled_from(["soft_margin", "svdd", "one_class"]))
def test_degenerate_problems_end_at_one_optimum_from_any_start(seed, name):
    rng = np.random.default_rng(seed)
    parts = problem(name, rng.integers(0, 3, (14, 2)), np.arange(14) % 2, fmpq(1, 4))
    first, second = (optimum_from(rng.choice([0, 0.1, 0.25], 14), *parts) for _ in range(2))
    assert (first.value, first.w, first.offsets) == (second.value, second.w, second.offsets)


@pytest.mark.parametrize(
    "beta", [[0, 0], [fmpq(-1, 2) + fmpq(1, 10**40), fmpq(1, 2) - fmpq(1, 10**40)], [-1, 1]]
)
@pytest.mark.parametrize(("name", "price"), [("soft_margin", fmpq(1)), ("hard_margin", None)])
def test_the_check_has_no_tolerance(name, price, beta):
    parts = problem(name, [1, 3], [-1, 1], price)
    assert Optimum(*parts, [fmpq(-1, 2), fmpq(1, 2)]).value == fmpq(1, 2)
    with pytest.raises(Unproved, match="KKT"):
        Optimum(*parts, list(map(fmpq, beta)))


def test_classes_that_meet_have_no_optimum():
    with pytest.raises(Unproved, match="cannot be separated"):
        optimum_from([0, 0, 0], *problem("hard_margin", [0, 1, 2], [1, -1, 1], None))


def test_a_huge_table_is_refused_before_it_is_read():
    with pytest.raises(Unproved, match="too large"):
        RationalMatrix(np.broadcast_to(0.0, (10**6, 10**4)), Budget(60))
