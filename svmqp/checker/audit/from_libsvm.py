"""A LIBSVM model file. It has no C, no ν and no row numbers, and its sign follows its label line."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from svmqp.checker.audit.matching import FULL_DIGITS, alpha_by_value
from svmqp.checker.audit.submission import Keywords, Submission, claimed_task, refuse_stored
from svmqp.data.arrays import LabelsLike, Matrix, MatrixLike, Sparse, Vector, as_matrix, dense
from svmqp.errors import InputError, keyword
from svmqp.files.atomic import FilePath
from svmqp.files.libsvm_model import LibsvmModel, fits_libsvm, read_libsvm_model
from svmqp.kernels import Linear, Precomputed
from svmqp.optimality.families import Family
from svmqp.optimality.task import Task

_WRITTEN_DIGITS = 8  # of each feature, when LIBSVM saves a model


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
    alpha_sum, price = float(model.coefficients.sum()), task.parameters["price"]
    if abs(alpha_sum - 1) < 1e-9:
        return 1.0, ()
    if abs(alpha_sum * price - 1) < 1e-6:
        return price, ()
    return price, (
        f"The coefficients sum to what nu = {alpha_sum / task.sample.weights.sum():.6g} would give.",
    )


def _matched(submission: Submission, model: LibsvmModel, coefficients: Vector) -> Submission:
    failures = []
    for first in _first_indices(model):
        for digits in (FULL_DIGITS, _WRITTEN_DIGITS):
            try:
                vectors = _columns(model.vectors, submission.task, first)
                alpha = alpha_by_value(submission.task, coefficients, vectors, digits)
            except InputError as failure:
                failures.append(failure)
                continue
            if isinstance(model.kernel, Linear):
                return replace(submission, alpha=alpha, w=coefficients @ vectors)
            return replace(
                submission, alpha=alpha, expansion=None if digits == FULL_DIGITS else (coefficients, vectors)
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
