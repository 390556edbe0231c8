"""What multinomial and ordinal models share."""
