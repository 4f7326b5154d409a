"""A fitted estimator or a LIBSVM model file, as a submission.

An estimator, scikit-learn's or svmqp's, is read through its attributes, which loads neither package. A model
file has no C, no ν and no row numbers, and its sign follows its label line.
"""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np
from scipy import sparse

from svmqp.checker.audit.submission import (
    Keywords,
    Submission,
    claimed_task,
    claimed_variant,
    refuse_stored,
    sphere_keywords,
    with_class_weight,
)
from svmqp.data.arrays import (
    Indices,
    LabelsLike,
    Matrix,
    MatrixLike,
    Sparse,
    Vector,
    as_matrix,
    column_names,
    columns_by_name,
    dense,
)
from svmqp.errors import InputError, keyword
from svmqp.files.atomic import FilePath
from svmqp.files.libsvm_model import LibsvmModel, fits_libsvm, read_libsvm_model
from svmqp.formulations.keywords import DEFAULT_NU
from svmqp.kernels import Gaussian, Linear, Polynomial, Precomputed
from svmqp.optimality.families import Family
from svmqp.optimality.task import Task
from svmqp.solving.route import ShapeRoute
from svmqp.solving.solve import route_of

_KINDS = {
    "SVC": Family.CLASSIFIER,
    "NuSVC": Family.CLASSIFIER,
    "LinearSVC": Family.CLASSIFIER,
    "SVR": Family.REGRESSION,
    "NuSVR": Family.REGRESSION,
    "OneClassSVM": Family.ONE_CLASS,
    "SVDD": Family.SPHERE,
    "EnclosingSphere": Family.SPHERE,
}
_VARIANTS = {"NuSVC": "nu_svc", "SVR": "epsilon_svr", "NuSVR": "nu_svr"}
Estimator: TypeAlias = Any  # its attributes appear only when it is fitted
_SKIPS = "support_ skips the rows of weight 0, so the model's own predict reads the wrong columns."
_REVERSED = "The model was divided by a negative ρ, so all its signs are reversed."
_WRITTEN_DIGITS = 8  # of each feature, when LIBSVM saves a model
_FULL_DIGITS = 17


def submission_from_sklearn(
    model: Estimator, X: MatrixLike, y: LabelsLike | None, given: Keywords
) -> Submission:
    kind = _kind(model)
    family = _KINDS[kind]
    refuse_stored(given, "kernel", *(("class_weight",) if family.has_classes else ("nu",)))
    if family.penalty_keyword == "C":
        refuse_stored(given, "C", "reduction")
    X = _in_training_order(model, X)
    stored = _penalty(model, kind) | {"kernel": Linear() if kind == "LinearSVC" else _kernel(model, X)}
    refuse_stored(given, *stored)
    if "sample_weight" not in given and getattr(model, "sample_weight_", None) is not None:
        stored["sample_weight"] = _fitted_weights(model, X)
    keywords = given | stored
    if family.has_classes and y is not None and hasattr(model, "certificate_"):
        y = _without_dropped_classes(model, y, keywords)
    variant = _VARIANTS.get(kind)
    task = claimed_variant(variant, X, y, keywords) if variant else claimed_task(X, y, keywords, family)
    if family.has_classes:
        if list(task.sample.classes or ()) != model.classes_.tolist():
            raise InputError(
                f"The model's classes are {model.classes_.tolist()}, but y has {task.sample.classes}."
            )
        task = with_class_weight(task, _nu_class_weight(model) if variant else _class_weight(model, task))
    route = route_of(task)
    found = _read_attributes(model, kind, route.task if isinstance(route, ShapeRoute) else task)
    notes = found.notes
    if kind == "LinearSVC":
        notes += (_another_problem(model),)
    if kind == "NuSVC" and model.class_weight is not None and not hasattr(model, "certificate_"):
        notes += ("scikit-learn's NuSVC ignores class_weight, so it is judged without.",)
    too_large = found.alpha is not None and (found.alpha > task.penalty * (1 + 1e-6)).any()
    if too_large and "sample_weight" not in keywords:
        notes += ("This model does not keep its sample_weight. If it was fitted with one, give it here too.",)
    return replace(found, notes=notes)


