"""Compiled loops over the groups of the largest factor, for a model that has several factors.

The matrix B links those groups to the other effects. Group g has the entries
`values[:, starts[g]:starts[g + 1]]`, in increasing order of column. For two entries a and b of one
group, the Schur complement's entry for their columns is stored at `rows[a] + columns[b]`.
"""

from oddsmith.arrays import Floats, Integers
from oddsmith.design.encoded.kernels import compiled


@compiled
def subtract_gram(
    starts: Integers, rows: Integers, columns: Integers, values: Floats, schur: Floats
) -> None:
    """Subtract BᵀB from the lower triangle."""
    for own in values:
        for g in range(len(starts) - 1):
            for a in range(starts[g], starts[g + 1]):
                row, value = rows[a], own[a]
                for b in range(starts[g], a + 1):
                    schur[row + columns[b]] -= value * own[b]


@compiled
def add_sampled_product(
    starts: Integers,
    rows: Integers,
    columns: Integers,
    values: Floats,
    inverse: Floats,
    out: Floats,
) -> None:
    """Add the entries of BS⁻¹ that are where B has its own."""
    for r in range(len(values)):
        own = values[r]
        for g in range(len(starts) - 1):
            for a in range(starts[g], starts[g + 1]):
                row, total = rows[a], 0.0
                for b in range(starts[g], starts[g + 1]):
                    total += inverse[row + columns[b]] * own[b]
                out[r, a] += total
