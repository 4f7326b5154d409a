"""Statements about SVMs that are often printed and are false, refuted by computation."""

from collections.abc import Iterator
from dataclasses import dataclass

from svmqp.checker.comparison import Comparison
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

    Parameters
    ----------
    name : str, optional
        A misstatement of docs/misstatements.md.

    Returns
    -------
    Report
        The check NAME is the misstatement on its counterexample, and "NAME:corrected" the right statement
        under the same test. For a wrong problem or recovery rule, "NAME:search" is what `check_equivalence`
        finds by itself. The report is `ok` when each has the verdict expected of it.

    Examples
    --------
    >>> import svmqp
    >>> report = svmqp.refute("gamma-sigma")
    >>> [check.verdict for check in report.checks]
    ['refuted', 'confirmed']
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
    yield _check(name, entry.wrong, wrong.comparison, f"{entry.sample}: {wrong.detail}")
    if entry.pair is not None:
        yield _search(f"{name}:search", entry.wrong, check_equivalence(**entry.pair(False)))
    yield _check(name + _CORRECTED, entry.right, right.comparison, f"{entry.right}: {right.detail}")


def _check(name: str, statement: str, found: Comparison, detail: str) -> Check:
    measured, limit = (None, None) if found.verdict == "inconclusive" else (found.measured, found.limit)
    return Check(name, statement, found.verdict, measured, limit, detail)


def _search(name: str, statement: str, report: EquivalenceReport) -> Check:
    if (found := report.counterexample) is None:
        return Check(name, statement, "inconclusive", detail="the search found no counterexample")
    check = report[found.check]
    detail = "; ".join([f"{found.sample}: {found.finding}", *report.differences])
    return Check(name, statement, "refuted", check.measured, check.limit, detail)
