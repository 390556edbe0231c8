"""The design matrix of a penalised model, and which of its columns the penalty covers."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask, Matrix
from oddsmith.data.matrices import MatrixColumn, is_sparse
from oddsmith.design.encoded.blocks import Block, Blocks
from oddsmith.design.encoded.design_matrix import Design
from oddsmith.design.encoded.encoding import EncodedDesign, block_fields, encode
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.encoded.sparse import eye
from oddsmith.design.schema import INTERCEPT, Schema, TermVariable, check_size
from oddsmith.design.training import TrainingData
from oddsmith.errors import OddsmithError, suggest
from oddsmith.execution.threads import thread_map
from oddsmith.formula.values import Variable

# Entries of a matrix that one thread copies at a time.
_COPIED_VALUES = 1 << 18


def with_all_levels(unpenalised: Sequence[str | int], schema: Schema) -> Schema:
    """The schema in which each penalised factor has a column for every level.

    A factor whose contrasts the formula states keeps them.
    """
    if schema.matrix:
        return schema
    free = _free_terms(unpenalised, schema)

    def in_full(part: TermVariable) -> TermVariable:
        is_stated = schema.predictors[part.predictor].contrast != "treatment"
        return part._replace(contrasted=part.contrasted and is_stated)

    terms = [
        term if k in free else tuple(map(in_full, term)) for k, term in enumerate(schema.terms)
    ]
    check_size(schema := replace(schema, terms=tuple(terms)))
    return schema


def _free_terms(unpenalised: Sequence[str | int], schema: Schema) -> set[int]:
    """The positions of the named terms. Spaces, and the order within a:b, make no difference."""

    def key(label: object) -> frozenset[str]:
        return frozenset("".join(str(label).split()).split(":"))

    if not unpenalised:
        return set()
    known = {key(label): k for k, label in enumerate(schema.term_labels)}
    for k, term in enumerate(schema.terms):
        known.setdefault(key(":".join(schema.predictors[i].expression for i, _ in term)), k)
    for name in unpenalised:
        if key(name) not in known:
            hint = suggest(str(name), schema.term_labels, "terms")
            raise OddsmithError(f"The model has no term {name!r} to leave unpenalised. {hint}")
    return {known[key(name)] for name in unpenalised}


def term_of_columns(schema: Schema) -> Integers:
    """The term of each column. Each column of a matrix is a term of its own."""
    if schema.matrix:
        return np.arange(sum(schema.widths))
    return np.repeat(np.arange(len(schema.terms)), schema.widths)


def term_names(schema: Schema) -> Sequence[str]:
    """The names of those terms."""
    return schema.names if schema.matrix else schema.term_labels


def free_columns(unpenalised: Sequence[str | int], schema: Schema) -> Mask:
    """The intercept and the columns of the unpenalised terms."""
    terms = term_of_columns(schema)
    is_free = np.zeros(len(terms), bool)
    is_free[: schema.intercept] = True
    if not schema.matrix:
        return is_free | np.isin(terms, list(_free_terms(unpenalised, schema)))
    width, positions = schema.matrix.n_columns, {}
    if any(isinstance(name, str) for name in unpenalised):
        positions = dict(zip(schema.names, range(-schema.intercept, width), strict=True))
    for name in set(unpenalised) - {INTERCEPT}:
        position = positions.get(name, -1) if isinstance(name, str) else name
        if not 0 <= position < width:
            raise OddsmithError(
                f"X has no column {name!r} to leave unpenalised. Give a column's name, or its "
                f"position from 0 to {width - 1:,}."
            )
        is_free[position + schema.intercept] = True
    return is_free


def is_tall(n_rows: int, n_columns: int) -> bool:
    """Whether a dense design is solved quicker with its whole Hessian than a column at a time."""
    return n_columns <= 100 or (n_columns <= 1_000 and n_rows >= n_columns**2 / 25)


def may_collapse(formula: str, arguments: Container[str]) -> bool:
    """Identical rows are collapsed, unless something is needed of each row as it was given."""
    return "cluster" not in arguments and "(" not in formula.replace("factor(", "")


def encode_for_penalty(
    collapses: bool, schema: Schema, variables: Sequence[Variable], per_row: dict[str, Floats]
) -> EncodedDesign:
    """Encode the rows. A matrix is copied just once, into the form that its solver reads."""
    if not (variables and isinstance(variable := variables[0], MatrixColumn)):
        return encode(schema, variables, per_row, collapses)
    matrix, first, size = variable.matrix, int(schema.intercept), sum(schema.widths)
    n_rows, centre = matrix.shape[0], np.zeros(size)
    if is_sparse(matrix):
        from oddsmith.design.encoded.sparse_design import SparseDesign

        slices = [slice(n_rows)]
        cells = matrix.tocsc()  # which may be the caller's own until `unshare`
        designs: list[Design] = [SparseDesign(np.ones((first, n_rows)), size - first, 0, cells)]
    else:
        # Any central value keeps the digits of a column whose mean is far from zero.
        centre[first:] = np.sort(matrix[:: n_rows // 5 + 1], axis=0)[min(n_rows // 2, 2)] * first
        slices = Layout(schema, n_rows).slices() if is_tall(n_rows, size) else [slice(n_rows)]
        designs = list(thread_map(lambda rows: _centred(matrix[rows], centre, first), slices))
    blocks = [Block(d, **block_fields(per_row, s)) for d, s in zip(designs, slices, strict=True)]
    return EncodedDesign(Blocks(blocks), eye(size), centre, np.ones(size), 0, None)


def unshare(training: TrainingData) -> None:
    """Give the data their own copy of a sparse matrix. Made last, it adds nothing to the peak."""
    schema, encoded = training.spec.schema, training.encoded
    if not (schema.matrix and schema.matrix.sparse):
        return
    block: Any = encoded.blocks.merged()
    given: Any = training.source.column(schema.matrix.expression)
    if np.may_share_memory(block.design.cells.data, given.entries):
        block.design.cells = block.design.cells.copy()


def _centred(matrix: Matrix, centre: Floats, first: int) -> Design:
    n_rows, width = matrix.shape
    dense = np.empty((first + width, n_rows))
    dense[:first] = 1

    def copy(ends: tuple[int, int]) -> None:
        own = slice(first + ends[0], first + ends[1])
        np.subtract(matrix.T[slice(*ends)], centre[own, None], out=dense[own])

    run = max(_COPIED_VALUES // n_rows, 16)
    list(thread_map(copy, list(pairwise([*range(0, width, run), width]))))
    return Design.of_dense(dense)
