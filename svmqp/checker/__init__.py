"""Checks of formulations, derivations and answers, returned as data."""
