"""LIBSVM's model files, read and written. A model's score is Σ coefficient_i k(vector_i, x) − rho."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Dense, Indices, Matrix, Sparse, Vector, dense
from svmqp.data.tables import listed, quoted
from svmqp.errors import InputError, SvmqpWarning
from svmqp.files.atomic import FilePath, replacing
from svmqp.files.class_labels import label_key
from svmqp.files.dataset import Layout
from svmqp.files.libsvm_data import finite_number, parse_pairs
from svmqp.files.source import Lines, check_limit, named_file, read_bytes, text_lines
from svmqp.kernels import FunctionKernel, Gaussian, Kernel, Linear, Polynomial, Precomputed, named_kernel
from svmqp.optimality.answer import Answer
from svmqp.optimality.families import Family, Level
from svmqp.optimality.predictor import Predictor, pairs_of

_KEYS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label"),
    *("nr_sv", "probA", "probB", "prob_density_marks"),
}
_MOST_DRIFT = 1e-4  # of the spread of the scores: less than LIBSVM's own tolerance allows
Header = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class LibsvmModel:
    """A positive score predicts `labels[0]`; a one-class model has no labels.

    Column j of `vectors` is the file's index j. Under a precomputed kernel, index 0 holds the number of
    the training row, from 1.
    """

    kernel: Kernel
    labels: tuple[int, int] | None
    rho: float
    coefficients: Vector
    vectors: Sparse


def read_libsvm_model(path: FilePath) -> LibsvmModel:
    with named_file(path) as name:
        content = read_bytes(name)
        try:
            lines = text_lines(content, None)
        except InputError:  # its advice is about data files
            raise InputError("this is not a LIBSVM model file, which is plain text.") from None
        return _parsed(lines)


def _parsed(text: Lines) -> LibsvmModel:
    lines = ((number, line.split()) for number, line in enumerate(text, start=1) if line.strip())
    header = _header(lines)
    kind = _word(header, "svm_type")
    if kind not in ("c_svc", "one_class"):
        raise InputError(f"this is a {quoted(kind)} model. Only c_svc (-s 0) and one_class (-s 2) are read.")
    (classes,) = _numbers(header, "nr_class")
    if classes != 2:
        raise InputError(f"the model has {classes:g} classes. Train one on two classes.")
    coefficients, vectors = _support_vectors(lines)
    (count,) = _numbers(header, "total_sv")
    if count != len(coefficients):
        raise InputError(
            f"total_sv is {count:g}, but {len(coefficients)} vectors follow: the file is damaged."
        )
    labels = None
    if kind == "c_svc":
        first, second = _numbers(header, "label", 2)
        if first == second or not (first.is_integer() and second.is_integer()):
            raise InputError("the label line must hold two different whole numbers.")
        labels = int(first), int(second)
    return LibsvmModel(_kernel(header), labels, _numbers(header, "rho")[0], coefficients, vectors)


def _header(lines: Iterator[tuple[int, list[str]]]) -> Header:
    header: Header = {}
    for number, (key, *values) in lines:
        if key == "SV" and not values:
            return header
        if key == "solver_type":
            raise InputError("this is a LIBLINEAR model, not a LIBSVM one. Audit its (w, b) from Python.")
        if key not in _KEYS:
            raise InputError(f"this is not a LIBSVM model file: line {number} begins with {quoted(key)}.")
        if key in header:
            raise InputError(f"line {number} gives {key} a second time.")
        header[key] = values
    raise InputError("this is not a whole LIBSVM model file: it has no line 'SV'.")


def _word(header: Header, key: str) -> str:
    if len(header.get(key, ())) != 1:
        raise InputError(f"the model needs a line '{key}' with one value.")
    return header[key][0]


def _numbers(header: Header, key: str, count: int = 1) -> list[float]:
    if len(header.get(key, ())) != count:
        raise InputError(f"the model needs a line '{key}' with {count} value{'s' * (count > 1)}.")
    return [_number(word, key) for word in header[key]]


def _number(word: str, place: str) -> float:
    if (value := finite_number(word)) is None:
        raise InputError(f"{place}: {quoted(word)} is not a finite number.")
    return value


def _kernel(header: Header) -> Kernel:
    name = _word(header, "kernel_type")
    if name == "polynomial":
        degree, c, gamma = (_numbers(header, key)[0] for key in ("degree", "coef0", "gamma"))
        return Polynomial(degree, c, gamma)  # type: ignore[arg-type]
    if name == "rbf":
        return Gaussian(gamma=_numbers(header, "gamma")[0])
    if name in ("linear", "precomputed"):
        return Linear() if name == "linear" else Precomputed()
    why = (
        "is not positive semidefinite, so no optimum can be certified" if name == "sigmoid" else "is unknown"
    )
    raise InputError(f"the kernel {quoted(name)} {why}.")


def _support_vectors(lines: Iterator[tuple[int, list[str]]]) -> tuple[Vector, Matrix]:
    coefficients, numbers, ends = [], [], [0]
    for number, (coefficient, *pairs) in lines:
        coefficients.append(_number(coefficient, place := f"line {number}"))
        found = parse_pairs(" ".join(pairs))
        if isinstance(found, str):
            raise InputError(
                f"{place}: {quoted(found)} is not index:value, with a finite number as the value."
            )
        check_limit("features", max(found[::2], default=0), f"{place}, by its largest index,")
        if (falls := np.flatnonzero(np.diff(found[::2]) <= 0)).size:
            pair = quoted(pairs[falls[0] + 1])
            raise InputError(f"{place}: {pair} is not index:value, with the indices ascending.")
        numbers += found
        ends.append(len(numbers) // 2)
    indices = np.array(numbers[::2], np.intp)
    shape = len(coefficients), indices.max(initial=0) + 1
    return np.array(coefficients), sparse.csr_array((numbers[1::2], indices, ends), shape=shape, dtype=float)


def write_libsvm_model(path: FilePath, answer: Answer, layout: Layout | None = None) -> None:
    """Write a classifier, a regression or a one-class model, so that LIBSVM computes the same scores."""
    family, predictor = answer.family, answer.predictor
    for each in (predictor, *(predictor.pairs.own.values() if predictor.pairs else ())):
        _require_exportable(answer.formulation, each)
    first = 0 if layout and layout.first_index == 0 else 1
    if predictor.pairs is None:
        coefficients, vectors, rho = _expansion(answer, first)
        table, rhos, owners = (
            coefficients[None],
            np.array([rho]),
            (coefficients < 0) * int(family.has_classes),
        )
    else:
        table, vectors, rhos, owners = _expansion_of_pairs(predictor, first)
    kind = "c_svc" if family.has_labels else "epsilon_svr" if family.has_targets else "one_class"
    header = [
        f"svm_type {kind}",
        *_kernel_lines(answer.kernel),
        f"nr_class {len(table) + 1}",
        f"total_sv {len(vectors)}",
        f"rho {_spaced(rhos)}",
    ]
    if answer.classes is not None:
        labels = np.array(_whole_labels(answer.classes, layout)[:: -1 if family.has_classes else 1])
        header += [f"label {_spaced(labels)}", f"nr_sv {_spaced(np.bincount(owners, minlength=len(labels)))}"]
    with replacing(path) as stream:
        stream.write("\n".join([*header, "SV", ""]).encode())
        order = np.argsort(owners, kind="stable")
        stream.writelines(f"{_spaced(table[:, at])} {vectors[at]}\n".encode() for at in order)
    if (encoder := predictor.encoder) and (encoder.is_category.any() or encoder.fill is not None):
        warnings.warn(
            "LIBSVM's format holds no categories, and takes a missing cell for 0. A file for svm-predict "
            f"must have the {len(encoder.owners):,} features that read_data(FILE, like=layout) gives.",
            SvmqpWarning,
            stacklevel=3,
        )


def _spaced(numbers: Vector | Indices) -> str:
    return " ".join(map(repr, numbers.tolist()))


def require_libsvm_form(
    name: str, family: Family, kernel: object, *, standardize: bool, targets: int
) -> None:
    """What is known before the solve. `kernel` may be a name, or None for the linear one."""
    if family is Family.MULTICLASS:
        raise InputError(
            f"LIBSVM's format holds a plane for each pair of classes, but {name} scores all the classes "
            "together. Use save."
        )
    if family.has_targets and targets > 1:
        raise InputError(f"LIBSVM's format holds one score, but {name} has several. Use save.")
    if family.is_sphere:
        raise InputError(f"LIBSVM's format has no spheres, so it cannot hold {name}. Use save.")
    kernel = named_kernel(kernel) if isinstance(kernel, str) else kernel or Linear()
    if isinstance(kernel, FunctionKernel):
        raise InputError("LIBSVM's format cannot hold a function. Solve with its matrix, as 'precomputed'.")
    if standardize and not isinstance(kernel, Linear):
        raise InputError(
            "LIBSVM's format cannot hold a standardisation under a non-linear kernel. "
            "Scale the data beforehand and solve without standardize, or use save."
        )


def _require_exportable(name: str, predictor: Predictor) -> None:
    if predictor.refusal is not None:
        raise InputError(f"There is no model to export. {predictor.refusal}")
    is_scaled = predictor.standardization is not None
    require_libsvm_form(
        name, predictor.family, predictor.kernel, standardize=is_scaled, targets=predictor.width
    )
    if predictor.mixed is not None:
        raise InputError(f"LIBSVM's format holds one plane, and the score of {name} is not one.")
    if _needs_more_digits(predictor):
        raise InputError(
            "This model's sums cancel too many digits: it predicts with 31, and LIBSVM has 16. "
            "Scale the data beforehand or lower C, or use save."
        )


def _needs_more_digits(predictor: Predictor) -> bool:
    if predictor.precise is None or predictor.coefficients is None:
        return False
    points = np.vstack([predictor.precise.vectors, dense(predictor.vectors)])
    scores, rounded = (
        predictor.precise(points),
        predictor.kernel.product(points, predictor.vectors, predictor.coefficients),
    )
    spread = np.quantile(scores, 0.9) - np.quantile(scores, 0.1)
    return bool(np.abs(rounded - scores).max() > _MOST_DRIFT * spread)


def _expansion(answer: Answer, first: int) -> tuple[Vector, list[str], float]:
    """The coefficients, each vector as text, and rho."""
    predictor = answer.predictor
    # LIBSVM flags a score of 0, so a detector's boundary is moved out by its own uncertainty.
    leeway = max(predictor.boundary, 1e-300) if answer.family.is_detector else 0.0
    if answer.w is not None:
        # w itself is the one vector: summing it from far-off support vectors would cancel its digits.
        rho = answer.rho if answer.b is None else -answer.b
        return np.ones(1), [_plane(answer.w, first)], float(rho or 0) - leeway
    assert predictor.coefficients is not None
    return predictor.coefficients, _vectors(predictor, first), -predictor.offset - leeway


def _expansion_of_pairs(predictor: Predictor, first: int) -> tuple[Dense, list[str], Vector, Indices]:
    """LIBSVM's table, with a row for each other class; the vectors; each pair's rho; each vector's class.

    LIBSVM's scores are positive for the first class of a pair, so the signs change.
    """
    pairs = predictor.pairs
    assert pairs is not None
    count, offsets = len(pairs.offsets), pairs.offsets.copy()
    if isinstance(predictor.kernel, Linear):
        parts, vectors = [sparse.eye_array(count)], []
        for at in range(count):
            own = pairs.own.get(at)
            w, b = (pairs.table[at], offsets[at]) if own is None else (own.w, own.offset)
            w, (offsets[at], _) = Level(
                w, 0.0, (b, b), (own or predictor).origin, predictor.standardization
            ).hyperplane()
            vectors.append(_plane(np.asarray(w), first))
    else:
        shared = sparse.diags_array([float(at not in pairs.own) for at in range(count)]) @ pairs.table
        parts, vectors = [shared], _vectors(predictor, first)
        for at, own in pairs.own.items():
            parts.append(
                sparse.eye_array(count, 1, k=-at) @ sparse.csr_array(np.asarray(own.coefficients)[None])
            )
            vectors, offsets[at] = vectors + _vectors(own, first), own.offset
    entries = sparse.coo_array(sparse.hstack(parts))
    a, b = np.array(pairs_of(pairs.classes))[entries.row].T
    # A vector goes with the class that all its pairs have. If it has one pair, its sign decides.
    shares = np.zeros((len(vectors), pairs.classes))
    np.add.at(shares, (entries.col, a), 1 + (entries.data < 0) / (2 * count))
    np.add.at(shares, (entries.col, b), 1 + (entries.data > 0) / (2 * count))
    owners, table = shares.argmax(axis=1), np.zeros((pairs.classes - 1, len(vectors)))
    table[np.where(owners[entries.col] == a, b - 1, a), entries.col] = -entries.data
    return table, vectors, offsets, owners


def _plane(w: Vector, first: int) -> str:
    columns = np.union1d([0], np.flatnonzero(w))
    return _pairs(columns + first, w[columns])


def _vectors(predictor: Predictor, first: int) -> list[str]:
    if predictor.columns is not None:
        return [f"0:{column + 1}" for column in predictor.columns]
    if predictor.vectors is None:
        return []
    rows = sparse.csr_array(predictor.vectors).sorted_indices()
    spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
    return [_pairs(rows.indices[span] + first, rows.data[span]) for span in spans]


def _pairs(indices: Indices, values: Vector) -> str:
    return " ".join(
        f"{index}:{value!r}" for index, value in zip(indices.tolist(), values.tolist(), strict=True)
    )


def _kernel_lines(kernel: Kernel) -> list[str]:
    if isinstance(kernel, Polynomial):
        return [
            "kernel_type polynomial",
            f"degree {kernel.degree}",
            f"gamma {kernel.gamma!r}",
            f"coef0 {kernel.c!r}",
        ]
    if isinstance(kernel, Gaussian):
        return ["kernel_type rbf", f"gamma {kernel.gamma!r}"]
    return [f"kernel_type {'linear' if isinstance(kernel, Linear) else 'precomputed'}"]


def fits_libsvm(classes: Iterable[object]) -> bool:
    """LIBSVM's labels are 32-bit integers."""
    return all(
        isinstance(label, Real) and float(label).is_integer() and abs(float(label)) < 2**31
        for label in classes
    )


