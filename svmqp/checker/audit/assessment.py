"""An audit's report: the model's own value against a certified optimum, and its KKT conditions.

The model is evaluated as it stands: nothing is optimised again or repaired.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from svmqp.checker.audit.submission import Submission
from svmqp.checker.report import Check, Report, Verdict
from svmqp.data.arrays import EPS, Vector, dense, is_sparse, squared_norms
from svmqp.engine.control import Control
from svmqp.errors import NotConvergedError, keyword
from svmqp.kernels import Linear
from svmqp.kernels.space import LinearSpace, Scores, space_of
from svmqp.optimality.certificate import (
    Certificate,
    Certified,
    better,
    certify,
    enclose,
    midpoint,
    offset_interval,
)
from svmqp.optimality.families import Family
from svmqp.optimality.put_back import OBJECTIVES, Measured
from svmqp.optimality.task import Task
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve_task

_CHEAP_ROWS = 5000  # up to here the optimum is always found, and to full accuracy
_ROWS_SHOWN = 6
# For each family: what a point with room to spare is, what a point with slack is, and the two equalities.
_WORDS = {
    Family.CLASSIFIER: ("beyond the margin", "inside the margin", "Σ y_i α_i", "Σ α_i y_i x_i"),
    Family.ONE_CLASS: ("beyond the margin", "inside the margin", "Σ α_i", "Σ α_i x_i"),
    Family.REGRESSION: ("away from its edge of the tube", "outside the tube", "Σ ±α_i", "Σ ±α_i x_i"),
    Family.SPHERE: ("inside the sphere", "outside the sphere", "Σ α_i", "Σ α_i x_i"),
}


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


@dataclass(frozen=True, eq=False)
class OwnPoint:
    """`shortfall` is ξ_i before it is cut off at 0, less what rounding could explain."""

    shortfall: Vector
    value: float
    error: float
    opposite: Vector | float = 0.0  # a regression's slack on the side of the tube that α does not pull from
    epsilon: float = 0.0  # half the width of its tube


@dataclass(frozen=True)
class Condition:
    check: Check
    rows: tuple[int, ...] = ()


def judge(submission: Submission, tol: float, time_limit: float) -> AuditReport:
    task, own = submission.task, _own_point(submission)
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
    found = _conditions(
        submission,
        task.on_every_row(task.alpha_scale * best.alpha) if submission.alpha is None else submission.alpha,
        own,
        scale,
        tol,
    )
    checks = [_with_rows(each, submission.is_written) for each in found]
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
        factor = _normalising_factor(submission, best, min(tol, 1e-3)) if optimum.gap <= tol / 10 else None
        parts = [task.family.direction if submission.w is not None else "α", "b"]
        if factor is not None and not (submission.is_written and submission.w is None):
            headline = not_normalised(parts[: 1 + (submission.b is not None)], factor)
    if submission.rho is not None and best.scores.norm_squared == 0:
        headline += " At this ν the optimum has w = 0, so no classifier has a margin: raise ν."
    assumed = [f"This assumes that {task.sample.assumption}."] if task.sample.assumption else []
    return AuditReport(
        title=f"Audit of {submission.source}: {problem_text(task)}",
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


def not_normalised(parts: list[str], factor: float) -> str:
    """`parts` is w or α, and then the offset if there is one."""
    what = "the right hyperplane" if len(parts) > 1 else "the right direction"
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


def problem_text(task: Task) -> str:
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


def _own_point(submission: Submission) -> OwnPoint:
    task, family = submission.task, submission.task.family
    found, norm_error = _measure(submission)
    b = _best_offset(task, found.values) if submission.b is None else submission.b
    # A regression and a ν-classifier have the classifier's score and ½‖w‖², with other constraints.
    terms = OBJECTIVES.get(family, OBJECTIVES[Family.CLASSIFIER])(
        found, task.sample.signs, -b if family.offset == "rho" else b
    )
    fixed, shortfall, nu = terms.fixed, terms.shortfall, task.parameters.get("nu", 0.0)
    level: Vector | float  # the other side of each constraint, for its rounding
    level, reward, epsilon = b if family.is_sphere else family.constant_term, 0.0, 0.0
    if submission.rho is not None:
        level, reward = submission.rho, nu * submission.rho
        fixed, shortfall = fixed - reward, level - task.sample.signs * terms.scores
    if family.has_targets:  # a ν-regression keeps no ε, and predicts without it. It is given the best one
        level, sizes = np.abs(task.sample.y), np.abs(task.sample.y - terms.scores)
        epsilon = _best_epsilon(sizes, task.penalty, nu) if nu else task.parameters["epsilon"]
        fixed, shortfall = fixed + nu * epsilon * task.total_penalty, sizes - epsilon
    doubt = found.error + EPS * (level + abs(b))
    least, value, most = (
        _objective(task, fixed + way * norm_error / 2, shortfall + way * doubt) for way in (-1, 0, 1)
    )
    error = max(most - value, value - least) + 8 * EPS * (abs(found.norm_squared) + reward + abs(value))
    opposite: Vector | float = 0.0
    if family.has_targets:
        along = np.where(submission.alpha == 0, sizes, submission.signs * (task.sample.y - terms.scores))
        shortfall, opposite = along - epsilon, np.maximum(-along - epsilon - doubt, 0)
    sure = np.sign(shortfall) * np.maximum(np.abs(shortfall) - doubt, 0)
    return OwnPoint(sure, value, error if math.isfinite(value) else 0.0, opposite, epsilon)


def _objective(task: Task, fixed: float, shortfall: Vector) -> float:
    slack = np.maximum(shortfall[task.rows], 0)
    if not task.program.hard:
        return fixed + float(task.penalty[task.rows] @ slack)
    # The same centre with a radius that reaches every point, or the same hyperplane scaled until feasible.
    worst = float(slack.max())
    return fixed + worst if task.family.is_sphere else fixed / (1 - worst) ** 2 if worst < 1 else math.inf


def _normalising_factor(submission: Submission, best: Certified, tol: float) -> float | None:
    """The t > 0, if there is one besides 1, that makes a classifier's t·(w, b) optimal."""
    task = submission.task
    if not task.family.has_classes or submission.rho is not None:
        return None
    scores = _scores(submission)
    if not (scores.norm_squared > 1e-200 and best.scores.norm_squared > 0):
        return None
    t = math.sqrt(best.scores.norm_squared / scores.norm_squared)
    w, best_w = submission.w, best.w
    if w is not None and best_w is not None and np.linalg.norm(t * w - best_w) > tol * np.linalg.norm(best_w):
        return None
    offsets = t * (scores.values[task.rows] + (submission.b or 0)) - best.scores.values
    b = (offsets.min() + offsets.max()) / 2
    b = b if submission.b is None else np.clip(b, *best.offsets)
    return t if np.abs(offsets - b).max() <= tol < abs(t - 1) else None


