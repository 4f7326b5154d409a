"""Running jobs through joblib, on whichever backend is configured, with a progress bar."""

import sys
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

from svmqp.errors import InputError


def read_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of processes, or -1 for every core, not {n_jobs!r}.")
    return n_jobs if n_jobs is None else int(n_jobs)


def run_jobs(
    function: Callable[..., Any], jobs: list[tuple[Any, ...]], n_jobs: int | None, *, progress: bool
) -> list[Any]:
    """The results of `function(*job)`, in the order of the jobs."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")
    results: Iterable[Any] = parallel(delayed(function)(*job) for job in jobs)
    if progress and sys.stderr is not None and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        results = track(results, "Cross-validating", len(jobs), console=Console(stderr=True), transient=True)
    return list(results)
