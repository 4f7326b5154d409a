"""A primal's score at its answer, as numbers: a plane or a sphere in each column, or else code.

The rule is the one that the user states, the one that `rule.py` reads, or the textbook's for svmqp's own
primals. It is evaluated in the coordinates that the primal was declared on.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from svmqp.data.arrays import Dense, Indices, Matrix, Vector, dense, row_blocks, seeded_rows, squared_norms
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import Values, assign
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.user import Trial, UserFunction, describe_error
from svmqp.optimality.families import Family
from svmqp.optimality.predictor import Columns, Score
from svmqp.solving.column_rule import read_columns
from svmqp.solving.rule import NoRule, Rule, read_rule, simple

_CHECKED_POINTS, _MOST_SCALARS = 20, 12
_REMEDY = "Say how it scores new points Z: return svmqp.Model(problem, score=lambda Z: Z @ w + b)."
_REMEDY_FOR_COLUMNS = (
    "Say how it scores new points Z: return svmqp.Model(problem, score=lambda Z: Z @ W + b). Add "
    "predict= unless there is a column of scores for each class or target."
)
_NO_KERNEL_FORM = (
    "The score has no kernel form: it uses the coordinates of a new point, and a kernel gives only "
    "inner products, as in Z @ w. Use the linear kernel."
)
_TEXTBOOK = {"w", "c", "alpha", "xi", "b", "rho", "epsilon", "delta", "t"}


class Coordinates(NamedTuple):
    """The entries of a variable that are the coordinates of one vector, such as w or a column of W."""

    variable: str
    entries: Indices | slice = slice(None)

    def of(self, values: Values) -> Vector:
        return np.ravel(values[self.variable])[self.entries]

    def set_to(self, vector: Vector, values: Values) -> Values:
        changed = np.array(values[self.variable], float, order="C")
        changed.reshape(-1)[self.entries] = vector
        return {**values, self.variable: changed}


Vectors: TypeAlias = dict[str, Coordinates]  # by name


def whole(names: Iterable[str]) -> Vectors:
    return {name: Coordinates(name) for name in names}


def vectors_in(variable: str, positions: Indices) -> Vectors:
    """From a row of positions for each vector. Several are called W[0], W[1], …"""
    if len(positions) == 1:
        return {variable: Coordinates(variable, positions[0])}
    return {f"{variable}[{at}]": Coordinates(variable, row) for at, row in enumerate(positions)}


def reflected(rows: Dense, normal: Vector) -> Dense:
    return rows - 2 * np.multiply.outer(rows @ normal, normal) / (normal @ normal)


def textbook_score(family: Family, values: Values, X: Matrix, vectors: Vectors) -> Score | str:
    """svmqp's own declarations give w, b, ρ, c and t the textbook's meaning."""

    def rule(v: Values, Z: Dense) -> Vector:
        w = next(iter(vectors.values())).of(v)
        if not family.is_sphere:
            return Z @ w + (-v["rho"] if family.is_detector else v.get("b", 0.0))
        level = v["t"] - w @ w if "t" in v else v["rho"] if "c" in v else -2 * v["rho"]
        return 2 * Z @ w + level - squared_norms(Z)

    if family.has_many_classes and values.keys() - {"xi", "b"} == {"W"}:
        return _in_numbers(
            lambda v, Z: Z @ v["W"] + v.get("b", 0.0), values, X, vectors, is_linear=not vectors
        )
    needed = {"t", "rho"} if family.is_sphere or family.is_detector else {"b"}
    added = any(np.ndim(value) == 0 and name not in _TEXTBOOK for name, value in values.items())
    if not vectors or family.has_many_classes or (needed.isdisjoint(values) and (added or needed != {"b"})):
        return (
            "it no longer has the textbook's variables. Write it as a function of X and y, and return "
            "svmqp.Model(problem, score=...)."
        )
    return _in_numbers(rule, values, X, vectors, is_linear=False)


def own_score(
    user: UserFunction,
    declared: Declaration,
    trial: Trial,
    values: Values,
    X: Matrix,
    vectors: Vectors,
    *,
    is_linear: bool,
    rule: Rule | None = None,
) -> Score | str:
    """`declared` is the function on X. Without a `rule`, one is read on the points that `trial` holds."""
    if (model := declared.model) is None or model.score is None:
        try:
            rule = rule or (read_rule if _has_one_column(trial) else read_columns)(user, trial)
            return _in_numbers(rule, values, X, vectors, is_linear=is_linear)
        except NoRule as cause:
            return f"{cause}. {_REMEDY if _has_one_column(trial) else _REMEDY_FOR_COLUMNS}"
    stated = partial(stated_score, user, declared)
    score = _in_numbers(stated, values, X, vectors, is_linear=is_linear)
    if not is_linear:
        _require_inner_products(stated, values, dense(X[score.rows]), vectors)
    return with_predict(score, user, declared, trial, values, stated(values, dense(X[score.rows])))


def with_predict(
    score: Score, user: UserFunction, declared: Declaration, trial: Trial, values: Values, scores: Dense
) -> Score:
    """With the user's step from scores to predictions, if there is one. It is tried on `scores`."""
    if declared.model is None or declared.model.predict is None:
        return score
    codes = np.unique(np.asarray(trial.y)).tolist() if trial.task == "multiclass" else [-1, 1]
    allowed = None if trial.task == "regression" else codes
    predict = partial(_predicted, user, declared, values, scores.shape[1:], allowed)
    predict(scores)
    return replace(score, columns=replace(score.columns, predict=predict))


