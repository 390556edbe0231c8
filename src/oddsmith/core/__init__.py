"""The contracts between models and analyses."""
