"""Names for the array types used throughout."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# A NumPy matrix while it is small and a SciPy sparse array beyond, used through `@` and `.T`.
Matrix: TypeAlias = Any


def is_whole(values: Floats) -> bool:
    """Whether these are whole numbers, but for the rounding of a printed rate."""
    nearest = values.round()
    # Tiny weights are not zeros.
    return bool(np.all(np.abs(values - nearest) <= 1e-3 * (nearest != 0)))
