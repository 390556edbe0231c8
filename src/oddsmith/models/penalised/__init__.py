"""Penalised models: the lasso, ridge, elastic net and group lasso."""
