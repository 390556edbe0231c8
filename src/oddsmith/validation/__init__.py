"""How well a model predicts, on the fitted rows or on new data."""
