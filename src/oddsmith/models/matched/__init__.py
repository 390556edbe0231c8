"""Conditional logistic regression, for matched sets."""
