"""Running and grading in other processes: on this machine's cores, or on a Dask cluster."""
