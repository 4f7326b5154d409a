"""From a name, data and keywords to a task: which keywords apply, and the penalties that they set."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, cast

import numpy as np
from scipy import sparse

from svmqp import errors
from svmqp.data.arrays import (
    Dense,
    Indices,
    Label,
    LabelsLike,
    Matrix,
    MatrixLike,
    Vector,
    as_matrix,
    as_positive,
    as_vector,
    dense,
    is_sparse,
)
from svmqp.data.blocks import PerBlock, gather
from svmqp.data.exact_input import read_number
from svmqp.data.labels import (
    class_weights,
    distinct_labels,
    read_codes,
    read_labels,
    read_weights,
    require_classes,
)
from svmqp.errors import InputError, unknown_name
from svmqp.formulations.memberships import default_membership, given_membership
from svmqp.formulations.table import (
    COMMON_KEYWORDS,
    FORMULATIONS,
    VARIANTS,
    Formulation,
    can_move,
    formulation_named,
)
from svmqp.kernels.sample import Sample, read_sample, target_spread
from svmqp.optimality.families import Family, Form
from svmqp.optimality.task import Parameters, Task

DEFAULT_NU = Formulation.default_nu
KERNEL_MATRIX = "K"  # a function that needs this argument is given the kernel matrix,
FROM_THE_KERNEL = "the kernel matrix"  # for which this stands among its parameters
_WEIGHTS_HINTS = {
    "sample_weight": " To weigh the points, add a parameter of that name, and multiply each point's loss "
    "by it.",
    "class_weight": " A classifier gets its class weights in a parameter sample_weight: add one.",
}
_KERNEL_PARAMETERS = {"sigma": "Gaussian", "gamma": "Gaussian", "degree": "Polynomial", "coef0": "Polynomial"}
# Its score shows later whether the model is a sphere.
_FAMILY_OF_TASK: dict[str, Family] = {
    family.task: family
    for family in (Family.CLASSIFIER, Family.MULTICLASS, Family.ONE_CLASS, Family.REGRESSION)
}


def read_formulation(name: object, y: object = None, task: object = None) -> Formulation:
    """A formulation by name, or a user's primal, whose `task` follows from y unless it is given."""
    if isinstance(name, Formulation):
        return name
    if callable(name):
        return _own_primal(name, ("unlabelled" if y is None else "classification") if task is None else task)
    formulation = formulation_named(name)
    if task not in (None, formulation.family.task, *["multiclass"] * formulation.family.has_classes):
        raise InputError(f"The task of {name} is {formulation.family.task}, not {task!r}.")
    return formulation.for_many_classes if task == "multiclass" else formulation


def with_params(keywords: Parameters, params: object) -> Parameters:
    """A formulation's parameters may come as keywords or in `params`, but each only once."""
    if params is None:
        return keywords
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise InputError(f'params must map names to values, as in {{"C": 1}}, not {params!r}.')
    if twice := [name for name in params if keywords.get(name) is not None]:
        raise InputError(f"{twice[0]} is given twice: on its own, and in {errors.keyword('params')}.")
    return keywords | dict(params)


def on_rows(keywords: Parameters, rows: Indices, m: int) -> Parameters:
    """A keyword with a value or a row for each of the m points keeps those of these rows.

    An m × m matrix keeps their columns too. `require_divisible` says whether all this is right for a primal.
    """
    return {name: _part(value, rows, m) for name, value in keywords.items()}


def shape_of(value: Any) -> tuple[int, ...]:
    try:
        return tuple(value.shape) if hasattr(value, "shape") else np.asarray(value).shape
    except ValueError:  # lists of unequal lengths
        return (len(value),)


def _part(value: Any, rows: Indices, m: int) -> object:
    if isinstance(value, dict):
        return on_rows(value, rows, m)
    if (shape := shape_of(value))[:1] != (m,):
        return value
    if shape != (m, m) and hasattr(value, "columns"):
        return value.iloc[rows]
    if isinstance(value, list | tuple) and len(set(map(shape_of, value))) > 1:
        return [value[row] for row in rows]
    table = value.tocsr() if is_sparse(value) else np.asarray(value)
    if shape != (m, m):
        return table[rows]
    if (edges := _edges(table)) is None:
        return table[np.ix_(rows, rows)]
    # A Laplacian's diagonal would still count the edges to the other points, and pull the scores to 0.
    kept = edges[np.ix_(rows, rows)]
    laplacian = sparse.diags_array(kept.sum(axis=1).astype(float)) - kept
    return type(table)(laplacian) if is_sparse(table) else laplacian.toarray()


