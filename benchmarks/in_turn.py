"""The smallest fits, by svmqp and scikit-learn in turn: python benchmarks/in_turn.py

A machine's speed can change from one second to the next. Two calls that follow each other meet the same one.
"""

import time
import timeit
from functools import partial

import numpy as np
from everyday import EVERYDAY

SECONDS = 10


def ratios(problem):
    X, y = problem.load(None)
    solvers, found = ("svmqp", "svc"), []
    for solver in solvers:
        problem.warm_up(solver, X, y)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        ours, theirs = (timeit.timeit(partial(problem.run, solver, X, y), number=1) for solver in solvers)
        found.append(theirs / ours)
    return found


if __name__ == "__main__":
    print("| Problem | `svc` × svmqp |\n|---|--:|")
    for name in ("iris", "cancer", "digits", "grid-wine"):
        print(f"| {name} | {np.median(ratios(EVERYDAY[f'everyday-{name}'])):.2f} |", flush=True)
