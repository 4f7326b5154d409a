"""A linear SVM from Parquet on Dask, against the same rows in memory.

    python benchmarks/cluster.py --rows 1000000 10000000

Each run has a fresh process, whose peak memory is the client's. A Dask time includes reading the files, and a
time in memory does not. Neither includes starting up. The files go in a temporary folder, 408 bytes a row.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd

import svmqp

FEATURES = 50
ROWS_PER_FILE = 250_000
MODES = ("memory", "cluster", "local")


def write_part(path: Path, rows: int, seed: int) -> None:
    """Two classes that overlap, so that over half of the rows are support vectors."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((FEATURES, rows)).T
    frame = pd.DataFrame(X, columns=[f"x{column}" for column in range(FEATURES)], copy=False)
    frame["y"] = np.where(X.sum(axis=1) / np.sqrt(FEATURES) + 0.3 + random.standard_normal(rows) > 0, 1, -1)
    frame.to_parquet(path, compression=None, use_dictionary=False)


def timed_solve(frame, *, in_memory: bool) -> tuple[float, float, float]:
    X, y = frame.drop(columns="y"), frame["y"]
    if in_memory:
        X, y = np.ascontiguousarray(X), y.to_numpy()
    started = time.perf_counter()
    solution = svmqp.solve("soft_margin", X, y, C=1, reduction="sum", solver="engine", progress=False)
    return time.perf_counter() - started, solution.objective, solution.certificate.gap


def run(mode: str, warm: list[str], files: list[str], workers: int) -> tuple[float, float, float, float]:
    """Seconds, the objective, the certified gap, and this process's peak memory in MB."""
    read, cluster = pd.read_parquet, nullcontext()
    if mode != "memory":
        from dask.dataframe import read_parquet as read
    if mode == "cluster":
        from distributed import Client

        cluster = Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster:
        timed_solve(read(warm), in_memory=mode == "memory")
        result = timed_solve(read(files), in_memory=mode == "memory")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return *result, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def written_parts(folder: Path, rows: int, per_file: int) -> list[str]:
    """Writes only the files that are missing, so that a larger size reuses those of a smaller one."""
    paths = [folder / f"{per_file}-{part:05}.parquet" for part in range(rows // per_file)]
    for part, path in enumerate(paths):
        if not path.exists():
            write_part(path, per_file, part)
    return list(map(str, paths))


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000], help="multiples of 250,000")
    parser.add_argument("--modes", nargs="*", choices=MODES, help="by default, all")
    parser.add_argument("--folder", type=Path, help="keep the files here, for another run")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--most-in-memory", type=int, default=2_000_000, help="skip `memory` above this")
    options = parser.parse_args()
    if any(rows <= 0 or rows % ROWS_PER_FILE for rows in options.rows):
        parser.error(f"--rows must be positive multiples of {ROWS_PER_FILE:,}")
    print("| Rows | Where | Seconds | Client's peak, MB | Objective | Gap |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = (options.folder or Path(name)).absolute()
        folder.mkdir(exist_ok=True)
        warm = written_parts(folder, 400, 100)
        for rows in sorted(options.rows):
            files = in_fresh_process(written_parts, folder, rows, ROWS_PER_FILE)
            for mode in MODES if options.modes is None else options.modes:
                if mode != "memory" or rows <= options.most_in_memory:
                    seconds, objective, gap, peak = in_fresh_process(run, mode, warm, files, options.workers)
                    cells = f"{rows:,} | {mode} | {seconds:.1f} | {peak:,.0f} | {objective:.12g} | {gap:.0e}"
                    print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
