"""Marginal effects, standardised comparisons and odds tables."""
