"""The design specification: what a model keeps in order to encode new data."""

from dataclasses import dataclass, field
from functools import cached_property

from oddsmith.design.case_control import CaseControl
from oddsmith.design.display_labels import Labels
from oddsmith.design.group_effects import GroupEffects
from oddsmith.design.schema import Schema
from oddsmith.formula import column_names, parse_expression
from oddsmith.formula.environment import TransformState
from oddsmith.formula.missing import indicator_of


@dataclass(frozen=True)
class DesignSpec:
    """Gives the design matrix and offset of any rows. Its fields are part of the saved format."""

    schema: Schema
    state: TransformState
    # The expressions inside the formula's offset() terms.
    offsets: tuple[str, ...]
    # For each of weights=, offset= and so on that was given: its expression, or None for an array.
    arguments: dict[str, str | None]
    # The prevalence and the totals, if the rows were sampled on the outcome.
    case_control: CaseControl | None = None
    # Absorbed fixed effects, which are added to the linear predictor like an offset.
    group_effects: GroupEffects | None = None
    # What readers see in place of the names of columns and levels.
    labels: Labels = field(default_factory=Labels, compare=False)
    # The keyword that chose the reference levels.
    base: str = "first"

    @property
    def coding_options(self) -> dict[str, str]:
        """The keywords `na` and `base`, where they are not the defaults."""
        options = {"na": "indicator"} if self.state.fills else {}
        return options | ({} if self.base == "first" else {"base": self.base})

    @cached_property
    def indicators(self) -> dict[int, int]:
        """For each numeric predictor that had missing values, the position of its indicator."""
        places = {p.expression: k for k, p in enumerate(self.schema.predictors)}
        numeric = (text for text, fill in self.state.fills.items() if fill and text in places)
        found = {places[text]: indicator_of(parse_expression(text)).text for text in numeric}
        return {k: places[text] for k, text in found.items() if text in places}

    @property
    def column_names(self) -> list[str]:
        """The columns that the predictors are made from, in order."""
        nodes = (parse_expression(predictor.expression) for predictor in self.schema.predictors)
        return list(dict.fromkeys(name for node in nodes for name in column_names(node)))
