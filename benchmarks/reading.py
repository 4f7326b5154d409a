"""The time to read a large CSV file, beside that of pandas: python benchmarks/reading.py [MEGABYTES]"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import svmqp

# The number of features, how each is written, and the delimiter and decimal mark.
TABLES = {
    "50 features, 6 decimals": (50, "%.6f", ",."),
    "50 features, 17 digits": (50, "%r", ",."),
    "50 features, decimal commas": (50, "%.6f", ";,"),
    "784 whole numbers": (784, "%d", ",."),
    "5 features, 6 decimals": (5, "%.6f", ",."),
}


def write_table(path, megabytes, width, style, marks):
    """Returns the rows, which the file repeats."""
    random = np.random.default_rng(0)
    rows = [[style % value for value in row] for row in random.uniform(0, 255, (500, width)).tolist()]
    body = "".join(",".join([*row, random.choice(["yes", "no"])]) + "\n" for row in rows)
    header = ",".join([*(f"x{column}" for column in range(width)), "kind"]) + "\n"
    header, body = (text.translate(str.maketrans(",.", marks)) for text in (header, body))
    path.write_text(header + body * max(1, round(megabytes * 1e6 / len(body))))
    return np.array(rows, dtype=float)


def compare(path, rows, marks):
    X = svmqp.read_data(path).X
    assert np.all(X.reshape(-1, *rows.shape) == rows)
    readers = (lambda: svmqp.read_data(path)), (lambda: pd.read_csv(path, sep=marks[0], decimal=marks[1]))
    return [min(timeit.repeat(reader, number=1, repeat=3)) for reader in readers]


if __name__ == "__main__":
    size = float(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(f"| Table of {size:g} MB | svmqp | pandas | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, table in TABLES.items():
            file = Path(folder, "table.csv")
            ours, theirs = compare(file, write_table(file, size, *table), table[2])
            print(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.1f} |", flush=True)
