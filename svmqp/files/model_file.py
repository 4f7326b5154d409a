"""Model files: what they hold, and how one is written. loading.py reads them.

A model is an answer without its training points, as an uncompressed ZIP of one JSON header and .npy arrays.
The classes below define the header, which also has `format` ("svmqp-model"), `written_by` and `version`.
A file has the lowest version that holds it, and later releases will read them all:

    1   The course formulations.
    2   A variant, a user's primal or an edited declaration.
    3   Many classes, several targets, a stated score that is not one plane or sphere, categories, missing
        cells, 31 digits, or no α.

To score a point x (the classes below say what version 3 adds):

    1. z = (x − mean)/scale − origin, without each operation whose array is absent.
    2. g = ⟨direction, z⟩ under the linear kernel, and otherwise Σ coefficients_i k(vectors_i, z).
    3. The score is g + offset, or 2 (g + offset) − k(z, z) for a sphere. It is 0 if |score| ≤ boundary.

Arrays are .npy 1.0, row-major, little-endian and finite: int64 for indices, otherwise float64. There are
m training points, d features, and n terms in the kernel expansion: in version 1, the points with α > 0.

    alpha, slack    m      There is no alpha if α is not known. An estimator's slack may be empty.
    membership      m      For fuzzy.
    mean, scale     d      If standardised.
    origin          d      If `scoring.centred`.
    direction       d      Under the linear kernel.
    w, center       d      Under the linear kernel, in the user's coordinates. Scoring does not use them.
    coefficients    n      Under any other kernel.
    vectors         n × d  Under a Gaussian or polynomial kernel, already standardised. Large sparse data
                           have vectors_data, vectors_indices and vectors_indptr instead (CSR).
    columns         n      Under a precomputed kernel, the entries of x that are the values of k. Version 1
                           has none, and uses those where alpha > 0.
"""

import json
import math
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.lib import format as npy
from pydantic import AfterValidator, BaseModel, Field, FiniteFloat
from scipy import sparse

from svmqp import __version__
from svmqp.data.arrays import Matrix, json_ready
from svmqp.document import printable
from svmqp.errors import InputError
from svmqp.files.atomic import FilePath, replacing
from svmqp.files.dataset import Layout
from svmqp.formulations.keywords import described, shape_of
from svmqp.kernels import KERNELS, Kernel, Linear
from svmqp.optimality.answer import Answer
from svmqp.optimality.predictor import PairRule, Predictor
from svmqp.optimality.task import Variables

FORMAT, VERSION = "svmqp-model", 3
HEADER = "model.json"
FLOAT, INTEGER = np.dtype("<f8"), np.dtype("<i8")
_MOST_VALUES = 100  # of a parameter that is written out
_ARRAYS = ("alpha", "slack", "membership", "w", "center")


def damaged(reason: str) -> InputError:
    return InputError(f"the model is damaged: {reason}.")


# The header, as a schema. A file is not trusted, and its unknown keys and arrays are ignored.


def _such_that(holds: Callable[[Any], bool]) -> AfterValidator:
    def checked(value: object) -> object:
        if not holds(value):
            raise ValueError
        return tuple(value) if isinstance(value, list) else value

    return AfterValidator(checked)


Text = Annotated[str, _such_that(str.isprintable)]  # summaries show it as it is
Size = Annotated[FiniteFloat, Field(ge=0)]
Bound = Annotated[FiniteFloat | Literal["inf", "-inf"], AfterValidator(float)]
Gap = Annotated[Bound, _such_that(lambda gap: gap >= 0)]
Interval = Annotated[list[Bound], _such_that(lambda ends: len(ends) == 2 and ends[0] <= ends[1])]
Shapes = dict[str, Annotated[list[Annotated[int, Field(ge=0)]], Field(max_length=8)]]  # by name
Classes = Annotated[
    list[bool | int | FiniteFloat] | list[str],
    _such_that(lambda labels: len(labels) >= 2 and labels == sorted(set(labels))),
]


class Section(BaseModel, strict=True):
    def required(self, names: Iterable[str]) -> dict[str, Any]:
        """Values that other formulations do without."""
        values = {name: getattr(self, name) for name in names}
        if absent := [name for name, value in values.items() if value is None]:
            raise damaged(f"it has no {type(self).__name__.lower()}.{absent[0]}")
        return values


