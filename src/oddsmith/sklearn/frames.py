"""Frames that need a formula: those with text or categories, and any that comes with one."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.data import Column, Factor, Source, as_source
from oddsmith.data.conversion import is_instance
from oddsmith.data.frames import matrix_source
from oddsmith.data.matrices import is_matrix
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.rereading import read_population
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import DataError, OddsmithError, OddsmithWarning, listing
from oddsmith.formula.special_terms import DESCRIPTIONS, split_formula
from oddsmith.formula.values import is_complete, missing_rows


def has_categories(X: Any) -> bool:
    """Whether X is a frame with a column that is neither numeric nor Boolean."""
    if is_instance(X, "pandas", "DataFrame"):
        return any(dtype.kind not in "biuf" for dtype in X.dtypes)
    if is_instance(X, "polars", "DataFrame"):
        return not all(dtype.is_numeric() or str(dtype) == "Boolean" for dtype in X.dtypes)
    return False


def columns_of(X: Any, names: list[str] | None = None) -> Source:
    """A frame, or a matrix whose columns have these names or else x0, x1 and so on."""
    return matrix_source(X, names) if is_matrix(X) else as_source(X)


def whole_formula(terms: object, response: str, has_intercept: bool) -> str:
    """The model's formula, from an estimator's `formula` parameter."""
    terms = "." if terms is None else terms
    if not isinstance(terms, str) or "~" in (terms := terms.strip().removeprefix("~").strip()):
        raise OddsmithError(
            f'formula must be text with no response, such as "~ age + log(dose)", not {terms!r}. '
            "The response is the y that is given to fit."
        )
    formula = f"{response} ~ {terms}" + " - 1" * (not has_intercept)
    for term in split_formula(formula).special.keys() - {"smooth"}:
        raise OddsmithError(f"An estimator's formula cannot have {DESCRIPTIONS[term]}. Use om.glm.")
    return formula


def refuse_missing(source: Source, columns: dict[str, Column]) -> None:
    """Every row needs a prediction, so none can be left out."""
    for name, column in columns.items():
        if (missing := missing_rows(column)) is not None:
            raise DataError(
                f"{name!r} is missing (NaN) in {source.where(int(missing.argmax()))}. Fill in the "
                "missing values first, as with an imputer."
            )


@dataclass(frozen=True)
class FrameEncoder:
    """Gives the linear predictors of new rows, for any coefficients of the model's columns."""

    spec: DesignSpec
    # For each predictor that is a factor, the position of its level with the most weight.
    commonest: dict[int, int]

    @classmethod
    def of(cls, spec: DesignSpec, source: Source, weights: Floats | None) -> FrameEncoder:
        used = None if weights is None else np.flatnonzero(weights)
        rows = read_population(spec, source, {}, used)
        commonest = {
            k: int(np.bincount(own.codes, None if weights is None else weights[used]).argmax())
            for k, own in enumerate(rows.variables)
            if isinstance(own, Factor)
        }
        return cls(spec, commonest)

    def linear_predictors(self, source: Source, coef: Floats) -> Floats:
        """`coef` has a column for each linear predictor, as does the result."""
        for name in self.spec.column_names:
            if name in self.spec.state.kinds:
                source.resolve(name)
        rows = read_population(self.spec, source, {}, None)
        refuse_missing(source, dict(rows.columns))
        variables, unseen = list(rows.variables), []
        for k, (predictor, own) in enumerate(
            zip(self.spec.schema.predictors, variables, strict=True)
        ):
            if is_complete(own):
                continue
            if not isinstance(own, Factor):
                row = int(np.isfinite(np.atleast_2d(own.values)).all(axis=0).argmin())
                raise DataError(f"{predictor.label!r} is not finite in {source.where(row)}.")
            variables[k] = replace(own, codes=np.where(own.codes < 0, self.commonest[k], own.codes))
            unseen.append(f"{predictor.label!r} (as {predictor.levels[self.commonest[k]]!r})")
        if unseen:
            warnings.warn(
                "Levels that the training rows did not have are predicted as the most frequent "
                f"level, in {listing(unseen)}.",
                OddsmithWarning,
                stacklevel=5,
            )
        layout = Layout(self.spec.schema.stored_like(variables), len(source))
        stored = layout.to_stored() @ coef
        parts = [layout.encode(variables, own).times(stored) for own in layout.slices()]
        return np.concatenate(parts) + rows.offset()[:, None]
