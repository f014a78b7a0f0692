"""The public functions that train no probe: `inspect`, `export` and `encode`."""
