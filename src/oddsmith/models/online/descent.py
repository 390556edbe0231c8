"""Logistic regression by a step of fixed rate for each row in turn, as it is worked by hand."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.execution.progress import progress
from oddsmith.families import LINKS

# With fewer multiplications than this, Python is done before Numba would have loaded.
COMPILE_FROM = 500_000
# Compiled code cannot be interrupted, so it is given about this much work at a time.
_SPELL = 50_000_000


def _descend(
    x: Any, y: Any, offset: Any, coef: Any, rate: float, squared: bool, ends: Any, steps: Any
) -> None:
    """An epoch for each row of `ends`, which gets its last coefficients. Lists serve as arrays.

    If `steps` is not empty, it gets each step's η and the multiple of its row that was added.
    """
    columns, rows, traced = range(len(coef)), range(len(y)), len(steps) > 0
    for epoch in range(len(ends)):
        for i in rows:
            row, eta = x[i], offset[i]
            for j in columns:
                eta += coef[j] * row[j]
            # Both probabilities come from the smaller odds, so that neither overflows or cancels.
            odds = math.exp(-abs(eta))
            larger = 1 / (1 + odds)
            smaller = odds * larger
            move = rate * (y[i] - 1 + smaller if eta > 0 else y[i] - smaller)
            if squared:
                move *= smaller * larger
            for j in columns:
                coef[j] += move * row[j]
            if traced:
                steps[epoch, i, 0], steps[epoch, i, 1] = eta, move
        ends[epoch] = coef


@cache
def _kernel() -> Callable[..., None]:
    from oddsmith.design.kernels import compiled

    return compiled(_descend)


@dataclass(frozen=True)
class Descent:
    """The rows, in order and with a 0/1 response, and the rule for each step."""

    x: Floats
    y: Floats
    offset: Floats
    rate: float
    squared: bool

    def run(self, start: Floats, epochs: int, steps: Floats | None = None) -> Floats:
        """The coefficients after each epoch. `steps`, of shape epochs × rows × 2, is filled in."""
        steps = np.empty((0, 0, 2)) if steps is None else steps
        ends, rule = np.empty((epochs, len(start))), (self.rate, self.squared)
        if (self.x.size + 4 * len(self.y)) * epochs < COMPILE_FROM:
            lists = (array.tolist() for array in (self.x, self.y, self.offset, start))
            _descend(*lists, *rule, ends, steps)  # type: ignore[call-arg]
            return ends
        coef, stride = start.copy(), 1 + _SPELL // (self.x.size + 20 * len(self.y))
        with progress("Stepping", math.ceil(epochs / stride)) as advance:
            for first in range(0, epochs, stride):
                spell = slice(first, first + stride)
                _kernel()(self.x, self.y, self.offset, coef, *rule, ends[spell], steps[spell])
                advance()
        return ends

    def margins(self, coef: Floats) -> Floats:
        """How far each row's η is on the side of its response, for one or more sets of `coef`."""
        return (coef @ self.x.T + self.offset) * (2 * self.y - 1)

    def losses(self, margins: Floats) -> Floats:
        """Each row's (y − p)², or its negative log-likelihood."""
        return LINKS["logit"].inverse(-margins) ** 2 if self.squared else np.logaddexp(0, -margins)

    def loss(self, coef: Floats) -> Floats:
        """The loss over all the rows, for each row of `coef`."""
        parts = np.array_split(coef, min(len(coef), 1 + len(coef) * len(self.y) // 2**20))
        return np.concatenate([self.losses(self.margins(part)).sum(axis=1) for part in parts])
