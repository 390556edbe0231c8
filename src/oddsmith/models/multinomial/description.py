"""What a multinomial model says about itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from oddsmith.core.description import FittingCall
from oddsmith.core.scale import Scale
from oddsmith.errors import listing
from oddsmith.models.categories.description import CategoryDescription
from oddsmith.results.explanation import Equation


class MultinomialDescription(CategoryDescription):
    """Each linear predictor is one category's log odds against the reference."""

    title = "Multinomial logistic regression"

    @property
    def event(self) -> str:
        return f"each category of {self.record.display.outcome}"

    @cached_property
    def scales(self) -> Sequence[Scale]:
        record = self.record
        reference, *others = map(record.display.category, self.categories)
        subject = f"the distribution of {record.display.outcome}"
        if len(others) == 1:
            subject = f"the probability that {record.display.outcome} is {others[0]}"
        outcome = f"{self.event} against {reference}"
        logit = Scale.of(record.family, record.link, "probability", outcome)
        return [
            replace(
                logit,
                subject=subject,
                formula=f"log(P({category}) / P({reference}))",
                inverse="",
                name=f"the log odds of {category} against {reference}",
                exponentiated="those odds",
                qualifier=f"for {record.display.outcome} being {category} rather than {reference}",
            )
            for category in others
        ]

    def outcome_line(self) -> str:
        reference, *others = self.categories
        return f"{self.record.outcome}: {listing(others, 30)} against {reference}"

    def link(self) -> Iterator[str]:
        first = self.categories[0]
        yield f"Each category k but {first} has its own η, which is its log odds against {first}:"
        yield Equation(f"log(P(k) / P({first})) = η(k), so that P(k) = exp(η(k)) / (1 + Σ exp(η))")

    def methods(self) -> Iterator[str]:
        yield "A baseline-category model with the logit link was fitted by maximum likelihood."

    def call(self) -> FittingCall:
        return FittingCall("multinomial", {"reference": repr(self.categories[0])})

    @property
    def has_penalised_form(self) -> bool:
        return True
