"""The printed summary of a fit, and what its coefficients compare."""
