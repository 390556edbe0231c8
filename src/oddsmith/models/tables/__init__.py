"""Contingency tables: log-linear models and stratified analyses."""
