"""A fit explained in words."""