def _has_one_column(trial: Trial) -> bool:
    return trial.task != "multiclass" and np.ndim(trial.y) < 2  # type: ignore[arg-type]


def _require_inner_products(rule: Rule, values: Values, Z: Dense, vectors: Vectors) -> None:
    """They survive a reflection of the points and the vectors. Z[:, 0] * w[0] does not."""
    normal, Z = np.random.default_rng(0).normal(size=Z.shape[1:]), np.vstack([0 * Z[:1], Z])
    with np.errstate(all="ignore"):
        mirrored = values
        for part in vectors.values():
            mirrored = part.set_to(reflected(part.of(values), normal), mirrored)
        before, after = rule(values, Z), rule(mirrored, reflected(Z, normal))
        if (np.abs(after - after[0] - before + before[0]) > 1e-6 * np.abs(before).max()).any():
            raise InputError(_NO_KERNEL_FORM)


def _run(user: UserFunction, role: str, function: Callable[[Dense], object], given: Dense) -> Dense:
    try:
        found = function(given)
        if (found := getattr(found, "value", found)) is None:
            raise ValueError("It gives no value. Does it use a variable that is not in the problem?")
        return np.asarray(dense(found), dtype=float)
    except Exception as error:
        cause = describe_error(
            error, getattr(getattr(function, "__code__", None), "co_filename", ""), user.file
        )
        raise InputError(
            f"The {role} of {user.label} failed on {len(given):,} new points. {cause}"
        ) from error


def stated_score(user: UserFunction, declared: Declaration, values: Values, Z: Dense) -> Dense:
    assert declared.model is not None
    assert declared.model.score is not None
    assign(declared.variables, values)
    found = _run(user, "score", declared.model.score, Z.copy())
    found = found.reshape(1) if found.ndim == 0 and len(Z) == 1 else found
    if found.ndim not in (1, 2) or len(found) != len(Z) or not found.size:
        raise InputError(
            f"The score of {user.label} must give one value, or one row, for each point of Z. "
            f"For {len(Z):,} points it gave the shape {found.shape}."
        )
    return found


