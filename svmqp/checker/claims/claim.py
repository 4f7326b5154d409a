"""A claim, the comparisons that test it, and the verdict that they give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.checker.report import Check, Verdict

if TYPE_CHECKING:
    from svmqp.checker.claims.setting import Setting

WIDEST_LIMIT = 1e-3  # of the quantity's scale; a wider limit would pass a real mistake
_ROUNDING = 1e-12


class Decided(Exception):
    """The verdict is known without comparing anything."""

    def __init__(self, verdict: Verdict, reason: str) -> None:
        super().__init__(reason)
        self.verdict = verdict


@dataclass(frozen=True)
class Comparison:
    """A discrepancy and its limit, both as fractions of the quantity's scale."""

    quantity: str
    measured: float
    limit: float

    @property
    def verdict(self) -> Verdict:
        if not self.limit <= WIDEST_LIMIT:
            return "inconclusive"
        return "confirmed" if self.measured <= self.limit else "refuted"


def compare(quantity: str, discrepancy: Any, limit: Any, scale: float) -> Comparison:
    """Given arrays, the entry that comes nearest to its limit stands for all, unless a limit is too wide."""
    measured, limits = np.broadcast_arrays(np.abs(np.ravel(discrepancy)) / scale, np.ravel(limit) / scale)
    limits = limits + _ROUNDING
    worst = np.argmax(measured / limits) if limits.max() <= WIDEST_LIMIT else np.argmax(limits)
    return Comparison(quantity, float(measured[worst]), float(limits[worst]))


@dataclass(frozen=True)
class Finding:
    detail: str
    comparisons: list[Comparison]
    changes: tuple[str, ...] = ()  # what was done to the data to meet the claim's condition


@dataclass(frozen=True)
class Claim:
    name: str
    statement: str
    latex: str
    test: Callable[["Setting"], Finding]

    def check(self, setting: "Setting") -> Check:
        try:
            finding = self.test(setting)
        except Decided as decision:
            return Check(self.name, self.statement, decision.verdict, detail=str(decision), latex=self.latex)
        worst = max(finding.comparisons, key=_severity)
        cause = {
            "refuted": [f"disagreement in {worst.quantity}"],
            "inconclusive": [f"the solver was too inaccurate to compare {worst.quantity}"],
        }.get(worst.verdict, [])
        detail = "; ".join([*cause, finding.detail, *finding.changes])
        return Check(
            self.name, self.statement, worst.verdict, worst.measured, worst.limit, detail, self.latex
        )


def claim(name: str, statement: str, latex: str) -> Callable[[Callable[["Setting"], Finding]], Claim]:
    return lambda test: Claim(name, statement, latex, test)


def _severity(comparison: Comparison) -> tuple[int, float]:
    rank = ("confirmed", "inconclusive", "refuted").index(comparison.verdict)
    return rank, comparison.limit if rank == 1 else comparison.measured / comparison.limit