def _edges(matrix: Matrix) -> Matrix | None:
    """The weights of a graph's edges, if the matrix has the signs of a Laplacian and its rows sum to 0."""
    if not _has_laplacian_signs(matrix):
        return None
    table, degrees = sparse.csr_array(matrix, dtype=float), matrix.diagonal().astype(float)
    is_balanced = (np.abs(table.sum(axis=1)) <= 1e-6 * degrees).all()
    return sparse.diags_array(degrees).tocsr() - table if is_balanced else None


def _has_laplacian_signs(matrix: Matrix) -> bool:
    if matrix.dtype.kind not in "if":
        return False
    diagonal = matrix.diagonal()
    return bool(matrix.min() < 0 <= diagonal.min() and (matrix > 0).sum() == np.count_nonzero(diagonal) > 0)


def require_divisible(
    formulation: Formulation, sample: Sample, keywords: Parameters, per_point: Iterable[str] = ()
) -> None:
    """Raise unless `on_rows` gives the primal its data for a part of the points.

    The caller knows that the keywords in `per_point` go with the points.
    """
    if formulation.user is None:
        return
    m, known = len(sample), {"sample_weight", "membership", *per_point}
    for name, value in keywords.items():
        shape, cause = shape_of(value), None
        if holds_row_numbers(formulation, sample, keywords, name):
            cause = (
                "it holds row numbers, which would name other points in a part. Give a mask or an m × m "
                "matrix instead, or build it from X and y inside the function"
            )
        elif m in shape and m == sample.X.shape[1] and not sample.is_precomputed and name not in known:
            cause = (
                f"there are {m} points and {m} features, so it could belong to either. If it belongs to the "
                "features, fix it with functools.partial. If not, add a column of zeros to X"
            )
        elif m in shape[1:] and shape[0] != m:
            cause = f"its shape is {shape}, and the {m} points must be along its first axis"
        elif shape == (m, m):
            matrix = value.tocsr() if is_sparse(value) else np.asarray(value)
            if _has_laplacian_signs(matrix) and _edges(matrix) is None:
                cause = (
                    "it looks like a normalised Laplacian, whose entries depend on the points that are left "
                    "out. Give the weights of the edges, and normalise them inside the function"
                )
        if cause:
            raise InputError(f"{name} cannot be divided among parts of the points: {cause}.")


def holds_row_numbers(formulation: Formulation, sample: Sample, keywords: Parameters, name: str) -> bool:
    """The primal itself shows it: it takes m − 1 in place of the largest number, but not m."""
    value, m = keywords[name], len(sample)
    if not isinstance(value, dict | set) and (not shape_of(value) or is_sparse(value)):
        return False
    tries = (builds(formulation, sample, keywords | {name: _with_largest(value, n)}) for n in (m, m - 1))
    return _has_whole_numbers(value) and not next(tries) and next(tries)


def _has_whole_numbers(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | set):
        return any(map(_has_whole_numbers, value.values() if isinstance(value, dict) else value))
    numbers = np.asarray(value)
    return numbers.dtype.kind in "iuf" and numbers.size > 0 and not (numbers % 1).any()


