import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import svmqp
from svmqp.engine.kernel_values import KernelValues, Tiled, cached
from svmqp.kernels.space import KernelSpace

X = np.random.default_rng(0).standard_normal((90, 3))
K = (X @ X.T + 1) ** 2
EVERY = np.arange(90)


class Counted(KernelValues):
    rows = 0

    def fill(self, table, slots, sources, targets):
        self.rows += len(sources)
        super().fill(table, slots, sources, targets)


def some(random, rows):
    return np.sort(random.choice(rows, random.integers(1, len(rows) + 1), replace=False))


@given(seed=st.integers(0, 1000), share=st.sampled_from([0.01, 0.3, 0.6, 8]))
def test_any_order_of_requests_gives_the_kernels_values(seed, share):
    random, values = (
        np.random.default_rng(seed),
        cached(KernelValues(KernelSpace(svmqp.Polynomial(), X)), share * K.nbytes),
    )
    for _ in range(6):
        attended = some(random, EVERY) if random.random() < 0.6 else EVERY.copy()
        values.attend(attended)
        for targets in (attended, some(random, EVERY), attended):
            rows = some(random, attended)
            weights = random.standard_normal(len(rows))
            np.testing.assert_allclose(values.block(rows), K[np.ix_(rows, rows)], atol=1e-12)
            np.testing.assert_allclose(
                values.product(rows, weights, targets), weights @ K[rows][:, targets], atol=1e-10
            )


def test_with_room_no_row_is_computed_twice():
    source = Counted(KernelSpace(svmqp.Polynomial(), X))
    values = cached(source, 8 * K.nbytes)
    for attended in (EVERY, EVERY[::2], EVERY[::3], EVERY):
        values.attend(attended)
        values.block(attended)
    assert source.rows == len(X)


def test_cheap_values_are_kept_only_once_rows_that_fit_are_to_be_reused():
    source, weights = Counted(KernelSpace(svmqp.Polynomial(), X)), np.ones(len(X))
    source.nanoseconds = 3.0
    values = cached(Tiled(source.space, source, np.float64), K.nbytes)
    for reused, computed in ((90, 40), (90, 80), (40, 120), (40, 120)):
        values.reuse(reused)
        values.attend(EVERY)
        np.testing.assert_allclose(values.block(EVERY[:40]) @ weights[:40], K[:40, :40].sum(axis=1))
        assert source.rows == computed
