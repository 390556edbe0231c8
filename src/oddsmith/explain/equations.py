"""A model's linear predictor, in symbols and with its estimates."""

from __future__ import annotations

from collections.abc import Iterator

from oddsmith.arrays import Integers
from oddsmith.core.model import FittedModel
from oddsmith.design.schema import INTERCEPT
from oddsmith.explain.vocabulary import series, signed_sum, vocabulary
from oddsmith.results.explanation import Equation

_MOST_WRITTEN = 30
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def _columns(fit: FittedModel) -> list[tuple[int, str]]:
    """The first columns of η, each with what its coefficient multiplies. Thresholds are apart."""
    names = fit.record.spec.schema.names[:_MOST_WRITTEN]
    columns = [(k, "" if name == INTERCEPT else name) for k, name in enumerate(names)]
    return columns[fit.record.parameters.shared :]


def _fixed_parts(fit: FittedModel) -> list[str]:
    spec = fit.record.spec
    parts = list(spec.offsets)
    if "offset" in spec.arguments:
        parts.append(spec.arguments["offset"] or "offset")
    if "exposure" in spec.arguments:
        parts.append(f"log({spec.arguments['exposure'] or 'exposure'})")
    return parts


def _completed(fit: FittedModel, written: str) -> str:
    unwritten = len(fit.record.spec.schema.names) - _MOST_WRITTEN
    parts = [written] * bool(_columns(fit)) + [f"... ({unwritten:,} more)"] * (unwritten > 0)
    return " + ".join([*parts, *_fixed_parts(fit)]) or "0"


def linear_predictor(fit: FittedModel) -> Iterator[str]:
    """η in symbols, and what its columns are."""
    schema, parameters = fit.record.spec.schema, fit.record.parameters
    products = (
        f"β{str(k + 1 - schema.intercept).translate(_SUBSCRIPTS)}{name and '·'}{name}"
        for k, name in _columns(fit)
    )
    is_several = len(parameters.labels) > 1 and not parameters.shared
    sums = "a sum for each category but the reference" if is_several else "one sum"
    yield f"The variables act through {sums}, in which the βs are to be estimated:"
    yield Equation(f"η = {_completed(fit, ' + '.join(products))}")
    said = []
    plain = [p for p in schema.predictors if p.levels and p.contrast == "treatment"]
    if plain:
        label, level = plain[0].label, plain[0].levels[-1]
        said.append(f"A column such as {label}[{level}] is 1 where {label} is {level}, and else 0.")
    if references := schema.references:
        levels = series(f"{level} for {name}" for name, level in references.items())
        said.append(f"Levels are compared with a reference level: {levels}.")
    coded = [p for p in schema.predictors if p.levels and p.contrast != "treatment"]
    said += [f"{p.label} is coded by {p.contrast} contrasts." for p in coded]
    if any(p.contrast == "poly" for p in coded):
        said.append(
            "Poly contrasts give the levels, taken as equally spaced, a score for each degree of "
            "trend. Each set of scores sums to 0, and their squares to 1."
        )
    if any(len(term) > 1 for term in schema.terms):
        said.append("A colon marks an interaction: the product of the columns on either side.")
    if fixed := _fixed_parts(fit):
        said.append(f"The offset, {' + '.join(fixed)}, is added with no coefficient to estimate.")
    if said:
        yield " ".join(said)


def fitted_equation(fit: FittedModel) -> Iterator[str]:
    """The same with the estimates, for each linear predictor."""
    record, coef = fit.record, fit.coef.values
    places, aliased = record.parameters.places[:_MOST_WRITTEN], record.estimates.aliased

    def written(own: Integers) -> str:
        parts = ((coef[own[k]], name) for k, name in _columns(fit) if own[k] not in aliased)
        return _completed(fit, signed_sum(parts, 6))

    if record.parameters.shared:
        yield Equation(f"η = {written(places[0])}")
    for own in places:
        first = int(own[0]) if len(own) else 0
        right = f"{signed_sum([(coef[first], '')], 6)} − η" if record.parameters.shared else None
        yield Equation(f"{vocabulary(record, first).link} = {right or written(own)}")
    if fit.separation:
        open_ends = ", with ? where they do not agree" * bool(fit.separation.undetermined)
        yield (
            "No equation with finite coefficients fits best. This is the limit that ever better "
            f"ones approach{open_ends}."
        )
    if len(aliased):
        yield f"It leaves out what is aliased: {series(fit.aliased)}."
