"""audit: how far somebody else's answer is from the optimum, and where it breaks."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

from svmqp.checker.audit.answers import Parts
from svmqp.checker.audit.assessment import AuditReport, judge, problem_text
from svmqp.checker.audit.fitted_models import submission_from_libsvm, submission_from_sklearn
from svmqp.checker.audit.marking import Marker, Marks, Precision, read_precision
from svmqp.checker.audit.submission import read_written, refuse_stored, written_model
from svmqp.checker.report import Check
from svmqp.data.arrays import Label, LabelsLike, MatrixLike, Number, VectorLike, as_positive
from svmqp.errors import InputError, NotConvergedError, SvmqpError, keyword
from svmqp.kernels import Kernel
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import enclose
from svmqp.optimality.task import Task

_TOL = 1e-3
_DIAGNOSED_POINTS = 1000  # a diagnosis solves other problems too


def audit(
    model: object,
    X: MatrixLike,
    y: LabelsLike | None = None,
    *,
    C: Number | None = None,
    reduction: str | None = None,
    nu: Number | None = None,
    epsilon: Number | None = None,
    formulation: str | None = None,
    kernel: Kernel | str | Callable[..., object] | None = None,
    sample_weight: VectorLike | None = None,
    class_weight: Mapping[Any, Number] | None = None,
    classes: Mapping[int, Label] | None = None,
    tol: float = _TOL,
    decimals: int | None = None,
    exact: bool | None = None,
    time_limit: float = 60.0,
) -> AuditReport:
    """Judge somebody's model, or mark somebody's answer, on its training data.

    Parameters
    ----------
    model : estimator, path, array, tuple or dict
        A fitted SVC, NuSVC, LinearSVC, SVR, NuSVR, OneClassSVM, SVDD or EnclosingSphere; the path of a
        LIBSVM model file; α; the tuple (w, b), or (w, ρ) for one-class; or a dictionary of any parts of an
        answer. These are "w", "b" (or "w0"), "rho", "epsilon", "center", "radius", "radius_squared", "alpha",
        "xi", "alpha_star", "xi_star", "support" (points numbered from 1), "margin", "margin_squared", "norm",
        "norm_squared" and "objective". Greek letters, and entries such as "w1", are understood too.
    X, y : array-like
        The training points, and their labels or targets. Leave y out for a sphere or a one-class model.
    C : number, optional
        The penalty on slack is C/m, as in `solve`, except for a LIBSVM model. `math.inf` allows no slack.
    reduction : "mean" or "sum", optional
        With "sum" the penalty is C.
    nu : number, optional
        For one-class, or in place of C for a sphere. With labels it means `nu_svc`, and with targets and C,
        `nu_svr`.
    epsilon : number, optional
        For `epsilon_svr`.
    formulation : str, optional
        The problem that an answer is for, if the other keywords do not show it. Any that `prove` takes.
    kernel : kernel, name or function, optional
        Needed when only α is given.
    sample_weight, class_weight : optional
        The weights of the points, and a dictionary of those of the classes, if the model does not hold them.
    classes : dict, optional
        The label in y for each label of a LIBSVM model, such as {1: "no", 2: "yes"}.
    tol : float, default 1e-3
        The model passes if it is optimal to this relative gap.
    decimals : int, optional
        In place of `tol`: pass the numbers that, rounded to so many decimals, are those of an optimum.
    exact : bool, optional
        In place of `tol`: pass only an optimum itself. By default, True if the answer holds a Fraction or
        text such as "2/3", and no decimal.
    time_limit : float, default 60
        The seconds allowed for finding the true optimum, and again for each solve and proof of a marking.

    Returns
    -------
    Report
        With `ok`, and the model's `objective`, the `optimum`, the relative `excess`, the `duality_gap` of its
        own α, and the `failing_rows`, counted from 0. `objective` is NaN if the parts are not just a model.

    Notes
    -----
    Models: an estimator has two classes, and scikit-learn's needs the `sample_weight` of its fit. For a hard
    margin, w and b are first scaled to be feasible, and an enclosing sphere is widened to the farthest point.
    A missing offset is replaced by the best one. A regression needs X in the order of its fit; in the checks,
    α_i is the size of a coefficient and y_i its sign. `NuSVR` is given the best ε for its w and b. For
    `NuSVC`, ρ is recovered from Σ α_i = ν, and replaces 1. For one-class, Σ α_i = 1. For a `Pipeline`,
    give the last step and the transformed data.

    LIBSVM files: they hold neither C nor ν. Give the training data after `svm-scale`, if it was used. The
    support vectors are found by their coordinates, to 8 digits, and equal points of one class share their α.
    A positive score predicts the first label on the file's `label` line.

    Checks: `stationarity` measures ½‖w − Σ α_i y_i x_i‖², `support` Σ α_i [y_i f(x_i) − 1]₊, and `slack`
    Σ (u_i − α_i) ξ_i, each divided by the optimum. They add up to the duality gap, so α needs no threshold. A
    point fails if its term is above `tol`/m. A model without α is checked against an optimal one. Above 5,000
    points, the problem is not solved again if the model's own α shows that it passes.

    Written answers: a number may be text, such as "0,67", "−2/3" or "2/√5", and a list too, as "(1/2; −1)".
    In a single number, a comma is always a decimal mark. A float is read as it prints, and a tie may be
    rounded either way. Where the optimum is not unique, the parts must all belong to one optimum. Without
    α* or ξ*, a regression's α may be α − α*, and its ξ may be ξ + ξ*. Unless `decimals` or `exact` is given,
    an answer is judged as in `mark`: a fraction, a root or 0 exactly, and a decimal to its last digit, but to
    at least 2 decimals. There is one exception. In decimals, the w, α and offset of a soft or hard margin, a
    sphere or a one-class model are judged to `tol`, like a model. If they are text, a rounded optimum passes
    too, unless `tol` is lowered. A mistake is named only if it explains the answer.

    Under a Gaussian kernel or a kernel function, the optimum is not known in fractions. `exact=True` is then
    inconclusive, a model in fractions is judged to `tol`, and other parts to at most 4 decimals. `decimals`
    is inconclusive if the error of the optimum exceeds 1% of the last decimal. A rounded α that is not
    svmqp's own is checked by a linear program in floats, for up to 1,000 points. In a ν model whose
    ρ or ε is 0, such an α is inconclusive.

    Examples
    --------
    >>> X, y = [[0, 0], [3, 4], [6, 5]], [-1, 1, 1]
    >>> svmqp.audit((["6/25", "8/25"], -1), X, y, C=np.inf).ok
    True
    >>> svmqp.audit(([0.2, 0.3], -1), X, y, C=np.inf, decimals=1).ok
    True
    >>> svmqp.audit({"w0": "−1", "margin": "√25", "support": "1, 2"}, X, y, C=np.inf).ok
    True
    >>> svmqp.audit(([3, 4], -12.5), X, y, C=np.inf).notes[0]
    'This is the right hyperplane, not normalised: divide w and b by 12.5.'
    """
    tol, time_limit = as_positive(tol, "tol"), as_positive(time_limit, "time_limit")
    if tol >= 1:
        raise InputError(f"tol is a relative gap, so it must be below 1, not {tol:g}.")
    precision = read_precision(decimals, exact)
    if isinstance(model, Answer):
        raise InputError("A solution of svmqp has its own .certificate, and svmqp.prove checks it exactly.")
    if hasattr(X, "fit") or hasattr(y, "fit"):
        raise InputError("The model comes first: audit(model, X, y).")
    keywords: dict[str, object] = {
        "C": C,
        "reduction": reduction,
        "nu": nu,
        "epsilon": epsilon,
        "formulation": formulation,
        "kernel": kernel,
        "classes": classes,
    }
    keywords |= {"sample_weight": sample_weight, "class_weight": class_weight}
    given = {name: value for name, value in keywords.items() if value is not None}
    is_model = isinstance(model, str | PathLike) or hasattr(model, "fit")
    if is_model:
        refuse_stored(given, "formulation", "epsilon")
    if classes is not None and not isinstance(model, str | PathLike):
        raise InputError(f"{keyword('classes')} is for a LIBSVM model file, whose labels are numbers.")
    if is_model and precision != "digits":
        raise InputError(
            f"{keyword('decimals')} and {keyword('exact')} mark an answer that is written as numbers. "
            f"A model is judged to {keyword('tol')}."
        )
    if isinstance(model, str | PathLike):
        return judge(submission_from_libsvm(model, X, y, given), tol, time_limit)
    if hasattr(model, "fit"):
        return judge(submission_from_sklearn(model, X, y, given), tol, time_limit)
    task, parts = read_written(model, X, y, given)
    if (submission := written_model(task, parts)) is None:
        marker = Marker(task, precision, time_limit)
        return _marked(_without_model(marker, parts), marker, parts)
    if submission.w is None and kernel is None and formulation is None:
        raise InputError(f"α does not hold the kernel: give it, such as {keyword('kernel', 'linear')}.")
    report = judge(submission, tol, time_limit)
    if precision == "digits" and not (exact is None and None in _written_decimals(parts)):
        may_be_rounded = exact is None and tol >= _TOL and _holds_text(model)
        return _diagnosed(report, task, parts, time_limit, may_be_rounded)
    return _marked_model(report, task, parts, precision, time_limit)


def _holds_text(answer: object) -> bool:
    if isinstance(answer, Mapping | list | tuple):
        return any(map(_holds_text, answer.values() if isinstance(answer, Mapping) else answer))
    return isinstance(answer, str)


def _written_decimals(parts: Parts) -> set[int | None]:
    return {each.decimals for entries in parts.values() for each in entries if each}


def _marked_model(
    report: AuditReport, task: Task, parts: Parts, precision: Precision, time_limit: float
) -> AuditReport:
    """Without an exact optimum, a model that was merely written in fractions stays judged to `tol`."""
    reason = "The time ran out."
    with suppress(NotConvergedError):
        is_in_fractions = precision == "digits" and not any(_written_decimals(parts))
        marker = Marker(task, "exact" if is_in_fractions else precision, time_limit)
        if marker.optima.is_exact or isinstance(precision, int):
            return _marked(report, marker, parts)
        reason = getattr(marker.optima.proof, "reason", None) or "This kernel's values are irrational."
    note = f"The optimum was not found in fractions. {reason}"
    if precision == "digits":
        return replace(report, notes=(*report.notes, f"{note} The answer is judged to {keyword('tol')}."))
    check = Check("optimality", "the answer is optimal", "inconclusive", detail=note)
    return replace(report, checks=(check,), failing_rows={})


def _without_model(marker: Marker, parts: Parts) -> AuditReport:
    task, optimum = marker.task, marker.optima.solution.certificate
    return AuditReport(
        title=f"Audit of {' and '.join(parts)}: {problem_text(task)}",
        checks=(),
        parameters=task.parameters | {"kernel": repr(task.sample.kernel)},
        certificate=enclose(optimum.lower, math.inf),
        objective=math.nan,
        optimum=optimum,
        excess=0.0,
        duality_gap=None,
    )


def _marked(report: AuditReport, marker: Marker, parts: Parts) -> AuditReport:
    """`report` with marks in place of its checks."""
    marks, how, precision = marker.mark(parts), marker.how, marker.precision
    failed = "when read exactly" if precision == "exact" else how
    headline = {
        "confirmed": f"The answer is right, {how}.",
        "refuted": f"The answer is not right {failed}.",
        "inconclusive": f"The answer is not judged {failed}.",
    }[marks.verdict]
    decimals = precision if isinstance(precision, int) else None
    return replace(
        report,
        checks=(Check("optimality", f"the whole answer is optimal {how}", marks.verdict), *marks.checks),
        parameters=report.parameters | {"decimals": decimals, "exact": precision == "exact"},
        notes=_causes(marks) or (headline,),
        failing_rows={},
    )


def _diagnosed(
    report: AuditReport, task: Task, parts: Parts, time_limit: float, may_be_rounded: bool
) -> AuditReport:
    """With the mistake that explains a model which failed, if one does. Or else it may be right after all."""
    if any(check.verdict == "refuted" for check in report.checks) and len(task.sample) <= _DIAGNOSED_POINTS:
        with suppress(SvmqpError):
            marker = Marker(task, "solver", time_limit)
            marks = marker.mark(parts)
            causes = _causes(marks)
            if marks.verdict == "confirmed":
                # The checks of a model ask for Σ α_i = 1, which a sphere with R = 0 does not need.
                may_pass = may_be_rounded or ("alpha" in parts and marker.optima.has_no_radius)
                if may_pass and (marked := _marked(report, Marker(task, "digits", time_limit), parts)).ok:
                    return marked
                causes = (
                    f"It is an optimum but for rounding. To allow for that, give {keyword('decimals')}.",
                )
            return replace(report, notes=tuple(dict.fromkeys((*report.notes, *causes))))
    return report


def _causes(marks: Marks) -> tuple[str, ...]:
    return tuple(f"{each.cause} {each.advice}".strip() for each in marks.diagnoses)
