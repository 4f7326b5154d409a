"""Seconds from a slider of `svmqp.explore` to the finished image, on 200 points."""

import time

import numpy as np
from sklearn.datasets import make_moons

import svmqp

SWEEPS = (
    ("soft_margin", "linear", "C", np.logspace(0, 4, 7)),
    ("kernel_dual", "gaussian", "C", np.logspace(0, 4, 7)),
    ("kernel_dual", "gaussian", "sigma", np.logspace(-1, 0.5, 7)),
    ("kernel_dual", "polynomial", "degree", [1, 2, 3, 4, 5]),
    ("svdd", "linear", "C", [2, 5, 10, 20, 50]),
    ("one_class", "gaussian", "nu", [0.05, 0.2, 0.4, 0.6, 0.8]),
)


def main() -> None:
    X, y = make_moons(200, noise=0.22, random_state=0)
    for formulation, kernel, slider, values in SWEEPS:
        explorer = svmqp.explore(X, y, formulation=formulation)
        explorer.controls["kernel"].value = kernel
        seconds = []
        for value in values:
            start = time.perf_counter()
            explorer.controls[slider].value = value
            seconds.append(time.perf_counter() - start)
            assert explorer.solution is not None, explorer.message.value
        times = f"median {np.median(seconds):.2f}, most {max(seconds):.2f}"
        print(f"{formulation:<12} {kernel:<11} {slider:<7} {times}")


if __name__ == "__main__":
    main()
