"""An output's average, with every row given the same value of a variable or the same change.

Only the terms that contain the variable are encoded again.
"""

from __future__ import annotations

from collections.abc import Mapping

from oddsmith.arrays import Floats
from oddsmith.effects.averages import Averages
from oddsmith.effects.standardisation import (
    Encoded,
    Evaluated,
    GradientParts,
    PopulationBlock,
    Standardiser,
    defined,
)
from oddsmith.formula.values import Variable


def observed_means(rows: Standardiser) -> Averages:
    """The mean of the rows as they are."""
    observed = rows.observed
    return rows.average(lambda b: _with_gradient(rows, b, observed[b], (rows.all_terms, b.design)))


def changed_means(
    rows: Standardiser, changes: Mapping[int, Variable], offset: Floats | None
) -> Averages:
    """The mean with some variables, and perhaps the offset, replaced in every row."""
    terms = rows.terms_with(changes)
    rest = rows.all_terms.without(terms)
    changes, undefined = defined(changes)
    variables = rows.replaced(changes)
    offset = (rows.offset if offset is None else offset + rows.undefined) + undefined

    def of_block(block: PopulationBlock) -> tuple[Floats, GradientParts]:
        design = terms.layout.encode(variables, block.rows)
        finite = rest.finite(rest.product(block.design) + terms.product(design), offset[block.rows])
        at = rows.evaluate(finite, rest.limits(rest.moves(block.design), terms.moves(design)))
        return _with_gradient(rows, block, at, (rest, block.design), (terms, design))

    return rows.average(of_block)


def _with_gradient(
    rows: Standardiser, block: PopulationBlock, at: Evaluated, *designs: Encoded
) -> tuple[Floats, GradientParts]:
    parts: GradientParts = {}
    for entry in rows.output.jacobian(at.eta, at.value):
        parts |= rows.gradient_parts(block, entry, *designs)
    return at.value, parts
