"""Whether a fit is adequate: its checks, diagnostics and predictive performance."""
