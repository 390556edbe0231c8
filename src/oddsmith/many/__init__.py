"""Many models at once: one for each group, or one for each candidate term."""
