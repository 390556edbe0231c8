"""Hurdle and zero-inflated models for Poisson and negative binomial counts."""
