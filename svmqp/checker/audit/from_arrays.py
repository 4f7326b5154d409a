"""An answer given as bare numbers: α, (w, b), or a dictionary of its parts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from svmqp.checker.audit.submission import Keywords, Submission, claimed_task, sphere_keywords
from svmqp.data.arrays import LabelsLike, MatrixLike, Vector, as_matrix, dense
from svmqp.data.exact_input import exact_value
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.kernels import Linear
from svmqp.optimality.families import Family

_FORMS = "a fitted estimator, a LIBSVM model file's name, α, the tuple (w, b), or a dictionary of parts"
_OF_A_SPHERE = {"center", "centre", "radius", "radius_squared"}


@dataclass(frozen=True, eq=False)
class Written:
    """The parts as they were typed, and the keywords of their problem."""

    submission: Submission
    parts: dict[str, object]
    keywords: Keywords

    @property
    def has_fraction(self) -> bool:
        entries = (entry for part in self.parts.values() for entry in entries_of(part))
        return any(isinstance(each, Fraction) or (isinstance(each, str) and "/" in each) for each in entries)


def entries_of(values: object) -> list[object]:
    return np.array(dense(values), dtype=object).ravel().tolist()


def fractions_of(values: object) -> list[Fraction]:
    """Of numbers that are already validated."""
    return np.frompyfunc(exact_value, 1, 1)(np.array(entries_of(values), dtype=object)).tolist()


def read_written(model: object, X: MatrixLike, y: LabelsLike | None, given: Keywords) -> Written:
    if isinstance(model, Mapping) and model.keys() & _OF_A_SPHERE:
        family, given = Family.SPHERE, sphere_keywords(given)
    else:
        family = Family.ONE_CLASS if y is None and "C" not in given else Family.CLASSIFIER
    vector, offset = family.direction, family.offset
    parts = _parts(model, family)
    if y is None and not given.keys() & {"C", "nu"}:
        raise InputError(
            f"Numbers do not say which problem they answer: give labels and {keyword('C')}, "
            f"or {keyword('nu')} for a one-class model."
        )
    task = claimed_task(X, y, given, family)
    with_alpha = f"For α with its offset, give {{'alpha': alpha, '{offset}': {offset}}}"
    if vector in parts and not isinstance(task.sample.kernel, Linear):
        raise InputError(f"{vector} is for the linear kernel. {with_alpha}.")
    m, d = task.sample.X.shape
    per_point = f"one per point, zeros included. For {vector}, give {{'{vector}': ..., '{offset}': ...}}"
    per_column = "one per column of X"
    alpha = _vector(parts["alpha"], "α", m, per_point) if "alpha" in parts else None
    if vector in parts and np.size(np.array(parts[vector], dtype=object)) == m:
        per_column += f". {with_alpha}"
    w = _vector(parts[vector], vector, d, per_column) if vector in parts else None
    if w is None and "kernel" not in given:
        raise InputError(f"α does not hold the kernel: give it, such as {keyword('kernel', 'linear')}.")
    b, notes = _offset(parts), []
    if b is None:
        notes.append(f"No {offset} was given, so the best one for this answer is used.")
    if "reduction" in task.parameters and "reduction" not in given:
        notes.append(
            f"The penalty is C/m. If your objective has C Σ ξ_i, give {keyword('reduction', 'sum')}."
        )
    if alpha is not None and (alpha * task.sample.signs >= 0).all() and alpha.min() < 0:
        notes.append("These values have the signs of y, so they may be y_i α_i. Give α itself.")
    return Written(Submission(" and ".join(parts), task, alpha, w, b, notes=tuple(notes)), parts, given)


def _parts(model: object, family: Family) -> dict[str, object]:
    vector, offset = family.direction, family.offset
    if isinstance(model, Mapping):
        known = ("alpha", vector, offset, *(["radius_squared"] if family.is_sphere else []))
        for name in model:
            if name not in known:
                raise unknown_name("part of a model", name, known)
        parts = {name: model[name] for name in known if model.get(name) is not None}
        if not parts.keys() & {"alpha", vector}:
            raise InputError(f"The answer needs 'alpha' or '{vector}'.")
        return parts
    if isinstance(model, tuple | list) and len(model) == 2 and (isinstance(model, tuple) or _many(model[0])):
        return {vector: model[0], offset: model[1]}
    if isinstance(model, tuple) and any(map(_many, model)):
        raise InputError(
            f"A tuple is (w, {offset}). For more, give a dictionary of 'alpha', 'w', '{offset}'."
        )
    if not _many(model):
        raise InputError(f"The model must be {_FORMS}, not {type(model).__name__}.")
    return {"alpha": model}


def _many(values: object) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str)


def _offset(parts: dict[str, object]) -> float | None:
    """As a `Submission` holds it: b, −ρ or R²."""
    names = [name for name in ("b", "rho", "radius", "radius_squared") if name in parts]
    if not names:
        return None
    if len(names) > 1:
        raise InputError("Give the radius or its square, not both.")
    value = float(_vector(parts[names[0]], names[0], 1, "a number")[0])
    if value < 0 and names[0] in _OF_A_SPHERE:
        raise InputError(f"{names[0]} cannot be negative.")
    return {"rho": -value, "radius": value * value}.get(names[0], value)


def _vector(values: object, name: str, length: int, meaning: str) -> Vector:
    matrix = as_matrix(values if _many(values) and getattr(values, "shape", None) != () else [values], name)
    if matrix.shape not in ((length, 1), (1, length)):
        raise InputError(f"{name} has {math.prod(matrix.shape)} values, not {length}: it must be {meaning}.")
    if abs(matrix).max() > 1e70:
        raise InputError(f"{name} holds a value beyond 1e70: the solver has diverged.")
    return np.ones(1) @ matrix.reshape((1, length))
