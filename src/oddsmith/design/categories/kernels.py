"""The information of a long multinomial design with few columns, for which BLAS is slow."""

from itertools import islice

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.categories.baseline import Baseline
from oddsmith.design.categories.grams import PairGrams
from oddsmith.design.kernels import compiled
from oddsmith.design.matrix import StoredGram
from oddsmith.families.categories import Coupling

# Sets of weights that share the work on each product of two columns.
_TOGETHER = 5
_RUN = 512


class CompiledBaseline(Baseline):
    """For a design with no coded columns."""

    def _own_gram(self, coupling: Coupling) -> PairGrams:
        dense, pairs = np.ascontiguousarray(self.rows.design.dense), self._pairs(coupling)
        grams = {}
        while some := list(islice(pairs, _TOGETHER)):
            weights = [own for _, _, own in some]
            halves = np.zeros((_TOGETHER, len(dense), len(dense)))
            _add_lower_halves(dense, tuple((weights * _TOGETHER)[:_TOGETHER]), halves)
            for (k, j, _), half in zip(some, halves, strict=False):
                grams[k, j] = StoredGram(half + np.tril(half, -1).T)
        return PairGrams([], grams, self.n_predictors)


def _lower_halves(dense: Floats, weights: tuple[Floats, ...], out: Floats) -> None:
    for start in range(0, dense.shape[1], _RUN):
        rows = slice(start, start + _RUN)
        a, b, c = weights[0][rows], weights[1][rows], weights[2][rows]
        d, e = weights[3][rows], weights[4][rows]
        for j in range(len(dense)):
            x = dense[j][rows]
            for k in range(j + 1):
                z = dense[k][rows]
                of_a = of_b = of_c = of_d = of_e = 0.0
                for i in range(len(x)):
                    product = x[i] * z[i]
                    of_a += product * a[i]
                    of_b += product * b[i]
                    of_c += product * c[i]
                    of_d += product * d[i]
                    of_e += product * e[i]
                for which, total in enumerate((of_a, of_b, of_c, of_d, of_e)):
                    out[which, j, k] += total


# Adding in another order is what lets the sums use vector instructions.
_add_lower_halves = compiled(_lower_halves, fastmath={"reassoc", "contract"})
