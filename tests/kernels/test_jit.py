import errno
import importlib.util
import os
import sys
import types

import numba
import numpy as np
import pytest

from svmqp.kernels import jit

SOURCE = "from svmqp.kernels.jit import compiled\n@compiled\ndef double(x):\n    return 2 * x\n"


def fresh_loop(folder):
    if not (folder / "loop.py").exists():
        (folder / "loop.py").write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("loop", folder / "loop.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.double


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("share_left", [0, 0.5])
def test_a_damaged_cache_costs_one_compilation(tmp_path, monkeypatch, files, share_left):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setitem(sys.modules, "loop", types.ModuleType("loop"))  # Numba imports it to load the code
    fresh_loop(tmp_path)(1)
    (path,) = tmp_path.rglob(files)
    path.write_bytes(path.read_bytes()[: int(share_left * path.stat().st_size)])
    again, mended = fresh_loop(tmp_path), fresh_loop(tmp_path)
    assert again(21) == mended(21) == 42
    assert not again.stats.cache_hits
    assert mended.stats.cache_hits


def test_a_change_in_an_imported_file_is_compiled_in(tmp_path, monkeypatch):
    (package := tmp_path / "loops").mkdir()
    (package / "inner.py").write_text(
        "from loops.factor import FACTOR\n" + SOURCE.replace("2 * x", "FACTOR * x")
    )
    (package / "outer.py").write_text(
        "from loops.inner import compiled, double\n@compiled\ndef more(x):\n    return double(x) + 1\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for factor, value, is_cached in ((2, 21, False), (2, 21, True), (3, 31, False)):
        (package / "factor.py").write_text(f"FACTOR = {factor}\n")
        importlib.invalidate_caches()
        jit._imported_sources.cache_clear()  # as in a new process
        more = importlib.import_module("loops.outer").more
        assert (more(10), bool(more.stats.cache_hits)) == (value, is_cached)
        for name in ("loops", "loops.outer", "loops.inner", "loops.factor"):
            del sys.modules[name]


def test_a_full_disk_costs_only_the_cache(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    loop = fresh_loop(tmp_path)
    monkeypatch.setattr(os, "replace", full)
    assert loop(21) == 42
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("has_cache_folder", [True, False])
def test_an_install_that_cannot_be_written_to_still_compiles(tmp_path, monkeypatch, has_cache_folder):
    # A file in a folder's place stops even the superuser.
    (tmp_path / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if has_cache_folder else home.touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    assert fresh_loop(tmp_path)(21) == 42
    assert bool(list(tmp_path.rglob("*.nbi"))) == has_cache_folder


@pytest.mark.parametrize(
    ("triple", "features", "registers", "dtype"),
    [
        ("x86_64-linux", "+avx2,+fma,-avx512f", 16, np.float64),
        ("x86_64-linux", "+avx2,+fma,+avx512f", 32, np.float32),
        ("aarch64-linux", "+neon", 32, np.float32),
    ],
)
def test_each_processors_block_fits_its_registers_and_multiplies(triple, features, registers, dtype):
    rows, vectors, vector_bytes = block = jit.block_for(triple, features)
    assert rows * vectors + vectors + 2 <= registers
    product, span = jit.block_product(block), vectors * vector_bytes // np.dtype(dtype).itemsize
    random = np.random.default_rng(0)
    A, strips = (random.integers(-9, 9, shape).astype(dtype) for shape in ((rows + 1, 87), (2, 87, span)))
    tile, expected = np.zeros((2, rows + 1, 2 * span), dtype)
    numba.njit(lambda A, strips, tile: product(A, 2, strips, 1, tile, 1))(A, strips, tile)
    expected[1:, span:] = A[[*range(2, rows + 1), rows]] @ strips[1]
    np.testing.assert_array_equal(tile, expected)


@pytest.mark.parametrize("processor", [("x86_64-linux", ""), ("arm64-apple-darwin", "")])
def test_other_processors_use_blas(processor):
    assert jit.block_for(*processor) is None
