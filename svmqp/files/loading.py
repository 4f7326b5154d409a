"""svmqp.load: from a model file, which is not trusted, to a Solution. model_file.py has the format."""

import io
import json
import math
import zipfile
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import fields, replace
from itertools import takewhile
from os import PathLike
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from pydantic import ValidationError
from scipy import sparse

from svmqp.data.arrays import Matrix
from svmqp.data.tables import Encoder, quoted
from svmqp.errors import InputError
from svmqp.files.atomic import FilePath
from svmqp.files.dataset import Layout
from svmqp.files.model_file import (
    FLOAT,
    FORMAT,
    HEADER,
    INTEGER,
    VERSION,
    Geometry,
    Header,
    KernelSection,
    PrimalSection,
    damaged,
)
from svmqp.files.source import named_file
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels import KERNELS, Kernel, Linear, Precomputed, named_kernel
from svmqp.kernels.higher_precision import PRECISE_KERNELS, DoubleDouble, PreciseSum
from svmqp.kernels.sample import Standardization
from svmqp.optimality.certificate import Certificate
from svmqp.optimality.families import FAMILIES, Family
from svmqp.optimality.predictor import Columns, Pairs, Predictor
from svmqp.optimality.task import Variables
from svmqp.solving.solution import Solution

_FOREIGN = "this is not an svmqp model. A solution's `save` writes one."