def _best_epsilon(sizes: Vector, penalty: Vector, nu: float) -> float:
    """The least ε that leaves at most the share ν of the penalties outside the tube."""
    order = np.argsort(-sizes)
    outside = np.searchsorted(np.cumsum(penalty[order]), nu * penalty.sum() * (1 + 1e-12), side="right")
    return float(sizes[order[outside]]) if outside < len(order) else 0.0


def _best_offset(task: Task, values: Vector) -> float:
    """As a `Submission` holds it."""
    if not task.family.is_sphere:
        return midpoint(offset_interval(task.program, values[task.rows]))
    scores = task.program.linear_term - values[task.rows] / 2  # these make the program's offset R²/2
    return 0.0 if task.collapsed else max(2 * midpoint(offset_interval(task.program, scores)), 0)


def _measure(submission: Submission) -> tuple[Measured, float]:
    """What the model says of each point, and the rounding error of the objective's ‖w‖²."""
    task, sample, centre = submission.task, submission.task.sample, submission.w
    if task.family.is_sphere and isinstance(sample.kernel, Linear) and not is_sparse(sample.X):
        if centre is None:
            assert submission.alpha is not None
            centre = submission.alpha @ sample.X / task.alpha_scale
        squares = squared_norms(sample.X - centre)  # far from the origin, the three terms below would cancel
        return Measured(squares, 4 * EPS * (squares + np.sqrt(squares) * np.linalg.norm(centre))), 0.0
    g = _scores(submission)
    if not task.family.is_sphere:
        return Measured(g.values, g.error, g.norm_squared), g.norm_squared_error
    diagonal = space_of(sample.kernel, sample.X).diagonal
    error = 2 * g.error + g.norm_squared_error + 4 * EPS * (diagonal + g.norm_squared)
    return Measured(diagonal - 2 * g.values + g.norm_squared, error), 0.0