class KernelSection(Section):
    """linear, precomputed, gaussian with `gamma`, or polynomial with `degree`, `c` and `gamma`."""

    name: Text
    gamma: FiniteFloat | None = None
    degree: FiniteFloat | None = None
    c: FiniteFloat | None = None


class Parameters(Section):
    """With slack: `price`, the penalty of a point of weight 1, and either `C` and `reduction`, or `nu`.

    `class_weight` is in the order of `classes`. A model with a `primal` section has only `standardize` here.
    """

    C: Size | None = None
    reduction: Literal["mean", "sum"] | None = None
    nu: Size | None = None
    class_weight: list[Size] | None = None
    price: Size | None = None
    standardize: bool


class Bounds(Section):
    """A certificate. Here and in an interval, an infinite bound is the text "inf" or "-inf"."""

    lower: Bound
    upper: Bound
    gap: Gap
    rounding: Gap
    assumption: Text | None


class Geometry(Section):
    """The solution's fields. Version 1 has all those of its formulation, but no `margin` if w = 0."""

    b: FiniteFloat | None = None
    b_interval: Interval | None = None
    margin: Annotated[FiniteFloat, Field(gt=0)] | None = None
    radius: Size | None = None
    radius_squared_interval: Annotated[Interval, _such_that(lambda ends: ends[0] >= 0)] | None = None
    rho: FiniteFloat | None = None
    rho_interval: Interval | None = None
    epsilon: FiniteFloat | None = None


class ScoringSection(Section):
    """How the arrays give a score.

    precise: sum with at least 31 digits, over `precise_vectors` (r × d) and `precise_coefficients` (2 × r) in
        place of `vectors` and `coefficients`. A coefficient is the exact sum of its column. The vectors
        include other training points if the support vectors alone cannot reach `tol`.
    probabilities: that of the second class is 1/(1 + exp(−score)). Of many, each is ∝ exp(score).
    mixed: [p, k]. The k scores are g · `multiples` + `offsets` − `curvature` · k(x, x), with arrays of the
        shapes (p, k), (k) and (k). g holds p inner products: with `direction`, or with each column of
        `coefficients`. If there is neither, g is x. There is a score for each class, of which the largest
        wins, or for each target.
    """

    offset: FiniteFloat
    boundary: Size
    centred: bool
    precise: bool = False
    probabilities: bool = False
    mixed: Annotated[list[Annotated[int, Field(gt=0)]], Field(min_length=2, max_length=2)] | None = None


class PrimalSection(Section):
    """Of any model but a course formulation's. Its name may then be any, and α may be negative.

    family: classifier, multiclass, one-against-one, regression, one-class, sphere or sphere-classifier. The
        last two are scored as spheres.
    parameters: a sparse matrix, `Points` or more than 100 values are only described, as in "60 × 60 values".
    variables: their names and shapes. The k-th, from 0, is the flat array `variable_k`.
    substitution: in words, the change that made the primal convex.
    """

    family: Text
    parameters: dict[str, bool | int | float | str | list[object] | None]
    variables: Shapes
    terms: Annotated[int, Field(ge=0)]  # of the kernel expansion
    substitution: Text | None = None


class OwnScore(Section):
    """A pair whose score has another form. Its arrays begin `pair_NUMBER_`, and take the standardised x."""

    pair: Annotated[int, Field(ge=0)]
    family: Text
    terms: Annotated[int, Field(ge=0)]
    scoring: ScoringSection


class PairsSection(Section):
    """One against one. The pairs' scores are `pair_table` · g + `pair_offsets`; the table may be CSR.

    g is the point z under the linear kernel, and otherwise holds k(`vectors`_i, z). A score ≥ 0 is a vote for
    the pair's second class. Equal votes go to the first class under the rule "votes", and to the larger sum
    of scores under "votes and scores".
    """

    certificates: list[Bounds]
    own: list[OwnScore]
    rule: PairRule = "votes"


