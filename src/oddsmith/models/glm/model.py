"""A fitted generalized linear model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from oddsmith.core.model import FittedModel
from oddsmith.core.record import make_record
from oddsmith.design.encoded.blocks import Blocks
from oddsmith.design.training import TrainingData
from oddsmith.execution.threads import computing
from oddsmith.families import Link
from oddsmith.inference.covariance import Choice
from oddsmith.models.fitting import fitted_model
from oddsmith.models.glm.description import GlmDescription
from oddsmith.models.glm.predictor import GlmPredictor
from oddsmith.solve import log_likelihood
from oddsmith.solve.driver import solve
from oddsmith.solve.parametrisation import Parametrisation
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution

if TYPE_CHECKING:
    from oddsmith.core.likelihood import Likelihood


@dataclass(frozen=True)
class GlmDetails:
    """What only a generalized linear model records."""

    # The standard error of an estimated negative binomial θ.
    theta_se: float | None
    # The value of every response, if they are all 0 or all 1 and the fit is not an ordinary one.
    constant_response: Literal[0, 1] | None


class GeneralizedLinearModel(FittedModel):
    """One linear predictor, and a response from an exponential dispersion family."""

    kind = "glm"
    details_type: ClassVar[Any] = GlmDetails

    def likelihood_type(self) -> type[Likelihood]:
        from oddsmith.models.glm.likelihood import FirthLikelihood, GLMLikelihood

        return FirthLikelihood if self.record.method == "firth" else GLMLikelihood

    @classmethod
    def estimate(
        cls,
        formula: str,
        training: TrainingData,
        link: Link,
        choice: Choice,
        method: str = "ml",
        has_constant: bool = False,
    ) -> Self:
        """Fit prepared data. `has_constant` says that a column stands in for the intercept."""
        encoded = training.encoded
        problem = Problem(encoded.blocks, training.family, link, Parametrisation.of(encoded))
        solution = solve(problem, firth=method == "firth")
        has_constant |= training.spec.schema.intercept
        details = glm_details(solution, encoded.blocks, method == "firth")
        record = make_record(formula, method, training, solution, has_constant, details=details)
        return fitted_model(cls, record, training, solution, choice)

    def fit_to(self, formula: str, training: TrainingData) -> Self:
        record = self.record
        return self.estimate(
            formula, training, self.link, Choice.of(record), record.method, record.has_constant
        )

    @property
    def description(self) -> GlmDescription:
        return GlmDescription(self)

    @property
    def predictor(self) -> GlmPredictor:
        return GlmPredictor(self.record)

    @cached_property
    @computing()
    def null_deviance(self) -> float:
        encoded = self.require_data("The null deviance", chunked=True)[0].encoded
        intercept, firth = self.record.has_constant, self.record.method == "firth"
        return log_likelihood.null_deviance(encoded, self.family, self.link, intercept, firth)

    @cached_property
    @computing()
    def loglik(self) -> float:
        encoded = self.require_data("The log-likelihood", chunked=True)[0].encoded
        return log_likelihood.log_likelihood(encoded, self.family, self.deviance)


def glm_details(solution: Solution, blocks: Blocks, firth: bool = False) -> GlmDetails:
    """Those of a fit to these rows."""
    is_ordinary = solution.status == "converged" and not firth
    constant = None if is_ordinary else _constant_response(blocks.responses)
    return GlmDetails(solution.theta_se, constant)


def _constant_response(blocks: Blocks) -> Any:
    lows, highs = zip(*blocks.each(lambda block: (block.y.min(), block.y.max())), strict=True)
    return int(min(lows)) if min(lows) == max(highs) and min(lows) in (0, 1) else None
