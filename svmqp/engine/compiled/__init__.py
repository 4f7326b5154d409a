"""The engine's inner loops, compiled by Numba. Only large problems import these modules."""
