"""A CVXPY problem, read atom by atom as a `Problem` in indexed symbols.

Python loops are rolled up into sums and into families of constraints. What is written once for each class
becomes one formula for all the points.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import combinations, product

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import dense
from svmqp.duality.algebra import (
    CLASSES,
    FEATURE,
    LABEL,
    POINT,
    POINT_I,
    SETS,
    SUMMED_POINT,
    ZERO,
    Monomial,
    Poly,
    Symbol,
    TwoIndicesError,
    apply,
    by_class,
    class_values,
    collect,
    has_rows,
    indices_of,
    inverse,
    is_abs,
    kind_of,
    lone_symbol,
    loss_of,
    maximum,
    norm,
    piecewise,
    sign_of,
    square,
    sum_of,
    summed_in,
)
from svmqp.duality.problem import Constraint, Names, OutsideClassError, Problem, require_an_order
from svmqp.duality.reading.ledger import Ledger, OneClassError, snapped
from svmqp.duality.reading.tensors import (
    NEGATIVE,
    POSITIVE,
    WIDENED,
    Tensor,
    elementwise,
    length,
    raised,
    widened,
)
from svmqp.duality.reading.tracing import PARTS
from svmqp.formulations.cvxpy_adapter import Values, atom_name, attribute_bounds
from svmqp.optimality.losses import LOSSES, PIECEWISE, Loss, loss_named

_READ_ATTRIBUTES = ("nonneg", "nonpos", "pos", "neg", "bounds")
_ORDERS = {"norm1": "1", "norm_inf": "inf"}


@dataclass(frozen=True)
class Unknown:
    """One of the user's variables. Two that each cover one class share a symbol."""

    name: str
    symbol: Symbol
    axes: tuple[str, ...]
    extra: Symbol | None = None  # if it holds the features and one more entry, as w = (v, b) does
    extra_first: bool = False

    @property
    def symbols(self) -> list[Symbol]:
        """In the order of its entries."""
        return [self.symbol, self.extra][:: -1 if self.extra_first else 1] if self.extra else [self.symbol]

    @property
    def is_transposed(self) -> bool:
        long = [axis for axis in self.axes if axis != "1"]
        return long != sorted(long)

    @property
    def tensor(self) -> Tensor:
        whole = Tensor.of(self.symbol, self.axes)
        if self.extra is None:
            return whole
        return widened(whole.part(False), Tensor.of(self.extra, whole.part(True).axes))

    def at(self, point: Mapping[Symbol, np.ndarray], y: np.ndarray | None) -> np.ndarray:
        """Its value, in its own shape."""
        parts = [point[s] if s == self.symbol else np.asarray(point[s])[None] for s in self.symbols]
        return self.entries(np.concatenate(parts) if self.extra else parts[0], y)

    def by_symbol(self, value: np.ndarray) -> dict[Symbol, np.ndarray]:
        """The inverse of `at`, unless it covers one class only."""
        if len(self.symbol.axes) < 2:
            value = value.reshape([-1] * len(self.symbol.axes))
        value = value.T if self.is_transposed else value
        if self.extra is None:
            return {self.symbol: value}
        return {
            self.symbol: value[1:] if self.extra_first else value[:-1],
            self.extra: value[self.extra_first - 1],
        }

    def entries(self, value: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        """Its own entries, in its own shape, from those of its symbol."""
        if y is not None and (POSITIVE in self.axes or NEGATIVE in self.axes):
            value = value[y > 0 if POSITIVE in self.axes else y < 0]
        if len(self.symbol.axes) == 2:
            return value.T if self.is_transposed else value
        return np.reshape(value, [1 if axis == "1" else -1 for axis in self.axes])


Point = dict[Symbol, np.ndarray]


def point_of(unknowns: list[Unknown], values: Values, y: np.ndarray | None, m: int) -> Point:
    """The variables as the formulas have them, where one for each class makes one for all the m points."""
    known: Point = {}
    for unknown in unknowns:
        symbol, value = unknown.symbol, np.asarray(values[unknown.name])
        if symbol.axes == POINT:
            known.setdefault(symbol, np.zeros(m))[unknown.entries(np.arange(m), y).ravel()] = value.ravel()
        else:
            known |= unknown.by_symbol(value)
    return known


def read_problem(problem: cp.Problem, ledger: Ledger, names: Names) -> tuple[Problem, list[Unknown]]:
    variables = problem.variables()
    unknowns = _unknowns(variables, ledger, names)
    tensors = [unknown.tensor for unknown in unknowns]
    read = Reader(ledger, dict(zip(map(id, variables), tensors, strict=True)))
    objective = read(problem.objective.expr).poly
    if numbered(objective):
        raise OutsideClassError(
            "has an objective that singles out some points or features", problem.objective
        )
    found = [item for constraint in problem.constraints for item in _constraint(constraint, read)]
    for variable, tensor in zip(variables, tensors, strict=True):
        for is_upper, bound in enumerate(attribute_bounds(variable)):
            if np.isfinite(bound).any():
                end = ledger.bounds.get(id(variable), (variable, [None, None]))[1][is_upper]
                is_given = isinstance(end, cp.Expression) and np.all(end.value == bound)  # and not by nonneg
                sides = read(end) if is_given else ledger.form(bound), tensor
                found += _relations(*(sides[::-1] if is_upper else sides), False, variable)
    constraints = tuple(item for item in over_all_points(families(found, ledger)) if item.poly)
    if any(item.poly.is_data for item in constraints):
        raise OutsideClassError("has a constraint with no variable in it")
    whole = Problem(isinstance(problem.objective, cp.Minimize), objective, constraints)
    if CLASSES in ledger.lengths:  # np.max(tasks) + 1 is the number of groups
        count = ledger.lengths[CLASSES].poly
        if (computed := lone_symbol(count.select(lambda term: term.symbols))) is not None:
            whole = whole.substitute({computed: length(CLASSES) - count + computed})
    whole = with_penalties(_with_named_data(whole, names), names)
    require_an_order(whole)
    return whole, unknowns


def _unknowns(variables: list[cp.Variable], ledger: Ledger, names: Names) -> list[Unknown]:
    unknowns: list[Unknown] = []
    unpaired: list[tuple[str, Symbol, cp.Variable]] = []
    for variable in variables:
        subject = f"has the variable {variable.name()}, which"
        if any(unknown.name == variable.name() for unknown in unknowns):
            raise OutsideClassError(f"has two variables named {variable.name()}", variable)
        if other := [a for a, value in variable.attributes.items() if value and a not in _READ_ATTRIBUTES]:
            raise OutsideClassError(f"{subject} is declared {other[0]}", variable)
        try:
            axes = ledger.axes(variable.shape)
        except OutsideClassError as error:
            raise OutsideClassError(f"{subject} {error}", variable) from None
        long = [axis for axis in axes if axis != "1"]
        axis = "".join(item for item in long if item in (POSITIVE, NEGATIVE))
        kinds = "".join(sorted(item[0] for item in long))
        if axis and len(long) > 1:
            raise OneClassError(f"{subject} is a matrix for one class", variable)
        if len(long) > 1 and (len(axes) > 2 or not _is_matrix(kinds)):
            raise OutsideClassError(f"{subject} is a matrix over {_sets(kinds)}", variable)
        if partner := next((item for item in unpaired if len(axis) == 2 and item[0] != axis), None):
            unpaired.remove(partner)
            symbol = partner[1]
        else:
            name = _identifier(variable.name())
            name = re.sub(r"_?(pos|neg|plus|minus)$", "", name) or name if len(axis) == 2 else name
            symbol = Symbol(names.fresh(name, f"{name}_"), "variable", kinds)
            unpaired += [(axis, symbol, variable)] * (len(axis) == 2)
        extra = None
        if WIDENED in axes:
            extra = Symbol(names.fresh(f"{symbol.name}_0"), "variable", kinds.replace(FEATURE, ""))
        unknowns.append(Unknown(variable.name(), symbol, axes, extra, bool(ledger.extra_first)))
    for _, symbol, variable in unpaired:
        raise OneClassError(
            f"has the variable {symbol.name} for one class only. Give it an entry for every point", variable
        )
    return unknowns


def _is_matrix(kinds: str) -> bool:
    """Whether a variable or a constraint may have these two axes. Others are mostly slips in broadcasting."""
    return len(kinds) == len({*kinds}) == 2 and not (FEATURE in kinds and has_rows(kinds))


def _sets(kinds: str) -> str:
    return " and ".join(f"the {SETS[kind].member or 'row'}s".replace("sss", "sses") for kind in kinds)


def _identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name.replace("*", "_star").replace("'", "_prime")).strip("_")
    return name + "_" * keyword.iskeyword(name) if name.isidentifier() else f"x{name}"


