"""The response as numbers that suit the family, with a description of what is modelled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Mask
from oddsmith.data import Factor, Numbers
from oddsmith.data.columns import OBVIOUS_PAIRS, label
from oddsmith.design.language.values import Contrasted, Variable, as_factor, used_levels
from oddsmith.design.outcome import OutcomeDescription, numeric_kind
from oddsmith.errors import CountedError, DataError, OddsmithError, listing, suggest
from oddsmith.families import FAMILIES, Binomial, Family
from oddsmith.families.categories import Categories

Where = Callable[[int], str]


@dataclass(frozen=True)
class Response:
    """The response on the scale of the mean."""

    y: Floats
    family: Family
    outcome: OutcomeDescription
    trials: Floats | None = None


def require(valid: Mask, values: Floats, name: str, where: Where, rule: str) -> None:
    """Raise an error that names the first row, if any, that breaks a rule."""
    if not valid.all():
        row, others = int(valid.argmin()), int((~valid).sum()) - 1
        more = f" (and in {others:,} more)" if others else ""
        found = f"{name!r} is {label(values[row])} in {where(row)}"
        raise CountedError(f"{found}{more}. {rule}", f"{found}. {rule}")


def read_counts(
    names: list[str], successes: Floats, trials: Floats, family: Family | None, where: Where
) -> Response:
    """A response given as successes out of trials."""
    family = family or Binomial()
    if not isinstance(family, Binomial):
        raise OddsmithError(
            f"cbind() and trials= are for the binomial family, not {family.name}. "
            "For a rate, use exposure=."
        )
    rule = "A count of successes cannot be negative."
    require(successes >= 0, successes, names[0], where, rule)
    rule = f"Successes cannot be more than the trials, {names[1]}."
    require(successes <= trials, successes, names[0], where, rule)
    if successes.max() <= 1 < trials.max():
        rule = "Give the count of successes; for a proportion, give the trials as weights=."
        require(successes % 1 == 0, successes, names[0], where, rule)
    outcome = OutcomeDescription(names[0], "successes", trials=names[1])
    return Response(successes / trials, family, outcome, trials)


def read_response(
    name: str, variable: Variable, family: Family | None, event: object, where: Where
) -> Response:
    """A response given as one column."""
    if not isinstance(variable, Numbers | Factor):
        raise DataError(f"The response {name!r} must be a single column.")
    if isinstance(family, Categories):
        factor = used_levels(as_factor(variable, name))
        levels = category_levels(name, factor, family)
        y = factor.recode(levels).codes.astype(float)
        return Response(y, type(family)(levels), OutcomeDescription(name, "categories"))
    if family is not None and not isinstance(family, Binomial):
        if event is not None:
            raise OddsmithError(f"event= is for the binomial family, not {family.name}.")
        return _read_amounts(name, variable, family, where)
    if isinstance(variable, Numbers) and event is None:
        y = variable.values
        if not np.any((y != 0) & (y != 1)):
            return Response(y, family or Binomial(), OutcomeDescription(name, "binary", "1"))
        if family is not None and y.min() >= 0 and y.max() <= 1:
            return Response(y, family, OutcomeDescription(name, "proportion"))
    factor = used_levels(as_factor(variable, name))
    if len(factor.levels) <= 2:
        level = _event(name, factor, event)
        y = _indicator(factor, level)
        return Response(y, family or Binomial(), OutcomeDescription(name, "binary", level))
    if isinstance(variable, Factor) or event is not None:
        advice = (
            f"({listing(map(repr, factor.levels))}), but a binomial one has two. "
            "Use om.multinomial, or om.ordinal if they have an order (--family multinomial or "
            f'ordinal). To model one against the rest, write {name} == "{factor.levels[-1]}" ~ ...'
        )
        counts = f"{len(factor.levels):,}", "more than two"
        raise CountedError(*(f"The response {name!r} has {n} values {advice}" for n in counts))
    if family is None:
        raise OddsmithError(
            f"The response {name!r} has more than two values, so choose a family: "
            f"{', '.join(FAMILIES)}. If they are categories, use om.multinomial or om.ordinal."
        )
    rule = (
        "A binomial response must be between 0 and 1. For counts of successes, give trials= "
        "or write cbind(successes, failures)."
    )
    require(family.admits(variable.values), variable.values, name, where, rule)
    raise AssertionError("proportions were accepted above")


def category_levels(name: str, factor: Factor, family: Categories) -> tuple[str, ...]:
    """The categories in the model's order, from a factor's levels alone, of which all are used."""
    levels, stated = factor.levels, family.levels
    if not 1 < len(levels) <= limits.CATEGORIES:
        raise DataError(
            f"The response {name!r} has only the category {levels[0]!r} in the rows used, so there "
            "is nothing to model. Check the response, and which rows have missing values."
            if len(levels) == 1
            else f"The response {name!r} has {len(levels):,} categories; the limit is "
            f"{limits.CATEGORIES}. Merge some, or for a measurement use om.glm."
        )
    if not family.ranked:
        reference = factor.reference if isinstance(factor, Contrasted) else None
        first = stated[0] if stated else levels[0] if reference is None else reference
        if first not in levels:
            hint = suggest(first, levels, "categories")
            raise DataError(f"The response {name!r} is never {first!r} in the rows used. {hint}")
        return first, *(level for level in levels if level != first)
    if stated:
        if lacking := [level for level in levels if level not in stated]:
            raise DataError(
                f"The order leaves out {listing(map(repr, lacking))}, which {name!r} has. "
                "List every category, from lowest to highest."
            )
        return tuple(level for level in stated if level in levels)
    # Levels in dictionary order may have been sorted for the user: ("high", "low", "medium").
    is_chosen = factor.declared and (factor.ordered or factor.sorted().levels != levels)
    if factor.kind == "text" and not is_chosen:
        raise DataError(
            f"The categories of {name!r} ({listing(map(repr, levels))}) are text with no stated "
            "order. List them from lowest to highest, as in order=['low', 'medium', 'high'] or "
            "--order low,medium,high."
        )
    return levels


def _read_amounts(name: str, variable: Numbers | Factor, family: Family, where: Where) -> Response:
    if isinstance(variable, Numbers):
        y = variable.values
        is_binary = y.max() == 1 and y.min() == 0 and not np.any((y != 0) & (y != 1))
        outcome = OutcomeDescription(name, "binary" if is_binary else numeric_kind(family))
    else:
        # A yes/no outcome is also used with other families, as for risk ratios.
        factor = used_levels(variable)
        level = _obvious_event(factor)
        if level is None:
            raise DataError(
                f"The response {name!r} holds categories ({listing(map(repr, factor.levels), 5)}),"
                f" but the {family.name} family needs numbers."
            )
        y = _indicator(factor, level)
        outcome = OutcomeDescription(name, "binary", level)
    rule = f"For the {family.name} family, the response must be {family.describe_range()}."
    if family.name in ("gamma", "inverse_gaussian"):
        rule += " For amounts with exact zeros, use the Tweedie family."
    require(family.admits(y), y, str(outcome) if outcome.event else name, where, rule)
    return Response(y, family, outcome)


def _indicator(factor: Factor, level: str) -> Floats:
    return np.array([float(candidate == level) for candidate in factor.levels]).take(factor.codes)


def _obvious_event(factor: Factor) -> str | None:
    words = {level.casefold(): level for level in factor.levels}
    if len(words) == len(factor.levels):
        for pair in OBVIOUS_PAIRS:
            if words.keys() <= set(pair):
                return words.get(pair[1], pair[1])
    return None


def _event(name: str, factor: Factor, event: object) -> str:
    """The level that counts as a success."""
    levels = factor.levels
    if event is not None:
        wanted = label(event)
        if factor.kind == "logical":
            wanted = {"0": "False", "1": "True"}.get(wanted, wanted)
        matches = [level for level in levels if level.casefold() == wanted.casefold()]
        if wanted not in levels and len(matches) != 1:
            hint = suggest(wanted, levels, "values")
            raise DataError(f"The response {name!r} is never {wanted!r}. {hint}")
        return wanted if wanted in levels else matches[0]
    obvious = _obvious_event(factor)
    chosen_order = factor.declared and len(levels) == 2
    # Levels in dictionary order may have been sorted for the user: ("case", "control").
    if obvious is not None and not (chosen_order and factor.sorted().levels != levels):
        return obvious
    if chosen_order:
        return levels[1]
    raise DataError(
        f"The response {name!r} has the values {' and '.join(map(repr, levels))}. Say which one "
        f'to model, as in event="{levels[-1]}" or --event "{levels[-1]}".'
    )
