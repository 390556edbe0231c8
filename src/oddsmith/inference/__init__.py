"""Functions of a problem and its solution that return numbers."""