def _constraint(constraint: cp.Constraint, read: Reader) -> Iterator[tuple[Constraint, str]]:
    kind = type(constraint).__name__
    if kind not in ("Inequality", "Equality", "NonNeg", "NonPos", "Zero"):
        raise OutsideClassError(
            f"has a constraint of the kind {kind}. Write it with <=, >= or ==", constraint
        )
    sides = [*map(read, constraint.args), Tensor(ZERO)][:2]
    left, right = sides[::-1] if kind == "NonNeg" else sides
    return _relations(left, right, kind in ("Equality", "Zero"), constraint)


def _relations(left: Tensor, right: Tensor, equality: bool, node: object) -> Iterator[tuple[Constraint, str]]:
    """Each with its axes. There are two on a widened axis."""
    both = elementwise(Poly.__sub__, left, right)
    kinds = "".join(axis[0] for axis in both.long_axes)
    if len(kinds) > 1 and not (_is_matrix(kinds) and {POSITIVE, NEGATIVE}.isdisjoint(both.axes)):
        raise OutsideClassError(
            "has a constraint on a whole matrix. Is a column broadcast against a row?", node
        )
    left, right = (Tensor(side.poly, both.axes) for side in (left, right))
    if WIDENED in both.axes:
        for is_extra in (False, True):
            yield from _relations(left.part(is_extra), right.part(is_extra), equality, node)
        return
    label = (node.label or "") if isinstance(node, cp.Constraint) else ""
    yield Constraint(left.plain, right.plain, equality, label=label), "".join(sorted(both.long_axes))


