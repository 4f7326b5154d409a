"""From a function that builds a CVXPY problem to the same problem in indexed symbols."""
