import importlib.util

import numba
import pytest

SOURCE = "from svmqp.kernels.compiled.jit import compiled\n@compiled\ndef double(x):\n    return 2 * x\n"


@pytest.mark.parametrize("has_cache_folder", [True, False])
def test_an_install_that_cannot_be_written_to_still_compiles(tmp_path, monkeypatch, has_cache_folder):
    # A file in a folder's place stops even the superuser.
    (tmp_path / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if has_cache_folder else home.touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "loop.py").write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("loop", tmp_path / "loop.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert module.double(21) == 42
    assert bool(list(tmp_path.rglob("*.nbi"))) == has_cache_folder