def _scores(submission: Submission) -> Scores:
    sample = submission.task.sample
    if submission.w is not None:
        return LinearSpace(sample.X).scores_of(submission.w)
    if submission.expansion is not None:
        coefficients, vectors = submission.expansion
        both = (
            sparse.vstack([sample.X, vectors], "csr")
            if is_sparse(sample.X)
            else np.vstack([sample.X, dense(vectors)])
        )
        m = len(sample)
        scores = space_of(sample.kernel, both).scores(np.concatenate([np.zeros(m), coefficients]))
        return replace(scores, values=scores.values[:m], error=scores.error[:m])
    assert submission.alpha is not None
    factor = submission.stretch / submission.task.alpha_scale
    return space_of(sample.kernel, sample.X).scores(factor * submission.signs * submission.alpha)


def _conditions(
    submission: Submission, alpha: Vector, own: OwnPoint, scale: float, tol: float
) -> list[Condition]:
    """The KKT conditions, and the rows on which they fail. With a feasible α, the duality gap is exactly

        ½‖w − Σ α_i y_i x_i‖² + Σ α_i [y_i f(x_i) − 1]₊ + Σ (u_i − α_i) ξ_i

    For a sphere the first term is ‖c − Σ α_i x_i‖², and the second has [R² − ‖x_i − c‖²]₊.
    For a regression α_i is the size of a point's coefficient, y_i is its sign, and the second term has the
    distance from the side of the tube that this sign names.
    Each term is one condition, measured as a share of the objective, so no cut-off on α is needed.

    `alpha` is the submitted one, or else an optimal one. `scale` is the size of the objective.
    """
    task, has_alpha = submission.task, submission.alpha is not None
    clear, short, _, _ = _WORDS[task.family]
    slack, room = np.maximum(own.shortfall, 0), np.maximum(-own.shortfall, 0)
    # Somebody who gave no α is told about points, and not about multipliers.
    if has_alpha:
        support = f"α_i = 0 {clear}", f"α > 0 {clear}"
        full = f"α_i = u_i {short}", f"α is below its bound u {short}"
    else:
        support = (
            f"no support vector of the optimum is {clear}",
            f"support vectors of the optimum are {clear}",
        )
        full = f"a point is {short} only if the optimum allows it", f"{short}, where the optimum has no slack"
    found = [
        *_feasibility(submission, tol),
        _stationarity(submission, alpha, scale, tol),
        _summed("support", support[0], np.maximum(alpha, 0) * room / scale, tol, support[1]),
    ]
    if task.program.hard:
        violations = np.where(task.penalty > 0, slack, 0) / (scale if task.family.is_sphere else 1)
        return [*found, _largest("margin", f"no point is {short}", violations, tol, short)]
    unpaid = np.maximum(task.penalty - alpha, 0) * slack + task.penalty * own.opposite
    found.append(_summed("slack", full[0], unpaid / scale, tol, full[1]))
    if task.family.has_targets and "nu" in task.parameters:
        alpha_sum, most = float(alpha.sum()), task.parameters["nu"] * task.total_penalty
        error = max(alpha_sum / most - 1, own.epsilon * (most - alpha_sum) / scale)
        statement = "Σ α_i ≤ ν Σ u_i, with equality if ε > 0"
        found.append(_judged("nu", statement, error, tol, f"Σ α_i is {alpha_sum:.6g}, not {most:.6g}"))
    return found


