"""The solvers of one working set."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp.engine.subproblem import BlockSolver, Subproblem, newton_step


def random_block(seed, rank):
    """A block at a point inside its box, and the dual as a function of β."""
    random = np.random.default_rng(seed)
    points, linear = random.standard_normal((40, rank)), random.standard_normal(40)
    K, (low, high) = points @ points.T, random.uniform(0.01, 1, (2, 40))
    return K, Subproblem(np.arange(40), np.zeros(40), -low, high, linear.copy()), linear


def assert_consistent(K, part, linear):
    assert np.all((part.low <= part.beta) & (part.beta <= part.high))
    assert part.beta.sum() == pytest.approx(0, abs=1e-12)
    assert part.slopes == pytest.approx(linear - K @ part.beta, abs=1e-10)


@pytest.mark.parametrize("compiled", [False, True])
@given(seed=st.integers(0, 1000), rank=st.sampled_from([1, 5, 80]))
def test_a_solved_block_meets_the_kkt_conditions(compiled, seed, rank):
    K, part, linear = random_block(seed, rank)
    BlockSolver(compiled, lambda: False).pairs_and_newton(K, part, 1e-9)
    assert_consistent(K, part, linear)
    assert part.slopes[part.beta < part.high].max() <= part.slopes[part.beta > part.low].min() + 1.1e-9


@given(seed=st.integers(0, 1000), rank=st.sampled_from([1, 5, 80]))
def test_newton_raises_the_dual_and_levels_the_rows_it_leaves_free(seed, rank):
    K, part, linear = random_block(seed, rank)
    newton_step(K, part, lambda: False)
    assert_consistent(K, part, linear)
    assert linear @ part.beta - part.beta @ K @ part.beta / 2 > 0
    if rank == 80:
        assert np.ptp(part.slopes[part.free()]) < 1e-9