def _with_named_data(problem: Problem, names: Names) -> Problem:
    """Short names for what the function computed by means that the algebra lacks."""
    computed = [symbol for symbol in problem.having("data") if not symbol.name]

    def wanted(symbol: Symbol) -> tuple[str, ...]:
        if symbol.source:
            return (f"{symbol.source.name}_part" if symbol.source.name else "Y",)
        return ("R",) if symbol.root_of else ("p", "q", "h") if len(symbol.axes) < 2 else ("P", "Q", "H")

    return problem.substitute({s: Poly.of(replace(s, name=names.fresh(*wanted(s)))) for s in computed})


@dataclass
class Reader:
    """Reads an expression tree, atom by atom."""

    ledger: Ledger
    read_so_far: dict[int, Tensor]  # by id; it starts with the variables

    def __call__(self, node: cp.Expression) -> Tensor:
        if id(node) not in self.read_so_far:
            name = atom_name(node)
            try:
                found = self._atom(name, node).reshaped(self.ledger.axes(node.shape))
            except TwoIndicesError:
                raise OneClassError(f"applies {name} to pairs of points or of features", node) from None
            except OutsideClassError as error:
                error.node = node if error.node is None else error.node
                raise
            self.read_so_far[id(node)] = Tensor(snapped(found.poly), found.axes)
        return self.read_so_far[id(node)]

    def _atom(self, name: str, node: cp.Expression) -> Tensor:
        if not node.args:
            value = np.asarray(dense(node.value), float)
            form = self.ledger.constants.get(id(node), (0, None))[1]
            if not np.isfinite(value).all():
                raise OutsideClassError("holds an infinite number")
            return form or self.ledger.form(value)
        if name in ("Sum", "quad_over_lin") and node.axis is None and self._is_mixed(node.args[0]):
            parts = [self(part) for part in node.args[0].args]
            if name == "Sum":
                return Tensor(sum_of(part.sum().poly for part in parts))
            added = sum_of(elementwise(square, part).sum().poly for part in parts)
            return Tensor(added * inverse(self(node.args[1]).poly))
        if name == "max" and self._is_mixed(node.args[0]) and node.args[0].ndim == 2 and node.axis == 0:
            return elementwise(maximum, *map(self, node.args[0].args))
        if _is_stack(node):
            return self._stack(node)
        if name == "Power" and (whole := self._under_a_squared_norm(node)):
            return elementwise(square, whole).sum()
        args = [self(arg) for arg in node.args]
        first = args[0]
        match name:
            case "AddExpression":
                return elementwise(lambda *terms: rolled(sum_of(terms), self.ledger), *args)
            case "NegExpression":
                return elementwise(Poly.__neg__, first)
            case "multiply":
                return elementwise(_product, *args)
            case "DivExpression":
                return elementwise(lambda a, b: a * inverse(b), *args)
            case "MulExpression":
                is_square = len(first.long_axes) == 1 and node.size == 1 and args[1] == first.T
                return elementwise(square, first).sum() if is_square else first @ args[1]
            case "Promote" | "broadcast_to":
                return Tensor(first.poly, self.ledger.axes(node.shape))
            case "reshape" | "psd_wrap" | "nonneg_wrap" | "symmetric_wrap" | "conj":
                return first
            case "transpose":
                return first.T
            case "diag_vec" | "diag_mat":
                return first.reshaped(first.long_axes).diag()
            case "index" | "special_index":
                return self._index(first, node)
            case "Sum":
                inner = lone_symbol(first.poly)
                if inner and is_abs(inner) and first.long_axes == (FEATURE,):
                    return Tensor(norm(inner.args[0], "1", FEATURE))
                return first.sum(node.axis)
            case "quad_over_lin":
                squares = elementwise(square, first).sum(node.axis)
                return Tensor(squares.poly * inverse(args[1].poly), squares.axes)
            case "QuadForm":
                vector = first.reshaped(first.long_axes)
                if any(s.role == "data" and len({*s.axes}) < len(s.axes) for s in args[1].poly.symbols):
                    return elementwise(square, self._root(args[1]) @ vector).sum()
                return vector @ (args[1] @ vector)
            case "log_sum_exp" if not first.poly.is_data:
                at = self._along(first, node.axis)
                if at is not None and first.axes[at] in SETS and first.indices[at] in first.poly.free:
                    function = Symbol("", "log_sum_exp", args=(first.poly,), over=first.axes[at])
                    return first.without(apply(function), [at])
                raise OutsideClassError("uses log_sum_exp, but not along the points, features or classes")
            case "Power":
                return self._power(first, self(node.p).poly.number)
            case "max" | "min":
                return self._extreme(first, node.axis, 1 if name == "max" else -1)
            case "norm1" | "norm_inf" | "Pnorm":
                return self._norm(first, node.axis, _ORDERS.get(name) or str(node.p))
            case _ if name in PIECEWISE:
                args += [self(getattr(node, constant)) for constant in PIECEWISE[name].constants]
                return elementwise(partial(piecewise, name), *args)
            case _ if name in LOSSES:
                return _smooth(LOSSES[name], first)
        losses = ", ".join(loss for loss in (*PIECEWISE, *LOSSES) if hasattr(cp, loss))
        raise OutsideClassError(
            f"uses {name}. A dual can be derived from linear terms, {losses}, powers, sum, mean, max, "
            "log_sum_exp and norms"
        )

    def _under_a_squared_norm(self, node: cp.Expression) -> Tensor | None:
        """W in ‖W‖², where the norm alone could not be read."""
        (inner,) = node.args
        if atom_name(inner) != "Pnorm" or inner.p != 2 or inner.axis is not None:
            return None
        (arg,) = inner.args
        found = self(arg.args[0] if atom_name(arg) == "reshape" else arg)
        is_square = self(node.p).poly.number == 2
        return found if is_square and (len(found.long_axes) > 1 or WIDENED in found.axes) else None

    def _root(self, matrix: Tensor) -> Tensor:
        """R with RᵀR equal to the matrix, which makes a quadratic form a sum of squares."""
        code = self.ledger.codes.get(matrix.poly)
        if code is None or matrix.axes[0] not in SETS:
            raise OutsideClassError("has a quadratic form whose matrix cannot be followed")
        if any(symbol.are_points for symbol in matrix.poly.symbols):  # a root would hide their inner products
            raise OutsideClassError(
                "has the points inside the matrix of a quadratic form. Write quad_form(X @ w, L)"
            )
        both = f"{code} + np.transpose({code})"
        self.ledger.guards[f"(np.linalg.eigvalsh({both})[0] >= -1e-9 * np.max(np.abs({code})))"] = True
        root = f"(lambda s, V: np.sqrt(np.maximum(s, 0) / 2)[:, None] * V.T)(*np.linalg.eigh({both}))"
        return Tensor.of(Symbol("", axes="".join(matrix.axes), code=root, root_of=code), matrix.axes)

    def _is_mixed(self, node: cp.Expression) -> bool:
        """A stack of a few different things, such as w and b."""
        return _is_stack(node) and self.ledger.sizes.get(len(node.args), WIDENED) == WIDENED

    def _stack(self, node: cp.Expression) -> Tensor:
        """One part for each point or each feature, as a list comprehension gives them."""
        if not self._is_mixed(node) and node.shape[0] == len(node.args):
            axes = self.ledger.axes(node.shape)
            kind, index = axes[0], Tensor(ZERO, axes).indices[0]
            parts = [self(part) for part in node.args]
            polys = {
                p.reshaped(p.long_axes).poly.renamed({f"{kind}#{at}": index}) for at, p in enumerate(parts)
            }
            if len(polys) == 1:
                return Tensor(polys.pop(), axes)
        if len(node.args) == 2 and self.ledger.sizes.get(node.size) == WIDENED:
            first, second = map(self, node.args)
            self.ledger.place_extra(FEATURE not in first.axes)
            return widened(first, second) if FEATURE in first.axes else widened(second, first)
        raise OutsideClassError(f"uses {atom_name(node).lower()} on parts that differ, outside a sum")

    def _index(self, tensor: Tensor, node: cp.Expression) -> Tensor:
        if (keys := self.ledger.picks.get(id(node), (node, None))[1]) is None:
            raise OutsideClassError(f"takes a part of an array that is not {PARTS}")
        return tensor.pick(keys)

    def _power(self, base: Tensor, exponent: Fraction | None) -> Tensor:
        if exponent is None:
            raise OutsideClassError("uses power with an exponent that depends on the data")
        if exponent == 2:
            return elementwise(square, base)
        if exponent not in (0, 1) and not base.poly.is_data:
            is_even = exponent.denominator == 1 and exponent > 0 and exponent.numerator.bit_count() == 1
            return _smooth(loss_named("abs_power" if is_even else "power", exponent), base)
        if exponent.denominator > 2 or abs(exponent) > 4:
            raise OutsideClassError(f"uses CVXPY's power on data alone, with the exponent {exponent}")
        return elementwise(lambda a: raised(a, exponent), base)

    def _along(self, tensor: Tensor, axis: int | None) -> int | None:
        long = [at for at in tensor.positions(axis) if tensor.axes[at] != "1"]
        if len(long) > 1:
            raise OutsideClassError("takes a norm or a maximum over a whole matrix")
        return long[0] if long else None

    def _norm(self, tensor: Tensor, axis: int | None, order: str) -> Tensor:
        if order != "inf" and Fraction(order) < 1:
            raise OutsideClassError(f"uses pnorm with p = {order}, which is no norm. It needs p ≥ 1")
        if order == "1" and axis is None and len(tensor.long_axes) > 1:
            return elementwise(abs, tensor).sum()
        at = self._along(tensor, axis)
        if at is None or (order == "1" and tensor.axes[at] != FEATURE):
            return elementwise(abs, tensor).sum(axis)
        if tensor.axes[at] == WIDENED:
            raise OutsideClassError("takes a norm of the features and one more entry, without squaring it")
        return tensor.without(norm(tensor.poly * tensor.members(at), order, tensor.axes[at][0]), [at])

    def _extreme(self, tensor: Tensor, axis: int | None, sign: int) -> Tensor:
        at = self._along(tensor, axis)
        if at is None:
            return tensor
        if tensor.axes[at] == WIDENED:
            raise OutsideClassError("takes a maximum or a minimum over the features and one more entry")
        if tensor.axes[at] not in SETS:
            raise OneClassError("takes a maximum or a minimum over one class")
        inner, over = lone_symbol(tensor.poly * sign), tensor.axes[at]
        if inner and is_abs(inner) and len(tensor.long_axes) == 1:
            return Tensor(norm(inner.args[0], "inf", over) * sign)
        return tensor.without(
            apply(Symbol("", "largest", args=(tensor.poly * sign,), over=over)) * sign, [at]
        )


