"""Contingency tables, and how they are read."""
