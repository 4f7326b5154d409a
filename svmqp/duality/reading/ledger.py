"""The record of one traced call: what each constant stands for, what steered the call, and what was lost.

CVXPY keeps only the values of its constants, so the formula of each is noted here when it is made. It also
keeps only the lengths of its axes. So every index set has a length of its own: see `samples.TRACED_SIZES`.
"""

from __future__ import annotations

import math
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.duality.algebra import FURTHER, POINT, SETS, Poly, by_class, power
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.reading.tensors import WIDENED, Choice, Key, Tensor
from svmqp.duality.values import Array
from svmqp.formulations.cvxpy_adapter import STATISTICS, line_in
from svmqp.formulations.user import UserFunction

Namespace = dict[str, Any]
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), "<frozen ")
_BETWEEN = ("numpy", "scipy", "abc")  # these act for whoever called them


class OneClassError(OutsideClassError):
    """A class cannot be read as the points with a weight of 0 or 1. It needs an index set of its own."""


@dataclass
class Ledger:
    sizes: dict[int, str]  # the axis of each length
    y: Array | None  # the labels, if there are classes
    callers: Callers
    task: str
    sets: dict[str, str]  # source for the size of each set other than the points and the features
    subsets: dict[Tensor, Choice] = field(default_factory=dict)  # by the form of their masks
    maps: dict[str, str] = field(default_factory=dict)  # the printed name of each vector of positions
    codes: dict[Poly, str] = field(default_factory=dict)  # source for the matrices that CVXPY was given
    lengths: dict[str, Tensor] = field(default_factory=dict)  # of the sets whose size the function computes
    extra_first: bool | None = None  # where the extra entry of a widened axis is
    clashed: bool = False  # whether a subset had the length of another set on this sample
    guards: dict[str, bool] = field(default_factory=dict)  # the tests that steered the function
    places: dict[str, str] = field(default_factory=dict)  # the line of each test
    labels_read: dict[str, str] = field(default_factory=dict)  # points whose label Python saw, and where
    # By the id of a CVXPY expression, which is kept so that its id stays its own.
    picks: dict[int, tuple[object, list[Key] | None]] = field(default_factory=dict)  # the keys of a part
    constants: dict[int, tuple[object, Tensor | None]] = field(default_factory=dict)  # their formulas
    bounds: dict[int, tuple[object, list[object]]] = field(default_factory=dict)  # of a variable
    refusal: tuple[str, str] | None = None  # the first operation that was not recorded, and its line
    looped: bool = False

    def refuse(self, cause: str, place: str | None = None) -> None:
        """It is raised after the call, since the function might catch an exception."""
        self.refusal = self.refusal or (cause, self.callers.place() if place is None else place)

    @property
    def shortest(self) -> int:
        """The fewest passes that a loop over a whole set makes."""
        return min(size for size, axis in self.sizes.items() if axis in SETS)

    def subset(self, mask: Tensor, code: str, chosen: NDArray[np.bool_]) -> Choice | None:
        """The set that a mask chooses. None if there are too many, or if its length is that of another."""
        if mask not in self.subsets:
            if (count := int(chosen.sum())) < 3 or count in self.sizes:
                self.clashed |= 0 < count < len(chosen) and not self.refusal
            elif kind := self.new_set(count, f"np.sum({code})"):
                self.subsets[mask] = Choice(kind, code)
        return self.subsets.get(mask)

    def new_set(self, size: int, code: str, kinds: str = FURTHER) -> str:
        """Its kind, or "" if none is left or another set has that size."""
        kind = next((kind for kind in kinds if kind not in self.sets and size not in self.sizes), "")
        if kind:
            self.sizes[size], self.sets[kind] = kind, code
        return kind

    def positions(self, code: str, old: str, new: str) -> Choice:
        number = str(len(self.maps) + 1).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
        return Choice(new, code, ("y" if code == "y" else self.maps.setdefault(code, old + number)) + "({})")

    def place_extra(self, is_first: bool) -> None:
        if self.extra_first not in (None, is_first):
            self.refuse("puts the entry that it adds to the features first in one place, and last in another")
        self.extra_first = is_first

    def axes(self, shape: tuple[int, ...]) -> tuple[str, ...]:
        if unknown := [size for size in shape if size != 1 and size not in self.sizes]:
            raise OutsideClassError(
                f"has an axis of length {unknown[0]} on a sample of "
                f"{' points with '.join(map(str, list(self.sizes)[:2]))} features, so it has neither one "
                "entry for each point nor one for each feature"
            )
        return tuple(self.sizes.get(size, "1") for size in shape)

    @property
    def classes(self) -> dict[str, NDArray[np.intp]]:
        """The positions of each class, once a Python loop has looked at every label."""
        if self.y is None or len(self.labels_read) < len(self.y):
            return {}
        return {"+": np.flatnonzero(self.y > 0), "-": np.flatnonzero(self.y < 0)}

    def form(self, value: NDArray[Any]) -> Tensor:
        """Of an array whose entries are numbers or polynomials."""
        axes, value = self.axes(value.shape), np.squeeze(value)
        if not (value == (first := value.flat[0])).all() and value.ndim:
            return self._gathered(value).reshaped(axes)
        return Tensor(first if isinstance(first, Poly) else self.number(float(first)), axes)

    def _gathered(self, value: NDArray[Any]) -> Tensor:
        """An array that a loop has filled, with one formula for all its entries or one for each class."""
        axes = self.axes(value.shape)
        if WIDENED in axes:
            raise OutsideClassError(
                "fills an array of the features and one more entry by hand. Use np.hstack"
            )
        if value.ndim == 2 and axes[0] == axes[1] and not any(value[~np.eye(len(value), dtype=bool)]):
            return self.form(np.diag(value)).diag()
        parts, kind = [self.form(np.asarray(part)).poly for part in value], axes[0]
        index = f"{kind[0]}{value.ndim - 1}"

        def shared(positions: list[int]) -> Poly | None:
            # Two are tried, because the first may be on a diagonal.
            for pattern in (parts[at].renamed({f"{kind}#{at}": index}) for at in positions[:2]):
                if all(pattern.renamed({index: f"{kind}#{at}"}) == parts[at] for at in positions):
                    return pattern
            return None

        if (pattern := shared([*range(len(parts))])) is not None:
            return Tensor(pattern, axes)
        both = [shared([*positions]) for positions in self.classes.values() if kind == POINT]
        if both and both[0] is not None and both[1] is not None:
            return Tensor(by_class(both[0], both[1], index), axes)
        raise OutsideClassError(
            "uses an array whose formula cannot be followed. Compute it from X, y and the parameters, or "
            "pass it as a parameter with one value for each point"
        )

    def number(self, value: float) -> Poly:
        if not math.isfinite(value):
            raise OutsideClassError("holds an infinite number")
        if (exact := _as_fraction(value)) is not None:
            return Poly.of(exact)
        if abs(value) < 1e150 and (exact := _as_fraction(value**2)):
            return power(Poly.of(exact), Fraction(1, 2)) * (1 if value > 0 else -1)
        return Poly.of(Fraction(repr(value)))


