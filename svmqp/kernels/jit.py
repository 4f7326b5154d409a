"""How every compiled loop is built: cached on disk, free of the interpreter's lock, and vectorised."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.extending import intrinsic

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """With fused multiply-adds, but no reordering: that would undo the rounding tricks of `exp2`."""
    return _jit(function, {"contract"})


def compiled_sums(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a loop whose sums may be added in any order, which lets them be vectorised."""
    return _jit(function, {"contract", "reassoc"})


def compiled_exactly(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Every operation is rounded as it is written, so NumPy can give the same bits."""
    return _jit(function, set())


class _OptionalCache(FunctionCache):
    """Numba raises whatever a damaged file or a full disk does. Here they only cost a compilation."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # Numba watches the function's own file, but the code holds functions and constants from others.
        index = self._cache_file
        index._source_stamp = index._source_stamp, _imported_sources(function.__module__)

    def load_overload(self, sig: object, target_context: BaseContext) -> object:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()  # an empty index, so that the new code can be saved
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


@cache
def _imported_sources(module: str) -> bytes:
    """A hash of the module's file, and of each file of its package that it imports, directly or not."""
    imports = re.compile(rf"^from ({module.partition('.')[0]}[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
    digest, names = hashlib.sha256(), [module]
    for name in names:
        if file := getattr(sys.modules.get(name), "__file__", None):
            source = Path(file).read_text("utf-8")
            digest.update(source.encode())
            for parent, members in imports.findall(source):
                found = [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
                names += [each for each in found if each not in names]
    return digest.digest()


def _jit(function: Callable[Arguments, Result], liberties: set[str]) -> Callable[Arguments, Result]:
    """Numba caches beside the source, or else in the user's cache folder. With neither, compile each time."""
    # Nothing calls these from C, and that wrapper is slow to compile.
    build: Callable[..., Dispatcher] = numba.njit
    loop = build(function, nogil=True, fastmath=liberties, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError, OSError):
        vars(loop)["_cache"] = _OptionalCache(function)  # what cache=True sets; there is no public hook
    return loop


def _widest_vectors(_context: object) -> tuple[object, object]:
    """Let the calling function use 512-bit registers where there are any. LLVM stops at 256 unless told."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _signature: object, _arguments: object) -> object:
        attributes = builder.function.attributes
        if isinstance(attributes, set):
            attributes.add("noinline")
            set.add(attributes, '"prefer-vector-width"="512"')  # llvmlite has no name for it
        return context.get_dummy_value()

    return numba.types.none(), emit


widest_vectors = cast("Callable[[], None]", intrinsic(_widest_vectors))
