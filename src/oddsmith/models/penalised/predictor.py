"""What a penalised model predicts."""

from __future__ import annotations

from oddsmith.arrays import Floats
from oddsmith.core.predictor import Jacobian, Limits, Output
from oddsmith.models.categories.predictor import CategoryPredictor
from oddsmith.models.multinomial.predictor import Softmax


class SymmetricSoftmax(Softmax):
    """The probabilities of categories that all have a linear predictor, with no reference."""

    needs_differences = False

    def at_limits(self, finite: Floats, limits: Limits) -> Floats:
        return finite

    def jacobian(self, eta: Floats, value: Floats) -> Jacobian:
        for j, own in enumerate(value):
            for k, other in enumerate(value):
                yield k, j, own * ((k == j) - other)

    jacobian_derivative = Output.jacobian_derivative


class SymmetricPredictor(CategoryPredictor):
    """The probability of each category."""

    def outputs(self) -> dict[str, Output]:
        return {"response": SymmetricSoftmax(self)}
