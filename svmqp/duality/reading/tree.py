"""A CVXPY expression tree, read atom by atom."""

from dataclasses import dataclass
from fractions import Fraction

import cvxpy as cp
import numpy as np

from svmqp.data.arrays import dense
from svmqp.duality.algebra import ZERO, Poly, TwoIndicesError, apply, sum_of
from svmqp.duality.functions import inverse, is_abs, lone_symbol, maximum, norm, square
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.reading.constants import Ledger, snapped
from svmqp.duality.reading.loops import rolled
from svmqp.duality.reading.numpy_rules import raised
from svmqp.duality.reading.tensors import Tensor, elementwise
from svmqp.duality.symbols import Symbol
from svmqp.formulations.cvxpy_adapter import atom_name

_CLASS = "linear terms, squares, pos, abs, maximum, minimum, huber, sum, mean, max and the 1-, 2- and ∞-norms"
_ORDERS = {"norm1": "1", "norm_inf": "inf"}


@dataclass
class Reader:
    ledger: Ledger
    read_so_far: dict[int, Tensor]  # by id; it starts with the variables

    def __call__(self, node: cp.Expression) -> Tensor:
        if id(node) not in self.read_so_far:
            name = atom_name(node)
            try:
                found = self._atom(name, node).reshaped(self.ledger.axes(node.shape))
            except TwoIndicesError:
                raise OutsideClassError(f"applies {name} to pairs of points or of features", node) from None
            except OutsideClassError as error:
                error.node = node if error.node is None else error.node
                raise
            self.read_so_far[id(node)] = Tensor(snapped(found.poly), found.axes)
        return self.read_so_far[id(node)]

    def _atom(self, name: str, node: cp.Expression) -> Tensor:
        if not node.args:
            return self.ledger.form(np.asarray(dense(node.value), dtype=float))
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
                if inner and is_abs(inner) and first.long_axes == ("k",):
                    return Tensor(norm(inner.args[0], "1", "k"))
                return first.sum(node.axis)
            case "quad_over_lin":
                squares = elementwise(square, first).sum(node.axis)
                return Tensor(squares.poly * inverse(args[1].poly), squares.axes)
            case "QuadForm":
                vector = first.reshaped(first.long_axes)
                return vector @ (args[1] @ vector)
            case "Power":
                return self._power(first, self.ledger.number(float(node.p.value)).number)
            case "maximum":
                return elementwise(maximum, *args)
            case "minimum":
                return elementwise(lambda *terms: -maximum(*(-term for term in terms)), *args)
            case "abs":
                return elementwise(_abs, first)
            case "huber":
                width = self.ledger.number(float(node.M.value))
                return elementwise(lambda a: apply(Symbol("", "huber", sign=1, args=(a, width))), first)
            case "max" | "min":
                return self._extreme(first, node.axis, 1 if name == "max" else -1)
            case "norm1" | "norm_inf" | "Pnorm":
                return self._norm(first, node.axis, _ORDERS.get(name) or str(node.p))
        raise OutsideClassError(f"uses {name}. A dual can be derived from {_CLASS}")

    def _is_mixed(self, node: cp.Expression) -> bool:
        """A stack of a few different things, such as w and b."""
        return _is_stack(node) and len(node.args) not in self.ledger.sizes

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
        raise OutsideClassError(f"uses {atom_name(node).lower()} on parts that differ, outside a sum")

    def _index(self, tensor: Tensor, node: cp.Expression) -> Tensor:
        if (keys := self.ledger.picks.get(id(node), (node, None))[1]) is None:
            raise OutsideClassError(
                "takes a part of an array that is not one entry, one class or a whole axis"
            )
        return tensor.pick(keys)

    def _power(self, base: Tensor, exponent: Fraction | None) -> Tensor:
        if exponent is None:
            raise OutsideClassError("uses power with an exponent that depends on the data")
        if exponent == 2:
            return elementwise(square, base)
        if exponent != 1 and not (base.poly.is_data and exponent.denominator <= 2 and abs(exponent) <= 4):
            raise OutsideClassError(f"uses power with the exponent {exponent}. Only squares can be read")
        return elementwise(lambda a: raised(a, exponent), base)

    def _along(self, tensor: Tensor, axis: int | None) -> int | None:
        long = [at for at in tensor.positions(axis) if tensor.axes[at] != "1"]
        if len(long) > 1:
            raise OutsideClassError("takes a norm or a maximum over a whole matrix")
        return long[0] if long else None

    def _norm(self, tensor: Tensor, axis: int | None, order: str) -> Tensor:
        if order not in ("1", "2", "inf"):
            raise OutsideClassError(f"uses pnorm with p = {order}. Only the 1-, 2- and ∞-norms can be read")
        at = self._along(tensor, axis)
        if at is None or (order == "1" and tensor.axes[at] != "k"):
            return elementwise(_abs, tensor).sum(axis)
        return tensor.without(norm(tensor.poly * tensor.members(at), order, tensor.axes[at][0]), [at])

    def _extreme(self, tensor: Tensor, axis: int | None, sign: int) -> Tensor:
        at = self._along(tensor, axis)
        if at is None:
            return tensor
        if tensor.axes[at] not in ("i", "k"):
            raise OutsideClassError("takes a maximum or a minimum over one class")
        inner, over = lone_symbol(tensor.poly * sign), tensor.axes[at]
        if inner and is_abs(inner) and len(tensor.long_axes) == 1:
            return Tensor(norm(inner.args[0], "inf", over) * sign)
        return tensor.without(
            apply(Symbol("", "largest", args=(tensor.poly * sign,), over=over)) * sign, [at]
        )


def _is_stack(node: cp.Expression) -> bool:
    return atom_name(node) in ("Hstack", "Vstack", "Concatenate")


def _abs(arg: Poly) -> Poly:
    return maximum(arg, -arg) if arg else ZERO


def _product(left: Poly, right: Poly) -> Poly:
    return square(left) if left == right else left * right
