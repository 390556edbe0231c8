"""Generalized linear models with absorbed fixed effects: `y ~ x | firm + year`."""
