"""The outcome of a check: a discrepancy against its limit, their verdict, and a report of several checks."""

import math
from collections import Counter
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from svmqp.data.arrays import Matrix, dense, json_ready
from svmqp.errors import encodable, encodable_repr, unknown_name

Verdict = Literal["confirmed", "refuted", "inconclusive", "not applicable"]
VERDICTS: tuple[Verdict, ...] = ("confirmed", "refuted", "inconclusive", "not applicable")
WIDEST_LIMIT = 1e-3  # of the quantity's scale; a wider limit would pass a real mistake
_ROUNDING = 1e-12


@encodable_repr
@dataclass(frozen=True)
class Check:
    """One statement and its verdict.

    Parameters
    ----------
    name, statement : str
    verdict : {"confirmed", "refuted", "inconclusive", "not applicable"}
    measured, limit : float or None
        The difference that was found, and the largest that is allowed.
    detail : str
        The evidence, in words.
    latex : str
        The statement's formula, for typesetting.

    Examples
    --------
    >>> check = Check("sum", "1 + 1 = 2", "confirmed", measured=0.0, limit=1e-9)
    >>> check.measured <= check.limit
    True
    """

    name: str
    statement: str
    verdict: Verdict
    measured: float | None = None
    limit: float | None = None
    detail: str = ""
    latex: str = ""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """Checks with their verdicts. It prints as a table, and `report["kkt-w"]` finds a check by name.

    Parameters
    ----------
    title : str
    checks : tuple of Check
    parameters : dict
        The settings under which the checks were made.
    notes : tuple of str

    Examples
    --------
    >>> report = Report(title="Sums", checks=(Check("sum", "1 + 1 = 2", "confirmed", 0.0, 1e-9),))
    >>> print(report)
    Sums
    check  verdict    measured  limit    detail
    sum    confirmed  0.0e+00   1.0e-09
    ok: 1 confirmed
    >>> report.ok, report["sum"].verdict
    (True, 'confirmed')
    """

    title: str
    checks: tuple[Check, ...]
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Nothing is refuted or inconclusive, and something is confirmed."""
        verdicts = {check.verdict for check in self.checks}
        return verdicts - {"not applicable"} == {"confirmed"}

    @property
    def tally(self) -> str:
        counts = Counter(check.verdict for check in self.checks)
        return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Check:
        by_name = {check.name: check for check in self.checks}
        if name not in by_name:
            raise unknown_name("check", name, by_name)
        return by_name[name]

    def to_dict(self) -> dict[str, Any]:
        """Every field as plain lists, numbers and text, fit for JSON."""
        public = {item.name: getattr(self, item.name) for item in fields(self) if item.name[0] != "_"}
        return json_ready({"ok": self.ok} | {name: _unpacked(value) for name, value in public.items()})

    def _repr_html_(self) -> str:
        from svmqp.display.html import report_html

        return report_html(self)

    def __repr__(self) -> str:
        from svmqp.display.terminal import report_text

        return encodable(report_text(self))


def _unpacked(value: object) -> object:
    if isinstance(value, tuple):
        return [_unpacked(item) for item in value]
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value


class Decided(Exception):
    """The verdict is known without comparing anything."""

    def __init__(self, verdict: Verdict, reason: str) -> None:
        super().__init__(reason)
        self.verdict = verdict


@dataclass(frozen=True)
class Comparison:
    """`measured` and `limit` are fractions of the quantity's scale. `solvers` all found the discrepancy."""

    verdict: Verdict
    measured: float = math.nan
    limit: float = math.nan
    quantity: str = ""
    solvers: tuple[str, ...] = ()

    @property
    def agree(self) -> bool:
        return self.verdict == "confirmed"

    @property
    def differ(self) -> bool:
        return self.verdict == "refuted"


def compare(quantity: str, discrepancy: ArrayLike, limit: ArrayLike, scale: float) -> Comparison:
    """Given arrays, the entry that comes nearest to its limit stands for all, unless a limit is too wide."""
    measured, limits = np.broadcast_arrays(np.abs(np.ravel(discrepancy)) / scale, np.ravel(limit) / scale)
    limits = limits + _ROUNDING
    if not limits.max() <= WIDEST_LIMIT:
        return Comparison("inconclusive", float(measured[limits.argmax()]), float(limits.max()), quantity)
    worst = np.argmax(measured / limits)
    verdict: Verdict = "confirmed" if measured[worst] <= limits[worst] else "refuted"
    return Comparison(verdict, float(measured[worst]), float(limits[worst]), quantity)


def is_well_scaled(X: Matrix, within: float) -> bool:
    """No value is larger than `within`, and each column is constant or has a range of 1/`within` or more."""
    ranges = dense(X.max(axis=0) - X.min(axis=0))
    return bool(max(X.max(), -X.min()) <= within and np.all(ranges[ranges > 0] >= 1 / within))
