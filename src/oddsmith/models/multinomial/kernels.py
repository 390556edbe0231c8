"""Passes over a long multinomial design with few columns, for which NumPy and BLAS are slow."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.encoded.design_matrix import StoredGram
from oddsmith.design.encoded.kernels import compiled
from oddsmith.models.categories.grams import PairGrams
from oddsmith.models.categories.margins import Pairs
from oddsmith.models.multinomial.family import LARGEST_LOG_ODDS
from oddsmith.models.multinomial.margins import BaselineMargins

# Sets of weights that share the work on each product of two columns.
_BATCH = 5
# Rows worked on at once, so that all their columns stay in the cache.
_SCORE_TILE, _GRAM_TILE = 512, 256
# log 2 in two parts, of which the first has exact multiples.
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
_SERIES = np.array([1 / math.factorial(power) for power in range(14)])
# Adding in another order is what lets the sums use vector instructions.
_REASSOCIATE = {"reassoc", "contract"}


class CompiledMargins(BaselineMargins):
    """For a design with no coded columns."""

    def compiled_sums(self, coef: Floats, deviance: bool, gram: bool) -> Sequence[Any] | None:
        if len(self.dense) or self.alive is not None:
            return None
        rows, count = self.rows, self.n_predictors
        dense, coef = np.ascontiguousarray(rows.design.dense), coef.reshape(count, -1)
        weights = rows.weigh(np.ones(len(rows)))
        probabilities, against = np.empty((count + 1, len(rows) * gram)), np.empty(len(rows))
        score = np.zeros_like(coef)
        _add_scores(dense, self.classes, weights, coef, probabilities, against, score)
        if not against.max() < math.exp(LARGEST_LOG_ODDS - 1):
            return None
        weighted = rows.weigh(probabilities) if gram else probabilities
        pairs = (
            (k, j, weighted[k] * probabilities[j]) for k, j in combinations(range(count + 1), 2)
        )
        return (
            2 * rows.total(np.log1p(against)) if deviance else None,
            score.ravel(),
            self._pair_grams(pairs) if gram else None,
        )

    def _pair_grams(self, pairs: Pairs) -> PairGrams:
        dense, grams = np.ascontiguousarray(self.rows.design.dense), {}
        below = np.tri(len(dense), dtype=bool)
        while batch := list(islice(pairs, _BATCH)):
            weights = [own for _, _, own in batch]
            triangles = np.zeros((_BATCH, len(dense), len(dense)))
            _add_lower_triangles(dense, tuple((weights * _BATCH)[:_BATCH]), triangles)
            for (k, j, _), triangle in zip(batch, triangles, strict=False):
                grams[k, j] = StoredGram(np.where(below, triangle, triangle.T))
        return PairGrams([], grams, self.n_predictors)


@partial(compiled, fastmath={"contract"})
def _exponentiate(values: Floats, powers: Floats) -> None:
    """exp in place, as 2ⁿ times a series, which unlike the C library's uses vector instructions."""
    bits = powers.view(np.int64)
    for i in range(len(values)):
        x = min(max(values[i], -708.0), LARGEST_LOG_ODDS)
        n = np.floor(x * (1 / math.log(2)) + 0.5)
        rest, total = x - n * _LOG_2_HIGH - n * _LOG_2_LOW, 0.0
        for power in range(12, -1, -2):
            total = total * (rest * rest) + (_SERIES[power] + rest * _SERIES[power + 1])
        values[i] = 0.0 if values[i] < x else total
        bits[i] = (np.int64(np.int32(n)) + 1023) << 52
    for i in range(len(values)):
        values[i] *= powers[i]


