"""The slides' own forms, min R² and max 2/‖w‖, as the convex problems that they stand for.

A function's problem is rewritten as soon as it is returned, so all later steps see a convex problem. Its
`Substitution` turns an answer back into the variables and the objective that were written.
"""

import math
import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import count
from typing import NamedTuple, TypeAlias, TypeVar, cast

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.constraints import Inequality

from svmqp.data.arrays import EPS, Dense, dense
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import assign, atom_name, attribute_bounds, nodes
from svmqp.formulations.declaration import Declaration, Model, Node, rebuilt, with_args
from svmqp.optimality.certificate import Certificate, enclose

Part: TypeAlias = cp.Minimize | cp.Maximize | cp.Constraint
Value = TypeVar("Value", bound=Dense | float)
_NORMS = {"Pnorm": "", "norm1": "₁", "norm_inf": "∞"}


class Radius(NamedTuple):
    """A variable R that gave way to `new` = R², or to `new` = R² − ‖c‖² if there is a `centre` c."""

    name: str
    new: str
    is_signed: bool  # whether the problem says R ≥ 0
    centre: str = ""

    @property
    def definition(self) -> str:
        return f"{self.new} = {self.name}²" + f" − ‖{self.centre}‖²" * bool(self.centre)

    def refusal(self, primal: str) -> InputError:
        return InputError(
            f"{primal} is convex only without the condition {self.name}² ≥ 0, and on these data it needs "
            "that condition. Give the slack of the points that should be inside a larger penalty."
        )

    def shift(self, values: Mapping[str, Dense | float]) -> float:
        return float(np.sum(np.square(values[self.centre]))) if self.centre else 0.0


class Rescaling(NamedTuple):
    """The objective as written is factor · (multiple · v)^exponent, where v is the one that is minimised."""

    factor: float
    multiple: float
    exponent: float
    written: str
    solved: str

    @property
    def is_increasing(self) -> bool:
        return self.factor * self.exponent > 0

    def value(self, solved: float) -> float:
        with np.errstate(divide="ignore"):
            return float(self.factor * np.maximum(self.multiple * solved, 0.0) ** self.exponent)

    def inverse(self, written: float) -> float:
        with np.errstate(all="ignore"):
            return float(np.float64(written / self.factor) ** (1 / self.exponent) / self.multiple)

    def bounds(self, solved: Certificate) -> Certificate:
        lower, upper = sorted(map(self.value, (solved.lower, solved.upper)))
        lower = lower * (1 - math.copysign(4 * EPS, lower))
        upper = upper * (1 + math.copysign(4 * EPS, upper))
        if not 0 < solved.lower <= solved.upper:  # an optimum of 0 has no scale of its own
            return replace(solved, lower=lower, upper=upper)
        gap, rounding = enclose(lower, upper).gap, abs(self.exponent) * solved.rounding
        return replace(solved, lower=lower, upper=upper, gap=gap, rounding=rounding)