def _predicted(
    user: UserFunction,
    declared: Declaration,
    values: Values,
    shape: tuple[int, ...],
    codes: list[int] | None,
    scores: Dense,
) -> Dense:
    """`codes` are the predictions that are allowed. A regression has none, and may give several columns."""
    assert declared.model is not None
    assert declared.model.predict is not None
    assign(declared.variables, values)  # it may read thresholds from them
    n = len(scores)
    found = _run(user, "predict", declared.model.predict, scores.reshape(n, *shape).copy())
    if codes is None and found.ndim == 2 and len(found) == n and found.size > n:
        return found
    if found.size != n:
        raise InputError(
            f"The predict of {user.label} must give one prediction for each point. "
            f"For {n:,} points it gave the shape {found.shape}."
        )
    if codes is not None and len(others := np.setdiff1d(found, codes)):
        wanted, hint = f"one of 0, …, {codes[-1]}", "These are the codes that it gets as y."
        if codes[0] < 0:
            wanted, hint = "−1 or +1", "Write it as np.where(..., 1, -1)."
        raise InputError(
            f"The predict of {user.label} must give {wanted} for each point, but gave {others[0]:g}. {hint}"
        )
    return found.ravel()


def _in_numbers(rule: Rule, values: Values, X: Matrix, vectors: Vectors, *, is_linear: bool) -> Score:
    """The simplest form that gives the rule's scores on some of the points, near them, and far away."""

    def scores(Z: Dense, at: Values = values) -> Dense:
        with np.errstate(all="ignore"):
            return rule(at, Z).reshape(len(Z), -1)

    def offset(at: Values) -> float:
        return float(scores(np.zeros((1, X.shape[1])), at)[0, 0])

    rows, rng = seeded_rows(X.shape[0], _CHECKED_POINTS), np.random.default_rng(0)
    points = dense(X[rows])
    size, d = 2.0 ** np.ceil(np.log2(np.abs(points).max() or 1.0)), X.shape[1]
    lengths = [size, 1, 1e3 * size, 1e9 * max(size, 1)]
    others = rng.normal(size=(4, d)) * np.array(lengths)[:, None]
    Z = np.vstack([points, others, -others])
    expected, offsets = scores(Z), scores(np.zeros((1, d)))[0]
    for names, plain in _proposals(vectors, offsets, is_linear=is_linear):
        basis = np.array([vectors[name].of(values) for name in names]) if names else None
        columns = plain or _fitted(scores, basis, offsets, size, d)
        w = columns.multiples if basis is None else basis.T @ columns.multiples
        curved = np.outer(squared_norms(Z), columns.curvature)
        terms = np.outer(np.linalg.norm(Z, axis=1), np.linalg.norm(w, axis=0)) + abs(offsets) + abs(curved)
        if (np.abs(Z @ w + offsets - curved - expected) <= 1e-11 * terms).all():
            slopes = _slopes(offset, values)
            # At c = 0 an offset with −‖c‖² looks like one without, so a centre is moved first.
            at, moved = values, w[:, 0]
            if columns.curvature[0] and len(names) == 1:
                centre = vectors[names[0]].of(values) + size * rng.uniform(1, 2, d)
                at, moved = vectors[names[0]].set_to(centre, values), columns.multiples[0, 0] * centre
            rest = _rest(offset(at), slopes, values, float(moved @ moved) / 4 * columns.curvature[0])
            norm_squared = float(w[:, 0] @ w[:, 0])
            return Score(names, columns, norm_squared, slopes, rest, rows, expected[: len(rows)])
    if not np.allclose(scores(Z[:1]), expected[:1], 1e-9, 1e-12 * np.abs(expected[:1]).max(), equal_nan=True):
        raise InputError(
            "A point's score must not depend on the other new points. Compute numbers such as a mean from "
            "X, outside the score, and not from Z."
        )
    if is_linear:
        return Score((), Columns(np.empty((0, 0)), np.empty(0), np.empty(0), len(offsets), scores), rows=rows)
    return _code_under_a_kernel(
        scores, np.array([part.of(values) for part in vectors.values()]), vectors, Z, rows
    )


def _proposals(
    vectors: Vectors, offsets: Vector, *, is_linear: bool
) -> Iterator[tuple[tuple[str, ...], Columns | None]]:
    """The vectors that the score may be made of, and its columns unless those have yet to be fitted."""
    if (k := len(offsets)) == len(vectors) > 1:
        yield tuple(vectors), Columns(np.eye(k), offsets, np.zeros(k), k)
    yield from (((name,), None) for name in vectors)
    if is_linear or len(vectors) > 1:
        yield () if is_linear else tuple(vectors), None


