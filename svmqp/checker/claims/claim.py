"""A claim, and the verdict that it gets on one set of data."""

from collections.abc import Callable
from dataclasses import dataclass

from svmqp.checker.claims.setting import Setting
from svmqp.checker.comparison import Comparison, Decided
from svmqp.checker.report import Check

# The built-in samples that a claim is checked on. CVXPY takes 10 ms a problem, so none is there for nothing.
BOTH_SIGNS = ("overlapping", "weighted")  # b has the other sign in the second
BOTH_SIGNS_SEPARABLE = ("overlapping", "separable", "weighted")
EVERY_FORMULATION = ("weighted",)  # it is separable, yet some of its points have slack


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
        """What the numbers say on these data. Bad scaling can fake a refutation here: see `verdict`."""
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
