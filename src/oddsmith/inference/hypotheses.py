"""TRANSITIONAL."""

from oddsmith.core.hypothesis import Aliasing, Hypothesis, left_null_space  # noqa: F401
