"""One solver on one problem, in a process of its own, so that none inherits another's memory or threads."""

import multiprocessing
import re
import statistics
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

from everyday import EVERYDAY
from joblib.externals.loky import get_reusable_executor
from primals import PRIMALS

from problems import PROBLEMS

ROWS = EVERYDAY | PROBLEMS | PRIMALS
_MOST_RUNS = 500


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float | None
    gap: float


def measure(problem, solver, folders, *, repeat_seconds, timeout):
    """A Measurement, or the reason why there is none."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, problem, solver, folders, repeat_seconds))
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            return f"no answer in {timeout:g} s"
        process.join(3)  # joblib removes its temporary files at the exit
        return receiver.recv()
    except EOFError:
        return "crashed"
    finally:
        process.kill()
        process.join()


def _report(sender, problem, solver, folders, repeat_seconds):
    warnings.simplefilter("ignore")
    try:
        result = _measure(ROWS[problem], solver, folders, repeat_seconds)
    except Exception as error:
        result = f"{type(error).__name__}: {error}"
    get_reusable_executor(reuse=True).shutdown()  # a grid search's workers would outlive this process
    sender.send(result)


def _measure(problem, solver, folders, repeat_seconds):
    X, y = problem.load(folders)
    problem.warm_up(solver, X, y)
    before, times, megabytes = _restart_peak(), [], None
    while not times or (len(times) < _MOST_RUNS and sum(times) < repeat_seconds):
        started = time.perf_counter()
        answer = problem.run(solver, X, y)
        times.append(time.perf_counter() - started)
        if len(times) == 1 and before is not None:
            megabytes = _peak() - before
    return Measurement(statistics.median(times), megabytes, problem.gap(X, y, answer))


def _restart_peak():
    """The resident memory now, from which the peak is counted again. Only Linux can do this."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
        return _peak()
    except OSError:
        return None


def _peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
