from oddsmith.results.text import figure, series, signed_sum  # noqa: F401  TRANSITIONAL
