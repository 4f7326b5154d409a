"""Solving a formulation that is only a primal: a variant, a user's function, or an edited declaration."""
