"""Calling a solver changes nothing that threads share."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import pytest

import svmqp
from support import SOLVERS, blobs
from svmqp.solving.cvxpy_solvers import solve_declaration
from svmqp.solving.solvers import options


@pytest.mark.filterwarnings("ignore:0")
def test_threads_keep_their_output_and_their_warnings(capsys):
    def work(number):
        svmqp.solve("soft_margin", *blobs(number, m=9), solver=SOLVERS[number % len(SOLVERS)])
        print(number)
        warnings.warn(str(number), stacklevel=1)

    work(0)  # importing a library may add filters of its own
    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(4) as pool:
        warnings.simplefilter("always")
        before = sys.stdout, list(warnings.filters)
        list(pool.map(work, range(1, 24)))
        assert (sys.stdout, warnings.filters) == before
    assert sorted(map(int, capsys.readouterr().out.split())) == list(range(24))
    assert sorted(int(str(item.message)) for item in caught) == list(range(1, 24))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", [*SOLVERS, "scs"])
def test_a_solver_is_silent_with_no_active_constraint_and_when_stopped_early(capfd, solver):
    x = cp.Variable(name="x")
    declared = svmqp.Declaration(cp.Minimize((x - 1) ** 2 + 3), {"far": x <= 9})
    raw = solve_declaration(declared, solver, options(solver, 1e-9))
    assert list(raw.variables) == ["x"]
    assert abs(raw.value - 3) <= raw.error + 1e-15 < 1e-4
    early = solve_declaration(svmqp.build("dual", *blobs()), solver, options(solver, 1e-9, max_iter=3))
    assert early.status != "optimal"
    assert capfd.readouterr() == ("", "")