class Archive:
    """Nothing is compressed, so no claim that a file makes can ask for more memory than its own size."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, self._size, self._names, self._prefix = archive, size, set(archive.namelist()), ""
        self.implied: dict[str, np.ndarray] = {}  # arrays that version 1 leaves out
        if HEADER not in archive.namelist():
            raise InputError(_FOREIGN)
        self.header = self._read_header()

    def within(self, prefix: str) -> "Archive":
        """The arrays whose names begin with this."""
        part = copy(self)
        part._prefix = prefix
        return part

    def has(self, name: str) -> bool:
        return f"{self._prefix}{name}.npy" in self._names

    def array(self, name: str, shape: tuple[int | None, ...], dtype: np.dtype = FLOAT) -> np.ndarray:
        """A finite array of this shape, in which None is any length."""
        if name in self.implied:
            return self.implied[name]
        if not self.has(name):
            raise damaged(f"it has no {name}")
        content = self._read(f"{self._prefix}{name}.npy")
        found, start = _stated_shape(content, name, dtype)
        if len(found) != len(shape) or any(
            size not in (None, at) for size, at in zip(shape, found, strict=True)
        ):
            raise damaged(f"{name} has shape {found}, which does not fit the rest")
        if min(found) < 0 or math.prod(found) * dtype.itemsize != len(content) - start:
            raise damaged(f"{name} is not of the size that it states")
        array = np.frombuffer(content, dtype, offset=start).reshape(found)
        if not np.isfinite(array).all():
            raise damaged(f"{name} holds NaN or infinity")
        return array.astype(np.float64 if dtype == FLOAT else np.intp)

    def _read(self, name: str) -> bytes:
        member = self._archive.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1:
            raise InputError(f"{name} is compressed or encrypted, which it never is in an svmqp model.")
        if max(member.file_size, member.compress_size) > self._size:
            raise damaged(f"{name} claims to be larger than the file")
        return self._archive.read(member)

    def _read_header(self) -> dict[str, object]:
        content = self._read(HEADER)
        try:
            header = json.loads(content)
        except (ValueError, RecursionError):
            raise damaged(f"{HEADER} is not JSON") from None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise InputError(_FOREIGN)
        version = header.get("version")
        if type(version) is not int or version < 1:
            raise damaged("its version is not valid")
        if version > VERSION:
            raise InputError(
                f"the model has format version {version}, and this svmqp reads up to {VERSION}: upgrade it."
            )
        return header


def load(path: str | PathLike[str]) -> Solution:
    """Read a model that `solution.save` wrote. Its scores are the original's, to the last bit.

    Parameters
    ----------
    path : str or path
        The model file. It holds no code and no pickle.

    Returns
    -------
    Solution
        The original without its training points, so it predicts but cannot be plotted or proved.

    Raises
    ------
    InputError
        If the file is truncated, damaged, of another kind, or from a newer release.

    Examples
    --------
    >>> svmqp.solve("soft_margin", [[0], [2]], ["no", "yes"]).save("example.svmqp")
    >>> svmqp.load("example.svmqp").predict([[3]]).tolist()
    ['yes']
    """
    with named_file(path), _open_archive(path) as archive:
        return _read_solution(archive, _checked_header(archive.header))


def _read_solution(archive: Archive, header: Header) -> Solution:
    primal, d = header.primal or _implied_by_version_1(archive, header), header.n_features
    family = FAMILIES[_known_name("family", primal.family, FAMILIES)]
    count = len(header.classes or ())
    if family.has_labels != (count > 0) or (family.has_classes and count != 2):
        raise damaged("its classes is not valid")
    if header.feature_names is not None and len(header.feature_names) != d:
        raise damaged("its feature_names is not valid")
    if primal.parameters.get("standardize") is not header.parameters.standardize:
        raise damaged("its primal.parameters is not valid")
    variables = _numbered(archive, "variable", primal.variables)
    multipliers = None if header.multipliers is None else _numbered(archive, "multiplier", header.multipliers)
    alpha = archive.array("alpha", (None,)) if archive.has("alpha") else None
    slack = archive.array("slack", (None,) if alpha is None else alpha.shape)
    shapes = {"membership": slack.shape, "w": (d,), "center": (d,)}
    optional: dict[str, Any] = {
        name: archive.array(name, shapes[name]) for name in shapes if archive.has(name)
    }
    predictor = _read_predictor(archive, header, family, primal.terms, len(slack))
    if family.has_many_classes and predictor.width != count:
        raise damaged(f"it has {count} classes, but its scores have the width {predictor.width}")
    return Solution(
        **{name: getattr(header, name) for name in ("formulation", "solver", "objective", "classes")},
        **dict(header.geometry),
        **optional,
        family=family,
        kernel=predictor.kernel,
        parameters=primal.parameters,
        certificate=Certificate(**dict(header.certificate)),
        alpha=alpha,
        support=None if alpha is None else np.flatnonzero(alpha),
        slack=slack,
        feature_names=predictor.feature_names,
        predictor=predictor,
        known_multipliers=multipliers,
        certificates=tuple(Certificate(**dict(each)) for each in header.pairs.certificates)
        if header.pairs
        else None,
        primal_variables=variables if header.primal else None,
        substitution=primal.substitution,
        layout=_read_layout(header, predictor.feature_names),
    )


def _numbered(archive: Archive, kind: str, shapes: dict[str, list[int]]) -> Variables:
    found: Variables = {}
    for at, (name, shape) in enumerate(shapes.items()):
        values = archive.array(f"{kind}_{at}", (math.prod(shape),))
        found[name] = values.reshape(shape) if shape else float(values[0])
    return found


def _implied_by_version_1(archive: Archive, header: Header) -> PrimalSection:
    """The section that a course formulation's name stands for. The name also says what the file must hold."""
    formulation = FORMULATIONS[_known_name("formulation", header.formulation, FORMULATIONS)]
    penalty = {"C": ("C", "reduction", "price"), "nu": ("nu", "price")}[formulation.family.penalty_keyword]
    parameters = header.parameters.required([*(penalty if formulation.has_slack else ()), "standardize"])
    if header.parameters.class_weight is not None:
        parameters["class_weight"] = header.parameters.class_weight
    numbers = {
        name: getattr(header.geometry, name) for name in formulation.fields if name in Geometry.model_fields
    }
    header.geometry = Geometry.model_construct(**numbers)
    header.geometry.required(name for name in numbers if name != "margin")  # there is none if w = 0
    for name in ("w", "center"):
        if name in formulation.fields and header.kernel.name == "linear":
            archive.array(name, (header.n_features,))
    for name in ("alpha", "slack", *{"membership"}.intersection(formulation.keywords)):
        if not (values := archive.array(name, (None,))).size or values.min() < 0:
            raise damaged(f"{name} is empty or negative")
    support = archive.implied["columns"] = np.flatnonzero(archive.array("alpha", (None,)))
    return PrimalSection(
        family=str(formulation.family), parameters=parameters, variables={}, terms=len(support)
    )


