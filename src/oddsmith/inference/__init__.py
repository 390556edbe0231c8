"""Tests, intervals, sandwich covariances, comparison and selection, for any kind of model."""
