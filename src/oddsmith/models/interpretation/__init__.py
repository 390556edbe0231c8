"""What a fit says on the scale of the response: effects and odds tables."""
