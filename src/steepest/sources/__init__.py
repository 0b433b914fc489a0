"""Where rows live: memory, spilled files or a Dask cluster."""
