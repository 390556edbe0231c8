"""The design specification: what a model keeps in order to encode new data."""

from dataclasses import dataclass, field

from oddsmith.design.case_control import CaseControl
from oddsmith.design.display_labels import Labels
from oddsmith.design.group_effects import GroupEffects
from oddsmith.design.schema import Schema
from oddsmith.formula import column_names, parse_expression
from oddsmith.formula.environment import TransformState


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

    @property
    def column_names(self) -> list[str]:
        """The columns that the predictors are made from, in order."""
        nodes = (parse_expression(predictor.expression) for predictor in self.schema.predictors)
        return list(dict.fromkeys(name for node in nodes for name in column_names(node)))
