"""Rows of covariates, and the design that a formula makes of them."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.data.source import ReadAs
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.new_data import read_new_rows
from oddsmith.design.prepare import prepare
from oddsmith.design.spec import DesignSpec
from oddsmith.design.training import TrainingData
from oddsmith.errors import DataError, OddsmithError
from oddsmith.families import Family
from oddsmith.formula import parse_expression, quote

TREATMENT = "treatment"


class Rows(Source):
    """Some rows of a source, perhaps repeated, with more columns. None may have a missing value."""

    def __init__(
        self,
        base: Source,
        picked: Integers | None = None,
        added: Mapping[str, Floats] | None = None,
    ) -> None:
        self.base, self.picked, self.added = base, picked, added or {}
        super().__init__([*(name for name in base.names if name not in self.added), *self.added])
        self._converted: dict[tuple[str, ReadAs], Column] = {}

    def __len__(self) -> int:
        return len(self.base if self.picked is None else self.picked)

    def find(self, name: str) -> str | None:
        return name if name in self.added else self.base.find(name)

    def where(self, row: int) -> str:
        return self.base.where(row if self.picked is None else int(self.picked[row]))

    def read(self, name: str, read_as: ReadAs) -> Column:
        if (name := self.resolve(name)) in self.added:
            return Numbers(self.added[name])
        if (key := (name, read_as)) not in self._converted:
            column = self.base.read(name, read_as)
            if not isinstance(self.base, Rows):
                self._require_complete(name, column)
            self._converted[key] = column if self.picked is None else column.take(self.picked)
        return self._converted[key]

    def _require_complete(self, name: str, column: Column) -> None:
        gaps = column.codes < 0 if isinstance(column, Factor) else ~np.isfinite(column.values)
        if gaps.any():
            raise DataError(
                f"The covariate {name!r} is missing or infinite in "
                f"{self.base.where(int(gaps.argmax()))}. Remove such rows, or fill them in."
            )


def right_side(formula: object) -> str:
    """The terms of a formula, whose response may be left out since the truth supplies it."""
    if not isinstance(formula, str):
        raise OddsmithError(f"formula must be text such as '~ age + I(age^2)', not {formula!r}.")
    return re.sub(r"^[^~`'\"]*~", "", formula).strip()


def label_of(covariate: str) -> str:
    """The name of a covariate's coefficient."""
    return parse_expression(quote(covariate)).label


def encode(terms: str, rows: Source, means: Floats, family: Family) -> TrainingData:
    """Learn the design of some terms, with the true means as the response."""
    response = "y"
    while rows.find(response) is not None:
        response += "_"
    source = Rows(rows, added={response: means})
    training = prepare(f"{response} ~ {terms}", source, family, None, {})
    _require_all(training.used_rows, source)
    return training


def design_times(spec: DesignSpec, rows: Source, coef: Floats) -> tuple[Floats, Floats | None]:
    """Xβ, for a vector or a matrix β, and the offset."""
    new = read_new_rows(spec, rows, {})
    _require_all(new.used_rows, rows)
    layout = Layout(spec.schema, len(rows))
    stored = layout.to_stored() @ coef
    parts = [layout.encode(new.variables, span).times(stored) for span in layout.slices()]
    return np.concatenate(parts), new.offset


def _require_all(kept: Integers | None, rows: Source) -> None:
    if kept is not None:
        lost = np.setdiff1d(np.arange(len(rows)), kept)
        raise DataError(
            f"A term of the formula has no value in {len(lost):,} rows of covariates, such as "
            f"{rows.where(int(lost[0]))}. Write terms that are defined for all their values."
        )
