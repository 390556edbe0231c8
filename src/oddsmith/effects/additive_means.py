"""A fast path for the means at many values of variables that interact with no others.

With one linear predictor, each setting then adds the same amount to every row's η. The results
for one setting's groups are together.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.core.predictor import Limits
from oddsmith.design.encoded.blocks import add_parts
from oddsmith.design.encoded.sparse import CooMatrix, as_matrix, identity, stack
from oddsmith.effects.averages import Averages, scale_rows
from oddsmith.effects.interpolation import interpolate
from oddsmith.effects.standardisation import PopulationBlock, Standardiser, fill_missing
from oddsmith.effects.term_subsets import TermSubset
from oddsmith.execution.threads import thread_map
from oddsmith.formula.values import Variable
from oddsmith.prediction.linear_predictors import Moves
from oddsmith.solve.linear_programs import distinct_rows

# The key in `Limits` and `Moves` of the only linear predictor.
_ETA = 0, 1


def additive_means(rows: Standardiser, settings: Mapping[int, Variable]) -> Averages:
    """The means with every row given each of the settings in turn."""
    settings, undefined = fill_missing(settings)
    count, n_groups = len(next(iter(settings.values()))), rows.n_groups
    terms, rest = rows.split(settings)
    design = terms.layout.encode(rows.replaced(settings), slice(0, count))
    (amounts,) = terms.product(design)
    of_amounts = terms.gradient(design.sparse() if design.n_cells else design.dense.T)
    products = thread_map(lambda block: rest.product(block.design), rows.blocks)
    finite, order, parts = rest.finite(np.hstack(list(products)), rows.offset), [], []
    for alike, limits in _limit_classes(rows, rest, terms.moves(design), count):
        eta = rows.output.at_limits(finite, limits)
        for some, means, slopes in _interpolated(rows, rest, eta, amounts[alike]):
            direct = scale_rows(of_amounts[np.repeat(alike[some], n_groups)], slopes)
            parts.append(Averages(means.value, means.gradient + direct))
            order.append(alike[some])
    starts = np.argsort(np.concatenate(order)) * n_groups
    means = Averages.concatenate(parts).take(np.add.outer(starts, np.arange(n_groups)).ravel())
    return Averages(means.value + np.repeat(undefined + np.zeros(count), n_groups), means.gradient)


def _limit_classes(
    rows: Standardiser, rest: TermSubset, of_settings: Moves, count: int
) -> Iterator[tuple[Integers, Limits]]:
    """The settings that send the same rows to the same limits, with those limits."""
    if not of_settings:
        yield np.arange(count), {}
        return
    moves = stack(list(thread_map(lambda block: rest.moves(block.design)[_ETA], rows.blocks)))
    first, row_kind = distinct_rows(moves)
    moves, (examples, kind) = moves[first], distinct_rows(of_settings[_ETA])
    classes: dict[bytes, list[int]] = {}
    batch = max(1, 100_000 // len(first))
    for start in range(0, len(examples), batch):
        some = examples[start : start + batch]
        pairs = stack([moves] * len(some)), of_settings[_ETA][np.repeat(some, len(first))]
        limits = rest.limits(*({_ETA: each} for each in pairs))[_ETA]
        for k, pattern in enumerate(limits.reshape(len(some), -1), start):
            classes.setdefault(pattern.tobytes(), []).append(k)
    for key, kinds in classes.items():
        yield np.flatnonzero(np.isin(kind, kinds)), {_ETA: np.frombuffer(key)[row_kind]}


def _interpolated(
    rows: Standardiser, terms: TermSubset, eta: Floats, amounts: Floats
) -> Iterator[tuple[Integers, Averages, Floats]]:
    """`_shifted` at any number of amounts, some at a time, with their positions."""
    shifted, output = partial(_shifted, rows, terms, eta), rows.output

    def monitored(result: tuple[Averages, Floats]) -> Floats:
        return np.hstack([part.reshape(-1, rows.n_groups) for part in (result[0].value, result[1])])

    if output.link.is_log and not output.domain.bounded and np.ptp(amounts) < 100:
        # An amount added to η multiplies the mean.
        factors = np.exp(amounts - amounts[0])[:, None]
        pieces: Any = [(np.arange(len(amounts)), factors, shifted(amounts[:1]))]
    else:
        pieces = interpolate(shifted, monitored, amounts)
    for some, weights, (means, slopes) in pieces:
        if weights is not None:
            weights = as_matrix(CooMatrix.of(weights).kron(identity(rows.n_groups)), rows.sparse)
            means = Averages(weights @ means.value, weights @ means.gradient)
            slopes = weights @ slopes
        yield some, means, slopes


def _shifted(
    rows: Standardiser, terms: TermSubset, eta: Floats, amounts: Floats
) -> tuple[Averages, Floats]:
    """With each amount added to η: the mean μ, its gradient through `terms`, and the mean dμ/dη."""

    def of_block(block: PopulationBlock) -> Sequence[Any]:
        parts = []
        for amount in amounts:
            at = rows.evaluate(eta[:, block.rows] + amount, {})
            ((_, _, slope),) = rows.output.jacobian(at.eta, at.value)
            (gradient,) = block.mean_rows(slope, block.design)
            parts.append((block.mean(at.value[0]), block.mean(slope), gradient))
        means, slopes, gradients = zip(*parts, strict=True)
        return [np.concatenate(means), np.concatenate(slopes), stack(gradients)]

    means, slopes, gradients = reduce(add_parts, thread_map(of_block, rows.blocks))
    return Averages(means, terms.gradient(gradients)), slopes
