"""How a schema's columns are stored: which are written out in full, and which stay as codes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.data import Factor, Numbers
from oddsmith.design.matrices import Entries, assemble, eye, identity
from oddsmith.design.matrix import Design
from oddsmith.design.schema import Schema, TermVariable
from oddsmith.formula.values import Variable

# Below this much work for XᵀX, dummy columns cost less than loading the compiled kernels.
SMALL_WORK = 3e7
# A factor with this many cells is solved for level by level.
LARGE_FACTOR = 128
# A block's dense part should fit in cache, yet be large beside Python's cost for each call.
BLOCK_VALUES = 3 << 19
BLOCK_ROWS = 1 << 15


class _Placed(NamedTuple):
    term: tuple[TermVariable, ...]
    column: int  # its first column in the model
    width: int
    stored: int  # its first dense column


class _Coded(NamedTuple):
    """One term, or several small ones crossed, with a slot for each cell."""

    members: list[_Placed]
    term: tuple[TermVariable, ...]  # the parts of all the members
    first_slot: int


class Layout:
    """Turns variables into `Design` blocks, and the model's coefficients into stored ones."""

    def __init__(self, schema: Schema, n_rows: int) -> None:
        self.schema, self.n_rows = schema, n_rows
        self.n_columns = sum(schema.widths)
        small = n_rows * self.n_columns**2 <= SMALL_WORK
        self.dense: list[_Placed] = []
        coded = []
        self.n_dense = column = 0
        for term, width in zip(schema.terms, schema.widths, strict=True):
            if small or not self._is_worth_coding(term, width):
                self.dense.append(_Placed(term, column, width, self.n_dense))
                self.n_dense += width
            else:
                coded.append(_Placed(term, column, width, 0))
            column += width
        self.coded: list[_Coded] = []
        self.n_slots = self.n_diagonal = 0
        for members in self._grouped(coded):
            term = tuple(part for placed in members for part in placed.term)
            self.coded.append(_Coded(members, term, self.n_slots))
            slots = self._cells(term)
            self.n_slots += slots
            self.n_diagonal = slots if slots > LARGE_FACTOR and schema.is_categorical(term) else 0
        self._codings = {
            part: schema.predictors[part.predictor].coding(part.contrasted).array().T.copy()
            for part in {part for placed in self.dense for part in placed.term}
            if schema.predictors[part.predictor].levels
        }

    def _sizes(self, term: tuple[TermVariable, ...]) -> list[int]:
        return [self.schema.predictors[i].size for i, _ in term]

    def _cells(self, term: tuple[TermVariable, ...]) -> int:
        return math.prod(self._sizes(term))

    def _grouped(self, coded: list[_Placed]) -> list[list[_Placed]]:
        """Small factors share a code, since XᵀWX costs the square of the number of codes.

        The kernels expect coded columns with values first, and the largest factor last.
        """
        categorical = [placed for placed in coded if self.schema.is_categorical(placed.term)]
        groups: list[list[_Placed]] = []
        for placed in sorted(categorical, key=lambda placed: -placed.width):
            for group in groups:
                if math.prod(self._cells(p.term) for p in (*group, placed)) <= LARGE_FACTOR:
                    group.append(placed)
                    break
            else:
                groups.append([placed])
        return [[p] for p in coded if not self.schema.is_categorical(p.term)] + groups[::-1]

    def _is_worth_coding(self, term: tuple[TermVariable, ...], width: int) -> bool:
        numeric = math.prod(self.schema.predictors[i].n_columns for i, _ in term)
        return width >= 4 * numeric and self._cells(term) <= 8 * width

    def to_stored(self) -> Matrix:
        """The matrix from the model's coefficients to those of the stored columns."""
        if not self.coded:
            return eye(self.n_columns)
        pieces = [(placed.stored, placed.column, identity(placed.width)) for placed in self.dense]
        for coded in self.coded:
            for placed in coded.members:
                codings = [
                    self.schema.predictors[i].coding(contrasted)
                    if member is placed
                    else Entries.of(np.ones((self.schema.predictors[i].size, 1)))
                    for member in coded.members
                    for i, contrasted in member.term
                ]
                coding = reduce(Entries.kron, codings[::-1])
                pieces.append((self.n_dense + coded.first_slot, placed.column, coding))
        return assemble((self.n_dense + self.n_slots, self.n_columns), pieces).matrix()

    def numeric_columns(self) -> tuple[list[int], list[int]]:
        """Where the columns of terms with no factor are, in the model and among the dense."""
        pairs = [
            (placed.column + k, placed.stored + k)
            for placed in self.dense
            if placed.term and not any(part in self._codings for part in placed.term)
            for k in range(placed.width)
        ]
        return [column for column, _ in pairs], [stored for _, stored in pairs]

    def plain_columns(self) -> dict[str, int]:
        """The dense column of each predictor that is stored as it stands, by its expression."""
        return {
            self.schema.predictors[term[0].predictor].expression: stored
            for term, _, width, stored in self.dense
            if len(term) == width == 1 and term[0] not in self._codings
        }

    def slices(self, n_rows: int | None = None, most: int = BLOCK_ROWS) -> list[slice]:
        """The blocks of all the rows, or of so many. They do not depend on the threads."""
        n_rows = self.n_rows if n_rows is None else n_rows
        rows = min(most, BLOCK_ROWS, max(BLOCK_VALUES // max(self.n_dense, 1), 4 * self.n_dense))
        # Each block has its own share of XᵀWX to clear and add, which must not outweigh its rows.
        entries = (self.n_slots - self.n_diagonal) * self.n_slots
        rows = max(rows, min(entries // 2, 2 * BLOCK_ROWS), entries // 8)
        count = max(1, -(-n_rows // rows))
        edges = [n_rows * k // count for k in range(count + 1)]
        return [slice(edges[k], edges[k + 1]) for k in range(count)]

    def encode(self, variables: Sequence[Variable], rows: slice) -> Design:
        """The design for some rows. It shares no memory with the variables."""
        n_rows = rows.stop - rows.start
        dense = np.empty((self.n_dense, n_rows))
        for term, _, width, stored in self.dense:
            only = variables[term[0].predictor] if len(term) == 1 else None
            if isinstance(only, Numbers):
                dense[stored] = only.values[rows]
            elif isinstance(only, Factor):
                # With this mode `take` writes in place, and the codes are known to be in range.
                target = dense[stored : stored + width]
                self._codings[term[0]].take(only.codes[rows], axis=1, out=target, mode="clip")
            else:
                factors = [self._columns(part, variables[part.predictor], rows) for part in term]
                dense[stored : stored + width] = reduce(_interact, factors) if term else 1.0
        codes: list[Integers] = []
        values: list[Floats] = []
        for coded in self.coded:
            self._encode_cells(coded, variables, rows, codes, values)
        return Design(
            dense,
            np.array(codes, np.uint32).reshape(len(codes), n_rows),
            np.array(values).reshape(len(values), n_rows),
            self.n_slots,
            self.n_diagonal,
        )

    def _columns(self, part: TermVariable, variable: Variable, rows: slice) -> Floats:
        if isinstance(variable, Factor):
            return self._codings[part].take(variable.codes[rows], axis=1)
        values = variable.values
        return values[None, rows] if values.ndim == 1 else values[:, rows]

    def _encode_cells(
        self,
        coded: _Coded,
        variables: Sequence[Variable],
        rows: slice,
        codes: list[Integers],
        values: list[Floats],
    ) -> None:
        """Add a coded column for each combination of the term's numeric columns."""
        cell = np.full(rows.stop - rows.start, coded.first_slot, np.uint32)
        shifts, numeric, stride = [0], [], 1
        for part, size in zip(coded.term, self._sizes(coded.term), strict=True):
            variable = variables[part.predictor]
            if isinstance(variable, Factor):
                cell += variable.codes[rows].astype(np.uint32) * stride
            else:
                shifts = [shift + k * stride for k in range(size) for shift in shifts]
                numeric.append(self._columns(part, variable, rows))
            stride *= size
        codes += [cell + shift if shift else cell for shift in shifts]
        if numeric:
            values += list(reduce(_interact, numeric))

    def slot_scale(self, value_reach: Floats) -> Floats:
        """A bound on each slot's entries, from the bounds on the coded columns' values."""
        column_scale, used = np.ones(self.n_slots), 0
        for coded in self.coded:
            if not self.schema.is_categorical(coded.term):
                shape = [self.schema.predictors[i].n_columns for i, _ in reversed(coded.term)]
                bounds = value_reach[used : used + math.prod(shape)].reshape(shape)
                spread = np.broadcast_to(bounds, self._sizes(coded.term)[::-1]).ravel()
                column_scale[coded.first_slot : coded.first_slot + len(spread)] = spread
                used += bounds.size
        return column_scale


def _interact(first: Floats, second: Floats) -> Floats:
    """All products of two sets of columns, with those of the first varying fastest."""
    return (second[:, None] * first).reshape(len(second) * len(first), first.shape[1])
