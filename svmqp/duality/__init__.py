"""Reading a primal symbolically, deriving its dual, and printing both. Nothing here runs a solver.

reading/     a user's function → a `Problem` in indexed symbols
slacks       → the same problem without pos, abs and max
lagrangian   → multipliers and stationarity, which give a first `Dual`
elimination  → the dual as a textbook writes it
steps        the derivation in words, with formulas from `printer`
dual_source  the dual as CVXPY source
shape        the dual as arrays for the engine
"""
