"""What a release pickled opens wherever its classes have moved. test_release.py checks the predictions."""

import subprocess
import sys
from pathlib import Path

STORE = Path(__file__).parent / "released"


def run(program):
    """In a process that has imported nothing."""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=STORE)


def test_every_name_that_a_release_pickled_leads_to_its_class():
    run(r"""
import pickle, pathlib, sys
assert pickle.loads(b"csvmqp.optimality.task\nFamily\n(Vone-class\ntR.").offset == "rho"

import svmqp
from svmqp.migrations import HOMES
from pkgutil import resolve_name

for old, today in HOMES.items():
    assert pickle.loads("c{}\n{}\n.".format(*old.rsplit(".", 1)).encode()) is resolve_name(today), old

class Listed(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("svmqp") or f"{module}.{name}" in HOMES, (module, name)
        return print if module.startswith("support") else super().find_class(module, name)

assert len([Listed(path.open("rb")).load() for path in pathlib.Path().glob("**/*.pickle")]) > 30
""")


def test_a_row_is_all_that_a_move_or_a_new_name_needs():
    run(r"""
import pickle, sys, svmqp
from svmqp.migrations import HOMES

HOMES["svmqp.gone.too.Bounds"] = HOMES["svmqp.errors.Bounds"] = "svmqp.Certificate"
assert "numpy" not in sys.modules
for module in ("svmqp.gone.too", "svmqp.errors"):
    opened = pickle.loads(f"c{module}\nBounds\n)".encode() + b"\x81(Vlower\nI1\nVupper\nI2\ndb.")
    assert (type(opened), vars(opened)) == (svmqp.Certificate, {"lower": 1, "upper": 2})
assert svmqp.errors.InputError is svmqp.InputError and not hasattr(svmqp.errors, "Other")
""")
