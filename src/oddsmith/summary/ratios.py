"""Which exponentiated coefficients are ratios, and what must be said to read them rightly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from oddsmith.arrays import Mask
from oddsmith.core.record import Record
from oddsmith.errors import listing
from oddsmith.summary.comparisons import Reading, variables_of

_MOST_NAMED = 5


def are_ratios(record: Record, terms: Sequence[Reading]) -> Mask:
    """For each coefficient, whether it makes the comparison that its name says."""
    compares = np.zeros(len(record.parameters), bool)
    for term in terms:
        compares[term.columns] = term.comparisons > 0 or term.is_step
    return compares & ~np.asarray(record.estimates.null.any(axis=1))


def ratio_notes(record: Record, terms: Sequence[Reading], ratio: str) -> Iterator[str]:
    """How to read the ratios of these terms, and why some have none."""
    if any(term.comparisons or term.is_step for term in terms):
        yield from conditioning_note(record, ratio)
    yield from interaction_notes(terms, ratio)
    if steps := [term.label for term in terms if term.is_step]:
        yield (
            f"The {ratio} for {listing(steps, _MOST_NAMED)} is a step, beyond what other terms "
            "made from the same column give."
        )
    lacking = [term for term in terms if term.obstacle and not term.is_step]
    for obstacle in dict.fromkeys(term.obstacle for term in lacking[:_MOST_NAMED]):
        labels = [term.label for term in lacking if term.obstacle == obstacle]
        subject = "it" if len(labels) == 1 else "each"
        yield f"There is no {ratio} for {listing(labels, _MOST_NAMED)}: {subject} {obstacle}."


def conditioning_note(record: Record, ratio: str) -> Iterator[str]:
    """Odds and hazard ratios change with what is held fixed, even if nothing is confounded."""
    if ratio not in ("odds ratio", "hazard ratio"):
        return
    spec = record.spec
    is_adjusted = len(set(variables_of(spec))) > 1 and len(spec.schema.predictors) > 1
    held = ["the other variables"] * is_adjusted
    held += ["the offset"] * bool(spec.offsets or "offset" in spec.arguments)
    if held:
        yield f"{ratio.capitalize()}s are conditional on {' and '.join(held)}."
    else:
        yield f"{ratio.capitalize()}s are marginal: no other variable is held fixed."


def interaction_notes(terms: Sequence[Reading], ratio: str) -> Iterator[str]:
    """Where the ratios inside interactions hold, and which are ratios of ratios."""
    for order in sorted({term.comparisons for term in terms} - {0, 1}):
        labels = listing((term.label for term in terms if term.comparisons == order), _MOST_NAMED)
        yield f"The entries for {labels} are {'ratios of ' * (order - 1)}{ratio}s."
    places = [f"{term.label} {term.condition}" for term in terms if term.condition]
    if len(places) > 2 * _MOST_NAMED:
        yield (
            "Within an interaction, a ratio holds only where the other variables are 0, at their "
            "reference level, or under other contrasts averaged."
        )
    elif places:
        yield f"Within an interaction, a ratio holds at one value: {'; '.join(places)}."