def _penalty(model: Estimator, kind: str) -> Keywords:
    if kind in ("OneClassSVM", "NuSVC"):
        return {"nu": model.nu}
    if tube := {"SVR": "epsilon", "NuSVR": "nu"}.get(kind):
        return {"C": model.C, "reduction": "sum", tube: getattr(model, tube)}
    if getattr(model, "C", None) is not None:
        return {"C": model.C, "reduction": "sum"}
    return sphere_keywords({"nu": model.nu or DEFAULT_NU} if kind == "SVDD" else {})


def _fitted_weights(model: Estimator, X: MatrixLike) -> Vector:
    """They go by position, so the points must be in the order of the fit."""
    points, vectors = as_matrix(X), model.support_vectors_
    if points.shape[0] != len(model.sample_weight_) or (
        vectors.shape[0] and not np.array_equal(dense(points[model.support_]), dense(vectors))
    ):
        raise InputError(
            "The model was fitted with weights, on other points or in another order. "
            "Give the training data as they were, or give their sample_weight too."
        )
    return model.sample_weight_


def _without_dropped_classes(model: Estimator, y: LabelsLike, keywords: Keywords) -> LabelsLike:
    """svmqp's SVC leaves out a class of weight 0. Its points join another class, still with weight 0."""
    labels = np.asarray(y).ravel()
    kept = np.isin(labels, model.classes_)
    weights = np.asarray(keywords.get("sample_weight", np.ones(len(labels)))).ravel()
    by_class = model.class_weight if isinstance(model.class_weight, Mapping) else {}
    dropped = zip(labels[~kept].tolist(), weights[~kept], strict=True) if len(weights) == len(labels) else ()
    if kept.all() or not dropped or any(weight and by_class.get(label, 1) for label, weight in dropped):
        return y
    keywords["sample_weight"] = np.where(kept, weights, 0)
    return np.where(kept, labels, model.classes_[0])


def _kind(model: Estimator) -> str:
    name = type(model).__name__
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Give a fitted model.")
    if hasattr(model, "steps"):
        raise InputError(
            "Audit a Pipeline's last step on the data that it saw: "
            "audit(pipeline[-1], pipeline[:-1].transform(X), y)."
        )
    if hasattr(model, "best_estimator_"):
        raise InputError(f"Audit the model that {name} chose: audit(search.best_estimator_, X, y).")
    kind = next((base.__name__ for base in type(model).__mro__ if base.__name__ in _KINDS), None)
    if kind is None:
        raise InputError(f"{name} cannot be audited. These can: {', '.join(_KINDS)}.")
    if not (
        hasattr(model, "certificate_") if hasattr(type(model), "kernel_") else hasattr(model, "intercept_")
    ):
        raise InputError(f"This {name} is not fitted: call fit first.")
    if _KINDS[kind].has_classes and len(model.classes_) != 2:
        raise InputError(
            f"This {name} has {len(model.classes_)} classes. Fit and audit one per pair of them."
        )
    return kind


def _in_training_order(model: Estimator, X: MatrixLike) -> MatrixLike:
    trained = list(getattr(model, "feature_names_in_", ()))
    if trained and sorted(trained) == sorted(column_names(X) or ()):
        X = cast(MatrixLike, columns_by_name(X, trained))
    width = as_matrix(X).shape[1]
    if width != getattr(model, "n_features_in_", width):
        raise InputError(f"X has {width} columns, but the model was fitted on {model.n_features_in_}.")
    return X


def _kernel(model: Estimator, X: MatrixLike) -> object:
    if hasattr(model, "kernel_"):
        return model.kernel_
    if model.kernel == "sigmoid":
        raise InputError("The sigmoid kernel is not positive semidefinite, so no optimum can be certified.")
    if model.kernel not in ("rbf", "poly"):
        return model.kernel
    # scikit-learn keeps what "scale" or "auto" came to only privately, so it can be worked out again.
    gamma = getattr(model, "_gamma", model.gamma)
    if isinstance(gamma, str):
        points = as_matrix(X)
        variance = (points * points).mean() - points.mean() ** 2 if gamma == "scale" else 1.0
        gamma = 1 / (points.shape[1] * variance) if variance > 0 else 1.0
    return Gaussian(gamma=gamma) if model.kernel == "rbf" else Polynomial(model.degree, model.coef0, gamma)


