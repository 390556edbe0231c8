"""Whether a model is adequate: residuals, influence, tests of fit, and `check`."""
