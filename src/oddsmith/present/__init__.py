"""Text, HTML and other views of results. Nothing here computes a statistic."""
