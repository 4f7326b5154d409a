"""A derivation for people: formulas, sentences and CVXPY source."""
