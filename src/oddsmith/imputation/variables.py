"""Which columns take part in an imputation, and the method of each."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.data.level_order import as_text_if_sorted, is_ordinal
from oddsmith.errors import DataError, OddsmithError, choose

# What each method is called in a sentence.
METHODS = {
    "pmm": "predictive mean matching",
    "normal": "Bayesian linear regression",
    "logistic": "logistic regression",
    "multinomial": "multinomial regression",
    "ordinal": "ordinal regression",
}
_NUMERIC_METHODS = ("pmm", "normal")
# Text with more levels than this takes part only if it is asked for by name.
_MOST_LEVELS = 50
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|seqn|rownames?|index)$|^(row|unnamed.*|)$)|[a-z]I[Dd]$"
)


@dataclass(frozen=True, eq=False)
class ImputedVariable:
    """A column of the imputation model. It may be complete, and so only predict others."""

    name: str
    method: str
    # The rows that have a value, and those that do not.
    observed: Integers
    missing: Integers
    # In the observed rows: standardised numbers, or else the codes of categories.
    values: Floats | Integers
    # The mean and standard deviation of numbers.
    centre: float = 0.0
    scale: float = 1.0

    @property
    def is_numeric(self) -> bool:
        return self.method in _NUMERIC_METHODS

    @cached_property
    def counts(self) -> Integers:
        """How often each category was observed."""
        return np.bincount(self.values.astype(np.intp))

    @property
    def width(self) -> int:
        """The number of its columns in the design matrix."""
        return 1 if self.is_numeric else len(self.counts) - 1

    @cached_property
    def coding(self) -> Floats:
        """A row for each centred dummy column, with its value in each category.

        The commonest category is the reference, so that the labels' order does not matter.
        """
        dummies = np.delete(np.eye(len(self.counts)), self.counts.argmax(), axis=0)
        return dummies - (dummies @ self.counts / len(self.values))[:, None]

    def encode(self, values: Floats | Integers) -> Floats:
        """The design's columns for these values, on a new axis before that of the rows."""
        if self.is_numeric:
            return np.asarray(values, float)[..., None, :]
        return np.moveaxis(self.coding.take(values.astype(np.intp), axis=1), 0, -2)


def choose_variables(
    source: Source, names: Collection[str], asked: Collection[str], methods: Mapping[str, str]
) -> tuple[list[ImputedVariable], dict[str, str]]:
    """The variables among `names`, and the reason that each of the others is left out.

    A column that was `asked` for by name is used if it can be.
    """
    variables, left_out = [], {}
    for name in names:
        try:
            column = as_text_if_sorted(source.column(name))
            if isinstance(column, Factor) and name not in asked:
                source.check_levels(name, column)
        except DataError as error:
            if name in asked:
                raise
            left_out[name] = f"cannot be read ({str(error).removesuffix('.')})"
            continue
        is_missing = column.codes < 0 if isinstance(column, Factor) else np.isnan(column.values)
        observed, missing = np.flatnonzero(~is_missing), np.flatnonzero(is_missing)
        values = (column.codes if isinstance(column, Factor) else column.values)[observed]
        distinct = np.unique(values)
        reason = {0: "has no values", 1: "is constant"}.get(len(distinct))
        if name not in asked and len(distinct):
            reason = _why_unsuitable(name, column, distinct, len(observed)) or reason
        if reason:
            left_out[name] = reason
            continue
        if (is_infinite := ~(np.abs(values) <= limits.LARGEST_VALUE)).any():
            at = int(is_infinite.argmax())
            raise DataError(
                f"{name!r} is {values[at]:g} in {source.where(int(observed[at]))}, which cannot "
                "be used to impute. Correct it, make it missing, or exclude the column."
            )
        method = _method(name, column, len(distinct), methods.get(name))
        if method in _NUMERIC_METHODS:
            centre, scale = float(values.mean()), float(values.std())
            standardised = (values - centre) / scale
            variable = ImputedVariable(name, method, observed, missing, standardised, centre, scale)
        else:
            codes = np.searchsorted(distinct, values)
            variable = ImputedVariable(name, method, observed, missing, codes)
        variables.append(variable)
    return variables, left_out


def _why_unsuitable(name: str, column: Column, distinct: Any, n_observed: int) -> str | None:
    """Why a column is left out unless it is asked for."""
    count = len(distinct)
    if isinstance(column, Factor):
        if count > _MOST_LEVELS or count > max(n_observed / 2, 5):
            return f"has {count:,} different labels (like an identifier or free text)"
        return None
    if column.is_time:
        return "holds dates with missing values" if n_observed < len(column) else None
    # Identifiers beyond 2**53 cannot all be told apart as numbers.
    if (count <= 5 and distinct[0] < 2**53) or (distinct % 1).any():
        return None
    numbers_rows = count == len(column) > 20 and distinct[0] in (0, 1) and distinct[-1] <= count
    return "looks like an identifier" if numbers_rows or _IDENTIFIER_NAME.search(name) else None


def _method(name: str, column: Column, count: int, given: str | None) -> str:
    """The method that was given, if it suits a column of so many values, or else the default."""
    is_factor = isinstance(column, Factor)
    if given is not None:
        choose(f"method for {name!r}", given, METHODS)
    elif count == 2:
        given = "logistic"
    elif isinstance(column, Numbers):
        given = "pmm"
    else:
        given = "ordinal" if column.ordered else "multinomial"
    if given in _NUMERIC_METHODS:
        if is_factor:
            raise OddsmithError(
                f"{name!r} holds categories, and the method {given!r} is for numbers. Use "
                '"logistic", "multinomial" or "ordinal".'
            )
        if given == "normal" and isinstance(column, Numbers) and column.is_time:
            raise OddsmithError(f'{name!r} holds dates, for which the method is "pmm".')
        return given
    if count > (most := 2 if given == "logistic" else limits.CATEGORIES):
        advice = '"multinomial", or merge rare ones' if is_factor else '"pmm"'
        advice = "fewer categories, or exclude the column" if is_factor and most > 2 else advice
        raise OddsmithError(
            f"{name!r} has {count:,} different values, and the method {given!r} takes at most "
            f"{most}. Use {advice}."
        )
    if given == "ordinal" and count > 2 and isinstance(column, Factor) and not is_ordinal(column):
        raise OddsmithError(
            f"The labels of {name!r} have no order. Make it an ordered categorical column, or use "
            'the method "multinomial".'
        )
    return "logistic" if count == 2 else given
