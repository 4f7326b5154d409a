"""One team of threads for compiled loops and BLAS alike: two teams would fight over the same cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

# In nanoseconds of one core. Less is not worth waking a thread for, and more would keep Ctrl-C waiting.
_LEAST_PIECE = 1.5e5
_MOST_PIECE = 5e7

_local = threading.local()


class _SerialBlas:
    """Holds BLAS to one thread for as long as any team is at work."""

    def __init__(self) -> None:
        self._lock, self._teams, self._threads = threading.Lock(), 0, 1
        self._limit: Any = None

    def __enter__(self) -> int:
        with self._lock:
            if self._teams == 0:
                self._threads = min((library["num_threads"] for library in _blas().info()), default=1)
                self._limit = _blas().limit(limits=1)
            self._teams += 1
            return self._threads

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._teams -= 1
            if self._teams == 0:
                self._limit.restore_original_limits()


_serial_blas = _SerialBlas()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def team() -> Iterator[None]:
    """Take over as many threads as BLAS was allowed. Inside another team, this does nothing."""
    if getattr(_local, "pool", None) is not None:
        yield
        return
    with _serial_blas as threads, ThreadPoolExecutor(threads) as pool:
        _local.pool, _local.threads = pool, threads
        try:
            yield
        finally:
            _local.pool = None


def share(work: Callable[[slice], None], length: int, grain: int, nanoseconds: float) -> None:
    """Call `work` on slices that cover `length`, cut at multiples of `grain`, for an estimated total time."""
    with team():
        work(slice(0, 0))  # any compiling happens here, in the thread that hears Ctrl-C
        wanted = max(min(4 * _local.threads, nanoseconds / _LEAST_PIECE), nanoseconds / _MOST_PIECE, 1)
        step = grain * max(1, -int(-length / wanted // grain))
        pieces = deque(slice(start, min(start + step, length)) for start in range(0, length, step))
        helpers = [
            _local.pool.submit(_drain, work, pieces) for _ in range(min(_local.threads, len(pieces)) - 1)
        ]
        try:
            _drain(work, pieces)
        finally:
            pieces.clear()
            wait(helpers)
        for helper in helpers:
            helper.result()


def _drain(work: Callable[[slice], None], pieces: deque[slice]) -> None:
    while True:
        try:
            piece = pieces.popleft()
        except IndexError:
            return
        work(piece)
