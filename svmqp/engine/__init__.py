"""The fast solvers, for the one shape that every dual has."""
