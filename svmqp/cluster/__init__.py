"""All that is particular to Dask: the same tasks, engine, certificate and recovery, block by block."""
