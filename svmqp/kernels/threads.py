"""One team of threads for compiled loops and BLAS alike: two teams would fight over the same cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


# In nanoseconds of one core. Less is not worth waking a thread for, and more would keep Ctrl-C waiting.
_LEAST_PIECE = 2e5
_MOST_PIECE = 5e7
_USUAL_PIECE = 1e6  # between two pieces a thread may have to wait for the interpreter

Job = TypeVar("Job")
Result = TypeVar("Result")


class _Team(threading.local):
    size = 0  # outside a team
    pool: ThreadPoolExecutor | None = None


_team = _Team()
# A BLAS limit can only be lifted by the thread that set it, so one thread at a time may set one.
_cores = threading.Lock()


@cache
def _blas() -> "ThreadpoolController":
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """As many as BLAS may use. Where that cannot be read, as under Apple's Accelerate, the usable cores."""
    # SCS, which CVXPY loads, brings a BLAS that was built without threads. Its 1 is not the user's limit.
    threaded = [library for library in _blas().info() if library.get("threading_layer") != "disabled"]
    if limits := [library["num_threads"] for library in threaded]:
        return int(min(limits))
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def team(*, alone: bool = False) -> Iterator[int]:
    """Take over BLAS's threads, and give their number. Work `alone` if another thread has them."""
    if _team.size:
        yield _team.size
        return
    with ExitStack() as stack:
        stack.callback(vars(_team).clear)
        _team.size = 1
        if _cores.acquire(blocking=False):
            stack.callback(_cores.release)
            _team.size = 1 if alone else allowed_threads()
            serial = partial(_blas().limit, limits=1)
            stack.enter_context(serial())
            if _team.size > 1:  # MKL keeps a limit for each thread
                _team.pool = stack.enter_context(ThreadPoolExecutor(_team.size - 1, initializer=serial))
        yield _team.size


def team_if(large: bool, *, alone: bool = False) -> AbstractContextManager[int]:
    return team(alone=alone) if large else nullcontext(1)


def run_each(work: Callable[[Job], Result], jobs: Iterable[Job], at_once: int | None = None) -> list[Result]:
    """`work(job)` for every job, in order. This thread works too: waking another can take a millisecond."""
    waiting, pool = deque(enumerate(jobs)), _team.pool
    threads = min(_team.size, len(waiting), at_once or _team.size)
    if pool is None or threads < 2:
        return [work(job) for _, job in waiting]
    results: dict[int, Result] = {}

    def drain() -> None:
        try:
            while True:
                try:
                    at, job = waiting.popleft()
                except IndexError:
                    return
                results[at] = work(job)
        finally:
            waiting.clear()  # after an error, the other threads start no more jobs

    helpers = [pool.submit(drain) for _ in range(threads - 1)]
    _team.pool = None  # the team is busy, so a job does its own jobs itself
    try:
        drain()
    finally:
        _team.pool = pool
    for helper in helpers:
        helper.result()
    return [results[at] for at in range(len(results))]


def share(work: Callable[[slice], None], length: int, grain: int, nanoseconds: float) -> None:
    """Call `work` on slices that cover `length`, cut at multiples of `grain`, for an estimated total time."""
    with team() as threads:
        work(slice(0, 0))  # any compiling happens here, in the thread that hears Ctrl-C
        turns = min(max(nanoseconds // (threads * _USUAL_PIECE), 1), 4)
        wanted = max(min(turns * threads, nanoseconds // _LEAST_PIECE), nanoseconds / _MOST_PIECE, 1)
        step = grain * max(1, -int(-length / wanted // grain))
        run_each(work, (slice(start, min(start + step, length)) for start in range(0, length, step)))
