"""Proofs in exact and in interval arithmetic. Floating point only suggests where to look."""
