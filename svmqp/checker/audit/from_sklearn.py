"""A fitted scikit-learn model, read through its attributes, so that scikit-learn is not needed otherwise."""

from typing import Any

import numpy as np

from svmqp.checker.audit.claim import Claim, claimed_task, refuse_held, with_class_weight
from svmqp.checker.audit.matching import alpha_by_value
from svmqp.data.arrays import Vector, as_matrix, column_names, dense
from svmqp.errors import InputError
from svmqp.kernels import Gaussian, Linear, Polynomial
from svmqp.optimality.task import Task

_KINDS = ("SVC", "LinearSVC", "OneClassSVM")


def claim_from_sklearn(model: Any, X: Any, y: Any, given: dict[str, Any]) -> Claim:
    kind = _kind(model)
    one_class = kind == "OneClassSVM"
    refuse_held(given, "kernel", *(("nu",) if one_class else ("C", "reduction", "class_weight")))
    X = _in_training_order(model, X)
    held = {"nu": model.nu} if one_class else {"C": model.C, "reduction": "sum"}
    held["kernel"] = Linear() if kind == "LinearSVC" else _kernel(model, X)
    task = claimed_task(X, y, given | held, one_class=one_class)
    if not one_class:
        if list(task.sample.classes or ()) != model.classes_.tolist():
            raise InputError(
                f"The model's classes are {model.classes_.tolist()}, but y has {task.sample.classes}."
            )
        task = with_class_weight(task, _class_weight(model, task))
    source, b = type(model).__name__, float(np.ravel(model.intercept_)[0])
    if kind == "LinearSVC":
        return Claim(source, task, w=dense(model.coef_).ravel(), b=b, notes=(_another_problem(model),))
    # OneClassSVM multiplies α, ρ and the scores by νm.
    factor = task.parameters["price"] if one_class else 1.0
    alpha, notes = _alpha(model, task, factor * dense(model.dual_coef_).ravel())
    if "sample_weight" not in given and (alpha > task.price * (1 + 1e-6)).any():
        notes += ("A model does not keep its sample_weight. If it was fitted with one, give it here too.",)
    w = factor * dense(model.coef_).ravel() if model.kernel == "linear" else None
    return Claim(source, task, alpha, w, factor * b, notes=notes)


def _kind(model: Any) -> str:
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
    if not hasattr(model, "intercept_"):
        raise InputError(f"This {name} is not fitted: call fit first.")
    if kind != "OneClassSVM" and len(model.classes_) != 2:
        raise InputError(
            f"This {name} has {len(model.classes_)} classes. Fit and audit one per pair of them."
        )
    return kind


def _in_training_order(model: Any, X: Any) -> Any:
    trained = list(getattr(model, "feature_names_in_", ()))
    if trained and sorted(trained) == sorted(column_names(X) or ()):
        X = X[trained]
    width = as_matrix(X).shape[1]
    if width != getattr(model, "n_features_in_", width):
        raise InputError(f"X has {width} columns, but the model was fitted on {model.n_features_in_}.")
    return X


def _kernel(model: Any, X: Any) -> Any:
    if model.kernel == "sigmoid":
        raise InputError("The sigmoid kernel is not positive semidefinite, so no optimum can be certified.")
    if model.kernel not in ("rbf", "poly"):
        return model.kernel
    # What "scale" or "auto" came to is kept only privately, so it can be worked out again.
    gamma = getattr(model, "_gamma", model.gamma)
    if isinstance(gamma, str):
        X = as_matrix(X)
        variance = (X * X).mean() - X.mean() ** 2 if gamma == "scale" else 1.0
        gamma = 1 / (X.shape[1] * variance) if variance > 0 else 1.0
    return Gaussian(gamma=gamma) if model.kernel == "rbf" else Polynomial(model.degree, model.coef0, gamma)


def _class_weight(model: Any, task: Task) -> dict[Any, float]:
    classes, signs, weights = model.classes_.tolist(), task.sample.signs, task.sample.weights
    if hasattr(model, "class_weight_"):
        return dict(zip(classes, model.class_weight_.tolist(), strict=True))
    if model.class_weight == "balanced":
        totals = [weights[signs == sign].sum() for sign in (-1, 1)]
        return {label: sum(totals) / (2 * total) for label, total in zip(classes, totals, strict=True)}
    return {label: (model.class_weight or {}).get(label, 1.0) for label in classes}


def _alpha(model: Any, task: Task, coefficients: Vector) -> tuple[Vector, tuple[str, ...]]:
    sample, m = task.sample, len(task.sample)
    fitted_rows = getattr(model, "shape_fit_", (m,))[0]
    if fitted_rows != m:
        raise InputError(
            f"X has {m} rows, but the model was fitted on {fitted_rows}. Give the training data."
        )
    if model.support_vectors_.shape[0]:
        return alpha_by_value(task, coefficients, model.support_vectors_), ()
    # A precomputed or a function kernel leaves only row numbers, which may skip the rows of weight 0.
    numberings = [model.support_]
    if len(task.rows) < m and model.support_.max(initial=0) < len(task.rows):
        numberings.append(task.rows[model.support_])
    for attempt, rows in enumerate(numberings):
        if (sample.signs[rows] * coefficients >= 0).all() and sample.weights[rows].all():
            note = "support_ skips the rows of weight 0, so the model's own predict reads the wrong columns."
            return np.bincount(rows, np.abs(coefficients), m).astype(float), (note,) * attempt
    raise InputError("The model's support_ does not fit these labels and weights. Give the training data.")


def _another_problem(model: Any) -> str:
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