class Header(Section):
    """model.json.

    classes: in sorted order, so two are [negative, positive]. Null for a detector or a regression.
    layout: the fields of a `Layout`, with null for its names and no encoder, which are kept once, here.
    encoder: how a table's columns become x. For each it has `categories` (empty for numbers), and `names` and
        `fill` unless they are null. A category's `fill` is its position, from 0. `missing` lists the codes.
        `layout` then counts the table's columns, and `n_features` the features.
    multipliers: their names and shapes. The k-th, from 0, is the flat array `multiplier_k`.
    """

    formulation: Text
    kernel: KernelSection
    parameters: Parameters
    solver: Text
    objective: FiniteFloat
    certificate: Bounds
    classes: Classes | None
    n_features: Annotated[int, Field(gt=0, lt=2**62)]
    feature_names: list[str] | None
    geometry: Geometry
    scoring: ScoringSection
    layout: dict[str, object] | None
    encoder: dict[str, object] | None = None
    primal: PrimalSection | None = None  # version 1 leaves it out: the formulation's name tells it
    multipliers: Shapes | None = None
    pairs: PairsSection | None = None


def write_model(path: FilePath, answer: Answer, layout: Layout | None = None) -> None:
    predictor = answer.predictor
    if predictor.refusal is not None:
        raise InputError(f"There is no model to save. {predictor.refusal}")
    own = {} if predictor.pairs is None else predictor.pairs.own
    stated = [each.mixed for each in (predictor, *own.values()) if each.mixed is not None]
    if code := next((each for each in stated if each.code or each.predict), None):
        part = "predict" if code.predict else "score, which is neither a plane nor a sphere in each column,"
        raise InputError(
            f"{answer.formulation} cannot be saved: its {part} is code. A model file holds no code, so that "
            "opening one runs none."
        )
    if answer.family.has_many_classes and predictor.width != len(answer.classes or ()):
        raise InputError(
            f"There is no model to save: the score of {answer.formulation} has no column for each class, so "
            "it needs predict=, which is code."
        )
    header: dict[str, object] = {
        "written_by": f"svmqp {__version__}",
        "formulation": answer.formulation,
        "kernel": _kernel_section(answer.kernel),
        "parameters": answer.parameters,
        "solver": answer.solver,
        "objective": answer.objective,
        "certificate": asdict(answer.certificate),
        "classes": answer.classes and [_storable(label) for label in answer.classes],
        "n_features": predictor.n_features,
        "feature_names": answer.feature_names,
        "geometry": {
            name: value for name in Geometry.model_fields if (value := getattr(answer, name)) is not None
        },
        "scoring": _scoring_section(predictor),
        # The names and the encoder are kept once.
        "layout": layout and replace(layout.with_encoder(None), feature_names=None).to_dict(),
    }
    if encoder := predictor.encoder or (layout and layout.encoder):
        header["encoder"] = asdict(encoder)
    arrays = {name: array for name in _ARRAYS if (array := getattr(answer, name)) is not None}
    arrays |= _predictor_arrays(predictor)
    if (variables := answer.primal_variables) is not None:
        header["parameters"] = {"standardize": answer.parameters["standardize"]}
        header["primal"] = {
            "family": answer.family,
            "parameters": answer.builtin_parameters | _large_parameters(answer),
            "variables": _shapes(variables),
            "terms": _terms(predictor),
        } | ({"substitution": printable(answer.substitution)} if answer.substitution else {})
        arrays |= _numbered_arrays("variable", variables)
        arrays |= {} if predictor.columns is None else {"columns": predictor.columns}
    if answer.certificates is not None:
        header["pairs"] = {
            "certificates": list(map(asdict, answer.certificates)),
            "rule": predictor.pairs and predictor.pairs.rule,
            "own": [
                {"pair": at, "family": each.family, "terms": _terms(each), "scoring": _scoring_section(each)}
                for at, each in own.items()
            ],
        }
    if (multipliers := answer.known_multipliers) is not None:
        header["multipliers"] = _shapes(multipliers)
        arrays |= _numbered_arrays("multiplier", multipliers)
    if not all(
        np.isfinite(values).all() for values in (*arrays.values(), answer.objective, predictor.offset)
    ):
        raise InputError("This answer holds NaN or infinity, so it is no model to save.")
    # The oldest version that holds it, so that an older release reads all that it can.
    is_new = predictor.precise is not None or bool(stated) or answer.alpha is None
    is_new = is_new or answer.family.has_many_classes
    version = 3 if is_new or "encoder" in header else 2 if "primal" in header else 1
    _write_archive(path, version, json_ready(header), arrays)


