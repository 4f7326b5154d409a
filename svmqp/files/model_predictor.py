"""The part of a model file that scores new points: the kernel, and w or the support vectors."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Matrix
from svmqp.errors import InputError
from svmqp.files.model_archive import INTEGER, Archive, damaged
from svmqp.files.model_header import Header, KernelSection, known_name
from svmqp.kernels import KERNELS, Kernel, Linear, Precomputed, named_kernel
from svmqp.kernels.double_double import DoubleDouble
from svmqp.kernels.precise_features import PRECISE_KERNELS, PreciseSum
from svmqp.kernels.sample import Standardization
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Columns, Predictor


def kernel_header(kernel: Kernel) -> dict[str, object]:
    for name, kind in KERNELS.items():
        if type(kernel) is kind:
            return {"name": name, **vars(kernel)}
    raise InputError(
        f"A model with the kernel {kernel!r} cannot be saved: a model file holds no code, so that opening "
        "one runs none. Use a built-in kernel, or pass the function's matrix with kernel='precomputed'."
    )


def read_kernel(saved: KernelSection) -> Kernel:
    kind: Any = KERNELS[name := known_name("kernel.name", saved.name, KERNELS)]
    parameters = saved.required(field.name for field in fields(kind))
    try:
        return named_kernel(name, **parameters)
    except InputError as error:
        raise damaged(str(error).rstrip(".")) from None


def predictor_arrays(predictor: Predictor) -> dict[str, np.ndarray]:
    arrays = {"direction": predictor.w, "origin": predictor.origin, "coefficients": predictor.coefficients}
    vectors: Matrix = predictor.vectors
    if sparse.issparse(vectors):
        arrays |= {f"vectors_{part}": getattr(vectors, part) for part in ("data", "indices", "indptr")}
    else:
        arrays["vectors"] = vectors
    if predictor.standardization is not None:
        arrays |= {"mean": predictor.standardization.mean, "scale": predictor.standardization.scale}
    if (precise := predictor.precise) is not None:
        digits = np.array([precise.coefficients.high, precise.coefficients.low])
        arrays |= {"precise_vectors": precise.vectors, "precise_coefficients": digits}
    if (mixed := predictor.mixed) is not None:
        arrays |= {"multiples": mixed.multiples, "offsets": mixed.offsets, "curvature": mixed.curvature}
    return {name: array for name, array in arrays.items() if array is not None}


def read_predictor(archive: Archive, header: Header, family: Family, answer: dict[str, Any]) -> Predictor:
    """`answer` holds the fields that have been read already."""
    kernel, support, d = answer["kernel"], answer["support"], header.n_features
    scoring = header.scoring
    parts: dict[str, Any] = {"feature_names": answer["feature_names"]}
    if scoring.centred:
        parts["origin"] = archive.array("origin", (d,))
    if answer["parameters"]["standardize"]:
        parts["standardization"] = _read_standardization(archive, d)
    count, width = scoring.mixed or (1, 1)  # of the vectors that are mixed, and of the scores
    if scoring.mixed:
        shapes = {"multiples": (count, width), "offsets": (width,), "curvature": (width,)}
        multiples, offsets, curvature = (archive.array(*item) for item in shapes.items())
        parts["mixed"] = Columns(multiples, offsets, curvature, width)
    if isinstance(kernel, Linear):
        if not scoring.mixed or archive.has("direction"):  # or else the multiples are coordinates
            parts["w"] = archive.array("direction", (d,))
        if count != (1 if "w" in parts else d):
            raise damaged("its scoring.mixed is not valid")
    else:
        terms = len(support) if header.primal is None else header.primal.terms
        parts["coefficients"] = archive.array("coefficients", (terms,) if count == 1 else (terms, count))
        if not isinstance(kernel, Precomputed):
            parts["vectors"] = _read_vectors(archive, terms, d)
        elif d == len(answer["slack"]):
            parts["columns"] = (
                support if header.primal is None else archive.array("columns", (terms,), INTEGER)
            )
            if not np.all((parts["columns"] >= 0) & (parts["columns"] < d)):
                raise damaged("its columns point outside the kernel matrix")
        else:
            raise damaged("a precomputed kernel must have one feature for each training row")
    if scoring.precise:
        if count > 1:
            raise damaged("its scoring.mixed is not valid")
        parts["precise"] = _read_precise_sum(archive, kernel, d)
    return Predictor(family, kernel, d, scoring.offset, scoring.boundary, **parts)


def _read_precise_sum(archive: Archive, kernel: Kernel, d: int) -> PreciseSum:
    vectors = archive.array("precise_vectors", (None, d))
    if type(kernel) not in PRECISE_KERNELS or not len(vectors):
        raise damaged("its scoring.precise is not valid")
    return PreciseSum(
        kernel, vectors, DoubleDouble(*archive.array("precise_coefficients", (2, len(vectors))))
    )


def _read_standardization(archive: Archive, d: int) -> Standardization:
    scale = archive.array("scale", (d,))
    if scale.min() <= 0:
        raise damaged("a scale is not positive")
    return Standardization(archive.array("mean", (d,)), scale)


def _read_vectors(archive: Archive, count: int, d: int) -> Matrix:
    if not archive.has("vectors_data"):
        return archive.array("vectors", (count, d))
    data = archive.array("vectors_data", (None,))
    columns = archive.array("vectors_indices", data.shape, INTEGER)
    starts = archive.array("vectors_indptr", (count + 1,), INTEGER)
    # SciPy's loops trust these numbers, and would read outside the arrays.
    ordered = starts[0] == 0 and starts[-1] == len(data) and np.all(starts[1:] >= starts[:-1])
    if not (ordered and np.all((columns >= 0) & (columns < d))):
        raise damaged("the sparse support vectors point outside their table")
    return sparse.csr_array((data, columns, starts), shape=(count, d))
