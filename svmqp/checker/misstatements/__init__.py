"""Statements about SVMs that are often printed and are false, refuted by computation."""

from collections.abc import Iterator
from dataclasses import dataclass

from svmqp.checker.equivalence import check_equivalence
from svmqp.checker.equivalence.report import EquivalenceReport
from svmqp.checker.misstatements.table import MISSTATEMENTS, Misstatement
from svmqp.checker.report import Check, Report
from svmqp.errors import unknown_name

_CORRECTED = ":corrected"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RefutationReport(Report):
    @property
    def ok(self) -> bool:
        """Every misstatement is refuted, and every correction is confirmed."""
        return bool(self.checks) and all(
            check.verdict == ("confirmed" if check.name.endswith(_CORRECTED) else "refuted")
            for check in self.checks
        )


def refute(name: str | None = None) -> RefutationReport:
    """Refute one misstatement, or all thirteen.

    The check NAME is the misstatement on its counterexample, and "NAME:corrected" the right statement under
    the same test. For a wrong problem or recovery rule, "NAME:search" is what `check_equivalence` finds
    unaided. The report is `ok` when each has the verdict expected of it.
    """
    if name is not None and (not isinstance(name, str) or name not in MISSTATEMENTS):
        raise unknown_name("misstatement", name, MISSTATEMENTS)
    names = list(MISSTATEMENTS) if name is None else [name]
    return RefutationReport(
        title="Misstatements and their corrections",
        checks=tuple(check for key in names for check in _checks(key, MISSTATEMENTS[key])),
        notes=("Each misstatement should be refuted, and each correction confirmed.",),
    )


def _checks(name: str, entry: Misstatement) -> Iterator[Check]:
    wrong, right = entry.test(False), entry.test(True)
    yield Check(
        name, entry.wrong, wrong.verdict, wrong.measured, wrong.limit, f"{entry.sample}: {wrong.detail}"
    )
    if entry.pair is not None:
        yield _search(f"{name}:search", entry.wrong, check_equivalence(**entry.pair(False)))
    detail = f"{entry.right}: {right.detail}"
    yield Check(name + _CORRECTED, entry.right, right.verdict, right.measured, right.limit, detail)


def _search(name: str, statement: str, report: EquivalenceReport) -> Check:
    if (found := report.counterexample) is None:
        return Check(name, statement, "inconclusive", detail="the search found no counterexample")
    check = report[found.check]
    return Check(name, statement, "refuted", check.measured, check.limit, f"{found._sample}: {found.finding}")
