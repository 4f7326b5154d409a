"""--scheduler: a connection to a Dask cluster that lasts as long as a command's work."""

from collections.abc import Iterator
from contextlib import contextmanager

from svmqp.errors import InputError

_CONNECT_SECONDS = 10


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    """Makes the cluster Dask's default. Without an address, Dask's local scheduler stays so."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install svmqp's `dask` extra.") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            raise InputError(f"The Dask scheduler at {scheduler} has no workers.")
        yield
