"""A typed description of a model's response, from which all text about it is written."""

from dataclasses import dataclass, replace
from typing import Literal

from oddsmith.families import Family

Kind = Literal["binary", "successes", "proportion", "count", "amount", "categories"]


@dataclass(frozen=True)
class OutcomeDescription:
    """The name and kind of a response."""

    name: str
    kind: Kind
    # The label that is coded as 1, or None where the response's numbers are used as they are.
    event: str | None = None
    # For successes, the name of the number of trials.
    trials: str | None = None

    def __str__(self) -> str:
        """Such as "smoker = yes" or "damage out of 6"."""
        if self.kind == "successes":
            return f"{self.name} out of {self.trials}"
        if self.kind == "proportion":
            return f"the proportion {self.name}"
        if self.kind == "binary" or self.event is not None:
            return f"{self.name} = {1 if self.event is None else self.event}"
        return self.name

    def with_offset(self, family: Family) -> "OutcomeDescription":
        """Beside an exposure or offset, 0 and 1 count events: their mean is not a probability."""
        if self.kind == "binary" and family.means != (0, 1):
            return replace(self, kind=numeric_kind(family))
        return self


def numeric_kind(family: Family) -> Kind:
    """The kind of a response that this family takes as plain numbers."""
    if family.means == (0, 1):
        return "proportion"
    return "count" if family.counts or family.is_unbounded_count else "amount"
