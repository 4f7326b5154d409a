"""A claim, and the verdict that it gets on one set of data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from svmqp.checker.claims.setting import Setting
from svmqp.checker.report import Check, Comparison, Decided

# The built-in samples that a claim is checked on. CVXPY takes 10 ms a problem, so none is there for nothing.
BOTH_SIGNS = ("overlapping", "weighted")  # b has the other sign in the second
BOTH_SIGNS_SEPARABLE = ("overlapping", "separable", "weighted")
EVERY_FORMULATION = ("weighted",)  # it is separable, yet some of its points have slack
_WORST_FIRST = ("refuted", "inconclusive", "confirmed", "not applicable")


@dataclass(frozen=True)
class Evidence:
    detail: str
    comparisons: list[Comparison]
    changes: tuple[str, ...] = ()  # what was done to the data to meet the claim's condition


@dataclass(frozen=True)
class Claim:
    """`uses` names the keywords, of C and nu, on which the claim depends."""

    name: str
    statement: str
    latex: str
    test: Callable[[Setting], Evidence]
    uses: tuple[str, ...]
    needs_solver: bool
    samples: tuple[str, ...]

    def check(self, setting: Setting) -> Check:
        """What the numbers say on these data. Bad scaling can fake a refutation here: see `decide`."""
        try:
            evidence = self.test(setting)
        except Decided as decision:
            detail = "; ".join([str(decision), *setting.changes])
            return Check(self.name, self.statement, decision.verdict, detail=detail, latex=self.latex)
        worst = max(evidence.comparisons, key=_severity)
        cause = {
            "refuted": [f"disagreement in {worst.quantity}"],
            "inconclusive": [f"the solver was too inaccurate to compare {worst.quantity}"],
        }.get(worst.verdict, [])
        detail = "; ".join([*cause, evidence.detail, *setting.changes, *evidence.changes])
        return Check(
            self.name, self.statement, worst.verdict, worst.measured, worst.limit, detail, self.latex
        )


def claim(
    name: str,
    statement: str,
    latex: str,
    *,
    uses: tuple[str, ...] = ("C",),
    needs_solver: bool = True,
    samples: tuple[str, ...] = BOTH_SIGNS,
) -> Callable[[Callable[[Setting], Evidence]], Claim]:
    return lambda test: Claim(name, statement, latex, test, uses, needs_solver, samples)


def _severity(comparison: Comparison) -> tuple[int, float]:
    rank = ("confirmed", "inconclusive", "refuted").index(comparison.verdict)
    return rank, comparison.limit if rank == 1 else comparison.measured / comparison.limit


def decide(claim: Claim, setting: Setting, controls: Mapping[str, Setting]) -> tuple[Check, Setting]:
    """A verdict that bad scaling cannot fake, and the version of the data on which it was reached.

    On x = (0, 4e7, 5e7, 6e7) a solver returns 2e-14 for a dual whose optimum is 7/3, with perfect residuals.
    So a claim is refuted only if it also fails on control samples, which trouble no solver. If it holds
    there, it is tried again on simpler versions of the user's data.
    """
    given = claim.check(setting)
    # Extreme units can also hide a mistake, as when they make w so short that ½‖w‖² counts for nothing.
    is_plain = given.verdict == "confirmed" and setting.is_well_scaled
    if (
        is_plain
        or given.verdict == "not applicable"
        or (not claim.needs_solver and given.verdict == "refuted")
    ):
        return given, setting
    if given.verdict == "refuted" and setting in controls.values():
        return given, setting
    for name in claim.samples if given.verdict == "confirmed" else controls:
        control = controls[name]
        check = given if control is setting else claim.check(control)
        if check.verdict == "refuted":
            elsewhere = replace(check, detail=f"on the built-in sample {name!r}: {check.detail}")
            return given if given.verdict == "refuted" else elsewhere, setting
    if given.verdict == "confirmed":
        return given, setting
    for simpler in setting.simplified():
        if (check := claim.check(simpler)).verdict in ("confirmed", "not applicable"):
            return check, simpler
    if given.verdict == "refuted":
        doubt = "the built-in samples do not show this, so the cause may be rounding error"
        given = replace(given, verdict="inconclusive", detail=f"{given.detail}; {doubt}")
    return given, setting


def worst(
    claim: Claim, settings: Mapping[str, Setting], controls: Mapping[str, Setting]
) -> tuple[Check, Setting]:
    """The worst verdict on the claim's built-in samples."""
    found = []
    for name in claim.samples:
        check, version = decide(claim, settings[name], controls)
        found.append((replace(check, detail=f"{name}: {check.detail}"), version))
        if check.verdict == "refuted":
            break
    return min(found, key=lambda item: _WORST_FIRST.index(item[0].verdict))
