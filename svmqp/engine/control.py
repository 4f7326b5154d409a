"""When a run of the engine stops: at the limits that its caller sets, or at once if the answer is w = 0."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.blocks import each, gather
from svmqp.optimality.certificate import Certified, certify
from svmqp.optimality.program import Program, make_feasible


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


def answer_without_w(program: Program, tol: float) -> Certified | None:
    """The evenest feasible α, if it cancels on every point and is optimal.

    That happens when all targets lie in the tube. A search for w = 0 would never seem to end.
    """
    if sum(program.sums) or all(gather(_has_unit_margin, program.terms)):
        return None
    alpha = make_feasible(program, each(_zeros, program.terms))
    if any(gather(_has_w, program.terms, alpha)):
        return None
    point = certify(program, alpha)
    return point if point.certificate.gap <= tol else None


def _has_unit_margin(block: Program) -> bool:
    return block.has_unit_margin


def _zeros(block: Program) -> Vector:
    return np.zeros(len(block))


def _has_w(block: Program, alpha: Vector) -> bool:
    return bool(block.coefficients(alpha).any())
