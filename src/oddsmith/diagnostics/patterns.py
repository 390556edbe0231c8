"""Covariate patterns: rows that the model cannot tell apart, pooled into one."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.blocks import Block, Blocks
from oddsmith.diagnostics.fitted_rows import FittedRows
from oddsmith.families import Poisson

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def pooled(fitted: FittedRows) -> FittedRows:
    """The same fit with one row for each pattern. Pooling changes no estimate.

    The offset is part of a pattern, except in a Poisson model of rates, where exposures add up.
    """
    problem = fitted.problem
    adds_exposure = isinstance(problem.family, Poisson) and problem.link.name == "log"

    def keys_of(block: Block, _: slice) -> Integers:
        design = fitted.own_design(block)
        offset = [] if adds_exposure or block.offset is None else [block.offset]
        return _fingerprints([*design.dense, *design.values, *design.codes, *offset], len(block))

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
    leads = np.zeros(len(keys), bool)
    leads[first] = True

    def pool(block: Block, rows: slice) -> Block:
        kept, mine = block.take(leads[rows]), pattern[rows][leads[rows]]
        offset = None if kept.offset is None else kept.offset + shift[mine]
        return Block(kept.design, y[mine], totals[mine], offset)

    blocks = Blocks(list(fitted.each(pool)))
    return FittedRows(replace(problem, blocks=blocks), fitted.position, fitted.last_inverse)


def _fingerprints(columns: list[Floats], n_rows: int) -> Integers:
    """64 bits for each row. A million distinct rows collide once in 40 million data sets."""
    keys = np.zeros(n_rows, np.uint64)
    for column in columns:
        keys ^= (column + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        keys ^= keys >> np.uint64(32)
        keys *= _MIXER
    return keys
