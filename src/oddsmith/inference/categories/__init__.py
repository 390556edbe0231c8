"""What follows a multinomial or ordinal fit and needs all its linear predictors at once."""