def _is_stack(node: cp.Expression) -> bool:
    return atom_name(node) in ("Hstack", "Vstack", "Concatenate")


def _smooth(loss: Loss, arg: Tensor) -> Tensor:
    if arg.poly.is_data:
        raise OutsideClassError(f"applies CVXPY's {loss.key[0]} to data alone. Use NumPy for that")
    return elementwise(lambda a: loss_of(loss, a) * loss.sign, arg)


def is_smooth_loss(node: cp.Expression) -> bool:
    name = atom_name(node)
    return (name in LOSSES or (name == "Power" and node.p.value not in (0, 1, 2))) and not node.is_constant()


def _product(left: Poly, right: Poly) -> Poly:
    return square(left) if left == right else left * right


def numbered(poly: Poly) -> list[str]:
    return [index for index in poly.free if "#" in index]


def rolled(poly: Poly, ledger: Ledger) -> Poly:
    """ξ[0] + ξ[1] + … becomes Σ ξ_i, and likewise for a double sum."""
    sizes = {axis: size for size, axis in ledger.sizes.items()}
    tried: set[Poly] = set()
    while len(numbered(poly)) >= ledger.shortest:
        patterns: dict[Poly, tuple[Monomial, Fraction, list[str]]] = {}
        for monomial, value in poly.terms.items():
            own = sorted(index for index in indices_of(monomial) if "#" in index)
            for chosen in (part for count in (2, 1) for part in combinations(own, count)):
                names = {index: f"{kind_of(index)}_{at}" for at, index in enumerate(chosen)}
                patterns.setdefault(
                    Poly([(monomial, 1)]).renamed(names), (monomial, value, [*names.values()])
                )
            if len(patterns) > len(tried) + 8:
                break
        waiting = sorted((p for p in patterns if p not in tried), key=lambda p: -len(patterns[p][2]))
        if not waiting:
            break
        for pattern in waiting:
            tried.add(pattern)
            monomial, value, indices = patterns[pattern]
            ranges = [[f"{index[0]}#{at}" for at in range(sizes[index[0]])] for index in indices]
            if monomial not in poly.terms or len(poly.terms) < np.prod(list(map(len, ranges))) / 2:
                continue
            unrolled = sum_of(pattern.renamed(dict(zip(indices, at, strict=True))) for at in product(*ranges))
            times = value / unrolled.terms[monomial]
            rest = poly - Poly((m, c * times) for m, c in unrolled.terms.items())
            if len(rest.terms) <= len(poly.terms) - len(unrolled.terms) + (len(indices) - 1) * len(ranges[0]):
                poly, tried = rest + pattern.sum(*indices) * times, set()
                break
    return poly


