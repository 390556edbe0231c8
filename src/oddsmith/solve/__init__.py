"""From a problem to a solution: Newton's method, rank, separation, boundaries and Firth."""
