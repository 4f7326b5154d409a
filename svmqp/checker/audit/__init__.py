"""audit: how far somebody else's answer is from the optimum, and where it breaks."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from svmqp.checker.audit.from_arrays import claim_from_arrays
from svmqp.checker.audit.from_libsvm import claim_from_libsvm
from svmqp.checker.audit.from_sklearn import claim_from_sklearn
from svmqp.checker.audit.judge import AuditReport, judge
from svmqp.data.arrays import as_positive
from svmqp.errors import InputError
from svmqp.optimality.answer import Answer


def audit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    C: float | None = None,
    reduction: str | None = None,
    nu: float | None = None,
    kernel: Any = None,
    sample_weight: Any = None,
    class_weight: Mapping[Any, float] | None = None,
    tol: float = 1e-3,
    time_limit: float = 60.0,
) -> AuditReport:
    """Judge a model on the data that it was trained on. Leave y out for a one-class model.

    `model` is a fitted scikit-learn SVC, LinearSVC or OneClassSVM; the path of a LIBSVM model file; α; the
    tuple (w, b); or a dictionary with some of "alpha", "w" and "b" ("rho" for one-class). Give `C` or `nu`,
    `kernel` and the weights wherever the model does not hold them. It passes if it is optimal to the
    relative `tol`. `time_limit` bounds the search for the true optimum, in seconds.
    """
    tol, time_limit = as_positive(tol, "tol"), as_positive(time_limit, "time_limit")
    if tol >= 1:
        raise InputError(f"tol is a relative gap, so it must be below 1, not {tol:g}.")
    if isinstance(model, Answer):
        raise InputError("A solution of svmqp has its own .certificate, and svmqp.prove checks it exactly.")
    if hasattr(X, "fit") or hasattr(y, "fit"):
        raise InputError("The model comes first: audit(model, X, y).")
    keywords = {"C": C, "reduction": reduction, "nu": nu, "kernel": kernel}
    keywords |= {"sample_weight": sample_weight, "class_weight": class_weight}
    given = {name: value for name, value in keywords.items() if value is not None}
    if isinstance(model, str | PathLike):
        claim = claim_from_libsvm(model, X, y, given)
    elif hasattr(model, "fit"):
        claim = claim_from_sklearn(model, X, y, given)
    else:
        claim = claim_from_arrays(model, X, y, given)
    return judge(claim, tol, time_limit)
