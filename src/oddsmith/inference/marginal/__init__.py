"""Effects on the scale of the mean, averaged over a population."""
