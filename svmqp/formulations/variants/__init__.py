"""Variants that are written as a primal only. Their duals and recovery rules are derived."""