@dataclass(frozen=True)
class Substitution:
    """What was changed. It is false if nothing was, and `obstacle` may then say why."""

    radii: tuple[Radius, ...] = ()
    objective: Rescaling | None = None
    obstacle: str = ""

    def __bool__(self) -> bool:
        return bool(self.radii or self.objective)

    def __str__(self) -> str:
        return self.in_words(typeset=False)

    def in_words(self, *, typeset: bool) -> str:
        """To be typeset, its formulas are between dollar signs."""

        def formula(text: str) -> str:
            return f"${re.sub(r'[^A-Za-z0-9 =/^(),.‖²½₁∞−-]', '', text)}$" if typeset else text

        changes = [f"the variable {formula(r.definition)} in place of {formula(r.name)}" for r in self.radii]
        if (objective := self.objective) is not None:
            sense = "min" if objective.is_increasing else "max"
            changes.append(
                f"min {formula(objective.solved)} in place of {sense} {formula(objective.written)}"
            )
        return ", and ".join(changes)

    def written(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """The variables as the user has them. Of the two roots, R is the one that is ≥ 0."""
        radii, found = {radius.new: radius for radius in self.radii}, {}
        for name, value in values.items():
            if (radius := radii.get(name)) is None:
                found[name] = value
            else:
                R = np.sqrt(np.maximum(value + radius.shift(values), 0.0))
                found[radius.name] = cast("Value", float(R) if isinstance(value, float) else R)
        return found

    def solved(self, values: Mapping[str, Value], others: Mapping[str, Dense | float]) -> dict[str, Value]:
        """The inverse of `written`. A centre that `values` lacks comes from `others`."""
        found = dict(values)
        for radius in (radius for radius in self.radii if radius.name in values):
            R = found.pop(radius.name)
            square = np.square(R) * (np.sign(R) if radius.is_signed else 1)  # a forbidden R stays infeasible
            found[radius.new] = cast("Value", square - radius.shift({**others, **values}))
        return found


class _NotEquivalent(Exception):
    """The message says why no substitution makes the problem convex."""


def substituted(declared: Declaration) -> Declaration:
    """The equivalent convex problem, if this is one of the slides' forms. Otherwise the problem as it is."""
    if declared.problem.is_dcp() or any(each.value is None for each in declared.problem.parameters()):
        return declared
    found, radii = declared, []
    try:
        for R in _radii(declared):
            found, radius = _with_square(found, R)
            radii.append(radius)
        objective, rescaling = _monotone(found.objective, radii)
        _require_convex_roots([objective, *found.constraints.values()], radii)
    except _NotEquivalent as cause:
        return _changed(declared, Substitution(obstacle=str(cause)))
    if not (radii or rescaling):
        return declared
    result = _changed(found, Substitution(tuple(radii), rescaling), objective)
    if declared.model is not None and declared.model.score is not None:
        result.model = replace(declared.model, score=partial(_score, declared, result))
    return result


def _changed(
    declared: Declaration, substitution: Substitution, objective: cp.Minimize | cp.Maximize | None = None
) -> Declaration:
    changed = Declaration(objective or declared.objective, declared.constraints)
    changed.model, changed.substitution = declared.model, substitution
    return changed


def _score(written: Declaration, solved: Declaration, Z: Dense) -> cp.Expression | Dense:
    """A stated score speaks of R, which is no longer a variable of the problem."""
    assert isinstance(written.model, Model)
    assert written.model.score is not None
    values = {name: variable.value for name, variable in solved.variables.items()}
    assign(written.variables, substitution_of(solved).written(values))
    return written.model.score(Z)


def substitution_of(declared: Declaration) -> Substitution:
    return Substitution() if declared.substitution is None else declared.substitution


def _parts(declared: Declaration) -> list[Part]:
    return [declared.objective, *declared.constraints.values()]


def _subtracted(part: Part) -> Iterator[cp.Expression]:
    """The atoms of a part that is not convex, in the places where a convex one is not allowed."""

    def within(node: cp.Expression, sign: int) -> Iterator[cp.Expression]:
        if isinstance(node, Atom) and not node.is_constant():
            if sign <= 0:
                yield node
            for at, argument in enumerate(node.args):
                yield from within(argument, sign * (1 if node.is_incr(at) else -int(node.is_decr(at))))

    signs = {cp.Minimize: [1], cp.Maximize: [-1], Inequality: [1, -1]}.get(type(part), [0] * len(part.args))
    for side, sign in () if part.is_dcp() else zip(part.args, signs, strict=True):
        yield from within(side, sign)


class _Power(NamedTuple):
    """factor · base^exponent"""

    factor: float
    base: cp.Expression
    exponent: float


def _as_power(node: cp.Expression, *, of_norm: bool = False) -> _Power:
    """Through constant factors, quotients and powers of one number. With one feature, ‖w‖² is such a power
    of w, so a power `of_norm` stops there."""
    name, whole = atom_name(node), _Power(1.0, node, 1.0)
    if node.size != 1 or any(argument.size != 1 for argument in node.args) or (of_norm and _squared(node)):
        return whole
    if name == "NegExpression":
        return (inner := _as_power(node.args[0], of_norm=of_norm))._replace(factor=-inner.factor)
    exponents = {"multiply": [1, 1], "MulExpression": [1, 1], "DivExpression": [1, -1]}
    exponents |= {"quad_over_lin": [2, -1], "reshape": [1], "Sum": [1]}
    powers = [float(node.p.value)] if name == "Power" else exponents.get(name, [])
    factor, bases, exponent = 1.0, list[cp.Expression](), 0.0
    for argument, power in zip(node.args, powers, strict=False):
        if argument.is_constant():
            own = np.asarray(dense(argument.value)).item()
        else:
            own, base, degree = _as_power(argument, of_norm=of_norm)
            # √(b²) is |b|, and inv_pos(b) says that b > 0.
            if name == "Power" and power != 2 and not (own > 0 and _is_size(base)):
                return whole
            bases, exponent = [*bases, base], exponent + degree * power
        if not 0 < abs(own) < math.inf:
            return whole
        factor *= own**power
    return _Power(factor, bases[0], exponent) if bases and all(b is bases[0] for b in bases) else whole


def _is_size(node: cp.Expression) -> bool:
    return node.is_nonneg() or _squared(node) is not None


def _is_length(node: cp.Expression) -> bool:
    """CVXPY writes the 2-norm of one entry as its 1-norm."""
    name = atom_name(node)
    return (name == "Pnorm" and node.p == 2) or (name == "norm1" and node.args[0].size == 1)


def _squared(node: cp.Expression) -> tuple[cp.Expression, int | None] | None:
    """The e and the axis, if this is ‖e‖² in one of its spellings."""
    name, args = atom_name(node), node.args
    if name == "quad_over_lin" and args[1].is_constant() and args[1].value == 1:
        return args[0], node.axis
    if name == "Sum" and atom_name(args[0]) == "Power" and args[0].p.value == 2:
        return args[0].args[0], node.axis
    if name == "Power" and node.p.value == 2 and _is_length(args[0]):
        return args[0].args[0], args[0].axis
    if name == "MulExpression" and node.size == 1:
        left = args[0].args[0] if atom_name(args[0]) == "transpose" else args[0]
        return (left, None) if _same(left, args[1]) else None
    return None


def _same(first: cp.Expression, second: cp.Expression) -> bool:
    """As the two x − c of (x − c) @ (x − c) are."""
    if first is second or type(first) is not type(second) or isinstance(first, cp.Variable):
        return first is second
    if isinstance(first, cp.Constant):
        return np.array_equal(dense(first.value), dense(second.value))
    is_sum = atom_name(first) in ("AddExpression", "NegExpression") and len(first.args) == len(second.args)
    return is_sum and all(map(_same, first.args, second.args))


# R² becomes a variable.


def _radius_in(node: cp.Expression) -> cp.Variable | None:
    """R, if this atom is what squares it."""
    if not node.args or any(_as_power(argument).exponent != 1 for argument in node.args):
        return None
    _, base, exponent = _as_power(node)
    return base if isinstance(base, cp.Variable) and exponent == 2 else None


def _radii(declared: Declaration) -> list[cp.Variable]:
    found = (_radius_in(node) for part in _parts(declared) for node in _subtracted(part))
    radii = {id(R): R for R in found if R is not None}.values()
    return [R for R in radii if not (R.attributes["integer"] or R.attributes["boolean"])]


def _bound(constraint: cp.Constraint, R: cp.Variable) -> tuple[bool, cp.Expression] | None:
    """Whether it is an upper bound, and its constant, if the constraint compares R with one."""
    for is_upper in (False, True) if isinstance(constraint, Inequality) else ():
        side, other = constraint.args if is_upper else constraint.args[::-1]
        if side is R and other.is_constant() and other.size == 1:
            return is_upper, other
    return None


def _with_square(declared: Declaration, R: cp.Variable) -> tuple[Declaration, Radius]:
    name, taken = R.name(), declared.variables
    bounds = {key: bound for key, item in declared.constraints.items() if (bound := _bound(item, R))}
    for is_upper, end in enumerate(attribute_bounds(R)):
        if np.isfinite(end).all():
            bounds[f"{name} {'≥≤'[is_upper]} {end.item():g}"] = bool(is_upper), cp.Constant(end.item())
    is_signed = any(not is_upper and end.value >= 0 for is_upper, end in bounds.values())
    t = cp.Variable(R.shape, name=_fresh("t", taken))

    def change(node: cp.Expression) -> cp.Expression | None:
        if node is R and not is_signed:
            raise _NotEquivalent(
                f"The variable t = {name}² would make it convex, but {name} also occurs without its square, "
                f"and nothing keeps it from being negative. Add {name} >= 0, or write {name}**2 throughout."
            )
        if node is R:
            return cp.sqrt(t)
        if _radius_in(node) is not R:
            return None
        factor = rebuilt(node, lambda inner: cp.Constant(np.ones(R.shape)) if inner is R else None)
        square = t if factor.value == 1 else cp.multiply(factor, t)
        return square if square.shape == node.shape else cp.reshape(square, node.shape, order="F")

    kept = {key: item for key, item in declared.constraints.items() if key not in bounds}
    constraints = {key: rebuilt(item, change) for key, item in kept.items()}
    for key, (is_upper, end) in bounds.items():
        if is_upper and not (is_signed and end.value >= 0):
            raise _NotEquivalent(f"A bound on {name} is one on t = {name}² only where {name} >= 0.")
        if is_upper or end.value > 0:
            constraints[key] = t <= cp.square(end) if is_upper else t >= cp.square(end)
    found = Declaration(rebuilt(declared.objective, change), constraints)
    radius = Radius(name, t.name(), is_signed)
    if (c := _centre(found)) is not None:
        s = cp.Variable(R.shape, name=_fresh("s", taken))
        found, radius = _without_distances(found, t, s, c), Radius(name, s.name(), is_signed, c.name())
    elif not any(_keeps_positive(item, t) for item in constraints.values()):
        key = next((key for key in declared.constraints if key not in constraints), f"{name}² ≥ 0")
        found = found.subject_to(**{key: t >= 0})
    found.model = declared.model
    return found, radius


def _fresh(name: str, taken: Mapping[str, object]) -> str:
    return next(new for at in count(1) if (new := name + str(at) * (at > 1)) not in taken)


def _keeps_positive(constraint: cp.Constraint, t: cp.Variable) -> bool:
    """As ‖x − c‖² ≤ t does. The dual then has Σα = 1, as in the textbook, and not Σα ≤ 1."""
    if not isinstance(constraint, Inequality):
        return False
    small, large = constraint.args
    return (large.args[0] if atom_name(large) == "Promote" else large) is t and _is_size(small)


def _require_convex_roots(parts: list[Part], radii: list[Radius]) -> None:
    for radius in radii:
        for node in (node for part in parts if not part.is_dcp() for node in nodes(part)):
            if _is_root(node, radius):
                raise _NotEquivalent(
                    f"It has both {radius.name} and {radius.name}², so it is convex neither in {radius.name} "
                    f"nor in t = {radius.name}². Write {radius.name}**2 throughout, or use the distances "
                    f"themselves, as in cp.norm(x - c) <= {radius.name}."
                )


def _is_root(node: cp.Expression, radius: Radius) -> bool:
    is_root = atom_name(node) == "Power" and node.p.value == 0.5
    return is_root and radius.new in (variable.name() for variable in node.variables())


# A point outside the sphere has ‖x − c‖² ≥ R², which is not convex in c. With s = R² − ‖c‖², the ‖c‖² on
# both sides cancels. R² ≥ 0 is not convex in s and c, so it is left out, and checked on the answer.


def _distance(node: cp.Expression) -> tuple[cp.Expression, cp.Expression, int | None] | None:
    """The constant a, the affine b and the axis, if this is ‖a + b‖²."""
    if (found := _squared(node)) is None or atom_name(found[0]) != "AddExpression":
        return None
    fixed, moving = ([term for term in found[0].args if term.is_constant() == kind] for kind in (True, False))
    if not (fixed and moving and found[0].is_affine()):
        return None
    return reduce(operator.add, fixed), reduce(operator.add, moving), found[1]


def _centre(declared: Declaration) -> cp.Variable | None:
    distances = (node for part in _parts(declared) for node in _subtracted(part) if _distance(node))
    return next((node.variables()[0] for node in distances), None)


def _without_distances(declared: Declaration, t: cp.Variable, s: cp.Variable, c: cp.Variable) -> Declaration:
    def has_distance(node: cp.Expression) -> bool:
        is_sum = isinstance(node, Atom) and node.is_atom_affine()
        return _distance(node) is not None or (is_sum and any(map(has_distance, node.args)))

    def changed(node: cp.Expression, cancels: bool) -> cp.Expression:
        if node is t:
            return s if cancels else s + cp.sum_squares(c)
        if (found := _distance(node)) is not None:
            a, b, axis = found
            rest = cp.sum(cp.square(a), axis=axis) + 2 * cp.sum(cp.multiply(a, b), axis=axis)
            return rest if rest.shape == node.shape else cp.reshape(rest, node.shape, order="F")
        is_sum = isinstance(node, Atom) and node.is_atom_affine()
        return with_args(node, [changed(arg, cancels if is_sum else has_distance(arg)) for arg in node.args])

    def whole(part: Node) -> Node:
        cancels = any(map(has_distance, part.args))
        return with_args(part, [changed(side, cancels) for side in part.args])

    found = Declaration(whole(declared.objective), {k: whole(v) for k, v in declared.constraints.items()})
    if not _cancelled(declared, found, t, s, c):
        raise _NotEquivalent(
            "To keep a point outside a sphere is convex only where ‖c‖² cancels, as it does if every "
            "distance to the one centre c occurs as ‖x − c‖² − R²."
        )
    return found


def _cancelled(old: Declaration, new: Declaration, t: cp.Variable, s: cp.Variable, c: cp.Variable) -> bool:
    """Whether the parts have the same values, at points where ‖c‖² is as large as any other term."""

    def values(declared: Declaration) -> Dense:
        sides = [[item.expr] if hasattr(item, "expr") else item.args for item in _parts(declared)]
        return np.concatenate([np.ravel(side.value) for each in sides for side in each])

    rng, variables = np.random.default_rng(0), old.variables | new.variables
    size = max(1.0, *(float(np.abs(dense(each.value)).max(initial=0)) for each in old.problem.constants()))
    for sign in (1, -1):  # so that each kink is met on both sides
        point = {name: size * rng.normal(size=variable.shape) for name, variable in variables.items()}
        point[s.name()] = np.full(s.shape, sign * 10 * c.size * size**2)
        point[t.name()] = point[s.name()] + np.sum(point[c.name()] ** 2)
        assign(variables, point)
        with np.errstate(all="ignore"):
            if not np.allclose(values(old), values(new), 1e-9, 1e-9 * size**2, equal_nan=True):
                return False
    return True


# A power of a norm is best where the norm is smallest.


def _monotone(
    objective: cp.Minimize | cp.Maximize, radii: list[Radius]
) -> tuple[cp.Minimize | cp.Maximize, Rescaling | None]:
    if objective.is_dcp():
        return objective, None
    for radius in (radius for radius in radii if not radius.centre):
        root = next((node for node in nodes(objective.expr) if _is_root(node, radius)), None)
        factor, base, exponent = _as_power(objective.expr)
        if root is not None and base is root and (factor * exponent > 0) == (objective.NAME == "minimize"):
            written = _text(factor, radius.name, exponent)
            return cp.Minimize(root.args[0]), Rescaling(factor, 1, exponent / 2, written, radius.new)
    factor, base, exponent = _as_power(objective.expr, of_norm=True)
    is_quadratic = exponent == 1 or (exponent == 2 and base.is_affine())  # `blackboard` reads such products
    is_best_small = exponent != 0 and (factor * exponent > 0) == (objective.NAME == "minimize")
    if is_quadratic or not (is_best_small and _is_size(base)):
        _require_no_width(objective)
        return objective, None
    is_length = _is_length(base)
    vector = base.args[0] if is_length else (_squared(base) or [None])[0]
    if vector is not None:
        norm, degree = f"‖{_name(vector)}‖", exponent * (1 if is_length else 2)
        rescaling = Rescaling(factor, 2, degree / 2, _text(factor, norm, degree), f"½{norm}²")
        return cp.Minimize(cp.sum_squares(vector) / 2), rescaling
    kind = _NORMS.get(atom_name(base))
    name = f"‖{_name(base.args[0])}‖{kind}" if kind else "N"
    solved = name if kind else f"N = {_name(base)}"
    return cp.Minimize(base), Rescaling(factor, 1, exponent, _text(factor, name, exponent), solved)


def _require_no_width(objective: cp.Minimize | cp.Maximize) -> None:
    for node in nodes(objective.expr):
        _, base, exponent = _as_power(node, of_norm=True)
        if exponent < 0 and (atom_name(base) in _NORMS or _squared(base)):
            raise _NotEquivalent(
                "To maximise 2/‖w‖ is to minimise ½‖w‖², but only if 2/‖w‖ is the whole objective. With "
                "slack, the convex problem is cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), which "
                "has another solution."
            )


def _name(node: cp.Expression) -> str:
    """Without the data, which CVXPY would print in full."""
    names = ", ".join(variable.name() for variable in node.variables())
    return names if isinstance(node, cp.Variable) else f"g({names})"


def _text(factor: float, base: str, exponent: float) -> str:
    power = base + {1.0: "", 2.0: "²"}.get(abs(exponent), f"^{abs(exponent):g}")
    return f"{factor:g}/{power}" if exponent < 0 else power if factor == 1 else f"{factor:g}{power}"
