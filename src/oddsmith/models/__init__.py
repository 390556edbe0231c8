"""The entry points, and the fit object as a thin front to the layers below."""
