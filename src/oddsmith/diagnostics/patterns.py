"""Covariate patterns: rows that the model cannot tell apart, pooled into one."""

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.blocks import Block
from oddsmith.diagnostics.fitted_rows import FittedRows

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def pooled(fitted: FittedRows) -> FittedRows:
    """The same fit with one row for each pattern. Pooling changes no estimate.

    The offset is part of a pattern, except in a Poisson model of rates, where exposures add up.
    """
    adds_exposure = fitted.family.pools_exposure and fitted.link.is_log

    def keys_of(block: Block, _: slice) -> Integers:
        design = fitted.own_design(block)
        offset = [] if adds_exposure or block.offset is None else [block.offset]
        return _hashes([*design.dense, *design.values, *design.codes, *offset], len(block))

    keys = np.concatenate(list(fitted.each(keys_of)))
    ordered = np.sort(keys)
    if fitted.count == len(fitted) and (ordered[1:] != ordered[:-1]).all():
        return fitted
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    weights = fitted.weights * fitted.frequency
    totals = np.bincount(pattern, weights).astype(np.float64)
    y = np.bincount(pattern, weights * fitted.y) / totals
    shift = np.zeros(len(first))
    if adds_exposure:
        relative = np.exp(fitted.eta - fitted.eta[first][pattern])
        shift = np.log(np.bincount(pattern, weights * relative) / totals)
    is_first = np.zeros(len(keys), bool)
    is_first[first] = True

    def pool(block: Block, rows: slice) -> Block:
        kept, own = block.take(is_first[rows]), pattern[rows][is_first[rows]]
        offset = None if kept.offset is None else kept.offset + shift[own]
        return Block(kept.design, y[own], totals[own], offset)

    return fitted.regrouped(pool)


def _hashes(columns: list[Floats], n_rows: int) -> Integers:
    """A 64-bit hash of each row. A million distinct rows collide once in 40 million data sets."""
    keys = np.zeros(n_rows, np.uint64)
    for column in columns:
        keys ^= (column + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        keys ^= keys >> np.uint64(32)
        keys *= _HASH_MULTIPLIER
    return keys
