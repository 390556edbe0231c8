"""Tests, intervals and covariances, and the comparison and choice of models."""