def file_labels(layout: Layout) -> tuple[int, int] | None:
    """The two whole numbers that `positive` turned into -1 and 1, if the file's labels were such."""
    chosen = set(map(label_key, layout.positive))
    rest = set(map(label_key, layout.classes)) - chosen
    if len(rest) == len(chosen) == 1 and fits_libsvm(rest | chosen):
        return int(rest.pop()), int(chosen.pop())
    return None


def _whole_labels(classes: tuple[Any, ...], layout: Layout | None) -> tuple[int, ...]:
    """The training file's own labels, if LIBSVM can hold them, so that svm-predict can score that file."""
    if (k := len(classes)) > 2:
        if fits_libsvm(classes):
            return tuple(map(int, classes))
        warnings.warn(
            f"LIBSVM's labels are whole numbers, so the classes are numbered in sorted order, from 0 for "
            f"{classes[0]!r} to {k - 1} for {classes[-1]!r}. A file for svm-predict must have those labels.",
            SvmqpWarning,
            stacklevel=4,
        )
        return tuple(range(k))
    negative, positive = map(repr, classes)
    if layout and layout.positive:
        if own := file_labels(layout):
            return own
        negative, positive = "every other label", listed(list(layout.positive))
    elif fits_libsvm(classes):
        return int(classes[0]), int(classes[1])
    warnings.warn(
        f"LIBSVM's labels are two whole numbers, so {positive} is written as 1 and {negative} as -1. "
        "A file for svm-predict must have those labels.",
        SvmqpWarning,
        stacklevel=4,
    )
    return -1, 1