def _class_weight(model: Estimator, task: Task) -> dict[object, float]:
    classes, signs, weights = model.classes_.tolist(), task.sample.signs, task.sample.weights
    if hasattr(model, "class_weight_"):
        return dict(zip(classes, model.class_weight_.tolist(), strict=True))
    if model.class_weight == "balanced":
        totals = [weights[signs == sign].sum() for sign in (-1, 1)]
        return {label: sum(totals) / (2 * total) for label, total in zip(classes, totals, strict=True)}
    return {label: (model.class_weight or {}).get(label, 1.0) for label in classes}


def _nu_class_weight(model: Estimator) -> dict[object, float]:
    """svmqp's NuSVC divides the class weights by their harmonic mean. scikit-learn's ignores them."""
    weights = model.class_weight_ if hasattr(model, "certificate_") else np.ones(2)
    return dict(zip(model.classes_.tolist(), weights * np.mean(1 / weights), strict=True))


def _another_problem(model: Estimator) -> str:
    differences = {
        "it squares the hinge loss": model.loss == "squared_hinge",
        "it penalises ‖w‖₁": model.penalty == "l1",
        "it penalises the intercept b": model.fit_intercept,
        "it fixes b at 0": not model.fit_intercept,
        "it uses Crammer and Singer's loss": model.multi_class == "crammer_singer",
    }
    listed = ", and ".join(text for text, holds in differences.items() if holds)
    return (
        f"LinearSVC solves another problem: {listed}. "
        "It is measured here against the standard SVM with the same C, so a gap does not mean that it failed "
        "to converge. SVC(kernel='linear') solves the standard one."
    )


def _read_attributes(model: Estimator, kind: str, task: Task) -> Submission:
    coefficients = dense(getattr(model, "dual_coef_", np.zeros(0))).ravel()
    factor, rho = 1.0, None
    if kind == "OneClassSVM":  # which multiplies α, ρ and the scores by νm
        factor = task.parameters["price"]
    if kind == "NuSVC":  # which divides them by ρ. Before that, Σ α_i = ν
        factor = task.parameters["nu"] / float(np.abs(coefficients).sum())
        rho = factor if np.all(getattr(model, "rho_", True)) else 0.0
    if task.family.is_sphere:
        w, b = getattr(model, "center_", None), model.radius_**2
    else:
        w = factor * dense(model.coef_).ravel() if hasattr(model, "coef_") else None
        b = factor * float(np.ravel(model.intercept_)[0])
    found = Submission(type(model).__name__, task, w=w, b=b, rho=rho)
    if kind == "LinearSVC":
        return found
    m, fitted = len(task.sample), getattr(model, "shape_fit_", (len(task.sample),))[0]
    if fitted != m:
        raise InputError(f"X has {m} rows, but the model was fitted on {fitted}. Give the training data.")
    if hasattr(model, "primal_coef_") and coefficients.any():
        found = replace(found, stretch=float(abs(model.primal_coef_).sum() / np.abs(coefficients).sum()))
    if task.family.has_targets:
        rows, notes = _support_of_regression(model, task)
        signed = np.bincount(rows, coefficients, m).astype(float)
        return replace(found, alpha=np.abs(signed), sides=np.where(signed < 0, -1.0, 1.0), notes=notes)
    if rho is not None and coefficients[0] > 0:  # the first support vector is of the negative class
        alpha, notes = _alpha(model, task, -factor * coefficients)
        return replace(found, alpha=-alpha, notes=(*notes, _REVERSED))
    alpha, notes = _alpha(model, task, factor * coefficients)
    return replace(found, alpha=alpha, notes=notes)


def _alpha(model: Estimator, task: Task, coefficients: Vector) -> tuple[Vector, tuple[str, ...]]:
    sample = task.sample
    if model.support_vectors_.shape[0]:
        return _alpha_by_value(task, coefficients, model.support_vectors_), ()
    # A precomputed or a function kernel leaves only row numbers.
    for attempt, rows in enumerate(_numberings(model, task)):
        if (sample.signs[rows] * coefficients >= 0).all() and sample.weights[rows].all():
            return np.bincount(rows, np.abs(coefficients), len(sample)).astype(float), (_SKIPS,) * attempt
    raise InputError("The model's support_ does not fit these labels and weights. Give the training data.")


