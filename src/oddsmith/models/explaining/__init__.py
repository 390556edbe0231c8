"""Fits and tests in words, for someone who is learning what they are."""
