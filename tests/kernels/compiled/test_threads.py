import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from svmqp.kernels.compiled.threads import share


@pytest.mark.parametrize("length", [0, 1, 127, 1000])
@pytest.mark.parametrize("nanoseconds", [0, 1e6, 1e12])
def test_the_pieces_cover_everything_once(length, nanoseconds):
    visits = np.zeros(length)

    def work(piece):
        assert piece.start % 8 == 0
        visits[piece] += 1

    with threadpool_limits(3):
        share(work, length, 8, nanoseconds)
    assert np.all(visits == 1)


def test_an_error_in_any_piece_reaches_the_caller():
    def work(piece):
        if piece.stop == 100:
            raise MemoryError

    with threadpool_limits(3), pytest.raises(MemoryError):
        share(work, 100, 1, 1e12)
