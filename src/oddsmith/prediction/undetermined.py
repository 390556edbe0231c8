"""Warnings about predictions that a fit does not determine."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from oddsmith.arrays import Mask
from oddsmith.errors import OddsmithWarning
from oddsmith.results import text

UNDETERMINED = (
    "the fit does not determine them: they fall in an empty cell, break a relation between "
    "aliased columns, or lie between separated groups"
)
# The frames up to the caller of `Fit.predict`.
_STACK_LEVEL = 6


class _NaNWarning(OddsmithWarning):
    def __init__(self, count: int, first: int, reason: str) -> None:
        super().__init__(count, first, reason)

    def __str__(self) -> str:
        count, first, reason = self.args
        return (
            f"{text.count(count, 'prediction')}, from row {first + 1} on, had to be NaN because "
            f"{reason}."
        )


def warn_of_nan(rows: Mask, reason: str) -> None:
    """Say why the predictions for these rows, if there are any, are NaN."""
    if rows.any():
        warnings.warn(_NaNWarning(rows.sum(), int(rows.argmax()), reason), stacklevel=_STACK_LEVEL)


def warn_of_saved_limits() -> None:
    """Say that a saved model knows only one of the hyperplanes that separate its rows."""
    warnings.warn(
        "These are the limits for one central separating hyperplane. The others would reveal "
        "rows, so they are not saved; with the data, a prediction close to it may prove "
        "undetermined.",
        OddsmithWarning,
        stacklevel=_STACK_LEVEL,
    )


@contextmanager
def warning_once() -> Iterator[Callable[[int], None]]:
    """Merge the warnings of several chunks. After each, call the result with its number of rows."""
    merged: dict[str, Any] = {}
    start = 0

    def after(n_rows: int) -> None:
        nonlocal start
        while caught:
            if isinstance(warning := caught.pop(0).message, _NaNWarning):
                count, first, reason = warning.args
                earlier = merged[reason].args if reason in merged else (0, start + first)
                merged[reason] = _NaNWarning(earlier[0] + count, earlier[1], reason)
            else:
                merged[str(warning)] = warning
        start += n_rows

    with warnings.catch_warnings(record=True, action="always") as caught:
        yield after
    for warning in merged.values():
        warnings.warn(warning, stacklevel=3)
