from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from svmqp.kernels import threads
from svmqp.kernels.threads import share, team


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


def test_teams_that_overlap_leave_the_limits_as_they_were():
    """The first to start is the first to end, so the other cannot be the one that lifts the limit."""
    first_in, second_in, first_out = Event(), Event(), Event()

    def first():
        with team():
            first_in.set()
            assert second_in.wait(20)
        first_out.set()

    def second():
        assert first_in.wait(20)
        with team():
            second_in.set()
            assert first_out.wait(20)

    with ThreadPoolExecutor(1) as setter:  # a thread that ends, so that it keeps no hold on the limit
        original = setter.submit(threadpool_limits, 2).result()
    try:
        before = threadpool_info()
        with ThreadPoolExecutor(2) as pool:
            for job in [pool.submit(first), pool.submit(second)]:
                job.result()
            assert threadpool_info() == before
    finally:
        with original:
            pass


def test_without_a_visible_blas_the_team_takes_the_usable_cores(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    with team() as size:
        assert size == 3


def test_a_blas_built_without_threads_sets_no_limit(monkeypatch):
    libraries = [
        {"num_threads": 1, "threading_layer": "disabled"},
        {"num_threads": 4, "threading_layer": "pthreads"},
    ]
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(info=lambda: libraries))
    assert threads.allowed_threads() == 4


@pytest.mark.parametrize("at_once", [None, 1, 2])
def test_jobs_with_jobs_of_their_own_come_back_in_order(at_once):
    with threads.team():
        found = threads.run_each(lambda n: threads.run_each(abs, range(0, -n, -1)), range(20), at_once)
    assert found == [list(range(n)) for n in range(20)]