def families(constraints: list[tuple[Constraint, str]], ledger: Ledger) -> list[tuple[Constraint, str]]:
    """Constraints with their axes. Those that a loop made become one, on the axis that the loop covers."""
    members: dict[tuple[Constraint, str, str], set[int]] = {}
    for constraint, axis in constraints:
        own = numbered(constraint.poly)
        kinds = "".join(sorted(axis + "".join(map(kind_of, own))))
        if len(own) > 1 or (own and axis and not _is_matrix(kinds)):
            raise OutsideClassError("has a constraint that ties particular points or features together")
        names = {index: f"{kind_of(index)}0" for index in own}
        general = constraint.map(partial(Poly.renamed, names=names))
        found = members.setdefault((general, axis, "".join(map(kind_of, own))), set())
        found.update(int(index[2:]) for index in own)
    covers = {(axis, frozenset(range(size))): axis for size, axis in ledger.sizes.items() if axis in SETS}
    if ledger.y is not None:
        covers |= {
            (POINT, frozenset(np.flatnonzero(s * ledger.y > 0))): a
            for s, a in ((1, POSITIVE), (-1, NEGATIVE))
        }
    results = []
    for (item, axis, kind), found in members.items():
        covered = covers.get((kind, frozenset(found)), "")
        if found and (not covered or (axis and covered != kind)):
            raise OutsideClassError("has a constraint on some of the points or features, but not on all")
        results.append((item, "".join(sorted([axis, covered]))))
    return results


