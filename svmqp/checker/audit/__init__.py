"""audit: how far somebody else's answer is from the optimum, and where it breaks."""

from collections.abc import Callable, Mapping
from numbers import Integral
from os import PathLike
from typing import Any

from svmqp.checker.audit.assessment import AuditReport, judge
from svmqp.checker.audit.fitted_models import submission_from_libsvm, submission_from_sklearn
from svmqp.checker.audit.submission import read_written
from svmqp.data.arrays import Label, LabelsLike, MatrixLike, Number, VectorLike, as_positive
from svmqp.errors import InputError, keyword
from svmqp.kernels import Kernel
from svmqp.optimality.answer import Answer

_MOST_DECIMALS = 15


def audit(
    model: object,
    X: MatrixLike,
    y: LabelsLike | None = None,
    *,
    C: Number | None = None,
    reduction: str | None = None,
    nu: Number | None = None,
    kernel: Kernel | str | Callable[..., object] | None = None,
    sample_weight: VectorLike | None = None,
    class_weight: Mapping[Any, Number] | None = None,
    classes: Mapping[int, Label] | None = None,
    tol: float = 1e-3,
    decimals: int | None = None,
    exact: bool | None = None,
    time_limit: float = 60.0,
) -> AuditReport:
    """Judge somebody's model, or mark somebody's answer, on its training data.

    Parameters
    ----------
    model : estimator, path, array, tuple or dict
        A fitted SVC, NuSVC, LinearSVC, SVR, NuSVR, OneClassSVM, SVDD or EnclosingSphere; the path of a
        LIBSVM model file; α; the tuple (w, b); or a dictionary with some of "alpha", "w" and "b". For
        one-class, "rho" replaces "b". A sphere has "center" or "alpha", with "radius" or "radius_squared".
    X, y : array-like
        The training points, and their labels or targets. Leave y out for a sphere or a one-class model.
    C : number, optional
        The penalty on slack is C/m, as in `solve`, except for a LIBSVM model. `math.inf` allows no slack.
    reduction : "mean" or "sum", optional
        With "sum" the penalty is C.
    nu : number, optional
        For one-class, or in place of C for a sphere.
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
        text such as "2/3".
    time_limit : float, default 60
        The seconds allowed for finding the true optimum.

    Returns
    -------
    Report
        With `ok`, and the model's `objective`, the `optimum`, the relative `excess` and the `failing_rows`.

    Examples
    --------
    >>> X, y = [[0, 0], [3, 4], [6, 5]], [-1, 1, 1]
    >>> svmqp.audit((["6/25", "8/25"], -1), X, y, C=np.inf).ok
    True
    >>> svmqp.audit(([0.2, 0.3], -1), X, y, C=np.inf, decimals=1).ok
    True
    >>> svmqp.audit(([3, 4], -12.5), X, y, C=np.inf).notes[0]
    'This is the right hyperplane, not normalised: divide w and b by 12.5.'
    """
    tol, time_limit = as_positive(tol, "tol"), as_positive(time_limit, "time_limit")
    if tol >= 1:
        raise InputError(f"tol is a relative gap, so it must be below 1, not {tol:g}.")
    _check_marking(decimals, exact)
    if isinstance(model, Answer):
        raise InputError("A solution of svmqp has its own .certificate, and svmqp.prove checks it exactly.")
    if hasattr(X, "fit") or hasattr(y, "fit"):
        raise InputError("The model comes first: audit(model, X, y).")
    keywords: dict[str, object] = {
        "C": C,
        "reduction": reduction,
        "nu": nu,
        "kernel": kernel,
        "classes": classes,
    }
    keywords |= {"sample_weight": sample_weight, "class_weight": class_weight}
    given = {name: value for name, value in keywords.items() if value is not None}
    insist = decimals is not None or bool(exact)
    if classes is not None and not isinstance(model, str | PathLike):
        raise InputError(f"{keyword('classes')} is for a LIBSVM model file, whose labels are numbers.")
    if insist and (isinstance(model, str | PathLike) or hasattr(model, "fit")):
        raise InputError(
            f"{keyword('decimals')} and {keyword('exact')} mark an answer that is written as numbers. "
            f"A model is judged to {keyword('tol')}."
        )
    if isinstance(model, str | PathLike):
        return judge(submission_from_libsvm(model, X, y, given), tol, time_limit)
    if hasattr(model, "fit"):
        return judge(submission_from_sklearn(model, X, y, given), tol, time_limit)
    written = read_written(model, X, y, given)
    report = judge(written.submission, tol, time_limit)
    if insist or (exact is None and written.has_fraction):
        from svmqp.checker.audit.marking import mark  # which loads exact arithmetic

        places = None if decimals is None else int(decimals)
        return mark(written, report, X, y, decimals=places, insist=insist, time_limit=time_limit)
    return report


def _check_marking(decimals: object, exact: object) -> None:
    if exact is not None and not isinstance(exact, bool):
        raise InputError(f"exact must be True or False, not {exact!r}.")
    if decimals is None:
        return
    if (
        isinstance(decimals, bool)
        or not isinstance(decimals, Integral)
        or not 0 <= int(decimals) <= _MOST_DECIMALS
    ):
        raise InputError(
            f"{keyword('decimals')} must be a whole number from 0 to {_MOST_DECIMALS}, not {decimals!r}."
        )
    if exact:
        raise InputError(f"Give {keyword('decimals')} or {keyword('exact')}, not both.")
