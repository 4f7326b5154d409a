"""Choosing parameters: paths along them, and cross-validation."""
