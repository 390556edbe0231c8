"""Stochastic gradient descent with a constant learning rate, taking the rows in order."""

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
_WORK_PER_CALL = 50_000_000


def _descend(
    x: Any, y: Any, offset: Any, coef: Any, rate: float, squared: bool, path: Any, steps: Any
) -> None:
    """Run one epoch for each row of `path`, and store its final coefficients there.

    If `steps` is not empty, it gets each step's η and the multiple of its row that was added.
    The inputs are lists when this runs as Python, and arrays when it is compiled.
    """
    columns, rows, traced = range(len(coef)), range(len(y)), len(steps) > 0
    for epoch in range(len(path)):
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
        path[epoch] = coef


@cache
def _kernel() -> Callable[..., None]:
    from oddsmith.design.encoded.kernels import compiled

    return compiled(_descend)


@dataclass(frozen=True)
class GradientDescent:
    """The rows, in order and with a 0/1 response, the learning rate and the loss."""

    x: Floats
    y: Floats
    offset: Floats
    rate: float
    squared: bool

    def run(self, start: Floats, epochs: int, steps: Floats | None = None) -> Floats:
        """The coefficients after each epoch. `steps`, of shape epochs × rows × 2, is filled in."""
        steps = np.empty((0, 0, 2)) if steps is None else steps
        path, rule = np.empty((epochs, len(start))), (self.rate, self.squared)
        if (self.x.size + 4 * len(self.y)) * epochs < COMPILE_FROM:
            lists = (array.tolist() for array in (self.x, self.y, self.offset, start))
            _descend(*lists, *rule, path, steps)  # type: ignore[call-arg]
            return path
        coef, stride = start.copy(), 1 + _WORK_PER_CALL // (self.x.size + 20 * len(self.y))
        with progress("Stepping", math.ceil(epochs / stride)) as advance:
            for first in range(0, epochs, stride):
                batch = slice(first, first + stride)
                _kernel()(self.x, self.y, self.offset, coef, *rule, path[batch], steps[batch])
                advance()
        return path

    def margins(self, coef: Floats) -> Floats:
        """Each row's η, signed to be positive if it predicts the response, for each `coef`."""
        return (coef @ self.x.T + self.offset) * (2 * self.y - 1)

    def losses(self, margins: Floats) -> Floats:
        """Each row's (y − p)², or its negative log-likelihood."""
        return LINKS["logit"].inverse(-margins) ** 2 if self.squared else np.logaddexp(0, -margins)

    def loss(self, coef: Floats) -> Floats:
        """The loss over all the rows, for each row of `coef`."""
        chunks = np.array_split(coef, min(len(coef), 1 + len(coef) * len(self.y) // 2**20))
        return np.concatenate([self.losses(self.margins(chunk)).sum(axis=1) for chunk in chunks])
