"""Ordinal regression with cumulative links."""
