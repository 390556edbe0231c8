"""What a fit says about being wrong."""
