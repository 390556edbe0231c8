"""The design of a response with several categories, as a view of the ordinary blocks."""
