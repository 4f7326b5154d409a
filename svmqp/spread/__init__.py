"""Rows that Dask holds, as blocks. Imported only once a Dask collection has been passed in."""
