"""Generalized additive models: a generalized linear model with smooth terms."""
