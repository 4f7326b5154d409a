"""How every compiled loop is built: cached on disk, free of the interpreter's lock, and vectorised."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic, register_jitable

from svmqp.data.arrays import Array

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


class _CalleeLibrary(JITCodeLibrary):
    """A loop that only others call. Each caller optimises and assembles a copy, so that is not done here."""

    def _optimize_final_module(self) -> None:
        self._for_callers = self._final_module.clone()
        for own, copy in zip(self._final_module.functions, self._for_callers.functions, strict=True):
            if not own.is_declaration and own.linkage.name in ("external", "linkonce_odr"):
                own.linkage, copy.linkage = "available_externally", "linkonce_odr"

    def _get_module_for_linking(self) -> object:
        return self._for_callers


class _CalleeCompiler(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), "callee")
        return super().define_pipelines()


def _jit(function: Callable[Arguments, Result], liberties: set[str]) -> Callable[Arguments, Result]:
    """Numba caches beside the source, or else in the user's cache folder. With neither, compile each time."""
    # Nothing calls these from C, and that wrapper is slow to compile.
    options = {"fastmath": liberties, "error_model": "numpy", "no_cfunc_wrapper": True}
    if function.__name__.startswith("_"):
        # Only other loops call it. It makes no arrays, so it need not count references to them.
        return register_jitable(_nrt=False, pipeline_class=_CalleeCompiler, **options)(function)
    build: Callable[..., Dispatcher] = numba.njit
    loop = build(function, nogil=True, **options)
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


# A matrix product whose sums stay in the processor's registers. Compilers do not find this form of the loop.

_RUN = 40  # terms that are added one after another: in a longer run, equal terms all err in one direction


class Block(NamedTuple):
    """`rows` × `vectors` registers hold sums. That must leave `vectors` + 2 for the factors."""

    rows: int
    vectors: int
    vector_bytes: int


def block_for(triple: str, features: str) -> Block | None:
    """None where BLAS is left to do it: on old processors, and on Apple's, where it has a matrix unit."""
    has = set(features.split(","))
    if "+avx512f" in has:
        return Block(6, 4, 64)  # of 32 registers
    if {"+avx2", "+fma"} <= has:
        return Block(6, 2, 32)  # of 16
    return Block(6, 4, 16) if triple.startswith("aarch64") and "apple" not in triple else None  # NEON has 32


_triple, _, _features = cpu_target.target_context.codegen().magic_tuple()  # also the key of Numba's cache
BLOCK = block_for(_triple, _features)


def block_product(block: Block) -> Callable[[Array, int, Array, int, Array, int], None]:
    """`product(A, top, strips, s, tile, r)` writes A[top : top + rows] @ strips[s] into tile, from row r on.

    `strips` is a matrix cut into strips as wide as the block, and strip s gives the same columns of `tile`.
    Past A's end, its last row is used again.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list[ir.Value]
    ) -> None:
        A, strips, tile = (
            context.make_array(signature.args[at])(context, builder, given[at]) for at in (0, 2, 4)
        )
        (height, depth), width = cgutils.unpack_tuple(builder, A.shape), builder.extract_value(tile.shape, 1)
        (top, strip, first), whole, real = given[1::2], depth.type, signature.args[0].dtype
        lanes, add, times = 8 * block.vector_bytes // real.bitwidth, builder.add, builder.mul
        vector, span = ir.VectorType(context.get_value_type(real), lanes), whole(lanes * block.vectors)

        def vector_at(data: ir.Value, start: ir.Value, v: int) -> ir.Value:
            return builder.bitcast(builder.gep(data, [add(start, whole(v * lanes))]), vector.as_pointer())

        def least(a: ir.Value, b: ir.Value) -> ir.Value:
            return builder.select(builder.icmp_signed("<", a, b), a, b)

        rows = [least(add(top, whole(r)), builder.sub(height, whole(1))) for r in range(block.rows)]
        rows = [builder.gep(A.data, [times(row, depth)]) for row in rows]
        run = add(whole(_RUN), builder.udiv(depth, whole(64)))  # the runs, too, must not be many
        places = list(product(range(block.rows), range(block.vectors)))
        sums = {place: cgutils.alloca_once(builder, vector) for place in places}
        outputs = {
            (r, v): vector_at(tile.data, add(times(add(first, whole(r)), width), times(strip, span)), v)
            for r, v in places
        }

        def add_terms(start: ir.Value, *, is_first: bool) -> None:
            for total in sums.values():
                builder.store(vector(None), total)
            stop = least(add(start, run), depth)
            with cgutils.for_range_slice(builder, start, stop, whole(1)) as (k, _):
                line = times(add(times(strip, depth), k), span)
                right = [builder.load(vector_at(strips.data, line, v), align=1) for v in range(block.vectors)]
                for r, row in enumerate(rows):
                    left = builder.insert_element(vector(None), builder.load(builder.gep(row, [k])), whole(0))
                    left = builder.shuffle_vector(left, left, ir.VectorType(ir.IntType(32), lanes)(None))
                    for v, factor in enumerate(right):
                        term, total = builder.fmul(left, factor, flags=["contract"]), sums[r, v]
                        builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            for place, output in outputs.items():
                total = builder.load(sums[place])
                total = total if is_first else builder.fadd(builder.load(output, align=1), total)
                builder.store(total, output, align=1)

        add_terms(whole(0), is_first=True)
        with cgutils.for_range_slice(builder, run, depth, run) as (start, _):
            add_terms(start, is_first=False)

    def typed(_context: object, A: Type, _top: Type, strips: Type, _s: Type, tile: Type, _r: Type) -> object:
        return numba.types.none(A, numba.intp, strips, numba.intp, tile, numba.intp), emit

    return cast("Callable[[Array, int, Array, int, Array, int], None]", intrinsic(typed))
