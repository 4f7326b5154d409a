"""The time allowed for a proof. A call into FLINT cannot be interrupted, so each is priced beforehand."""

import time
from dataclasses import dataclass, field

MOST_BYTES = 1_000_000_000


class Unproved(Exception):
    """There is no proof, and the message says why."""


@dataclass(frozen=True)
class Budget:
    seconds: float
    started: float = field(default_factory=time.monotonic)

    def spend(self, job: str, seconds: float = 0.0, memory: float = 0.0) -> None:
        """Stop unless `job`, at its estimated cost, fits in what is left."""
        if memory > MOST_BYTES:
            raise Unproved(f"The problem is too large: {job} would take about {memory / 1e9:.2g} GB.")
        if time.monotonic() - self.started + seconds > self.seconds:
            cost = f"would take about {seconds:,.0f} s" if seconds > 1 else "was not finished"
            raise Unproved(f"The problem is too large for time_limit={self.seconds:g}: {job} {cost}.")