def _support_of_regression(model: Estimator, task: Task) -> tuple[Indices, tuple[str, ...]]:
    """By position, not by value: equal points may have different targets."""
    sample, vectors = task.sample, model.support_vectors_
    numberings = list(enumerate(_numberings(model, task)))
    for skips, rows in numberings[:1] if hasattr(model, "certificate_") else numberings[::-1]:
        if not vectors.shape[0]:
            return rows, (_SKIPS,) * bool(skips and (rows != model.support_).any())
        if np.array_equal(dense(sample.X[rows]), dense(vectors)):
            return rows, ()
    raise InputError(
        "The model's support vectors are not at their rows of X. Give the data that it was trained on, in "
        "the same order and scaled in the same way, with their sample_weight if they had one."
    )


def _numberings(model: Estimator, task: Task) -> list[Indices]:
    """The rows that `support_` may mean: scikit-learn's skips those of weight 0."""
    may_skip = len(task.rows) < len(task.sample) and model.support_.max(initial=0) < len(task.rows)
    return [model.support_, *([task.rows[model.support_]] if may_skip else [])]


def submission_from_libsvm(
    path: FilePath, X: MatrixLike, y: LabelsLike | None, given: Keywords
) -> Submission:
    model = read_libsvm_model(path)
    refuse_stored(given, "kernel")
    one_class = model.labels is None
    if isinstance(model.kernel, Precomputed):
        X = _without_serial_numbers(as_matrix(X))
    defaults = {"kernel": model.kernel} | ({} if one_class else {"reduction": "sum"})
    task = claimed_task(X, y, defaults | given, Family.ONE_CLASS if one_class else Family.CLASSIFIER)
    factor, notes = (
        _one_class_scale(model, task) if one_class else _orientation(model, task, given.get("classes"))
    )
    coefficients = factor * model.coefficients
    source = f"the LIBSVM model {os.path.basename(os.fsdecode(path))}"
    submission = Submission(source, task, b=-factor * model.rho, notes=notes)
    if isinstance(model.kernel, Precomputed):
        return replace(submission, alpha=_alpha_by_number(task, coefficients, model.vectors))
    if isinstance(model.kernel, Linear) and model.coefficients.tolist() == [1]:  # as svmqp exports
        return replace(submission, w=coefficients @ _columns(model.vectors, task, _first_indices(model)[0]))
    return _matched(submission, model, coefficients)


def _orientation(model: LibsvmModel, task: Task, meaning: object) -> tuple[float, tuple[str, ...]]:
    """+1 if a positive score predicts svmqp's positive class, and −1 otherwise."""
    labels, classes = model.labels or (1, -1), task.sample.classes or (-1, 1)
    sign = 1.0 if labels[0] > labels[1] else -1.0
    in_order = keyword("classes", dict(zip(sorted(labels), classes, strict=True)))
    if meaning is not None:
        named = [meaning.get(label) for label in labels] if isinstance(meaning, Mapping) else []
        if named not in (list(classes), list(classes[::-1])):
            raise InputError(
                f"{keyword('classes')} must pair the model's labels {sorted(labels)} with the data's "
                f"{list(classes)}, such as {in_order}."
            )
        return 1.0 if named[0] == classes[1] else -1.0, ()
    if sorted(labels) == list(classes):
        return sign, ()
    if sorted(labels) == [-1, 1] and not fits_libsvm(classes):
        return sign, (f"The model's label 1 is taken to be {classes[1]!r}, and -1 to be {classes[0]!r}.",)
    raise InputError(
        f"The model's labels are {sorted(labels)}, but the data's are {list(classes)}. Say which is which, "
        f"such as {in_order}. R's e1071 numbers the classes from 1, in the order of the factor's levels."
    )


def _one_class_scale(model: LibsvmModel, task: Task) -> tuple[float, tuple[str, ...]]:
    """LIBSVM's α sums to νm, and that of a model exported by svmqp to 1."""
    alpha_sum, penalty = float(model.coefficients.sum()), task.parameters["price"]
    if abs(alpha_sum - 1) < 1e-9:
        return 1.0, ()
    if abs(alpha_sum * penalty - 1) < 1e-6:
        return penalty, ()
    return penalty, (
        f"The coefficients sum to what nu = {alpha_sum / task.sample.weights.sum():.6g} would give.",
    )


