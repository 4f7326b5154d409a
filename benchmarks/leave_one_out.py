"""Leave-one-out on the breast cancer data, against scikit-learn's loop on two cores.

python benchmarks/leave_one_out.py [PROBLEM ...]
"""

import sys
import timeit

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svmqp

RAW, Y = load_breast_cancer(return_X_y=True)
SCALED = StandardScaler().fit_transform(RAW)
# name: (the points, the keywords that both take, whether each fold is standardised)
PROBLEMS = {
    "gaussian": (SCALED, {"C": 1, "gamma": 1 / 30}, False),
    "gaussian-C-10": (SCALED, {"C": 10, "gamma": 1 / 30}, False),
    "gaussian-unscaled": (RAW, {"C": 1, "gamma": 1 / (30 * RAW.var())}, False),
    "linear": (SCALED, {"C": 1, "kernel": "linear"}, False),
    "each-fold-standardised": (RAW, {"C": 1, "gamma": 1 / 30}, True),
}


def measure(name):
    X, keywords, standardize = PROBLEMS[name]
    model = make_pipeline(StandardScaler(), SVC(**keywords)) if standardize else SVC(**keywords)

    def ours():
        return svmqp.tune(
            X, Y, folds="loo", reduction="sum", standardize=standardize, progress=False, **keywords
        )

    def theirs():
        return cross_val_score(model, X, Y, cv=LeaveOneOut(), n_jobs=2)

    tuning, hits = ours(), theirs()  # neither side pays for loading its loops or starting its workers
    if not np.array_equal(tuning.misclassified, np.flatnonzero(hits == 0)):
        raise SystemExit(f"{name}: the two disagree on the misclassified points")
    mine = np.median(timeit.repeat(ours, number=1, repeat=1 if standardize else 9))
    other = timeit.timeit(theirs, number=1)
    print(f"| {name} | {tuning.left_out.refits} | {mine:.3f} s | {other:.2f} s | {other / mine:.1f} |")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PROBLEMS):
        raise SystemExit(f"Unknown problems: {', '.join(sorted(unknown))}. Use {', '.join(PROBLEMS)}.")
    print("| Problem | Refits | svmqp | scikit-learn | Ratio |\n|---|--:|--:|--:|--:|")
    for chosen in sys.argv[1:] or PROBLEMS:
        measure(chosen)