def _read_predictor(archive: Archive, header: Header, family: Family, terms: int, m: int) -> Predictor:
    """Of a model on m training points, whose kernel expansion has so many terms."""
    kernel, scoring, d = _read_kernel(header.kernel), header.scoring, header.n_features
    parts: dict[str, Any] = {"feature_names": header.feature_names and tuple(header.feature_names)}
    parts["encoder"] = _read_encoder(header)
    if scoring.centred:
        parts["origin"] = archive.array("origin", (d,))
    if header.parameters.standardize:
        parts["standardization"] = _read_standardization(archive, d)
    if family is Family.ONE_AGAINST_ONE:
        if isinstance(kernel, Precomputed):
            parts["columns"] = _read_columns(archive, terms, d, m)
        elif terms:
            parts["vectors"] = _read_table(archive, "vectors", terms, d)
        pairs = _read_pairs(archive, header, d if isinstance(kernel, Linear) else terms, m)
        return Predictor(family, kernel, d, 0.0, pairs=pairs, **parts)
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
        parts["coefficients"] = archive.array("coefficients", (terms,) if count == 1 else (terms, count))
        if not isinstance(kernel, Precomputed):
            parts["vectors"] = _read_table(archive, "vectors", terms, d)
        else:
            parts["columns"] = _read_columns(archive, terms, d, m)
    if scoring.precise:
        if count > 1:
            raise damaged("its scoring.mixed is not valid")
        parts["precise"] = _read_precise_sum(archive, kernel, d)
    if scoring.probabilities and (
        family is not Family.MULTICLASS if scoring.mixed else not family.has_classes
    ):
        raise damaged("its scoring.probabilities is not valid")
    parts["gives_probabilities"] = scoring.probabilities
    return Predictor(family, kernel, d, scoring.offset, scoring.boundary, **parts)


def _read_columns(archive: Archive, terms: int, d: int, m: int) -> np.ndarray:
    if m and d != m:  # an estimator keeps no value for each training row
        raise damaged("a precomputed kernel must have one feature for each training row")
    columns = archive.array("columns", (terms,), INTEGER) if terms else np.empty(0, np.intp)
    if not np.all((columns >= 0) & (columns < d)):
        raise damaged("its columns point outside the kernel matrix")
    return columns


def _read_pairs(archive: Archive, header: Header, width: int, m: int) -> Pairs:
    k = len(header.classes or ())
    count, own = math.comb(k, 2), {}
    if header.pairs is None or len(header.pairs.certificates) != count:
        raise damaged("its pairs is not valid")
    unscaled = header.parameters.model_copy(update={"standardize": False})
    for score in header.pairs.own:
        family = FAMILIES[_known_name("family", score.family, FAMILIES)]
        if score.pair >= count or not family.has_classes or (score.scoring.mixed or [1])[-1] != 1:
            raise damaged("its pairs.own is not valid")
        part = header.model_copy(
            update={"scoring": score.scoring, "parameters": unscaled, "feature_names": None, "encoder": None}
        )
        own[score.pair] = _read_predictor(archive.within(f"pair_{score.pair}_"), part, family, score.terms, m)
    return Pairs(
        k,
        _read_table(archive, "pair_table", count, width),
        archive.array("pair_offsets", (count,)),
        own,
        header.pairs.rule,
    )


