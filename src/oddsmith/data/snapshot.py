"""Detecting that a column which a model did not use has changed since the fit.

Such a column is read only when `cluster=` or `by=` names it, and the design has nothing to check
it against.
"""

import copy
import sys
import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from oddsmith.data.chunked import value_hashes
from oddsmith.data.conversion import as_column, is_instance
from oddsmith.errors import DataError

# A continuous column is no grouping variable, so a checksum of this many rows is enough.
_SAMPLE = 4096


class Snapshot:
    """The state of a frame's other columns at the time of a fit."""

    def __init__(
        self, data: Any, keys: Mapping[str, Any], used: Collection[str], original: Callable[[], Any]
    ) -> None:
        """`data` is a shallow copy of the caller's frame, which `original` gives if it exists."""
        self._data, self._keys, self._used, self._original = data, keys, used, original
        others = [name for name in keys if name not in used] if _shares_values(data) else []
        self._states = {name: _state(data[keys[name]]) for name in others}

    def check(self, name: str) -> None:
        """Refuse a column that was written to, or replaced in the caller's frame."""
        if name not in self._used and (self._is_overwritten(name) or self._is_replaced(name)):
            raise DataError(
                f"The data behind {name!r} have changed since the fit. Fit the model again."
            )

    def _is_overwritten(self, name: str) -> bool:
        then, values = self._states.get(name), self._data[self._keys[name]]
        if isinstance(then, int):
            return then != _state(values)
        return then is not None and not _are_equal(then, values)

    def _is_replaced(self, name: str) -> bool:
        """False if the model's own columns differ too, as after a sort: the copy is then right."""
        if (now := self._original()) is None:
            return False

        def is_same(own: str) -> bool:
            key = self._keys[own]
            return key not in now or _are_equal(self._data[key], now[key])

        is_in_place = not is_instance(now, "pandas", "DataFrame") or now.index.equals(
            self._data.index
        )
        return is_in_place and not is_same(name) and all(map(is_same, self._used))


def _shares_values(data: Any) -> bool:
    """Whether writing to the caller's columns would show in a shallow copy."""
    if is_instance(data, "pandas", "DataFrame"):
        pandas = sys.modules["pandas"]
        is_old = int(pandas.__version__.partition(".")[0]) < 3
        return is_old and pandas.options.mode.copy_on_write is not True
    return isinstance(data, dict)


def _state(values: Any) -> Any:
    """A checksum of numbers, a copy of any other mutable column, or None."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmMSU":
        array = values.filled() if hasattr(values, "filled") else np.asarray(values)
        if array.size > _SAMPLE and dtype.kind == "f" and _is_continuous(array[:256]):
            array = array[:: len(array) // _SAMPLE + 1]
        return zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data)
    if not hasattr(values, "__setitem__"):
        return None
    return values.copy() if hasattr(values, "copy") else copy.copy(values)


def _is_continuous(values: Any) -> bool:
    return len(np.unique(values)) == values.size and bool((values != values.round()).any())


def _are_equal(first: Any, second: Any) -> bool:
    if first is second or (is_instance(first, "pandas", "Series") and first.equals(second)):
        return True
    try:
        return np.array_equal(*(value_hashes(as_column(own, "")) for own in (first, second)))
    except DataError:  # an unusable column, which is reported when it is read
        return True