def _as_fraction(value: float) -> Fraction | None:
    """The simple fraction that the number is, to within rounding."""
    if value == 0:
        return Fraction(0)
    scale = Fraction(10) ** math.floor(math.log10(abs(value)))
    near = (Fraction(value) / scale).limit_denominator(30_000) * scale
    return near if abs(near - Fraction(value)) <= 1e-15 * abs(value) else None


def snapped(poly: Poly) -> Poly:
    """(w/√2)² should have the coefficient ½, not a number beside it."""
    tidy = ((m, c if c.denominator < 10**9 else _as_fraction(float(c)) or c) for m, c in poly.terms.items())
    return Poly(tidy)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_reader(frame: FrameType) -> bool:
    return frame.f_globals.get("__package__") == __package__


@dataclass
class Callers:
    """Who is using a stand-in: the user's code, CVXPY or another library; and on which line."""

    user: UserFunction
    namespaces: dict[int, Namespace] = field(default_factory=dict)  # of the user's code that has been met
    running: bool = False

    def is_users(self, frame: FrameType) -> bool:
        """svmqp's own formulations count, and so does an installed package that the function is from."""
        own = str(getattr(self.user.function, "__module__", "")).partition(".")[0]
        return package_of(frame) in ("svmqp", own) or not frame.f_code.co_filename.startswith(_INSTALLED)

    def meet(self, frame: FrameType) -> bool:
        """Whether it is the user's code, which is then remembered."""
        if is_reader(frame) or package_of(frame) == "cvxpy" or not self.is_users(frame):
            return False
        self.namespaces.setdefault(id(frame.f_globals), frame.f_globals)
        return True

    def in_cvxpy(self) -> str:
        """The module of CVXPY that is at work, or "". After the call, all that is left is CVXPY's problem."""
        if not self.running:
            return "cvxpy"
        frame = next(frame for frame in _frames() if package_of(frame) not in _BETWEEN)
        module = str(frame.f_globals.get("__name__"))
        # cp.mean and cp.var divide by a size, as a user would.
        return module if package_of(frame) == "cvxpy" and module != STATISTICS else ""

    def library(self) -> str:
        """The package that the user's code has called, or "" if that code itself is at work."""
        name = ""
        for frame in _frames():
            if self.meet(frame):
                break
            name = package_of(frame)
        return name

    def place(self) -> str:
        for frame in _frames():
            if frame.f_code is UserFunction.__call__.__code__:
                break
            if package_of(frame) != "svmqp" and self.is_users(frame):
                return line_in(frame.f_code.co_filename, frame.f_lineno, self.user.file)
        return ""


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_reader(frame):
            yield frame
        frame = frame.f_back
