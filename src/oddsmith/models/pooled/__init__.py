"""Fits to multiple imputations, pooled by Rubin's rules."""
