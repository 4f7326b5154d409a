"""The outcome of a check, as data."""

from collections import Counter
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from typing import Any, Literal

from svmqp.data.json_values import json_ready
from svmqp.errors import unknown_name

Verdict = Literal["confirmed", "refuted", "inconclusive", "not applicable"]
VERDICTS: tuple[Verdict, ...] = ("confirmed", "refuted", "inconclusive", "not applicable")


@dataclass(frozen=True)
class Check:
    """One statement and its verdict. `measured` is the discrepancy found, and `limit` the most allowed."""

    name: str
    statement: str
    verdict: Verdict
    measured: float | None = None
    limit: float | None = None
    detail: str = ""
    latex: str = ""  # the statement's formula, for typesetting


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """`report["kkt-w"]` finds a check by name."""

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
        from svmqp.display.tables import report_html

        return report_html(self)

    def __repr__(self) -> str:
        width = max((len(check.name) for check in self.checks), default=0)
        lines = [self.title, *self.notes]
        for check in self.checks:
            figures = f"{figure(check.measured):>8} {figure(check.limit):>8}"
            lines.append(f"  {check.name:<{width}}  {check.verdict:<14} {figures}  {check.detail}".rstrip())
        return "\n".join([*lines, f"{'ok' if self.ok else 'NOT ok'}: {self.tally}"])


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.1e}"


def _unpacked(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_unpacked(item) for item in value]
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