def _fitted(
    scores: Callable[[Dense], Dense], basis: Dense | None, offsets: Vector, size: float, d: int
) -> Columns:
    """By differences along the basis, or along every axis. Steps that are powers of 2 lose no digits."""
    far = np.eye(1, d) * size * 2.0**30
    ends = scores(np.vstack([far, -far]))
    bend = 2 * offsets - ends.sum(axis=0)
    bend = np.where(np.abs(bend) <= 1e-13 * (np.abs(ends).max(axis=0) + abs(offsets)), 0, bend)
    curvature = np.array([simple(value) for value in bend / (2 * far[0, 0] ** 2)])
    # A plane is measured far away, where its offset is too small to cost digits.
    step, slopes = size * 2.0 ** (0 if curvature.any() else 60), []
    if basis is None:
        directions = (np.eye(len(range(d)[block]), d, block.start) for block in row_blocks(d, d))
    else:
        # The vectors may be nearly dependent: the columns of W often sum to 0.
        lengths = np.linalg.norm(basis, axis=1)[:, None]
        mixing, sizes, axes = np.linalg.svd(basis / np.where(lengths > 0, lengths, 1), full_matrices=False)
        directions = (units for units in [axes])
    for units in directions:
        slopes.append((scores(step * units) - scores(-step * units)) / (2 * step))
    multiples = np.vstack(slopes)
    if basis is not None:
        kept = sizes > 1e-13
        multiples = mixing[:, kept] / sizes[kept] @ multiples[kept] / np.where(lengths > 0, lengths, 1)
        multiples = np.vectorize(simple)(multiples) if np.isfinite(multiples).all() else multiples
        multiples[lengths[:, 0] == 0] = 1 + (curvature == 1)  # any multiple of 0 will do
    return Columns(multiples, offsets, curvature, len(offsets))


def _slopes(offset: Callable[[Values], float], values: Values) -> dict[str, float]:
    names = [name for name, value in values.items() if np.size(value) == 1]
    zero = {name: 0 * value for name, value in values.items()}
    if len(names) > _MOST_SCALARS:
        return {}
    try:
        return {name: simple(offset(zero | {name: zero[name] + 1}) - offset(zero)) for name in names}
    except InputError:  # the user's score may divide by ‖w‖
        return {}


def _rest(offset: float, slopes: dict[str, float], values: Values, centre_squared: float) -> float | None:
    """As `Score.rest`."""
    terms = [slope * np.sum(values[name]) for name, slope in slopes.items()]
    error = 1e-12 * (np.abs(terms).sum() + abs(centre_squared))
    return next((t for t in (0, -1) if abs(offset - sum(terms) - t * centre_squared) <= error), None)


def _code_under_a_kernel(
    scores: Callable[[Dense], Dense], basis: Dense, vectors: Vectors, Z: Dense, rows: Indices
) -> Score:
    """The code gets a point with the right ⟨v, φ(x)⟩ for each vector v, and the right length."""
    inverse, aside = np.linalg.pinv(basis, 1e-9), np.random.default_rng(1).normal(size=basis.shape[1:])
    aside -= inverse @ (basis @ aside)
    aside *= 0 if np.linalg.norm(aside) < 1e-8 else 1 / np.linalg.norm(aside)

    def code(known: Dense) -> Dense:
        along = known[:, :-1] @ inverse.T
        return scores(along + np.outer(np.sqrt(np.maximum(known[:, -1] - squared_norms(along), 0)), aside))

    known, expected = np.column_stack([Z @ basis.T, squared_norms(Z)]), scores(Z)
    if not np.allclose(
        code(known), expected, 1e-6, 1e-9 * np.abs(expected[: len(rows)]).max(), equal_nan=True
    ):
        raise InputError(_NO_KERNEL_FORM)
    count = len(vectors)
    columns = Columns(
        np.eye(count, count + 1), np.zeros(count + 1), -np.eye(count + 1)[-1], expected.shape[1], code
    )
    return Score(tuple(vectors), columns, rows=rows, expected=known[: len(rows)])
