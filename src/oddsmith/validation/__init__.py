"""Predictive performance: discrimination and calibration."""