def over_all_points(constraints: list[tuple[Constraint, str]]) -> list[Constraint]:
    """f ≥ 1 on one class and f ≤ −1 on the other become y f ≥ 1."""
    results, waiting = [], list(constraints)
    while waiting:
        constraint, axis = waiting.pop(0)
        if axis in (POSITIVE, NEGATIVE):
            others = (c for c in waiting if c[1] == (NEGATIVE if axis == POSITIVE else POSITIVE))
            partner = next((c for c in others if c[0].equality == constraint.equality), None)
            own, other = constraint.poly, waiting.pop(waiting.index(partner))[0].poly if partner else ZERO
            poly = by_class(own, other) if axis == POSITIVE else by_class(other, own)
            right = -poly.select(lambda term: LABEL in term.symbols and not term.is_data)
            constraint = replace(constraint, left=poly + right, right=right)
        results.append(constraint)
    return results


def with_penalties(problem: Problem, names: Names) -> Problem:
    """A loss for each class becomes one loss, and a penalty that differs by class gets the name u_i."""
    own = problem.objective.select(
        lambda term: not term.is_data and summed_in(term.monomial) == [SUMMED_POINT]
    )
    opened = sum_of(
        Poly.term((f.renamed({SUMMED_POINT: POINT_I}) for f in m), value) for m, value in own.terms.items()
    )
    losses = {Poly.term(m): penalty for m, penalty in collect(opened, lambda f: f.symbol.is_data).items()}
    named: dict[Poly, Symbol] = {}
    terms = []
    for loss, penalty in _joined(losses):
        if len(penalty.terms) > 1 and LABEL in penalty.symbols and loss.free:
            if penalty not in named:
                values = class_values(penalty)
                sign = int(values is not None and all(sign_of(value) > 0 for value in values))
                named[penalty] = Symbol(names.fresh("u", "u_star"), axes=POINT, sign=sign, args=(penalty,))
            penalty = Poly.of(named[penalty])
        terms.append((penalty * loss).sum(POINT_I))
    return replace(problem, objective=problem.objective - own + sum_of(terms))


