"""The candidates of `om.screen`, as terms of the data or as the columns of a matrix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.data import Column, Numbers, Source, as_source
from oddsmith.data.matrices import as_matrix, default_names, is_sparse, whole_matrix
from oddsmith.errors import DataError, OddsmithError
from oddsmith.formula import column_names, parse_expression
from oddsmith.formula.special_terms import split_formula
from oddsmith.formula.syntax import quote
from oddsmith.many.model_data import ModelData
from oddsmith.results.table import free_name


@dataclass(frozen=True)
class Candidates:
    """Each of the `names` is a column of the `matrix`, one of the `columns`, or a term in those."""

    names: Sequence[str]
    columns: Mapping[str, Column]
    matrix: Matrix | None = None
    # Whether the columns are the data's own, and so may be in the formula already.
    are_in_data: bool = False

    @classmethod
    def of(cls, given: Any, source: Source, names: Sequence[str] | None) -> Candidates:
        given = [given] if isinstance(given, str) else given
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            other = as_source(given)
            other.prefetch(own := other.variable_names)
            found = cls(own, {name: other.labels(name) for name in own})
            source.check_aligned(given, len(other), "candidates")
        elif is_sparse(given) or not all(isinstance(name, str) for name in given):
            matrix = as_matrix(given)
            if is_sparse(matrix) or matrix.dtype.kind not in "biuf" or hasattr(matrix, "mask"):
                matrix = whole_matrix(matrix.tocsc() if is_sparse(matrix) else matrix, None).matrix
            source.check_aligned(matrix, matrix.shape[0], "candidates")
            found = cls(list(map(str, () if names is None else names)), {}, matrix)
            found = replace(found, names=found.names or default_names(matrix.shape[1]))
            if len(found.names) != matrix.shape[1]:
                raise DataError(
                    f"The matrix has {matrix.shape[1]:,} columns, but names= has "
                    f"{len(found.names):,} names."
                )
        else:
            found = cls._of_terms(list(map(str, given)), source)
        if names is not None and found.matrix is None:
            raise OddsmithError("names= is for a matrix of candidates. Leave it out.")
        if not found.names:
            raise OddsmithError("There are no candidates. Give a list of columns, or a matrix.")
        return found

    @classmethod
    def _of_terms(cls, terms: Sequence[str], source: Source) -> Candidates:
        terms, needed = [source.find(term) or term for term in terms], list[str]()
        for term in terms:
            mentioned = [term] if source.find(term) else list(column_names(parse_expression(term)))
            # A term may mention a constant, such as pi, but a typing error is refused at once.
            needed += list(filter(None, map(source.find, mentioned))) or map(
                source.resolve, mentioned
            )
        source.prefetch(needed := list(dict.fromkeys(needed)))
        columns = {name: source.labels(name) for name in needed}
        return cls(list(dict.fromkeys(terms)), columns, are_in_data=True)

    def numeric(self) -> Integers:
        """The positions of those that are one column of numbers."""
        if self.matrix is not None:
            return np.arange(len(self.names))
        columns = map(self.columns.get, self.names)
        return np.flatnonzero([isinstance(c, Numbers) and not c.is_time for c in columns])

    def take(self, positions: Integers) -> Candidates:
        """Some of them, which for a matrix are adjacent, with no data but their own."""
        names = [self.names[k] for k in positions.tolist()]
        if self.matrix is not None:
            return Candidates(names, {}, self.matrix[:, positions[0] : positions[-1] + 1])
        is_term = not all(name in self.columns for name in names)
        columns = self.columns if is_term else {name: self.columns[name] for name in names}
        return replace(self, names=names, columns=columns)

    def values(self) -> Floats:
        """A row for each candidate. They must be `numeric`."""
        if self.matrix is None:
            return np.array([column.values for column in self.columns.values()])  # type: ignore[union-attr]
        matrix = self.matrix.toarray() if is_sparse(self.matrix) else self.matrix
        return np.asarray(matrix.T, np.float64)

    def added_to(self, model: ModelData) -> ModelData:
        """The model with the first candidate as its last term."""
        term, columns = self.names[0], self.columns
        if not self.are_in_data:
            column = columns[term] if self.matrix is None else Numbers(self.values()[0])
            columns = {(term := free_name(term, model.columns)): column}
        if term in columns:
            term = quote(term)
        else:
            mentioned = {name.casefold() for name in column_names(parse_expression(term))}
            columns = {name: own for name, own in columns.items() if name.casefold() in mentioned}
        formula = f"{model.formula} + {term}"
        if "absorbed" in split_formula(model.formula).special:
            formula = model.formula.replace("~", f"~ {term} +", 1)
        return replace(model, formula=formula, columns={**model.columns, **columns})
