"""How every compiled loop is built: cached on disk, free of the interpreter's lock, and vectorised."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic


def compiled(function: Callable[..., Any]) -> Any:
    """With fused multiply-adds, but no reordering: that would undo the rounding tricks of `exp2`."""
    return _jit(function, {"contract"})


def compiled_sums(function: Callable[..., Any]) -> Any:
    """For a loop whose sums may be added in any order, which lets them be vectorised."""
    return _jit(function, {"contract", "reassoc"})


def _jit(function: Callable[..., Any], liberties: set[str]) -> Any:
    """Numba caches beside the source, or else in the user's cache folder. With neither, compile each time."""
    options: dict[str, Any] = {"nogil": True, "fastmath": liberties, "error_model": "numpy"}
    options["no_cfunc_wrapper"] = True  # nothing calls these from C, and it is slow to compile
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def _widest_vectors(_context: Any) -> Any:
    """Let the calling function use 512-bit registers where there are any. LLVM stops at 256 unless told."""

    def emit(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        attributes = builder.function.attributes
        if isinstance(attributes, set):
            attributes.add("noinline")
            set.add(attributes, '"prefer-vector-width"="512"')  # llvmlite has no name for it
        return context.get_dummy_value()

    return numba.types.none(), emit


widest_vectors: Any = intrinsic(_widest_vectors)