def _joined(losses: dict[Poly, Poly]) -> list[tuple[Poly, Poly]]:
    """Pairs of a loss and its penalty, in which no function has the penalty 0 on a class."""
    halves: tuple[list[tuple[Poly, Poly]], ...] = ([], [])
    results = []
    for loss, penalty in losses.items():
        values = class_values(penalty)
        if values and not all(values) and _outline(loss):
            halves[not values[0]].append((loss, values[0] or values[1]))
        else:
            results.append((loss, penalty))
    for loss, penalty in halves[0]:
        other = next((half for half in halves[1] if _outline(half[0]) == _outline(loss)), None)
        if other is not None:
            halves[1].remove(other)
        results.append(
            (_either(loss, other[0] if other else ZERO), by_class(penalty, (other or (0, penalty))[1]))
        )
    return results + [(_either(ZERO, loss), penalty) for loss, penalty in halves[1]]


def _outline(poly: Poly) -> tuple:
    """The nest of squares, maxima and smooth losses that it is; empty for anything else."""
    symbol = lone_symbol(poly)
    if symbol is None or symbol.role not in ("square", "max", "loss") or symbol.axes != POINT:
        return ()
    return (symbol.role, symbol.name, *map(_outline, symbol.args))


def _either(positive: Poly, negative: Poly) -> Poly:
    """The first where y_i = +1 and the second where y_i = −1. They have one outline, unless one is 0."""
    if not _outline(positive or negative):
        return by_class(positive, negative)
    function = (positive or negative).symbols[0]
    if function.loss and not (positive and negative):  # unlike a hinge, it is not 0 at 0
        raise OneClassError("has a smooth loss on one class only")
    first, second = (
        poly.symbols[0].args if poly else [ZERO] * len(function.args) for poly in (positive, negative)
    )
    return apply(replace(function, args=tuple(map(_either, first, second))))
