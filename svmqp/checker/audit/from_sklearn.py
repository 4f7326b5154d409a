"""A fitted estimator, scikit-learn's or svmqp's, read through its attributes, which loads neither."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from svmqp.checker.audit.from_attributes import Estimator, read_attributes
from svmqp.checker.audit.submission import (
    Keywords,
    Submission,
    claimed_task,
    claimed_variant,
    refuse_stored,
    sphere_keywords,
    with_class_weight,
)
from svmqp.data.arrays import LabelsLike, MatrixLike, Vector, as_matrix, column_names, columns_by_name, dense
from svmqp.errors import InputError
from svmqp.formulations.keywords import DEFAULT_NU
from svmqp.kernels import Gaussian, Linear, Polynomial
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
    found = read_attributes(model, kind, route.task if isinstance(route, ShapeRoute) else task)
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
