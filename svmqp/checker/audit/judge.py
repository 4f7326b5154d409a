"""From a claim to its report: the model's own value against a certified optimum."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from svmqp.checker.audit.claim import Claim
from svmqp.checker.audit.conditions import conditions
from svmqp.checker.audit.own_point import OwnPoint, own_point
from svmqp.checker.report import Check, Report, Verdict
from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError
from svmqp.optimality.certificate import Certificate, Certified, better, certify, enclose
from svmqp.solving.solve import solve_task

_CHEAP_ROWS = 5000  # up to here the optimum is always found, and to full accuracy


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AuditReport(Report):
    """`certificate` runs from the best lower bound on the optimum to the model's own `objective`.

    `optimum` encloses the true optimum, and `excess` is how far the model surely lies above it, as a
    fraction of it. `duality_gap` is what the model's own α can show, if it has one. `failing_rows` has, for
    each refuted condition, the rows at fault: counted from 0, the worst first.
    """

    certificate: Certificate
    objective: float
    optimum: Certificate
    excess: float
    duality_gap: float | None
    failing_rows: dict[str, tuple[int, ...]] = field(default_factory=dict)


def judge(claim: Claim, tol: float, time_limit: float) -> AuditReport:
    task, own = claim.task, own_point(claim)
    floor, upper = task.program.gap_floor, own.value + own.error
    start = None if claim.alpha is None else certify(task.program, claim.alpha[task.rows], claim.w)
    duality_gap = None if start is None else enclose(start.certificate.lower, upper, floor=floor).gap
    if start is not None and duality_gap is not None and duality_gap <= tol and len(task.rows) > _CHEAP_ROWS:
        best = start
    else:
        best = _best_point(claim, start, tol, time_limit)
    optimum = best.certificate
    certificate = replace(enclose(optimum.lower, upper, own.error, floor), assumption=task.sample.assumption)
    scale = max(abs(optimum.lower), abs(best.value), floor) or 1.0
    excess = max(own.value - own.error - optimum.upper, 0.0) / scale if math.isfinite(optimum.upper) else 0.0
    findings = conditions(
        claim,
        task.on_every_row(best.alpha) if claim.alpha is None else claim.alpha,
        own.shortfall,
        scale,
        tol,
    )
    checks = [finding.check for finding in findings]
    if claim.alpha is None and optimum.gap > tol / 10:
        # The conditions rest on our own α, which is then too rough to accuse anyone.
        checks = [replace(c, verdict="inconclusive") if c.verdict == "refuted" else c for c in checks]
    return AuditReport(
        title=f"Audit of {claim.source}: {_problem(claim)}",
        checks=(_optimality(own, optimum, certificate, floor, tol), *checks),
        parameters=task.parameters | {"kernel": repr(task.sample.kernel), "tol": tol},
        notes=(_headline(own, optimum, excess, floor), *claim.notes, *_remarks(claim)),
        certificate=certificate,
        objective=own.value,
        optimum=optimum,
        excess=excess,
        duality_gap=duality_gap,
        failing_rows={finding.check.name: finding.rows for finding in findings if finding.rows},
    )


def _best_point(claim: Claim, start: Certified | None, tol: float, time_limit: float) -> Certified:
    """A loose α gives a loose lower bound, so the problem is solved again."""
    task = claim.task
    accuracy = min(tol / 100, 1e-8 if len(task.rows) <= _CHEAP_ROWS else 1e-5)
    try:
        solution = solve_task(task, "auto", Control(tol=accuracy, time_limit=time_limit))
    except NotConvergedError as failure:
        if failure.best is None:
            return start or certify(task.program, np.zeros(len(task.rows)), claim.w)
        solution = failure.best
    return better(start, solution.training("audit")[1])


def _optimality(
    own: OwnPoint, optimum: Certificate, certificate: Certificate, floor: float, tol: float
) -> Check:
    least = own.value - own.error
    verdict: Verdict = "confirmed"
    detail = ""
    if not certificate.gap <= tol:
        if least > optimum.upper and enclose(optimum.upper, least, floor=floor).gap > tol:
            verdict, detail = "refuted", "a better answer exists"
        else:
            verdict, detail = "inconclusive", "the bounds are too wide to tell: raise time_limit or tol"
    statement = "the model's own w and offset attain the optimum"
    return Check("optimality", statement, verdict, certificate.gap, tol, detail)


def _problem(claim: Claim) -> str:
    task = claim.task
    settings = [f"{name} = {task.parameters[name]:g}" for name in ("C", "nu") if name in task.parameters]
    if "reduction" in task.parameters:
        settings[0] += f" ({task.parameters['reduction']})"
    return ", ".join([task.formulation, *settings, repr(task.sample.kernel), f"{len(task.sample):,} rows"])


def _headline(own: OwnPoint, optimum: Certificate, excess: float, floor: float) -> str:
    if math.isinf(own.value):
        return "The model does not separate the classes."
    sharp = optimum.gap <= 1e-8
    where = f"{optimum.upper:.8g}" if sharp else f"which lies in [{optimum.lower:.8g}, {optimum.upper:.8g}]"
    if excess <= optimum.gap or abs(optimum.lower) < floor:  # a percentage of 0 means nothing
        distance = "against"
    else:
        percent = f"{100 * excess:.3g}" if excess < 9 else f"{100 * excess:,.0f}"
        distance = f"which is {'' if sharp else 'at least '}{percent}% above"
    return f"Its objective is {own.value:.8g}, {distance} the optimum, {where}."


def _remarks(claim: Claim) -> list[str]:
    remarks = []
    if claim.alpha is None:
        remarks.append("The model has no α, so its conditions are checked against an optimal one.")
    if claim.task.sample.assumption:
        remarks.append(f"This assumes that {claim.task.sample.assumption}.")
    return remarks
