"""All that is particular to Dask: the same tasks, engine, certificate and recovery, block by block.

Input: y and other values for each point may be Dask arrays, Dask Series or arrays in memory. They are matched
to X by position, and blocks may be unequal or empty. Up to 1,000 rows of a block are compared at each
reading, and a change is an error. `class_weight` goes with neither `sample_weight` nor a user's primal.

Parquet: files are read in the order of their names, with part.2 before part.10. A folder such as data.parquet
stands for its files, and a folder named key=value adds a last column `key`. A pandas index is no column.

Memory: a thread holds about five copies of its block. Without a cluster, your process holds about 150 bytes
for each point (more for a variant or a user's primal), and the working set up to 256 MB. With one, it gets
the working set once that has at most 100 (d + 10) points, for d features, and 16 MB for the last steps.
`save`, `to_dict` and a witness's `weights` bring a value for each point into your process.

Steps: each makes six Dask tasks for each block. `time_limit` is checked between steps, and a cluster with no
workers left waits for one. A witness is sought among about 100 (d + 10) points, and as many more after a
failed run.

Checks: a user's function is called on about 200 points, which include the extreme ones, and compared with
its formulas. The answer is then put into the formulas on every block.
"""