def _feasibility(submission: Submission, tol: float) -> list[Condition]:
    task, alpha = submission.task, submission.alpha
    if alpha is None:
        return [
            _not_applicable(name, "dual feasibility", "only for a dual answer") for name in ("box", "balance")
        ]
    largest = np.abs(alpha).max() or 1.0
    size = np.where(task.penalty > 0, np.minimum(task.penalty, largest), largest)
    outside = np.maximum(np.maximum(-alpha, alpha - task.penalty), 0) / size
    alpha_sum, wanted = float(submission.signs @ alpha), task.family.balance * task.alpha_scale
    error = abs(alpha_sum - wanted) / (wanted or np.abs(alpha).sum() or 1.0)
    name = _WORDS[task.family][2]
    return [
        _largest("box", "0 ≤ α_i ≤ u_i", outside, tol, "α is outside its bounds"),
        _judged("balance", f"{name} = {wanted:g}", error, tol, f"{name} is {alpha_sum:.6g}"),
    ]


def _stationarity(submission: Submission, alpha: Vector, scale: float, tol: float) -> Condition:
    task, name = submission.task, submission.task.family.direction
    reference = f"the optimal {name}" if submission.alpha is None else _WORDS[task.family][3]
    if submission.w is None:
        return _not_applicable("stationarity", f"{name} = {reference}", f"{name} is defined by α")
    combined, error = LinearSpace(task.sample.X).combine(submission.signs * alpha / task.alpha_scale)
    distance = float(np.linalg.norm(np.maximum(np.abs(submission.w - combined) - error, 0)))
    share = task.family.scale * task.alpha_scale * distance**2 / 2 / scale
    fault = f"{name} is at a distance of {distance:.3g} from {reference}"
    return _judged("stationarity", f"{name} = {reference}", share, tol, fault)


def _summed(name: str, statement: str, shares: Vector, tol: float, fault: str) -> Condition:
    """A row fails if it takes more than an equal part of `tol`."""
    return _on_rows(name, statement, float(shares.sum()), shares, tol, tol / len(shares), fault)


def _largest(name: str, statement: str, errors: Vector, tol: float, fault: str) -> Condition:
    return _on_rows(name, statement, float(errors.max()), errors, tol, tol, fault)


def _on_rows(
    name: str, statement: str, measured: float, errors: Vector, tol: float, row_limit: float, fault: str
) -> Condition:
    rows = tuple(np.argsort(-errors, kind="stable")[: np.count_nonzero(errors > row_limit)].tolist())
    return _judged(name, statement, measured, tol, fault, rows)


def _with_rows(condition: Condition, as_points: bool) -> Check:
    """Points are numbered from 1, as in a key or a picture, and rows from 0."""
    check, rows = condition.check, condition.rows
    if not rows:
        return check
    listed = ", ".join(str(row + as_points) for row in rows[:_ROWS_SHOWN])
    more = f" and {len(rows) - _ROWS_SHOWN:,} more" if len(rows) > _ROWS_SHOWN else ""
    noun = ("point" if as_points else "row") + "s" * (len(rows) > 1)
    return replace(check, detail=f"{check.detail}: {noun} {listed}{more}")


def _judged(
    name: str, statement: str, measured: float, tol: float, fault: str, rows: tuple[int, ...] = ()
) -> Condition:
    if measured <= tol:
        return Condition(Check(name, statement, "confirmed", float(measured), tol))
    return Condition(Check(name, statement, "refuted", float(measured), tol, fault), rows)


def _not_applicable(name: str, statement: str, reason: str) -> Condition:
    return Condition(Check(name, statement, "not applicable", detail=reason))
