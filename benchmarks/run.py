"""Run svmqp and its peers in turn, and print each one's time, peak memory and real gap as a Markdown table.

python benchmarks/run.py DATA --problems 'gaussian-*' --peers onedal
python benchmarks/run.py DATA --problems 'everyday-*'
"""

import argparse
from fnmatch import filter as matching
from pathlib import Path

from measure import ROWS, Measurement, measure
from solvers import is_installed

from problems import Folders


def read_arguments():
    peers = sorted({peer for row in ROWS.values() for peer in row.peers})
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Problems: {', '.join(ROWS)}.")
    add = parser.add_argument
    add("data", type=Path, help="the folder with spam.csv, phoneme.csv, letter.csv and a9a")
    add("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist", help="Fashion-MNIST's folder")
    add("--problems", nargs="+", default=["*"], metavar="PATTERN", help="names, or patterns with *")
    add("--peers", nargs="*", default=peers, choices=peers, help="with no name, svmqp runs alone")
    add("--repeat", type=float, default=2, metavar="SECONDS", help="repeat a run until this time is spent")
    add("--timeout", type=float, default=150, metavar="SECONDS", help="for one solver on one problem")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    for pattern in arguments.problems:
        if not matching(ROWS, pattern):
            parser.error(f"no problem matches {pattern!r}")
    arguments.problems = dict.fromkeys(name for one in arguments.problems for name in matching(ROWS, one))
    return arguments


def cells(result, ours):
    if not isinstance(result, Measurement):
        return [result, "", "", ""]
    ratio = f"{result.seconds / ours.seconds:.1f}" if isinstance(ours, Measurement) else ""
    memory = "" if result.megabytes is None else f"{result.megabytes:.0f}"
    return [f"{result.seconds:.3g}", ratio, memory, f"{result.gap:.0e}"]


def main():
    arguments = read_arguments()
    folders = Folders(arguments.data, arguments.fashion)
    limits = {"repeat_seconds": arguments.repeat, "timeout": arguments.timeout}
    print("| Problem | Solver | Seconds | × svmqp | Peak MB | Gap |\n|---|---|--:|--:|--:|--:|")
    failed = False
    for name in arguments.problems:
        ours = measure(name, "svmqp", folders, **limits)
        failed |= not isinstance(ours, Measurement)
        print("|", " | ".join([name, "svmqp", *cells(ours, ours)]), "|", flush=True)
        for peer in (peer for peer in ROWS[name].peers if peer in arguments.peers):
            result = measure(name, peer, folders, **limits) if is_installed(peer) else "not installed"
            print("|", " | ".join(["", peer, *cells(result, ours)]), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
