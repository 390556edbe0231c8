"""One coefficient, read in words."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.core.interpretation import Part, are_ratios, by_position, interpret_terms
from oddsmith.core.model import FittedModel
from oddsmith.core.scale import Scale
from oddsmith.design.schema import PredictorVariable, Schema
from oddsmith.design.spec import DesignSpec
from oddsmith.families.domain import domain_of
from oddsmith.formula import column_names, parse_expression
from oddsmith.results import text
from oddsmith.results.text import figure, series
from oddsmith.summary.coefficients import coefficient_table

_TRENDS = ("linear", "quadratic", "cubic")


class _Column(NamedTuple):
    term: int
    # The predictors that it is a change in, each with the position of its own column.
    changes: dict[int, int]
    # Factors that are coded in full compare nothing: they only say where it holds.
    within: list[str]


def _decode(schema: Schema, position: int) -> _Column:
    """The term and levels of a column of the design matrix."""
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


def explain_coefficients(fit: FittedModel, positions: Iterable[int]) -> Iterator[str]:
    """A paragraph on each of these coefficients, which begins with its name."""
    record, description, rows = fit.record, fit.description, coefficient_table(fit).to_dicts()
    estimates, parameters, terms = record.estimates, record.parameters, interpret_terms(description)
    term_at, is_ratio = by_position(terms), are_ratios(record, terms)
    for position in positions:
        name, value = rows[position]["term"], rows[position]["estimate"]
        column, scale = int(parameters.columns[position]), description.scale_of(position)
        symbol = "θ" if parameters.shared and not column else "β"
        stated = f"{name}: {symbol} = {figure(value)}." if scale else f"{name} = {figure(value)}."
        if position in estimates.aliased:
            yield f"{name} has no estimate: its column is empty, or follows from earlier ones."
        elif math.isnan(value):
            yield f"{name} has no estimate: the data are separated, and leave even its sign open."
        elif scale is None:
            yield f"{stated} It is a parameter of the distribution, and multiplies no column."
        elif math.isinf(value):
            yield (
                f"{stated} The data are separated: it {'rises' if value > 0 else 'falls'} without "
                "limit as the fit improves, so they give it a direction but no size."
            )
        else:
            if absorbed := estimates.aliased[estimates.null[position] != 0].tolist():
                names = series(parameters.names[k] for k in absorbed)
                meaning = f"It also takes up the part of {names}, so it has no meaning alone."
            else:
                part, decoded = term_at[position].part, _decode(parameters.schema, column)
                coefficient = _Coefficient(record.spec, part, scale, decoded, value)
                meaning = coefficient.meaning(is_ratio[position])
            yield " ".join([stated, meaning, *_wald_test(rows[position], fit.df_test)])


@dataclass(frozen=True)
class _Coefficient:
    """A finite estimate, and what it multiplies."""

    spec: DesignSpec
    part: Part
    scale: Scale
    column: _Column
    value: float

    def meaning(self, is_ratio: bool) -> str:
        column, scale, value = self.column, self.scale, self.value
        predictors, conditions = self.spec.schema.predictors, self._conditions()
        if caveat := self._no_plain_meaning(conditions is not None):
            return caveat
        where = f"where {series(conditions)}" if conditions else ""
        if not column.changes:
            return self._baseline(where, conditions is not None)
        first, *others = (_change(predictors[i], own) for i, own in column.changes.items())
        where = f"{text.capitalised(where)}, " if where else ""
        has_ratio, ratio = is_ratio and scale.exponentiated, figure(np.exp(value))
        if len(others) > 1:
            return (
                f"{f'{where}it' if where else 'It'} is what {series([first, *others])} add to "
                f"{scale.name} together, beyond all that they add in smaller groups."
            )
        if others:
            effect = f"{figure(abs(value))} {'lower' if value < 0 else 'higher'} with {others[0]}"
            words = f"{where}the change in {scale.name} that goes with {first} is {effect}"
            words += f", which multiplies its {scale.ratio} by {ratio}" if has_ratio else ""
            return f"{text.capitalised(words)}."
        if not where and not any(_begins_with_name(predictors[i]) for i in column.changes):
            first = text.capitalised(first)
        words = f"{where}{first} goes with a change of {figure(value)} in {scale.name}"
        words += self._held_fixed()
        if has_ratio:
            return (
                f"{words}. That multiplies {scale.exponentiated} by exp({figure(value)}) = "
                f"{ratio}, which is the {scale.ratio}."
            )
        return f"{words}." + self._direction() * (not scale.exponentiated)

    def _no_plain_meaning(self, has_conditions: bool) -> str | None:
        """Why the coefficient is no change that goes with one variable, if it is not."""
        spec, column, predictors = self.spec, self.column, self.spec.schema.predictors
        offsets = [*spec.offsets, *map(spec.arguments.get, ("offset", "exposure"))]
        others = [predictors[i] for i in sorted(self.part.variables)]
        for index in column.changes:
            predictor, source = predictors[index], _sources(predictors[index].expression)
            related = [other.label for other in others if _sources(other.expression) & source]
            low, high = spec.state.ranges.get(predictor.label, (0, 1))
            if low == high and len(column.changes) == 1 and not column.within:
                return "Its column never varies, so it plays the part of an intercept."
            if len(related) > 1 or predictor.n_columns > 1:
                return (
                    f"It has no meaning alone, since the columns of {series(related)} change "
                    "together. Compare predictions instead."
                )
            if self.part.has_offset and any(source & _sources(o) for o in offsets if o):
                return (
                    f"It has no meaning alone, since the offset changes with {predictor.label} "
                    "too. It is what its column adds beyond the offset."
                )
            if not has_conditions:
                return f"It is the change in {self.scale.name} for a rise of 1 in its column."
        return None

    def _conditions(self) -> list[str] | None:
        """Where the other terms that would add to this change are 0, if they ever all are."""
        schema, column = self.spec.schema, self.column
        own = dict(schema.terms[column.term])
        conditions: dict[int, str] = {}
        for index in self.part.terms:
            term = schema.terms[index]
            if index != column.term and column.changes.keys() <= dict(term).keys():
                others = [(i, schema.predictors[i], c) for i, c in term if i not in own]
                zeros = {
                    i: self._zero(p) for i, p, contrasted in others if contrasted or not p.levels
                }
                if not zeros:
                    return None
                conditions |= zeros
        return [*column.within, *conditions.values()]

    def _zero(self, predictor: PredictorVariable) -> str:
        """The condition under which a variable's columns are 0."""
        label = predictor.label
        if predictor.contrast != "treatment" and predictor.levels:
            return f"η is averaged over the levels of {label}"
        if predictor.levels:
            return f"{label} is {predictor.levels[0]}"
        if predictor.n_columns > 1:
            return f"every column of {label} is 0"
        low, high = self.spec.state.ranges.get(label, (0, 0))
        return f"{label} is 0" + " (which is outside the data)" * (not low <= 0 <= high)

    @property
    def _has_offset(self) -> bool:
        return self.part.has_offset and bool(self.spec.offsets or "offset" in self.spec.arguments)

    @property
    def _has_exposure(self) -> bool:
        return self.part.has_offset and "exposure" in self.spec.arguments

    def _baseline(self, where: str, is_attained: bool) -> str:
        scale = self.scale
        if not is_attained:
            return f"It is a constant in {scale.name}, which the other coefficients add to."
        words = f"It is {scale.name} {where}".rstrip()
        words += ", at an offset of 0" * self._has_offset
        words += ", for an exposure of 1" * self._has_exposure
        low, high = domain_of(scale.family, scale.link).ends
        if scale.link.is_identity or not (scale.inverse and low < self.value < high):
            return f"{words}."
        mean = float(scale.link.inverse(np.array([self.value]))[0])
        shown = f"1 − {figure(1 - mean)}" if scale.symbol == "p" and 0.9999 < mean < 1 else None
        return f"{words}. That gives {scale.symbol} = {shown or figure(mean)}."

    def _held_fixed(self) -> str:
        has_others = len(self.part.variables) > len(self.spec.schema.terms[self.column.term])
        fixed = ["the other variables"] * has_others
        fixed += ["the offset"] * self._has_offset + ["the exposure"] * self._has_exposure
        return f", with {series(fixed)} held fixed" if fixed else ""

    def _direction(self) -> str:
        scale = self.scale
        low, high = domain_of(scale.family, scale.link).means
        if scale.link.is_identity or math.isnan(low) or not self.value:
            return ""
        way = "rises" if (self.value > 0) == (high > low) else "falls"
        return f" So {scale.symbol} {way}, by an amount that depends on where it starts."


def _wald_test(row: Mapping[str, float], df: float) -> Iterator[str]:
    if row["std_error"] > 0 and math.isfinite(row["statistic"]):
        df = row.get("df", df)
        statistic = f"{'z' if df == math.inf else 't'} = {figure(row['statistic'], 3)}"
        statistic += "" if df == math.inf else f" on {text.degrees(df)} df"
        yield (
            f"Its standard error is {figure(row['std_error'])}, so the Wald test that it is 0 has "
            f"{statistic} and p-value {text.p_value(row['p_value'])}."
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
    reference = levels[own if predictor.contrast == "diff" else 0]
    return f"{label} being {levels[own + 1]} rather than {reference}"


def _begins_with_name(predictor: PredictorVariable) -> bool:
    """Whether the words for its change begin with the user's name, which keeps its case."""
    return bool(predictor.levels) and predictor.contrast != "poly"