def _matched(submission: Submission, model: LibsvmModel, coefficients: Vector) -> Submission:
    failures = []
    for first in _first_indices(model):
        for digits in (_FULL_DIGITS, _WRITTEN_DIGITS):
            try:
                vectors = _columns(model.vectors, submission.task, first)
                alpha = _alpha_by_value(submission.task, coefficients, vectors, digits)
            except InputError as failure:
                failures.append(failure)
                continue
            if isinstance(model.kernel, Linear):
                return replace(submission, alpha=alpha, w=coefficients @ vectors)
            return replace(
                submission, alpha=alpha, expansion=None if digits == _FULL_DIGITS else (coefficients, vectors)
            )
    raise failures[1]


def _first_indices(model: LibsvmModel) -> tuple[int, ...]:
    """Features are numbered from 1 as a rule, but a model need not show that they are numbered from 0."""
    return (0,) if (model.vectors.indices == 0).any() else (1, 0)


def _columns(vectors: Sparse, task: Task, first: int) -> Sparse:
    width, columns = task.sample.X.shape[1], vectors.indices - first
    if columns.max(initial=0) >= width:
        raise InputError(
            f"The model uses feature {vectors.indices.max()}, but the data have {width} features."
        )
    return sparse.csr_array((vectors.data, columns, vectors.indptr), shape=(vectors.shape[0], width))


def _without_serial_numbers(K: Matrix) -> Matrix:
    """LIBSVM's own files put each row's number before its kernel values."""
    m = K.shape[0]
    numbered = K.shape[1] == m + 1 and np.array_equal(dense(K[:, [0]]).ravel(), np.arange(1, m + 1))
    return K[:, 1:] if numbered else K


def _alpha_by_number(task: Task, coefficients: Vector, vectors: Matrix) -> Vector:
    numbers, m = dense(vectors[:, [0]]).ravel(), len(task.sample)
    if not np.isin(numbers, np.arange(1, m + 1)).all():
        raise InputError(f"The model's support vectors are not all numbers of rows, from 1 to {m}.")
    return task.sample.signs * np.bincount(numbers.astype(int) - 1, coefficients, m)


def _alpha_by_value(task: Task, coefficients: Vector, vectors: Matrix, digits: int = _FULL_DIGITS) -> Vector:
    """α over every row, from the y_i α_i of vectors written with that many significant digits.

    Equal rows of one class are interchangeable, so they share their α in proportion to their weights.
    """
    sample, alpha = task.sample, np.zeros(len(task.sample))
    equal_rows = defaultdict(list)
    for row, key in enumerate(_keys(sample.X, digits)):
        equal_rows[key, sample.signs[row]].append(row)
    totals: dict[tuple[bytes, float], float] = defaultdict(float)
    for place, (key, coefficient) in enumerate(zip(_keys(vectors, digits), coefficients, strict=True)):
        sign = np.sign(coefficient)
        if sign and (key, sign) not in equal_rows:
            fault = "has the other label in y" if (key, -sign) in equal_rows else "is not a row of the data"
            raise InputError(
                f"The model's support vector {place + 1} {fault}. "
                "Give the data that it was trained on, scaled in the same way."
            )
        if sign:
            totals[key, sign] += abs(coefficient)
    for group, total in totals.items():
        rows = equal_rows[group]
        shares = sample.weights[rows] if sample.weights[rows].any() else np.ones(len(rows))
        alpha[rows] = total * shares / shares.sum()
    return alpha


def _keys(table: Matrix, digits: int) -> list[bytes]:
    rows = sparse.csr_array(table, dtype=float, copy=True)
    rows.eliminate_zeros()
    rows.sort_indices()
    values, indices = rows.data, rows.indices.astype(np.int64)
    if digits < _FULL_DIGITS:
        distinct, places = np.unique(values, return_inverse=True)
        values = np.array([float(f"{value:.{digits}g}") for value in distinct.tolist()])[places]
    spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
    return [indices[span].tobytes() + values[span].tobytes() for span in spans]
