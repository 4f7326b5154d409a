"""A path of 20 values against 20 separate solves.

python benchmarks/path.py FOLDER [PROBLEM ...]

FOLDER holds phoneme.csv, spam.csv and letter.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import svmqp

REPEAT_SECONDS = 10
PRICES = {"C": np.geomspace(0.1, 100, 20)}
FRACTIONS = {"nu": np.geomspace(0.02, 0.5, 20)}
SOFT = {"reduction": "sum"}
# name: (formulation, file, how to read it, the values, the other keywords)
PROBLEMS = {
    "phoneme": ("soft_margin", "phoneme.csv", {}, PRICES, {**SOFT, "kernel": svmqp.Gaussian(gamma=1)}),
    "spam": (
        "soft_margin",
        "spam.csv",
        {"label": "type"},
        PRICES,
        {**SOFT, "kernel": svmqp.Gaussian(gamma=1 / 57), "standardize": True},
    ),
    "spam-one-class": (
        "one_class",
        "spam.csv",
        {"label": "type"},
        FRACTIONS,
        {"kernel": svmqp.Gaussian(gamma=1 / 57), "standardize": True},
    ),
    "letter": (
        "soft_margin",
        "letter.csv",
        {"label": "lettr", "positive": list("ABCDEFGHIJKLM")},
        PRICES,
        {**SOFT, "kernel": svmqp.Gaussian(gamma=1 / 4), "standardize": True},
    ),
}


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def measure(folder, problem):
    name, file, reading, varied, keywords = PROBLEMS[problem]
    data = svmqp.read_data(folder / file, **reading)
    ((key, values),) = varied.items()
    arguments = name, data.X, data.y if key == "C" else None
    keywords = keywords | {"solver": "engine", "progress": False}

    def solve(value):
        return svmqp.solve(*arguments, **{key: value}, **keywords)

    solve(values[10])  # neither side pays for loading the compiled loops
    rounds = []
    while np.sum(rounds) < REPEAT_SECONDS:
        warm, together = timed(lambda: svmqp.path(*arguments, **varied, **keywords))
        cold, apart = timed(lambda: [solve(value) for value in values])
        rounds.append((together, apart))
    together, apart = np.median(rounds, axis=0)
    for one, other in zip(warm, cold, strict=True):
        if one.certificate.lower > other.certificate.upper or other.certificate.lower > one.certificate.upper:
            raise SystemExit(f"{problem}: the certificates disagree at {one.parameters}")
    print(f"| {problem} | {len(data.lines):,} | {together:.2f} s | {apart:.2f} s | {together / apart:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    options = parser.parse_args()
    if unknown := set(options.problems) - set(PROBLEMS):
        parser.error(f"unknown problems: {', '.join(sorted(unknown))}")
    print("| Problem | Rows | Path | 20 solves | Ratio |\n|---|---|---|---|---|")
    for chosen in options.problems:
        measure(options.folder, chosen)
