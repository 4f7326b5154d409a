"""The values in a model's header, each checked as it is taken."""

import math
import sys
from collections.abc import Callable, Container
from typing import Any

from svmqp.errors import InputError
from svmqp.files.cells import quoted
from svmqp.files.model_archive import damaged

LABEL_TYPES = (bool, int, float, str)


class Header:
    """A JSON object from a file that is not trusted."""

    def __init__(self, content: dict[str, Any], prefix: str = "") -> None:
        self.content, self._prefix = content, prefix

    def take(self, key: str, is_valid: Callable[[Any], bool]) -> Any:
        if key not in self.content:
            raise damaged(f"it has no {self._prefix}{key}")
        if not is_valid(self.content[key]):
            raise damaged(f"its {self._prefix}{key} is not valid")
        return self.content[key]

    def section(self, key: str) -> "Header":
        return Header(self.take(key, lambda value: isinstance(value, dict)), f"{key}.")

    def text(self, key: str) -> str:
        """Printable, because summaries show it as it is."""
        return self.take(key, lambda value: isinstance(value, str) and value.isprintable())

    def choice(self, key: str, *options: Any) -> Any:
        return self.take(key, lambda value: any(type(value) is type(x) and value == x for x in options))

    def name(self, key: str, known: Container[str]) -> str:
        """A later release may add formulations and kernels without a new version of the format."""
        name = self.text(key)
        if name not in known:
            raise InputError(f"this svmqp does not know its {self._prefix}{key}, {quoted(name)}: upgrade it.")
        return name

    def count(self, key: str) -> int:
        return self.take(key, lambda value: type(value) is int and 0 < value < 2**62)

    def number(self, key: str, least: float = -math.inf) -> float:
        return float(self.take(key, lambda value: _is_finite(value) and value >= least))

    def bound(self, key: str) -> float:
        """A number that may be infinite."""
        return float(self.take(key, _is_bound))

    def interval(self, key: str, least: float = -math.inf) -> tuple[float, float]:
        def is_interval(ends: Any) -> bool:
            return _is_list(ends, 2, _is_bound) and least <= float(ends[0]) <= float(ends[1])

        lower, upper = self.take(key, is_interval)
        return float(lower), float(upper)

    def names(self, key: str, count: int) -> tuple[str, ...]:
        return tuple(self.take(key, lambda names: _is_list(names, count, lambda name: isinstance(name, str))))

    def labels(self, key: str) -> tuple[Any, Any]:
        first, second = self.take(key, lambda labels: _is_list(labels, 2, _is_label) and _are_sorted(*labels))
        return first, second

    def optional(self, key: str, read: Callable[..., Any], *arguments: Any) -> Any:
        """None if the value is null; otherwise `read`, one of the methods above, applies."""
        return None if self.take(key, lambda _: True) is None else read(key, *arguments)


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _is_bound(value: Any) -> bool:
    return _is_finite(value) or value in ("inf", "-inf")


def _is_list(value: Any, length: int, is_item: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and len(value) == length and all(map(is_item, value))


def _is_label(value: Any) -> bool:
    return type(value) in LABEL_TYPES and (type(value) is not float or math.isfinite(value))


def _are_sorted(first: Any, second: Any) -> bool:
    return isinstance(first, str) == isinstance(second, str) and first < second
