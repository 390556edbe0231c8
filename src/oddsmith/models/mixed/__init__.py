"""Generalized linear mixed models: random intercepts and slopes, nested and crossed."""
