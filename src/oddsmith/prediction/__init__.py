"""Predictions for rows, with their intervals."""
