"""Validated arrays, and blocks of rows: in memory, or held by Dask."""
