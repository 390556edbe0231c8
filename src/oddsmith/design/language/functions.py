"""The functions that a formula may call. Each takes its invocation, then R's arguments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.data import Factor, Numbers
from oddsmith.data.columns import label
from oddsmith.data.order import labelled_in_order, reference_first
from oddsmith.design.language import bases
from oddsmith.design.language.bases import Sample
from oddsmith.design.language.invocation import Invocation
from oddsmith.design.language.operators import numeric, wrap
from oddsmith.design.language.values import Basis, Contrasted, Value, with_contrast
from oddsmith.design.schema import CONTRASTS
from oddsmith.errors import suggest


def _elementwise(operation: Callable[[Any], Any]) -> Callable[..., Value]:
    return lambda call, x: wrap(operation(numeric(call.node, x)))


def _pairwise(operation: Callable[[Any, Any], Any]) -> Callable[..., Value]:
    return lambda call, x, y: wrap(operation(numeric(call.node, x), numeric(call.node, y)))


def _statistic(lesson: Callable[[Sample], float]) -> Callable[..., Value]:
    return lambda call, x, na_rm=True: call.learn(call.numbers(x), lesson)


def _log(call: Invocation, x: Value, base: Value | None = None) -> Value:
    logs = np.log(numeric(call.node, x))
    return wrap(logs if base is None else logs / np.log(numeric(call.node, base)))


def _round(call: Invocation, x: Value, digits: Value = 0.0) -> Value:
    values, unit = numeric(call.node, x), 10.0 ** call.whole(digits, "digits", -15, 15)
    # As in R, the nearer neighbour wins: 0.15 is stored a little under, and so rounds down.
    low, high = np.floor(values * unit) / unit, np.ceil(values * unit) / unit
    excess = (values - low) - (high - values)
    return wrap(np.select([excess < 0, excess > 0], [low, high], np.round(values * unit) / unit))


def _ifelse(call: Invocation, test: Value, yes: Value, no: Value) -> Value:
    truth = call.numbers(test)
    if isinstance(yes, str) and isinstance(no, str):
        return Factor(np.where(np.isnan(truth), -1, truth != 0), (no, yes)).sorted()
    chosen = np.where(truth != 0, numeric(call.node, yes), numeric(call.node, no))
    return Numbers(np.where(np.isnan(truth), np.nan, chosen))


def _list(call: Invocation, *items: Value) -> Value:
    flat = [part for item in items for part in (item if isinstance(item, tuple) else (item,))]
    constants = tuple(item for item in flat if isinstance(item, float | str | bool))
    if not 0 < len(constants) == len(flat) <= limits.DESIGN_COLUMNS:
        raise call.error("a list holds numbers or quoted text. For a factor, write C(x).")
    return constants


def _factor(
    call: Invocation, categories: Value, levels: Value | None = None, ordered: Value | None = None
) -> Factor:
    factor = call.factor(categories)
    if levels is not None:
        given = call.labels(levels, "levels")
        if call.context.source.overlooks_case and not call.context.learning:
            factor = factor.in_case_of(given)
        recoded = factor.recode(given)
        if (lost := (recoded.codes < 0) & (factor.codes >= 0)).any():
            row = int(lost.argmax())
            raise call.error(
                f"levels leaves out {factor.levels[factor.codes[row]]!r}, which is in "
                f"{call.context.source.where(row)}. Add it, or remove those rows."
            )
        factor = replace(recoded, declared=True, stated=True, reference=None)
    if ordered is None:
        return factor
    # Only a factor that the formula itself makes ordered gets polynomial contrasts.
    ranked = call.flag(ordered, "ordered")
    factor = replace(reference_first(factor), ordered=ranked)
    return with_contrast(factor, "poly" if ranked else None, factor.reference)


def _contrast(
    call: Invocation,
    categories: Value,
    contrast: Value | None = None,
    ref: Value | None = None,
    levels: Value | None = None,
) -> Value:
    factor = reference_first(_factor(call, categories, levels))
    name = None if contrast is None else str(contrast).lower().removeprefix("contr.")
    name = "poly" if name == "polynomial" else name
    if name not in (None, *CONTRASTS):
        raise call.error(
            'the contrast must be treatment, sum, poly or helmert. For a reference, write ref="a".'
        )
    if ref is None:
        name = name or (factor.contrast if isinstance(factor, Contrasted) else None)
        return with_contrast(factor, name, None if contrast and name == "sum" else factor.reference)
    if name in ("poly", "helmert") or not isinstance(ref, str | float | bool):
        raise call.error("ref must be one level, of treatment or sum contrasts.")
    if call.context.learning and label(ref) not in factor.levels:
        hint = suggest(label(ref), factor.levels, "levels")
        raise call.error(f"there is no level {label(ref)!r}. {hint}")
    return with_contrast(factor, name or "treatment", label(ref))


def _relevel(call: Invocation, categories: Value, ref: Value) -> Value:
    """As in R, a number is a position among the levels, though it may look like one of them."""
    factor = call.factor(categories)
    if call.context.learning and isinstance(ref, float) and ref.is_integer():
        levels, named = reference_first(factor).levels, label(ref)
        if 1 <= ref <= len(levels):
            ref = levels[int(ref) - 1]
            if named in levels and named != ref:
                raise call.error(
                    f"ref={named} may mean level number {named}, which is {ref!r}, as in R, "
                    f'or the level {named!r}. Write ref="{ref}" or ref="{named}".'
                )
    return _contrast(call, factor, ref=ref)


def _scale(call: Invocation, x: Value, center: Value = True, scale: Value = True) -> Value:
    def lesson(sample: Sample) -> list[float]:
        if isinstance(center, tuple) or isinstance(scale, tuple):
            raise call.error("center and scale must each be TRUE, FALSE or one number.")
        shift = sample.mean() if center is True else call.constants(center or 0.0, "center")[0]
        if isinstance(scale, bool):
            unit = sample.spread(shift) if scale else 1.0
        elif (unit := call.constants(scale, "scale")[0]) == 0:
            raise call.error("scale cannot be 0. To centre only, write scale=FALSE.")
        if unit == 0:
            raise call.error("the column is constant, so it cannot be scaled. Remove the term.")
        return [shift, unit]

    values = call.numbers(x)
    shift, unit = call.learn(values, lesson)
    return Numbers((values - shift) / unit)


def _poly(call: Invocation, x: Value, degree: Value = 1.0, raw: Value = False) -> Value:
    values, order = call.numbers(x), call.whole(degree, "degree", 1, 30)
    if call.flag(raw, "raw"):
        return Basis(np.array([values**power for power in range(1, order + 1)]))

    def lesson(sample: Sample) -> dict[str, list[float]]:
        if len(sample.distinct(order + 1)) <= order:
            raise call.error(f"degree {order} needs at least {order + 1} distinct values.")
        return sample.polynomials(order)

    return Basis(bases.polynomials(values, **call.learn(values, lesson)))


def _knots(
    call: Invocation, x: Floats, df: Value | None, knots: Any, boundary: Any, least_df: int
) -> dict[str, list[float]]:
    def lesson(sample: Sample) -> dict[str, list[float]]:
        ends = sample.range() if boundary is None else call.constants(boundary, "Boundary.knots")
        inside = sample.within(ends[0], ends[-1])
        if len(ends) != 2 or not 0 < ends[1] - ends[0] < np.inf or not inside.size:
            raise call.error("a spline needs values between two different boundary knots.")
        if knots is not None:
            inner = call.constants(knots, "knots")
        else:
            count = 0 if df is None else call.whole(df, "df", least_df) - least_df
            inner = inside.quantiles(np.arange(1, count + 1) / (count + 1))
            if not (between := [knot for knot in inner if ends[0] < knot < ends[1]]) and inner:
                raise call.error("nearly all values are at the ends of the range. Give knots.")
            if between != inner:
                # As in R, knots that ties put on the boundary move in by an eighth of the gap.
                nearest = dict(zip(ends, (between[0], between[-1]), strict=True))
                inner = [knot + (nearest.get(knot, knot) - knot) / 8 for knot in inner]
        if inner and not ends[0] < inner[0] <= inner[-1] < ends[1]:
            raise call.error(f"knots must lie strictly between {ends[0]:g} and {ends[1]:g}.")
        return {"knots": inner, "boundary": ends}

    return call.learn(x, lesson)


def _bs(
    call: Invocation,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value = 3.0,
    intercept: Value = False,
    boundary_knots: Value | None = None,
) -> Value:
    values, order = call.numbers(x), call.whole(degree, "degree", 1, 10)
    full = call.flag(intercept, "intercept")
    placed = _knots(call, values, df, knots, boundary_knots, order + full)
    return Basis(bases.b_splines(values, placed["knots"], placed["boundary"], order, full))


def _ns(
    call: Invocation,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value = False,
    boundary_knots: Value | None = None,
) -> Value:
    values, full = call.numbers(x), call.flag(intercept, "intercept")
    placed = _knots(call, values, df, knots, boundary_knots, 1 + full)
    return Basis(bases.natural_splines(values, placed["knots"], placed["boundary"], full))


def _cut(
    call: Invocation,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value = False,
    right: Value = True,
    dig_lab: Value = 3.0,
    ordered_result: Value = False,
) -> Value:
    values = call.numbers(x)
    if isinstance(breaks, tuple) and len(breaks) > 1:
        points = call.constants(breaks, "breaks")
    else:
        count = call.whole(breaks, "breaks", 2)
        points = call.learn(values, lambda sample: bases.equal_breaks(sample, count))
    if len(set(points)) < len(points):
        raise call.error("the breaks must all be different.")
    style = call.flag(right, "right"), call.flag(include_lowest, "include.lowest")
    if labels is None:
        names = tuple(bases.interval_labels(points, *style, call.whole(dig_lab, "dig.lab", 1, 17)))
    elif len(names := call.labels(labels, "labels")) != len(points) - 1:
        raise call.error(f"{len(points) - 1} intervals need {len(points) - 1} labels.")
    codes = bases.interval_codes(values, points, *style)
    return _factor(call, labelled_in_order(Factor(codes, names)), ordered=ordered_result)


# Those that may learn from their argument `x`.
LEARNERS = frozenset({"mean", "sd", "median", "scale", "poly", "bs", "ns", "cut"})
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "I": lambda call, x: x,
    "c": _list,
    "log": _log,
    "log2": _elementwise(np.log2),
    "log10": _elementwise(np.log10),
    "log1p": _elementwise(np.log1p),
    "exp": _elementwise(np.exp),
    "sqrt": _elementwise(np.sqrt),
    "abs": _elementwise(np.abs),
    "sin": _elementwise(np.sin),
    "cos": _elementwise(np.cos),
    "floor": _elementwise(np.floor),
    "ceiling": _elementwise(np.ceil),
    "as.numeric": _elementwise(np.positive),
    "round": _round,
    "pmin": _pairwise(np.minimum),
    "pmax": _pairwise(np.maximum),
    "ifelse": _ifelse,
    "mean": _statistic(Sample.mean),
    "sd": _statistic(lambda sample: sample.spread(sample.mean())),
    "median": _statistic(lambda sample: sample.quantiles(np.array([0.5]))[0]),
    "factor": _factor,
    "as.factor": _factor,
    "ordered": lambda call, categories, levels=None: _factor(call, categories, levels, True),
    "relevel": _relevel,
    "C": _contrast,
    "scale": _scale,
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
    "cut": _cut,
}
