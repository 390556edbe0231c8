"""Lazily evaluated data: Polars lazy frames and Dask frames."""
