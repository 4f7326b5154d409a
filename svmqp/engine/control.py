"""What a caller may set on a run of the engine, and when the run must stop."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Control:
    tol: float = 1e-8
    cache_mb: float = 1024.0
    time_limit: float | None = None
    max_iter: int | None = None
    progress: Callable[[float], None] | None = None
    started: float = field(default_factory=time.monotonic)
    iterations: int = 0
    stopped_by: str | None = None
    memory: object = field(default=None, repr=False)  # what one solve leaves to the next, such as its cache

    def proceed(self, gap: float) -> bool:
        """Report the current gap, and count one more iteration unless a limit forbids it."""
        if self.progress is not None:
            self.progress(gap)
        if self.max_iter is not None and self.iterations >= self.max_iter:
            self.stopped_by = f"max_iter={self.max_iter}"
        if self.stopped_by is not None or self.out_of_time():
            return False
        self.iterations += 1
        return True

    def out_of_time(self) -> bool:
        if self.time_limit is None or time.monotonic() - self.started < self.time_limit:
            return False
        self.stopped_by = f"time_limit={self.time_limit:g}"
        return True
