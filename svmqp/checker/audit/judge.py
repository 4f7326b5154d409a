"""From a submission to its report: the model's own value against a certified optimum."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from svmqp.checker.audit.conditions import conditions
from svmqp.checker.audit.own_point import OwnPoint, normalising_factor, own_point
from svmqp.checker.audit.submission import Submission
from svmqp.checker.report import Check, Report, Verdict
from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError, keyword
from svmqp.optimality.certificate import Certificate, Certified, better, certify, enclose
from svmqp.optimality.task import Task
from svmqp.solving.solution import Solution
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


def judge(submission: Submission, tol: float, time_limit: float) -> AuditReport:
    task, own = submission.task, own_point(submission)
    floor, upper = task.family.scale * task.alpha_scale * task.program.gap_floor, own.value + own.error
    start = duality_gap = None
    if submission.alpha is not None:
        w = None if task.family.is_sphere else submission.w  # the program's centre has another origin
        # A regression has a multiplier for each side of the tube. The other side's is negative here: 0.
        signed = task.program.at_multipliers((submission.signs * submission.alpha)[task.rows])
        start = certify(task.program, task.program.signs * signed / task.alpha_scale, w)
        duality_gap = enclose(_in_textbook_scale(task, start).lower, upper, floor=floor).gap
    if start is not None and duality_gap is not None and duality_gap <= tol and len(task.rows) > _CHEAP_ROWS:
        best = start
    else:
        best = _best_point(submission, start, tol, time_limit)
    optimum = _in_textbook_scale(task, best)
    certificate = replace(enclose(optimum.lower, upper, own.error, floor), assumption=task.sample.assumption)
    scale = max(abs(optimum.lower), task.family.scale * task.alpha_scale * abs(best.value), floor) or 1.0
    excess = max(own.value - own.error - optimum.upper, 0.0) / scale if math.isfinite(optimum.upper) else 0.0
    found = conditions(
        submission,
        task.on_every_row(task.alpha_scale * best.alpha) if submission.alpha is None else submission.alpha,
        own,
        scale,
        tol,
    )
    checks = [each.check for each in found]
    if submission.alpha is None and optimum.gap > tol / 10:
        # The conditions rest on our own α, which is then too rough to accuse anyone.
        checks = [replace(c, verdict="inconclusive") if c.verdict == "refuted" else c for c in checks]
    for at, check in enumerate(checks):
        # These two weigh the model's scores, so they accuse nobody of less than the scores' rounding error.
        within_error = check.name in ("support", "slack") and (check.measured or 0) * scale <= own.error
        if check.verdict == "refuted" and within_error:
            checks[at] = replace(check, verdict="inconclusive")
    headline, optimality = (
        _headline(own, optimum, excess, floor),
        _optimality(own, optimum, certificate, floor, tol),
    )
    if task.program.hard:  # the check of the margin says whether any scaling was needed
        scaled = "the model, scaled if need be until it meets its constraints, attains the optimum"
        optimality = replace(optimality, statement=scaled)
    if task.sample.conditional and any(c.name == "balance" and (c.measured or 0) > 1e-9 for c in checks):
        headline = "Under this kernel, α defines a w only if Σ y_i α_i = 0, so the objective proves nothing."
        optimality = Check("optimality", optimality.statement, "inconclusive", detail="Σ y_i α_i is not 0")
        certificate, excess = enclose(optimum.lower, math.inf), 0.0
    if any(check.verdict == "refuted" for check in (optimality, *checks)):
        factor = normalising_factor(submission, best, min(tol, 1e-3)) if optimum.gap <= tol / 10 else None
        headline = headline if factor is None else not_normalised(submission, factor)
    if submission.rho is not None and best.scores.norm_squared == 0:
        headline += " At this ν the optimum has w = 0, so no classifier has a margin: raise ν."
    assumed = [f"This assumes that {task.sample.assumption}."] if task.sample.assumption else []
    return AuditReport(
        title=f"Audit of {submission.source}: {_problem(submission)}",
        checks=(optimality, *checks),
        parameters=task.parameters | {"kernel": repr(task.sample.kernel), "tol": tol},
        notes=(headline, *submission.notes, *assumed),
        certificate=certificate,
        objective=own.value,
        optimum=optimum,
        excess=excess,
        duality_gap=duality_gap,
        failing_rows={
            each.check.name: each.rows
            for each, check in zip(found, checks, strict=True)
            if each.rows and check.verdict == "refuted"
        },
    )


def best_solution(task: Task, tol: float, time_limit: float) -> Solution | None:
    try:
        return solve_task(task, "auto", Control(tol=tol, time_limit=time_limit))
    except NotConvergedError as failure:
        return failure.best


def not_normalised(submission: Submission, factor: float) -> str:
    what = "the right hyperplane" if submission.b is not None else "the right direction"
    parts = [
        submission.task.family.direction if submission.w is not None else "α",
        *["b"] * (submission.b is not None),
    ]
    change = f"multiply {{}} by {factor:.6g}" if factor > 1 else f"divide {{}} by {1 / factor:.6g}"
    return f"This is {what}, not normalised: {change.format(' and '.join(parts))}."


def _in_textbook_scale(task: Task, point: Certified) -> Certificate:
    factor, bounds = task.family.scale * task.alpha_scale, point.certificate
    return replace(bounds, lower=factor * bounds.lower, upper=factor * bounds.upper)


def _best_point(submission: Submission, start: Certified | None, tol: float, time_limit: float) -> Certified:
    """A loose α gives a loose lower bound, so the problem is solved again."""
    task = submission.task
    solution = best_solution(
        task, min(tol / 100, 1e-8 if len(task.rows) <= _CHEAP_ROWS else 1e-5), time_limit
    )
    if solution is None:
        return start or certify(task.program, np.zeros(len(task.rows)), submission.w)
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
            verdict = "inconclusive"
            detail = f"the bounds are too wide to tell: raise {keyword('time_limit')} or {keyword('tol')}"
            if certificate.rounding > tol:
                detail = "the rounding error of the model's scores is too large to tell: scale the data"
    statement = "the model, as it stands, attains the optimum"
    return Check("optimality", statement, verdict, certificate.gap, tol, detail)


def _problem(submission: Submission) -> str:
    task = submission.task
    settings = [
        f"{name} = {task.parameters[name]:g}" for name in ("C", "nu", "epsilon") if name in task.parameters
    ]
    if "reduction" in task.parameters:
        settings[0] += f" ({task.parameters['reduction']})"
    return ", ".join([task.formulation, *settings, repr(task.sample.kernel), f"{len(task.sample):,} points"])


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
