"""`solve` on a Dask collection: the same engine, certificate and recovery, block by block."""