def _with_largest(value: Any, number: int) -> object:
    """The value with this number as the largest entry of each of its arrays."""
    if isinstance(value, dict):
        return {key: _with_largest(item, number) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        items = list(value)
        return [*items[:-1], _with_largest(items[-1], number)] if items else value
    if not _has_whole_numbers(value):
        return value
    changed = np.array(value, np.result_type(np.asarray(value), np.int64))
    changed.flat[changed.argmax()] = number
    return changed[()]


def builds(formulation: Formulation, sample: Sample, keywords: Parameters) -> bool:
    """Whether a user's function returns a problem with these values. Nothing is solved."""
    from svmqp.formulations.user import OWN, Trial, call

    assert formulation.user is not None
    try:
        task = task_on(formulation, sample, **keywords)
        y, params = None if task.family.is_detector else sample.y, task.parameters | task.more_points
        y = sample.signs if task.is_pairwise else y
        if params.get(KERNEL_MATRIX) is FROM_THE_KERNEL:
            params[KERNEL_MATRIX] = np.eye(len(sample))  # only its shape matters here
        # Warnings would be about values that the user never gave.
        with errors.filtering_warnings("ignore", module="cvxpy"), np.errstate(all="ignore"):
            call(formulation.user, Trial(OWN, task.family.task, dense(sample.X), y, params))
    except InputError:
        return False
    return True


def read_task(
    name: object,
    X: MatrixLike | None,
    y: LabelsLike | None,
    keywords: Parameters,
    others: Iterable[str] = (),
    *,
    pairs: bool = False,
) -> Task:
    """Validate everything. A keyword set to None is left out; `others` are the caller's own, for hints.

    With `pairs`, a formulation for two classes takes more: see `Task.is_pairwise`.
    """
    formulation = read_formulation(name, y)
    given = accepted_keywords(formulation, keywords, others)
    require_labels_to_fit(formulation, y)
    reading = {key: given.pop(key) for key in COMMON_KEYWORDS if key in given}
    if "sample_weight" in given and not (formulation.user and np.ndim(given["sample_weight"]) != 1):
        # a user's primal gets it too, and weighs its own loss
        reading["sample_weight"] = given["sample_weight"] if formulation.user else given.pop("sample_weight")
    if X is None:
        raise InputError("X is missing.")
    family, pairs = formulation.family, pairs or formulation.for_many_classes.family.has_many_classes
    has_bias = not family.is_detector  # for a derived dual, the route checks that it really has one
    try:
        labels = y if family.has_classes and not pairs else None
        sample = read_sample(X, labels, **reading, has_bias=has_bias, can_move=can_move(formulation))
        if family.has_classes and pairs:
            sample = _with_classes(sample, y)
    except InputError as error:
        if not (
            formulation.user and family.has_classes and len(set(map(str, np.ravel(np.array(y, object))))) > 2
        ):
            raise
        many, real = (errors.keyword("task", task) for task in ("multiclass", "regression"))
        raise InputError(
            f"{error} If y holds real targets, set {real}. For many classes, set {many}."
        ) from None
    if family.has_many_classes:
        codes, classes = read_codes(y, len(sample))
        sample = replace(sample, targets=cast(Vector, codes), classes=classes)
    elif family.has_targets:
        sample = replace(sample, targets=_targets(formulation, y, len(sample))).remembering(targets=y)
    return task_on(formulation, sample, **given)


def _with_classes(sample: Sample, y: object) -> Sample:
    """Two classes are signs, and more have codes too. A class of weight 0 is left out, like its points."""
    if len(distinct_labels(y, len(sample))[1]) <= 2:
        signs, both = read_labels(y, sample.weights)
        return replace(sample, signs=signs, classes=both)
    codes, classes = read_codes(y, len(sample))
    require_classes(codes, classes)
    present = np.unique(codes[sample.weights > 0])
    if len(present) < 2:
        raise InputError(f"sample_weight leaves only one class, {classes[present[0]]!r}.")
    codes = present.searchsorted(codes).clip(max=len(present) - 1)
    return replace(
        sample,
        signs=np.where(codes == len(present) - 1, 1.0, -1.0),
        targets=cast(Vector, codes) if len(present) > 2 else None,
        classes=tuple(classes[at] for at in present),
    )


def _targets(formulation: Formulation, y: object, m: int) -> Dense:
    """One target for each point. A user's primal may take several, a column each."""
    if formulation.user is None and shape_of(y)[:1] == (m,) and shape_of(y)[1:] > (1,):
        raise InputError(
            f"y must hold one value per row, but its shape is {shape_of(y)}. {formulation.name} has one "
            "target: solve it for each column, or write your own primal for several."
        )
    if formulation.user is None or (table := dense(as_matrix(y, "y"))).shape[1] == 1:
        return as_vector(y, "y", m)
    if len(table) != m:
        raise InputError(f"y has {len(table)} rows, but X has {m}.")
    return table


def require_labels_to_fit(formulation: Formulation, y: object) -> None:
    family = formulation.family
    if y is None and not family.is_detector:
        needs = "a classifier, so it needs the labels" if family.has_labels else "a regression, so it needs"
        raise InputError(f"{formulation.name} is {needs} y.")
    if family.is_detector and y is not None:
        raise InputError(f"{formulation.name} takes no labels: leave y out.")


def task_on(formulation: Formulation, sample: Sample, /, **given: object) -> Task:
    """The task on a sample that is already validated."""
    if len(sample.classes or ()) > 2:
        formulation = formulation.for_many_classes
    if formulation.user is not None:
        return _own_task(formulation, sample, _in_sample_weight(formulation, sample, given))
    parameters, membership = read_parameters(formulation, float(sample.weights.sum()), given, sample), None
    if given.get("class_weight") is not None:
        parameters |= class_parameters(formulation, given["class_weight"], sample.classes or (), sample)
    if given.get("membership") is not None and "membership" in formulation.keywords:
        membership = given_membership(given["membership"], len(sample))
        sample = sample.remembering(membership=given["membership"])
    elif "membership" in formulation.keywords and len(sample.classes or ()) <= 2:  # or else in each pair
        membership = default_membership(sample.X, sample, sample.classes)
    return priced_task(formulation, sample, parameters, membership)


def weighs_classes(formulation: Formulation) -> bool:
    """Whether svmqp applies `class_weight`. A primal with a parameter of that name applies it itself."""
    keywords = formulation.keywords
    return formulation.family.has_labels and "sample_weight" in keywords and "class_weight" not in keywords


def class_parameters(
    formulation: Formulation, class_weight: object, classes: Sequence[Label], sample: PerBlock[Sample]
) -> Parameters:
    """The factor on the penalties of each class. Under ν they keep their sum, so that ν keeps its meaning."""

    def by_class(block: Sample) -> list[np.ndarray]:
        return [np.bincount(block.codes, each, len(classes)) for each in (block.weights > 0, block.weights)]

    counts, totals = np.sum(gather(by_class, sample), 0)
    counts[counts == 0] = counts[counts > 0].mean()  # so that a class without a point changes no other factor
    factors = np.array(class_weights(class_weight, classes, counts))
    if not 1e-30 < factors.min() <= factors.max() < 1e30:
        raise InputError("A class weight must be between 1e-30 and 1e30.")
    if formulation.user is None and "C" not in formulation.keywords:
        factors *= totals.sum() / (totals @ factors)
    return {"class_weight": factors.tolist()}


def _in_sample_weight(formulation: Formulation, sample: Sample, given: Parameters) -> Parameters:
    """A user's primal weighs its own loss, so it gets the class weights in its `sample_weight`."""
    if not weighs_classes(formulation) or given.get("class_weight") is None:
        return given
    rest = dict(given)
    by_class = class_parameters(formulation, rest.pop("class_weight"), sample.classes or (), sample)
    return rest | {"sample_weight": sample.weights * np.take(by_class["class_weight"], sample.codes)}


def _own_primal(function: object, task: object) -> Formulation:
    from svmqp.formulations.user import read_function  # this loads CVXPY

    if not isinstance(task, str) or task not in _FAMILY_OF_TASK:
        raise unknown_name("task", task, _FAMILY_OF_TASK)
    user = read_function("primal", function)
    user.require_task(task)
    name = getattr(getattr(function, "func", function), "__name__", "primal").strip("<>")
    return Formulation(name, _FAMILY_OF_TASK[task], "your own primal", tuple(user.keywords), user=user)


def _own_task(formulation: Formulation, sample: Sample, params: Parameters) -> Task:
    if KERNEL_MATRIX in params and _is_matrix_of(sample, params[KERNEL_MATRIX]):
        params = params | {KERNEL_MATRIX: FROM_THE_KERNEL}
    values = own_parameters(formulation, params, len(sample))
    vectors = [name for name in params if getattr(values[name], "shape", ()) == (len(sample),)]
    sample = sample.remembering(**{f"parameter {name}": params[name] for name in vectors})
    return Task(formulation, sample, np.ones(len(sample)), values)


def _is_matrix_of(sample: Sample, K: object) -> bool:
    """Whether K is the kernel's matrix on the sample, up to rounding."""
    if getattr(K, "shape", (len(K),) * 2 if isinstance(K, list) else ()) != (len(sample),) * 2:
        return False
    given, own = dense(as_matrix(K, KERNEL_MATRIX)), sample.space().gram()
    return given.shape == own.shape and bool(np.abs(given - own).max() <= 1e-11 * np.abs(own).max())


def own_parameters(formulation: Formulation, params: Parameters, m: int) -> Parameters:
    user = formulation.user
    assert user is not None
    if KERNEL_MATRIX in user.required:
        params = {**params, KERNEL_MATRIX: params.get(KERNEL_MATRIX, FROM_THE_KERNEL)}
    if missing := [name for name in user.required if name not in params]:
        example = errors.keyword("params", {missing[0]: 1})
        raise InputError(f"{formulation.name} needs a value of {' and '.join(missing)}, as in {example}.")
    defaults = {name: item.default for name, item in user.keywords.items() if item.default is not None}
    return defaults | {name: _read_value(name, value, m) for name, value in params.items()}


def _read_value(name: str, value: object, m: int) -> object:
    """A number as a float, unless it is an int; a list as one value for each point; the rest as it is."""
    if isinstance(value, int):
        return value
    if isinstance(value, str) and re.fullmatch(r"[+-]?\d{1,300}/0*[1-9]\d{0,300}", value):
        value = Fraction(value)
    if isinstance(value, Real | Decimal):
        if not np.isfinite(number := read_number(value)):
            raise InputError(f"{name} must be finite, not {number}.")
        return number
    if isinstance(value, list | tuple | range) or len(getattr(value, "shape", ())) == 1:
        if isinstance(value, list | tuple) and len(set(map(shape_of, value))) > 1:
            return value  # such as groups of unequal sizes
        values = np.asarray(value)
        is_real = values.shape == (m,) and values.dtype.kind not in "biu"  # masks and indices keep their type
        return as_vector(value, name, m) if is_real else values
    return value


def priced_task(
    form: Form,
    sample: Sample,
    parameters: Parameters,
    membership: Vector | None = None,
    whole_weight: float | None = None,
) -> Task:
    """`whole_weight` is that of all the blocks, if the sample is one of several."""
    if "price" not in parameters:
        return Task(form, sample, np.full(len(sample), np.inf))
    price = parameters["price"]
    penalty = price * sample.weights
    if "class_weight" in parameters:
        penalty *= np.take(parameters["class_weight"], sample.codes)
    return Task(form, sample, penalty, parameters, membership, whole_weight and price * whole_weight)


def read_parameters(
    formulation: Formulation,
    total_weight: float,
    given: Mapping[str, object],
    sample: PerBlock[Sample] | None = None,
) -> Parameters:
    """The keywords of a formulation from the table, with their defaults.

    Those of a regression follow the spread of the sample's targets, so that the model has y's units.
    """
    if not formulation.has_slack:
        return {}
    family, keywords = formulation.family, formulation.keywords
    if missing := _left_to_the_targets(formulation, given):
        spread = 1.0 if sample is None else target_spread(sample)
        divisor = 1.0 if str(given.get("reduction")) == "sum" else total_weight
        defaults = {"C": divisor * spread, "epsilon": spread / 10}
        given = {**given} | {name: defaults[name] for name in missing}
    nu = given.get("nu", formulation.default_nu)
    parameters: Parameters = {"price": 1 / total_weight}
    if family.penalty_keyword in keywords:
        reduction = given.get("reduction", "mean")
        parameters = price_parameters(family, total_weight, C=given.get("C"), reduction=reduction, nu=nu)
    if "nu" in keywords:
        parameters["nu"] = read_nu(nu)
    if "epsilon" in keywords:
        parameters["epsilon"] = as_positive(given["epsilon"], "epsilon", or_zero=True)
    formulation.require_feasible(parameters["price"] * total_weight)
    return parameters


def _left_to_the_targets(formulation: Formulation, given: Mapping[str, object]) -> list[str]:
    names = ("C", "epsilon") if formulation.family.has_targets and formulation.user is None else ()
    return [name for name in names if name in formulation.keywords and given.get(name) is None]


def with_fixed_defaults(formulation: Formulation, given: Parameters, m: int) -> Parameters:
    """With scikit-learn's u_i = 1 and ε = 0.1 written out, where `solve` would look at the targets."""
    if not (missing := _left_to_the_targets(formulation, given)):
        return given
    total_weight = float(read_weights(given.get("sample_weight"), m).sum())
    defaults = read_parameters(formulation, total_weight, {k: v for k, v in given.items() if v is not None})
    return given | {name: defaults[name] for name in missing}


def read_nu(nu: object) -> float:
    fraction = as_positive(nu, "nu")
    if fraction > 1:
        raise InputError(f"nu is a fraction in (0, 1], not {fraction:g}.")
    return fraction


def price_parameters(
    family: Family,
    total_weight: float,
    *,
    C: object = None,
    reduction: object = "mean",
    nu: object = DEFAULT_NU,
) -> Parameters:
    """The keywords as resolved, with `price`: the penalty u_i of a point of weight 1."""
    parameters: Parameters
    if family.penalty_keyword == "nu":
        fraction = read_nu(nu)
        parameters = {"nu": fraction, "price": 1 / fraction / total_weight}
    else:
        if not isinstance(reduction, str) or reduction not in ("mean", "sum"):
            raise unknown_name("reduction", reduction, ("mean", "sum"))
        divisor = total_weight if reduction == "mean" else 1.0
        if C is None:
            C = divisor * family.default_penalty(total_weight)
        penalty = as_positive(C, "C")
        parameters = {"C": penalty, "reduction": reduction, "price": penalty / divisor}
    if not 1e-60 < parameters["price"] * total_weight < 1e60:
        raise InputError("C, nu or sample_weight put the sum of the penalties outside 1e-60 to 1e60.")
    return parameters


def accepted_keywords(formulation: Formulation, keywords: Parameters, others: Iterable[str]) -> Parameters:
    accepted, rows = (*formulation.keywords, *COMMON_KEYWORDS), FORMULATIONS | VARIANTS
    for keyword, value in keywords.items():
        takers = [row.name for row in rows.values() if keyword in row.keywords]
        if keyword == "class_weight":
            if weighs_classes(formulation):
                continue
            takers = [row.name for row in rows.values() if weighs_classes(row)]
        if keyword in accepted or (takers and value is None):
            continue
        if formulation.user is not None and formulation.user.takes(keyword):
            continue
        if formulation.user is not None and keyword not in _KERNEL_PARAMETERS:
            taken = ", ".join(formulation.keywords) or "only X and y"
            hint = _WEIGHTS_HINTS.get(keyword, "")
            raise InputError(f"{formulation.name} has no parameter {keyword!r}. It takes {taken}.{hint}")
        if not takers:
            raise unknown_keyword(keyword, (*accepted, *others))
        alike = [name for name in takers if rows[name].family.task == formulation.family.task]
        raise InputError(
            f"{formulation.name} does not use {keyword}. These do: {', '.join(alike or takers)}."
        )
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def unknown_keyword(keyword: str, known: Iterable[str]) -> InputError:
    if keyword in _KERNEL_PARAMETERS:
        example = f"svmqp.{_KERNEL_PARAMETERS[keyword]}({'c' if keyword == 'coef0' else keyword}=...)"
        return InputError(f"Unknown keyword {keyword!r}. It belongs to the kernel: kernel={example}.")
    return unknown_name("keyword", keyword, known)


def price_rows(parameters: Parameters) -> list[tuple[str, str]]:
    """The parameters for people, a row each."""
    rows = {name: described(value) for name, value in parameters.items() if name != "standardize"}
    if isinstance(price := parameters.get("price"), float) and parameters.keys() & {"nu", "reduction"}:
        del rows["price"]
        if reduction := rows.pop("reduction", None):
            rows["C"] += f" (reduction={reduction})"
            formula, remark = "C/m" if reduction == "mean" else "C", " (scikit-learn's C)"
        else:
            formula, remark = "1/(νm)" if next(iter(parameters)) == "nu" else "1/m", ""
        rows["penalty"] = f"{formula} = {price:.6g} per unit of slack{remark}"
        if rows.pop("class_weight", None):
            factors = parameters["class_weight"]
            listed, ends = ", ".join(f"{each:.6g}" for each in factors), (min(factors), max(factors))
            rows["class weights"] = listed if len(factors) <= 6 else "from {:.6g} to {:.6g}".format(*ends)
    return list(rows.items())


def described(value: object) -> str:
    """A parameter in a few words."""
    if shape := shape_of(value):
        return f"{' × '.join(f'{size:,}' for size in shape)} values"
    return f"{value:g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
