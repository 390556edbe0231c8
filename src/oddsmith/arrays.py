"""Names for the array types used throughout, and small functions of arrays."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# For a function that only rearranges an array, whatever it holds.
Scalar = TypeVar("Scalar", bound=np.generic)
# A NumPy matrix while it is small and a SciPy sparse array beyond, used through `@` and `.T`.
Matrix: TypeAlias = Any


def sums_by(codes: Integers, values: Floats | None, count: int = 0) -> Floats:
    """The sum of the values for each code, or its count: `np.bincount`, but always of floats."""
    return np.bincount(codes, values, count).astype(float, copy=False)


def is_whole(values: Floats) -> bool:
    """Whether these are whole numbers, but for the rounding of a printed rate."""
    nearest = values.round()
    # Tiny weights are not zeros.
    return bool(np.all(np.abs(values - nearest) <= 1e-3 * (nearest != 0)))
