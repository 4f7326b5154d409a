"""One file per formulation, written in CVXPY as it stands on a blackboard. Nothing here solves."""