def _shapes(named: Variables) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(value) for name, value in named.items()}


def _numbered_arrays(kind: str, named: Variables) -> dict[str, np.ndarray]:
    """Not by name, since that may be any text."""
    return {f"{kind}_{at}": np.ravel(value).astype(float) for at, value in enumerate(named.values())}


def _scoring_section(predictor: Predictor) -> dict[str, object]:
    mixed = predictor.mixed
    return (
        {
            "offset": predictor.offset,
            "boundary": predictor.boundary,
            "centred": predictor.origin is not None,
        }
        | ({} if predictor.precise is None else {"precise": True})
        | ({"probabilities": True} if predictor.gives_probabilities else {})
        | ({} if mixed is None else {"mixed": list(mixed.multiples.shape)})
    )


def _terms(predictor: Predictor) -> int:
    """Of the kernel expansion."""
    if predictor.pairs is not None and not isinstance(predictor.kernel, Linear):
        return int(predictor.pairs.table.shape[1])
    return 0 if predictor.coefficients is None else len(predictor.coefficients)


def _large_parameters(answer: Answer) -> dict[str, str]:
    """Their shapes. A model scores without them, and they may be far larger than it is."""
    return {
        name: described(value)
        for name, value in answer.parameters.items()
        if sparse.issparse(value) or math.prod(shape_of(value)) > _MOST_VALUES
    }


def _storable(label: object) -> object:
    value = label.item() if isinstance(label, np.generic) else label
    if type(value) not in (bool, int, float, str):
        raise InputError(
            f"The label {label!r} cannot be saved: a model file holds labels that are text, numbers or "
            f"booleans, not {type(value).__name__}. Convert y first."
        )
    return value


def _kernel_section(kernel: Kernel) -> dict[str, object]:
    for name, kind in KERNELS.items():
        if type(kernel) is kind:
            return {"name": name, **vars(kernel)}
    raise InputError(
        f"A model with the kernel {kernel!r} cannot be saved: a model file holds no code, so that opening "
        "one runs none. Use a built-in kernel, or pass the function's matrix with kernel='precomputed'."
    )


def _predictor_arrays(predictor: Predictor) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray | None] = {
        "direction": predictor.w,
        "origin": predictor.origin,
        "coefficients": predictor.coefficients,
    }
    arrays |= _table_arrays("vectors", predictor.vectors)
    if predictor.standardization is not None:
        arrays |= {"mean": predictor.standardization.mean, "scale": predictor.standardization.scale}
    if (precise := predictor.precise) is not None:
        digits = np.array([precise.coefficients.high, precise.coefficients.low])
        arrays |= {"precise_vectors": precise.vectors, "precise_coefficients": digits}
    if (mixed := predictor.mixed) is not None:
        arrays |= {"multiples": mixed.multiples, "offsets": mixed.offsets, "curvature": mixed.curvature}
    if (pairs := predictor.pairs) is not None:
        arrays |= {"pair_offsets": pairs.offsets} | _table_arrays("pair_table", pairs.table)
        for at, own in pairs.own.items():
            parts = _predictor_arrays(own) | {"columns": own.columns}
            arrays |= {f"pair_{at}_{name}": array for name, array in parts.items()}
    return {name: array for name, array in arrays.items() if array is not None}


def _table_arrays(name: str, table: Matrix) -> dict[str, Matrix]:
    if sparse.issparse(table):
        return {f"{name}_{part}": getattr(table, part) for part in ("data", "indices", "indptr")}
    return {name: table}


def _write_archive(
    path: FilePath, version: int, header: dict[str, object], arrays: dict[str, np.ndarray]
) -> None:
    """No member has a date, so that equal models make equal files."""
    text = json.dumps({"format": FORMAT, "version": version} | header, indent=1, allow_nan=False)
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        for name, array in arrays.items():
            stored = np.ascontiguousarray(array, FLOAT if array.dtype.kind == "f" else INTEGER)
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, stored, version=(1, 0), allow_pickle=False)
