"""Generalized estimating equations, for clusters of correlated rows."""
