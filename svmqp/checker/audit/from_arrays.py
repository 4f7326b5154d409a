"""An answer given as bare arrays: α, (w, b), or a dictionary of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmqp.checker.audit.claim import Claim, claimed_task
from svmqp.data.arrays import Vector, as_matrix
from svmqp.errors import InputError, unknown_name
from svmqp.kernels import Linear

_FORMS = "a fitted SVC, LinearSVC or OneClassSVM, a LIBSVM model file's name, α, or the tuple (w, b)"


def claim_from_arrays(model: Any, X: Any, y: Any, given: dict[str, Any]) -> Claim:
    one_class = y is None and "C" not in given
    offset = "rho" if one_class else "b"
    parts = _parts(model, offset)
    if one_class and "nu" not in given:
        raise InputError("Arrays do not hold the problem: give y and C, or nu for a one-class model.")
    task = claimed_task(X, y, given, one_class=one_class)
    with_alpha = f"For α with its offset, give {{'alpha': alpha, '{offset}': {offset}}}"
    if "w" in parts and not isinstance(task.sample.kernel, Linear):
        raise InputError(f"w is for the linear kernel. {with_alpha}.")
    m, d = task.sample.X.shape
    per_row = f"one per row of X, zeros included. For w, give (w, {offset}) or {{'w': w}}"
    alpha = _vector(parts["alpha"], "α", m, per_row) if "alpha" in parts else None
    w = _vector(parts["w"], "w", d, f"one per column of X. {with_alpha}") if "w" in parts else None
    if w is None and "kernel" not in given:
        raise InputError("α does not hold the kernel: give it, such as kernel='linear'.")
    b = float(_vector(parts[offset], offset, 1, "a number")[0]) if offset in parts else None
    notes = []
    if b is None:
        notes.append(f"No {offset} was given, so the best one for this answer is used.")
    if "reduction" in task.parameters and "reduction" not in given:
        notes.append("The price of slack is C/m. If your solver bounds α by C, give reduction='sum'.")
    if alpha is not None and not one_class and (alpha * task.sample.signs >= 0).all() and alpha.min() < 0:
        notes.append("These values have the signs of y, so they may be y_i α_i. Give α itself.")
    source = " and ".join(name for name in ("alpha", "w", offset) if name in parts)
    return Claim(source, task, alpha, w, -b if one_class and b else b, notes=tuple(notes))


def _parts(model: Any, offset: str) -> dict[str, Any]:
    if isinstance(model, Mapping):
        for name in model:
            if name not in ("alpha", "w", offset):
                raise unknown_name("part of a model", name, ("alpha", "w", offset))
        parts = {name: value for name, value in model.items() if value is not None}
        if not parts.keys() & {"alpha", "w"}:
            raise InputError("The model's dictionary needs 'alpha' or 'w'.")
        return parts
    is_pair = isinstance(model, tuple | list) and len(model) == 2
    if is_pair and (isinstance(model, tuple) or hasattr(model[0], "__len__")):
        return {"w": model[0], offset: model[1]}
    if isinstance(model, tuple) and any(hasattr(part, "__len__") for part in model):
        raise InputError(
            f"A tuple is (w, {offset}). For more, give a dictionary of 'alpha', 'w', '{offset}'."
        )
    if not hasattr(model, "__len__"):
        raise InputError(f"The model must be {_FORMS}, not {type(model).__name__}.")
    return {"alpha": model}


def _vector(values: Any, name: str, length: int, meaning: str) -> Vector:
    matrix = as_matrix([values] if np.isscalar(values) or getattr(values, "ndim", 1) == 0 else values, name)
    if matrix.shape not in ((length, 1), (1, length)):
        raise InputError(f"{name} has {np.prod(matrix.shape)} values, not {length}: it must be {meaning}.")
    if abs(matrix).max() > 1e70:
        raise InputError(f"{name} holds a value beyond 1e70: the solver has diverged.")
    return np.ones(1) @ matrix.reshape((1, length))