@partial(compiled, fastmath=_REASSOCIATE, error_model="numpy")
def _add_scores(
    dense: Floats,
    classes: Integers,
    weights: Floats,
    coef: Floats,
    probabilities: Floats,
    against: Floats,
    score: Floats,
) -> None:
    """Add to `score`. Fill the odds `against` each row's category, and any `probabilities`."""
    count, last = len(coef) + 1, len(dense) - 1
    table = np.empty((count, _SCORE_TILE))
    scratch, shares = np.empty(_SCORE_TILE), np.empty(_SCORE_TILE)
    for start in range(0, len(classes), _SCORE_TILE):
        rows = slice(start, start + _SCORE_TILE)
        y, w, others = classes[rows], weights[rows], against[rows]
        table[:] = scratch[:] = others[:] = 0
        # Four columns at a time share the loads and stores. The last column pads the last four.
        for j in range(0, len(dense), 4):
            a, b = dense[j][rows], dense[min(j + 1, last)][rows]
            c, d = dense[min(j + 2, last)][rows], dense[min(j + 3, last)][rows]
            for k in range(1, count):
                eta, own = table[k], coef[k - 1]
                of_a, of_b = own[j], own[j + 1] if j + 1 <= last else 0.0
                of_c = own[j + 2] if j + 2 <= last else 0.0
                of_d = own[j + 3] if j + 3 <= last else 0.0
                for i in range(len(y)):
                    eta[i] += of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
        for i in range(len(y)):
            shares[i] = table[y[i], i]
        for k in range(count):
            odds = table[k][: len(y)]
            for i in range(len(y)):
                odds[i] -= shares[i]
            _exponentiate(odds, scratch)
            for i in range(len(y)):
                others[i] += odds[i] * (y[i] != k)
        for i in range(len(y)):
            shares[i] = 1 / (1 + others[i])
        for k in range(count):
            odds, wanted = table[k], probabilities[k][rows]
            for i in range(len(wanted)):
                wanted[i] = odds[i] * shares[i]
            for i in range(len(y)):
                observed, other = others[i], -odds[i]
                odds[i] = (observed if y[i] == k else other) * shares[i] * w[i]
        for j in range(0, len(dense), 4):
            a, b = dense[j][rows], dense[min(j + 1, last)][rows]
            c, d = dense[min(j + 2, last)][rows], dense[min(j + 3, last)][rows]
            for k in range(1, count):
                residuals = table[k]
                of_a = of_b = of_c = of_d = 0.0
                for i in range(len(y)):
                    of_a += residuals[i] * a[i]
                    of_b += residuals[i] * b[i]
                    of_c += residuals[i] * c[i]
                    of_d += residuals[i] * d[i]
                for place, total in enumerate((of_a, of_b, of_c, of_d)):
                    if j + place <= last:
                        score[k - 1, j + place] += total


@partial(compiled, fastmath=_REASSOCIATE)
def _add_lower_triangles(dense: Floats, weights: tuple[Floats, ...], out: Floats) -> None:
    """Add XᵀWX for each set of weights, on and below the diagonal."""
    for start in range(0, dense.shape[1], _GRAM_TILE):
        rows = slice(start, start + _GRAM_TILE)
        a, b, c = weights[0][rows], weights[1][rows], weights[2][rows]
        d, e = weights[3][rows], weights[4][rows]
        for j in range(len(dense)):
            x = dense[j][rows]
            # Two products share the load of each weight.
            for k in range(0, j + 1, 2):
                u, v = dense[k][rows], dense[min(k + 1, j)][rows]
                ua = ub = uc = ud = ue = va = vb = vc = vd = ve = 0.0
                for i in range(len(x)):
                    xu, xv = x[i] * u[i], x[i] * v[i]
                    ua, va = ua + xu * a[i], va + xv * a[i]
                    ub, vb = ub + xu * b[i], vb + xv * b[i]
                    uc, vc = uc + xu * c[i], vc + xv * c[i]
                    ud, vd = ud + xu * d[i], vd + xv * d[i]
                    ue, ve = ue + xu * e[i], ve + xv * e[i]
                for which, total in enumerate((ua, ub, uc, ud, ue)):
                    out[which, j, k] += total
                if k < j:
                    for which, total in enumerate((va, vb, vc, vd, ve)):
                        out[which, j, k + 1] += total
