"""The current gap on a terminal, for a run that lasts long enough to wonder."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from svmqp.engine.control import Control

if TYPE_CHECKING:
    from rich.status import Status

_QUIET_SECONDS = 2.0


@contextmanager
def gap_display(name: str, control: Control, *, enabled: bool) -> Iterator[None]:
    if not (enabled and sys.stderr is not None and sys.stderr.isatty()):
        yield
        return
    with ExitStack() as stack:
        status: Status | None = None

        def show(gap: float) -> None:
            nonlocal status
            seconds = time.monotonic() - control.started
            if seconds < _QUIET_SECONDS:
                return
            text = f"{name}: gap {gap:.1e}, aiming at {control.tol:g}, {seconds:.0f} s"
            if status is None:
                from rich.console import Console

                status = stack.enter_context(Console(stderr=True).status(text))
            status.update(text)

        control.progress = show
        yield
