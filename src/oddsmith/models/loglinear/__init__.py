"""Log-linear models of contingency tables."""
