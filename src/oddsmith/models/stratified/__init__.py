"""Stratified tables: Mantel–Haenszel and homogeneity tests."""
