"""A model's prediction as an expression tree, for SQL and for scoring one row at a time."""
