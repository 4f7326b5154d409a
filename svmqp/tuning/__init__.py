"""Choosing parameters: paths along C or ν, and cross-validation."""
