"""Loops compiled by Numba, and the threads that run them. Only large problems import these modules."""
