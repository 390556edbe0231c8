"""Estimates in words. They speak of association, and claim no more than an interval or test."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.interpretation import Interpretation, are_collinear, levels_of
from oddsmith.core.record import Record
from oddsmith.results import text

_MOST_TERMS = 12
_MOST_LISTED = 5


@dataclass(frozen=True)
class Findings:
    """What the sentences are made from."""

    record: Record
    # Each coefficient's estimate and limits, on the scale of its term's measure.
    numbers: Floats
    p_values: Mapping[str, float]
    level: float
    # Such as "95% Wald".
    interval: str

    def of(self, terms: Sequence[Interpretation]) -> Iterator[tuple[str, str]]:
        """Each term with its sentences, or of many terms those with the smallest p-values."""
        terms = [term for term in terms if term.order or term.reason]
        ranked = sorted(terms, key=lambda term: np.nan_to_num(self._p(term), nan=2))
        chosen = {term.label for term in ranked[:_MOST_TERMS]}
        if len(terms) > len(chosen):
            words = (
                f"Only the {len(chosen)} with the smallest p-values are put in words. Among so "
                "many, some stand out by chance."
            )
            yield text.count(len(terms), "term"), words
        for term in terms:
            if term.label in chosen:
                yield term.label, " ".join(filter(None, self._sentences(term)))

    def _p(self, term: Interpretation) -> float:
        return self.p_values.get(term.label, math.nan)

    def _sentences(self, term: Interpretation) -> Iterator[str]:
        if term.reason:
            yield f"This term {term.reason}, so no single {term.scale.measure} describes it."
            if term.stands_alone:
                yield self._evidence(term, f"{term.scale.subject} varies with it")
            return
        if np.isnan(self.numbers[term.positions, 0]).all():
            yield f"The data do not determine its {term.scale.measure}."
            return
        is_main_effect = len(term.variables) == 1
        levels = levels_of(self.record.spec, term.variables[0][0])
        if term.condition and is_main_effect:
            yield self._evidence(term, f"{term.scale.subject} varies with it, interactions aside")
        if term.condition:
            yield f"As it is part of an interaction, what follows holds only {term.condition}."
        if term.order > 1:
            other = "the other" if term.order == 2 else "the others in combination"
            claim = f"the {term.scale.measure} for one variable differs with {other}"
            yield "" if term.condition else self._evidence(term, claim)
        elif len(term.positions) == 1 and is_main_effect:
            yield self._direction(term, levels)
        elif is_main_effect and not term.condition:
            how = "differs between its levels" if levels else "varies with it"
            yield self._evidence(term, f"{term.scale.subject} {how}")
        yield self._sizes(term)

    def _evidence(self, term: Interpretation, claim: str) -> str:
        if math.isnan(p := self._p(term)):
            return ""
        strength = "evidence" if p < 1 - self.level else "no clear evidence"
        return f"There is {strength} that {claim} ({text.p_clause(p)})."

    def _direction(self, term: Interpretation, levels: Sequence[str]) -> str:
        _, low, high = self.numbers[term.positions[0]]
        if math.isnan(low) or math.isnan(high) or term.absorbs_aliased:
            return ""
        where = f"at higher {term.name}"
        if levels:
            where = f"where {term.name} is {levels[1]} than where it is {levels[0]}"
        null, link = float(bool(term.scale.ratio)), term.scale.link
        if low <= null <= high:
            return (
                f"The data do not settle whether {term.scale.subject} is higher or lower {where}."
            )
        # Under some links, such as the inverse, the mean falls as a coefficient rises.
        slope = link.derivative(link.link(np.array([0.5])))[0]
        side = "higher" if (low - null) * slope > 0 else "lower"
        return f"{text.capitalised(term.scale.subject)} is {side} {where}."

    def _sizes(self, term: Interpretation) -> str:
        measure, null = term.scale.measure, float(bool(term.scale.ratio))
        if term.order > 1:
            measure = f"ratio of {measure}s" if null and term.order == 2 else "interaction"
        shown = [k for k in term.positions if not math.isnan(self.numbers[k, 0])]
        if is_many := len(shown) > _MOST_LISTED:
            shown = [extreme(shown, key=lambda k: self.numbers[k, 0]) for extreme in (min, max)]
        parts = [
            f"{text.with_interval(self.numbers[k], null, self.interval * (i == 0))} "
            + self._contrast(term, k)
            for i, k in enumerate(shown)
        ]
        if is_many:
            return f"The {measure} runs from {parts[0]} to {parts[1]}."
        return f"The {measure} is {'; '.join(parts)}."

    def _contrast(self, term: Interpretation, position: int) -> str:
        """Such as "for each unit of age" or "for smoke yes against no"."""
        if term.order > 1:
            return f"for {self.record.parameters.names[position]}"
        spec, ([(predictor, column)], within, qualifier) = (
            self.record.spec,
            term.comparison(position),
        )
        unit = {"days": "day", "seconds": "second"}.get(spec.state.kinds.get(predictor.label, ""))
        change = f"for each {unit or 'unit'} of {predictor.label}"
        if levels := levels_of(spec, predictor):
            change = f"for {predictor.label} {levels[column + 1]} against {levels[0]}"
        words = ", ".join(filter(None, [qualifier, change, *(f"where {w}" for w in within)]))
        caveat = " (which aliasing mixes with other comparisons)"
        return words + caveat if are_collinear(self.record)[position] else words
