"""Running jobs through joblib, on whichever backend is configured, with a progress bar."""

import sys
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from threading import Event
from typing import Self, TypeVar

from svmqp.errors import InputError
from svmqp.kernels.threads import team_if

Result = TypeVar("Result")


class Stop(Event):
    """Threads cannot be killed, so leaving its `with` asks them to stop. Another process gets a new one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.set()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Stop, ()


def read_jobs(n_jobs: object) -> int | None:
    if n_jobs is None:
        return None
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of workers, or -1 for every core, not {n_jobs!r}.")
    return int(n_jobs)


def run_jobs(
    jobs: Sequence[Callable[[], Result]], n_jobs: int | None, threads: int, *, progress: bool
) -> list[Result]:
    """The results, in the order of the jobs. Jobs that free the interpreter's lock say how many `threads`
    they can use, and then get threads unless joblib is configured otherwise."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    if len(jobs) <= 1:  # joblib would take longer to start its workers
        return [job() for job in jobs]
    prefer = "threads" if threads else None
    backend, configured = get_active_backend(prefer=prefer)[0], get_active_backend()[1]
    threaded = threads > 0 and getattr(backend, "uses_threads", False)
    with team_if(threaded) as allowed:
        if threaded and n_jobs is None:
            n_jobs = configured or min(allowed, threads)
        streams = "generator" if backend.supports_return_generator else "list"
        results: Iterable[Result] = Parallel(n_jobs, prefer=prefer, return_as=streams)(
            delayed(job)() for job in jobs
        )
        if progress and sys.stderr is not None and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            results = track(
                results, "Cross-validating", len(jobs), console=Console(stderr=True), transient=True
            )
        return list(results)
