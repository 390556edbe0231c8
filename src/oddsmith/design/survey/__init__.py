"""Complex samples: strata, sampling units, finite populations and replicate weights."""
