"""The `Board` of a variant or a user's primal, with the letters and the formulas that `derive` prints.

Only a derived shape loads this, since `duality/` needs CVXPY.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from flint import fmpq, fmpq_mat

from svmqp.document import BREAK
from svmqp.duality.algebra import (
    FEATURE,
    FEATURE_K,
    POINT,
    POINT_I,
    POINT_J,
    POINTS,
    SIZES,
    ZERO,
    Poly,
    Symbol,
    lone_symbol,
    sum_of,
)
from svmqp.duality.arrangement import as_one_term, in_inner_products, with_factor_out
from svmqp.duality.lagrangian import SPARE, least_point
from svmqp.duality.parts import limits_of
from svmqp.duality.printer import Printer, ProblemWriter
from svmqp.duality.problem import Constraint, Names, Problem
from svmqp.duality.shape import Recovery, shape_of, vector_of
from svmqp.duality.units import Units
from svmqp.duality.values import Array, Values
from svmqp.proof.blackboard import Affine, Board, Condition, Multiplier, Numbers, Point, Square, Tie
from svmqp.proof.exact_dual import Bound
from svmqp.proof.rationals import fraction_array, without_rounding

_K, _PENALTY = Symbol("K", axes=POINT * 2), Symbol("u", axes=POINT, sign=1)


class DerivedBoard:
    """`values` has the data in fractions, and `diagonal` the k(x_i, x_i). `labels` number the points."""

    def __init__(
        self,
        source: Recovery,
        values: Values,
        diagonal: Sequence[fmpq],
        labels: Sequence[str],
        *,
        kernel: bool,
        built_in: bool,
    ) -> None:
        derived = self.derived = source.derived
        exact = shape_of(derived, source.unknowns, values, fraction_array(diagonal), source.bounds, {})
        self.recovery, self.dual, self.labels = exact.recovery, derived.dual, labels
        self.units, self.vector = Units.plain(self.dual.multipliers, values), vector_of(derived, FEATURE)
        self.printer = Printer(latex=True, kernel=kernel)
        # The declarations call the penalty `price`.
        data = derived.primal.having("data")
        self.letters = {s: Poly.of(_PENALTY) for s in data if built_in and s.name == "price"}
        self.names = {
            s: [self.printer.name(s.name, i) for i in (labels if s.axes else [""])]
            for s in self.dual.multipliers
        }
        taken = (*derived.lagrangian.problem.symbols, *derived.lagrangian.multipliers, *self.dual.multipliers)
        self.unused = Names({symbol.name for symbol in taken})
        # Where the equality's multiplier is t − ‖c‖² and not t, it needs a letter.
        self.gains = {symbol: gain for symbol, gain in self.dual.absorbed if symbol in self.recovery.numbers}
        self.offsets = {
            s: replace(s, name=self.unused.fresh("lambda", *SPARE)) if s in self.gains else s
            for s in self.recovery.numbers
        }
        self.sums = {c.origin: c for c in self.dual.constraints if c.origin in self.offsets and c.equality}
        self.biases = [item for item in self.dual.squares if not item.variable.axes]

    def show(self, item: Poly | Symbol) -> str:
        return self.printer(Poly.of(item).substitute(self.letters)).replace(BREAK, "")

    def board(self, point: Point | None, numbers: Numbers) -> Board:
        """`numbers` are the primal's variables that are one number each, by their names in the code."""
        derived, vector, show = self.derived, self.vector, self.show
        writer = ProblemWriter(derived, self.printer)
        bounds = tuple(
            Constraint(Poly.of(b.symbol), b.value) if b.is_upper else Constraint(b.value, Poly.of(b.symbol))
            for b in self.recovery.bounds
        )
        primal = replace(derived.primal, constraints=derived.primal.constraints + bounds)
        dual = derived.problem.map(lambda poly: in_inner_products(poly, as_one_term))
        primal_rows, dual_rows = (writer.problem(p.substitute(self.letters)) for p in (primal, dual))
        assumptions = [
            f"The multiplier of ${writer.constraint(bound)}$ would make an equality of this dual an "
            "inequality. We take that multiplier to be 0, which is right if the answer meets the bound."
            for bound in bounds
        ]
        assumptions += ["$D$ below is the negative of this objective."] * (not primal.minimises)
        weights = least_point(vector).derivative(POINTS)
        multipliers, squares, ties = self._limits()
        inverse = fmpq_mat([_exact(row) for row in self.recovery.mixing]).inv().tolist() if self.sums else []
        offsets = [show(symbol) for symbol in self.offsets.values()]
        return Board(
            primal=primal_rows,
            dual=dual_rows,
            assumptions=assumptions,
            given=self._given(primal),
            remarks=[f"Here {self.printer.definition(symbol)}." for symbol in list(self.printer.means)],
            definitions=[
                *(f"Here ${show(self.offsets[s])} = {show(gain + s)}$." for s, gain in self.gains.items()),
                *(
                    f"Also ${show(b.variable)} = {show(with_factor_out(least_point(b)))}$."
                    for b in self.biases
                ),
            ],
            vector=self.printer.name(vector.variable.name),
            expansion=show(with_factor_out(least_point(vector))),
            product=show((as_one_term(weights).renamed({POINT_I: POINT_J}) * _K).sum(POINT_J)),
            multipliers=multipliers,
            linear=self._total(self.dual.linear),
            weights=self._at_each_point(weights),
            curvature=without_rounding(self.units.data(vector.curvature, "")),
            squares=squares,
            ties=ties,
            equalities={show(new): self._total(self.sums[s].poly) for s, new in self.offsets.items()},
            offsets=[Affine(dict(zip(offsets, row, strict=True))) for row in inverse],
            values={} if point is None else self._values(point),
            numbers=[(self.printer.name(name), value) for name, value in numbers.items()],
            spare=self.printer.name(self.unused.fresh("eta", *SPARE)),
        )

    def _given(self, primal: Problem) -> dict[str, list[fmpq]]:
        data = (s for s in primal.having("data") if s.axes in ("", POINT) and s not in SIZES.values())
        return {self.show(s): _exact(self.units.values.of(s)) for s in data if s.name != "y"}

    def _total(self, poly: Poly) -> Affine:
        a, constant = self.units.affine(poly, "")
        every = (name for names in self.names.values() for name in names)
        return Affine({n: v for n, v in zip(every, _exact(a), strict=True) if v}, without_rounding(constant))

    def _at_each_point(self, poly: Poly) -> list[Affine]:
        a, constants = self.units.affine(poly, POINT)
        return self._forms({s: a[self.units.place(s)] for s in poly.having("multiplier")}, constants)

    def _forms(self, slopes: dict[Symbol, Array], constants: Array) -> list[Affine]:
        columns = {symbol: _exact(slopes[symbol]) for symbol in self.names if symbol in slopes}
        return [
            Affine({self.names[s][at]: a[at] for s, a in columns.items() if a[at]}, constant)
            for at, constant in enumerate(_exact(constants))
        ]

    def _limits(self) -> tuple[list[Multiplier], list[Square], list[Tie]]:
        """The bounds of each multiplier, and the squares and constraints that remain."""
        local = [item for item in self.dual.squares if item not in (self.vector, *self.biases)]
        rest = replace(self.dual.without(*self.sums.values()), squares=tuple(local))
        squares, ties = list[Square](), list[Tie]()
        lower, upper = dict[str, Bound](), dict[str, Bound]()
        for limit in limits_of(rest, self.units):
            forms = self._forms(limit.slopes, limit.level)
            for form, softness in zip(forms, _exact(limit.softness), strict=True):
                if softness:
                    squares.append(Square(form, 1 / (2 * softness), limit.is_kinked))
                elif len(form.terms) > 1:
                    ties.append(Tie(form, limit.two_sided))
                elif form.terms:
                    ((name, a),) = form.terms.items()
                    for ends, nearer, applies in ((upper, min, a > 0), (lower, max, a < 0)):
                        if applies or limit.two_sided:
                            end, old = -form.constant / a, ends.get(name)
                            ends[name] = end if old is None else nearer(end, old)
        for item in self.biases:
            softness = without_rounding(self.units.data(item.curvature, ""))
            squares.append(Square(self._total(item.slope), 1 / (2 * softness)))
        is_plain = not ties and not any(square.is_kinked for square in squares)
        multipliers = [
            Multiplier(name, condition, at if symbol.axes else None, lower.get(name), upper.get(name))
            for symbol, names in self.names.items()
            for condition in [
                Condition(
                    self.show(symbol), self._slope(symbol, is_plain), slack=self._slack(symbol) * is_plain
                )
            ]
            for at, name in enumerate(names)
        ]
        return multipliers, squares, ties

    def _slope(self, symbol: Symbol, is_plain: bool) -> str:
        """∂L/∂α, with w and a squared bias under their own names. A kink or a tie leaves no one formula."""
        if not is_plain:
            return self.printer.fraction("∂L", f"∂{self.show(symbol)}")
        parts = [self.dual.linear.derivative(symbol)]
        parts += [self.sums[s].poly.derivative(symbol) * new for s, new in self.offsets.items()]
        for item in self.dual.squares:
            rate = item.slope.derivative(symbol)
            if item == self.vector:
                parts.append((rate * item.variable).sum(FEATURE_K))
            elif item in self.biases:
                parts.append(rate * item.variable)
            else:
                others = item.slope.having("multiplier") if item.variable in self.dual.apart else []
                parts.append(rate * least_point(item).substitute({s: ZERO for s in others if s != symbol}))
        return self.show(sum_of(parts))

    def _slack(self, symbol: Symbol) -> str:
        """The ξ ≥ 0 of the primal whose multiplier is u − α, if there is one."""
        for term in self.derived.lagrangian.terms:
            slack, rest = lone_symbol(-term.g), self.dual.eliminated.get(term.multiplier, ZERO)
            if slack in self.derived.primal.variables and (rest + symbol).is_data:
                return self.show(-term.g)
        return ""

    def _values(self, point: Point) -> Numbers:
        found = self.recovery.multipliers(fraction_array(point.alpha))
        values = {
            n: v for s, names in self.names.items() for n, v in zip(names, _exact(found[s]), strict=True)
        }
        offsets = self.recovery.offsets(fraction_array(point.offsets))
        return values | {self.show(self.offsets[s]): without_rounding(value) for s, value in offsets.items()}


def _exact(values: object) -> list[fmpq]:
    return list(map(without_rounding, np.ravel(np.asarray(values, object))))
