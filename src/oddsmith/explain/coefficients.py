"""One coefficient, read in words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from oddsmith.core.model import FittedModel
from oddsmith.design.schema import PredictorVariable, Schema
from oddsmith.explain.vocabulary import Vocabulary, figure, series, vocabulary
from oddsmith.families.domain import domain_of
from oddsmith.formula import column_names, parse_expression
from oddsmith.results import text
from oddsmith.summary.comparisons import readings
from oddsmith.summary.ratios import are_ratios
from oddsmith.summary.summary import ratio_name

_TRENDS = ("linear", "quadratic", "cubic")


class _Column(NamedTuple):
    term: int
    # The predictors that it is a change in, each with the position of its own column.
    changes: dict[int, int]
    # Factors that are coded in full compare nothing: they only say where it holds.
    within: list[str]


def _column(schema: Schema, position: int) -> _Column:
    term = int(np.searchsorted(np.cumsum(schema.widths), position, "right"))
    rest, column = position - sum(schema.widths[:term]), _Column(term, {}, [])
    for index, contrasted in schema.terms[term]:
        predictor = schema.predictors[index]
        rest, own = divmod(rest, predictor.size - contrasted)
        if predictor.levels and not contrasted:
            column.within.append(f"{predictor.label} is {predictor.levels[own]}")
        else:
            column.changes[index] = own
    return column


def _sources(expression: str) -> set[str]:
    return set(column_names(parse_expression(expression)))


class Reader:
    """Says what each of a fit's coefficients means."""

    def __init__(self, fit: FittedModel) -> None:
        self.fit, self.schema = fit, fit.record.spec.schema
        self.rows, self.parameters = fit.table().to_dicts(), fit.record.parameters
        self.sources = [_sources(p.expression) for p in self.schema.predictors]
        self.is_ratio = are_ratios(fit.record, readings(fit.record))
        spec = fit.record.spec
        offsets = [*spec.offsets, *map(spec.arguments.get, ("offset", "exposure"))]
        self.offset_sources = set[str]().union(*map(_sources, filter(None, offsets)))

    def read(self, position: int) -> str:
        """A paragraph that begins with the coefficient's name."""
        row, estimates = self.rows[position], self.fit.record.estimates
        name, value = row["term"], row["estimate"]
        is_threshold = self.parameters.shared and not self.parameters.columns[position]
        stated = f"{name}: {'θ' if is_threshold else 'β'} = {figure(value)}."
        if position in estimates.aliased:
            return f"{name} has no estimate: its column is empty, or follows from earlier ones."
        if math.isnan(value):
            return f"{name} has no estimate: the data are separated, and leave even its sign open."
        if math.isinf(value):
            way = "rises" if value > 0 else "falls"
            return (
                f"{stated} The data are separated: it {way} without limit as the fit improves, so "
                "they give it a direction but no size."
            )
        if estimates.null[position].any():
            tied = (
                self.parameters.names[k] for k in estimates.aliased[estimates.null[position] != 0]
            )
            meaning = f"It also takes up the part of {series(tied)}, so it has no meaning alone."
        else:
            column = _column(self.schema, int(self.parameters.columns[position]))
            words = vocabulary(self.fit.record, position)
            meaning = self._meaning(column, value, words, self.is_ratio[position])
        return " ".join([stated, meaning, *self._uncertainty(row)])

    def _meaning(self, column: _Column, value: float, words: Vocabulary, is_ratio: bool) -> str:
        predictors = self.schema.predictors
        conditions = self._conditions(column)
        for index in column.changes:
            predictor, source = predictors[index], self.sources[index]
            kin = [p.label for p, s in zip(predictors, self.sources, strict=True) if s & source]
            low, high = self.fit.record.spec.state.ranges.get(predictor.label, (0, 1))
            if low == high and len(column.changes) == 1 and not column.within:
                return "Its column never varies, so it plays the part of an intercept."
            if len(kin) > 1 or predictor.n_columns > 1:
                return (
                    f"It has no meaning alone, since the columns of {series(kin)} change "
                    "together. Compare predictions instead."
                )
            if source & self.offset_sources:
                return (
                    f"It has no meaning alone, since the offset changes with {predictor.label} "
                    "too. It is what its column adds beyond the offset."
                )
            if conditions is None:
                return f"It is the change in {words.scale} for a rise of 1 in its column."
        where = f"where {series(conditions)}" if conditions else ""
        if not column.changes:
            return self._baseline(value, where, conditions is not None, words)
        first, *others = (_change(predictors[i], own) for i, own in column.changes.items())
        where = f"{where[0].upper()}{where[1:]}, " if where else ""
        effect, ratio = f"{figure(abs(value))} {'lower' if value < 0 else 'higher'}", np.exp(value)
        if len(others) > 1:
            lead = f"{where}it" if where else "It"
            return (
                f"{lead} is what {series([first, *others])} add to {words.scale} together, beyond "
                "all that they add in smaller groups."
            )
        if others:
            said = f"{where}the change in {words.scale} that goes with {first} is {effect} with "
            said += others[0]
            if words.multiplied and is_ratio:
                said += f", which multiplies its {self._ratio_name} by {figure(ratio)}"
            return f"{text.capitalised(said)}."
        if not where and not any(_begins_with_name(predictors[i]) for i in column.changes):
            first = text.capitalised(first)
        said = f"{where}{first} goes with a change of {figure(value)} in {words.scale}"
        said += self._held(column)
        if words.multiplied and is_ratio:
            return (
                f"{said}. That multiplies {words.multiplied} by exp({figure(value)}) = "
                f"{figure(ratio)}, which is the {self._ratio_name}."
            )
        return f"{said}." + self._direction(value, words) * (not words.multiplied)

    @property
    def _ratio_name(self) -> str:
        return ratio_name(self.fit.record) or "ratio"

    def _conditions(self, column: _Column) -> list[str] | None:
        """Where the other terms that would add to this change are 0, if they ever all are."""
        own = dict(self.schema.terms[column.term])
        held: dict[int, str] = {}
        for number, term in enumerate(self.schema.terms):
            if number != column.term and column.changes.keys() <= dict(term).keys():
                others = [(i, self.schema.predictors[i], c) for i, c in term if i not in own]
                found = {
                    i: self._zero(p) for i, p, contrasted in others if contrasted or not p.levels
                }
                if not found:
                    return None
                held |= found
        return [*column.within, *held.values()]

    def _zero(self, predictor: PredictorVariable) -> str:
        label = predictor.label
        if predictor.contrast != "treatment" and predictor.levels:
            return f"η is averaged over the levels of {label}"
        if predictor.levels:
            return f"{label} is {predictor.levels[0]}"
        if predictor.n_columns > 1:
            return f"every column of {label} is 0"
        low, high = self.fit.record.spec.state.ranges.get(label, (0, 0))
        return f"{label} is 0" + " (which is outside the data)" * (not low <= 0 <= high)

    def _baseline(self, value: float, where: str, is_attained: bool, words: Vocabulary) -> str:
        spec = self.fit.record.spec
        if not is_attained:
            return f"It is a constant in {words.scale}, which the other coefficients add to."
        said = f"It is {words.scale} {where}".rstrip()
        if spec.offsets or "offset" in spec.arguments:
            said += ", at an offset of 0"
        if "exposure" in spec.arguments:
            said += ", for an exposure of 1"
        low, high = domain_of(self.fit.family, self.fit.link).ends
        if self.fit.link.name == "identity" or not (words.inverse and low < value < high):
            return f"{said}."
        mean = float(self.fit.link.inverse(np.array([value]))[0])
        shown = f"1 − {figure(1 - mean)}" if words.symbol == "p" and 0.9999 < mean < 1 else None
        return f"{said}. That gives {words.symbol} = {shown or figure(mean)}."

    def _held(self, column: _Column) -> str:
        spec = self.fit.record.spec
        has_others = len(self.schema.predictors) > len(self.schema.terms[column.term])
        held = ["the other variables"] * has_others
        held += ["the offset"] * bool(spec.offsets or "offset" in spec.arguments)
        held += ["the exposure"] * ("exposure" in spec.arguments)
        return f", with {series(held)} held fixed" if held else ""

    def _direction(self, value: float, words: Vocabulary) -> str:
        low, high = domain_of(self.fit.family, self.fit.link).means
        if self.fit.link.name == "identity" or math.isnan(low) or not value:
            return ""
        way = "rises" if (value > 0) == (high > low) else "falls"
        return f" So {words.symbol} {way}, by an amount that depends on where it starts."

    def _uncertainty(self, row: Mapping[str, float]) -> Iterator[str]:
        if not (row["std_error"] > 0 and math.isfinite(row["statistic"])):
            return
        df = row.get("df", self.fit.df_test)
        z = f"{'z' if df == math.inf else 't'} = {figure(row['statistic'], 3)}"
        z += "" if df == math.inf else f" on {text.degrees(df)} df"
        yield (
            f"Its standard error is {figure(row['std_error'])}, so the Wald test that it is 0 has "
            f"{z} and p-value {text.p_value(row['p_value'])}."
        )


def _change(predictor: PredictorVariable, own: int) -> str:
    label, levels = predictor.label, predictor.levels
    if not levels:
        return f"a rise of 1 in {label}"
    if predictor.contrast == "poly":
        trend = _TRENDS[own] if own < len(_TRENDS) else f"degree-{own + 1}"
        return f"a rise of 1 in the {trend} score of {label}"
    if predictor.contrast == "sum":
        return f"{label} being {levels[own]} rather than the average over its levels"
    if predictor.contrast == "helmert":
        return (
            f"1/{own + 2} of the step to {label} {levels[own + 1]} from its earlier levels' average"
        )
    return f"{label} being {levels[own + 1]} rather than {levels[0]}"


def _begins_with_name(predictor: PredictorVariable) -> bool:
    """Whether the words for its change begin with the user's name, which keeps its case."""
    return bool(predictor.levels) and predictor.contrast != "poly"
