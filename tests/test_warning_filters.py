"""Python's warning filters are shared by all threads, so a call that changes them can leave them changed."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

import svmqp
from svmqp.display.plots.canvas import rendered
from svmqp.errors import filtering_warnings


def workbook(folder):
    book = openpyxl.Workbook()
    for number in range(300):
        book.active.append([number / 7, number % 2])
    book.save(folder / "data.xlsx")
    return lambda: svmqp.read_data(folder / "data.xlsx")


def matlab(folder):
    savemat(folder / "data.mat", {"X": np.eye(200), "y": np.arange(200) % 2}, do_compression=True)
    return lambda: svmqp.read_data(folder / "data.mat")


def derivation(_folder):
    return lambda: svmqp.derive("hard_margin")


def picture(_folder):
    return lambda: rendered(lambda ax: ax.set_xlabel("x"), "svg")


@pytest.mark.parametrize("prepare", [workbook, matlab, derivation, picture])
def test_threads_leave_the_filters_as_they_were(prepare, tmp_path):
    work = prepare(tmp_path)
    work()  # importing a library may add filters of its own
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: work(), range(8)))
    assert warnings.filters == before


def test_another_threads_warning_is_shown_meanwhile():
    with ThreadPoolExecutor(1) as pool, pytest.warns(match="mine"), filtering_warnings("ignore", "Glyph"):
        pool.submit(warnings.warn, "mine").result()
