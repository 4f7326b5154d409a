"""Proofs in exact and in ball arithmetic. Floating point only suggests where to look."""
