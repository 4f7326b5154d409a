"""Watching an ascent: when Newton's method becomes worth its cost, and when to give up.

Work is counted from sizes, in rough nanoseconds, and never read from a clock: every run takes the same path.
"""

import math
from dataclasses import dataclass

FAR_GAP = 0.05  # above this the free rows are still being found
_NEWTON_STEPS = 3  # about as many as finish a problem
_LAST_DIGITS = 1e-5


@dataclass
class Progress:
    tol: float
    patience: int  # the steps allowed without gaining a tenth of the gap
    newton: bool  # whether working sets take every free row, for Newton's method
    best: float = math.inf
    idle: int = 0
    milestone: float = math.inf  # the gap when the last digit was gained
    spent: float = 0.0  # the work since
    struggling: bool = False  # whether pairs failed to solve the last working set

    @property
    def stalled(self) -> bool:
        return self.idle > self.patience

    def restart(self) -> None:
        self.best, self.idle = math.inf, 0

    def note_no_change(self) -> None:
        self.idle += self.patience // 3

    def note(self, gap: float, newton_price: float, *, all_free_fit: bool) -> None:
        # Newton's method has no slow final approach, so there a pause means that rounding has the last word.
        pause = self.patience // 12 if self.newton and all_free_fit and gap < _LAST_DIGITS else 1
        self.best, self.idle = (gap, 0) if gap < 0.9 * self.best else (self.best, self.idle + pause)
        if gap < self.milestone / 10 or (gap > 1 and not self.struggling):
            self.milestone, self.spent = gap, 0.0
        to_come = self.spent * math.log10(min(gap, 1) / self.tol)
        dearer = (gap < FAR_GAP or self.struggling) and to_come > _NEWTON_STEPS * newton_price
        if not self.newton and (dearer or self.idle > self.patience // 2):
            self.newton, self.idle = True, 0