def _read_kernel(saved: KernelSection) -> Kernel:
    kind: Any = KERNELS[name := _known_name("kernel.name", saved.name, KERNELS)]
    parameters = saved.required(field.name for field in fields(kind))
    try:
        return named_kernel(name, **parameters)
    except InputError as error:
        raise damaged(str(error).rstrip(".")) from None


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


def _read_table(archive: Archive, name: str, count: int, d: int) -> Matrix:
    if not archive.has(f"{name}_data"):
        return archive.array(name, (count, d))
    data = archive.array(f"{name}_data", (None,))
    columns = archive.array(f"{name}_indices", data.shape, INTEGER)
    starts = archive.array(f"{name}_indptr", (count + 1,), INTEGER)
    # SciPy's loops trust these numbers, and would read outside the arrays.
    ordered = starts[0] == 0 and starts[-1] == len(data) and np.all(starts[1:] >= starts[:-1])
    if not (ordered and np.all((columns >= 0) & (columns < d))):
        raise damaged("the sparse support vectors point outside their table")
    return sparse.csr_array((data, columns, starts), shape=(count, d))


def _read_encoder(header: Header) -> Encoder | None:
    if header.encoder is None:
        return None
    with suppress(InputError):
        if len((encoder := Encoder.from_dict(header.encoder)).owners) == header.n_features:
            return encoder
    raise damaged("its encoder is not valid")


def _read_layout(header: Header, names: tuple[str, ...] | None) -> Layout | None:
    if (saved := header.layout) is None:
        return None
    encoder = _read_encoder(header)
    if saved.get("feature_count") != (len(encoder.categories) if encoder else header.n_features):
        raise damaged("its layout.feature_count is not valid")
    try:
        known = {item.name: saved[item.name] for item in fields(Layout) if item.name in saved}
        layout = Layout.from_dict(known)
        return layout.with_encoder(encoder) if encoder else replace(layout, feature_names=names)
    except InputError as error:
        raise damaged(str(error).rstrip(".")) from None


def _checked_header(content: dict[str, object]) -> Header:
    try:
        return Header.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(takewhile(str.isidentifier, map(str, fault["loc"])))
        raise damaged(
            f"it has no {place}" if fault["type"] == "missing" else f"its {place} is not valid"
        ) from None


def _known_name(kind: str, name: str, known: Container[str]) -> str:
    """A later release may add formulations and kernels without a new version of the format."""
    if name not in known:
        raise InputError(f"this svmqp does not know its {kind}, {quoted(name)}: upgrade it.")
    return name


@contextmanager
def _open_archive(path: FilePath) -> Iterator[Archive]:
    try:
        with open(path, "rb") as file:
            stream = _checked_start(file)
            try:
                with zipfile.ZipFile(stream) as archive:
                    yield Archive(archive, stream.seek(0, io.SEEK_END))
            except InputError:
                raise
            # A broken directory of members sends zipfile to any place in the file, or outside it.
            except (zipfile.BadZipFile, EOFError, NotImplementedError, ValueError, OverflowError, OSError):
                raise damaged("it is cut short, or its bytes were changed") from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}.") from None


def _checked_start(file: BinaryIO) -> BinaryIO:
    start = file.read(8)
    if not start:
        raise InputError("the file is empty.")
    if start == b"svm_type":
        raise InputError("this is a LIBSVM model, which svmqp writes but does not read.")
    if not start.startswith(b"PK"):
        raise InputError(_FOREIGN)
    return file if file.seekable() else io.BytesIO(start + file.read())


def _stated_shape(content: bytes, name: str, dtype: np.dtype) -> tuple[tuple[int, ...], int]:
    """And where the values start. `numpy.load` would ask for that much memory before it is checked."""
    stream = io.BytesIO(content)
    try:
        npy.read_magic(stream)
        shape, by_columns, found = npy.read_array_header_1_0(stream)
    except Exception:  # NumPy lets through whatever Python's own parser raises
        raise damaged(f"{name} is not an .npy array") from None
    if found != dtype or by_columns:
        raise damaged(f"{name} is not a row-major array of {dtype.name}")
    return shape, stream.tell()
