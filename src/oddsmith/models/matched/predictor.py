"""What a conditional logistic model predicts: odds relative to those of a reference subject."""

from __future__ import annotations

from oddsmith.core.predictor import InverseLink, Output, Predictor
from oddsmith.families import LINKS, Poisson
from oddsmith.families.domain import domain_of


class MatchedPredictor(Predictor):
    """exp(η): the odds ratio against a subject of the same set whose columns are all 0."""

    def outputs(self) -> dict[str, Output]:
        link, name = LINKS["log"], f"relative odds of {self.record.display.outcome}"
        return {"response": InverseLink(link, domain_of(Poisson(), link), name, rows=slice(1))}

    @property
    def is_glm(self) -> bool:
        return False
