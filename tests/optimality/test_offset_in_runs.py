import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp.kernels.space import LinearSpace
from svmqp.optimality.certificate import offset_interval
from svmqp.optimality.families import Family

M = 6000  # several rows to a run


@given(seed=st.integers(0, 1000), decimals=st.sampled_from([0, 2, 12]), share=st.sampled_from([0.001, 0.5]))
def test_the_bias_lies_between_two_order_statistics(seed, decimals, share):
    random = np.random.default_rng(seed)
    scores, positives = random.standard_normal(M).round(decimals), int(share * M)
    signs = random.permutation(np.where(np.arange(M) < positives, 1.0, -1.0))
    program = Family.CLASSIFIER.program(LinearSpace(scores[:, None]), signs, np.full(M, 0.1))
    assert offset_interval(program, scores) == tuple(np.sort(signs - scores)[positives - 1 : positives + 1])


@pytest.mark.parametrize(("n", "rho"), [(600, (600, 601)), (600.5, (601, 601)), (M, (M, np.inf))])
def test_rho_is_an_interval_only_when_nu_m_is_whole(n, rho):
    scores = np.random.default_rng(0).permutation(np.arange(1.0, M + 1))
    program = Family.ONE_CLASS.program(LinearSpace(scores[:, None]), np.ones(M), np.full(M, 1 / n))
    assert offset_interval(program, scores) == (-rho[1], -rho[0])
