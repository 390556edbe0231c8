"""Estimates in words. They speak of association, and claim no more than an interval or test."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.results import text
from oddsmith.summary.comparisons import Reading

_MOST_TERMS = 12
_MOST_SPELLED = 5


@dataclass(frozen=True)
class Findings:
    """What the sentences are made from."""

    # What a coefficient above no effect raises, as in "the probability of damage".
    subject: str
    # Such as "odds ratio", and its value for no effect.
    measure: str
    null: float
    # -1 for a link under which the mean falls as a coefficient rises.
    direction: float
    names: Sequence[str]
    # Each coefficient's estimate and limits, on the scale of the measure.
    numbers: Floats
    p_values: Mapping[str, float]
    level: float
    # Such as "95% Wald".
    interval: str

    def of(self, terms: Sequence[Reading]) -> Iterator[tuple[str, str]]:
        """Each term with its sentences, or of many terms those with the smallest p-values."""
        terms = [term for term in terms if term.comparisons or term.obstacle]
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

    def _p(self, term: Reading) -> float:
        return self.p_values.get(term.label, math.nan)

    def _sentences(self, term: Reading) -> Iterator[str]:
        if term.obstacle:
            yield f"This term {term.obstacle}, so no single {self.measure} describes it."
            if term.stands_alone:
                yield self._verdict(term, f"{self.subject} varies with it")
            return
        if np.isnan(self.numbers[term.columns, 0]).all():
            yield f"The data do not determine its {self.measure}."
            return
        if term.condition and term.comparisons == 1 and term.is_main:
            yield self._verdict(term, f"{self.subject} varies with it, interactions aside")
        if term.condition:
            yield f"As it is part of an interaction, what follows holds only {term.condition}."
        if term.comparisons > 1:
            other = "the other" if term.comparisons == 2 else "the others in combination"
            claim = f"the {self.measure} for one variable differs with {other}"
            yield "" if term.condition else self._verdict(term, claim)
        elif len(term.columns) == 1 and term.is_main:
            yield self._direction(term)
        elif term.is_main and not term.condition:
            how = "differs between its levels" if term.levels else "varies with it"
            yield self._verdict(term, f"{self.subject} {how}")
        yield self._sizes(term)

    def _verdict(self, term: Reading, claim: str) -> str:
        if math.isnan(p := self._p(term)):
            return ""
        strength = "evidence" if p < 1 - self.level else "no clear evidence"
        return f"There is {strength} that {claim} ({text.p_clause(p)})."

    def _direction(self, term: Reading) -> str:
        _, low, high = self.numbers[term.columns[0]]
        if math.isnan(low) or math.isnan(high) or term.is_mixed:
            return ""
        where = f"at higher {term.label}"
        if term.levels:
            where = f"where {term.label} is {term.levels[1]} than where it is {term.levels[0]}"
        if low <= self.null <= high:
            return f"The data do not settle whether {self.subject} is higher or lower {where}."
        side = "higher" if (low - self.null) * self.direction > 0 else "lower"
        return f"{text.capitalised(self.subject)} is {side} {where}."

    def _sizes(self, term: Reading) -> str:
        measure, meanings = self.measure, term.meanings
        if term.comparisons > 1:
            is_ratio = self.null and term.comparisons == 2
            measure = f"ratio of {measure}s" if is_ratio else "interaction"
            meanings = [f"for {self.names[k]}" for k in term.columns]
        rows = [
            (self.numbers[k], meaning)
            for k, meaning in zip(term.columns, meanings, strict=True)
            if not math.isnan(self.numbers[k, 0])
        ]
        is_many = len(rows) > _MOST_SPELLED
        if is_many:
            rows = [extreme(rows, key=lambda row: row[0][0]) for extreme in (min, max)]
        parts = [f"{text.with_interval(values, self.null)} {words}" for values, words in rows]
        parts[0] = f"{text.with_interval(rows[0][0], self.null, self.interval)} {rows[0][1]}"
        if is_many:
            return f"The {measure} runs from {parts[0]} to {parts[1]}."
        return f"The {measure} is {'; '.join(parts)}."
