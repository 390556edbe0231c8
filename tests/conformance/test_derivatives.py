"""The derivatives that each kind of model gives, against central differences."""

from dataclasses import replace

import numpy as np
import pytest
from kind_examples import every_example, fitted

from oddsmith.execution.threads import computing
from oddsmith.solve.newton import Compute

STEP = 1e-5


@pytest.fixture(autouse=True)
def _as_inside_the_library():
    with computing():
        yield


def likelihood_of(name):
    """A pooled fit has only those of its imputations."""
    model = fitted(name)._model
    if "covariance" in model.unsupported:
        pytest.skip("no inference is drawn from its likelihood")
    return (model.imputations or [model])[0].likelihood("The test")


def differences(function, at):
    """The derivative with respect to each entry of `at`, or each of its rows, in turn."""
    steps = STEP * np.eye(len(at)).reshape(len(at), len(at), *[1] * (at.ndim - 1))
    return np.array([(function(at + step) - function(at - step)) / (2 * STEP) for step in steps])


def near_the_estimates(likelihood):
    """A point where the score is not zero."""
    position = likelihood.solution.params
    return position + np.random.default_rng(0).uniform(-0.05, 0.05, len(position))


@every_example
def test_the_score_is_the_gradient_and_vanishes_at_the_estimates(name):
    likelihood = likelihood_of(name)
    objective, at = likelihood.objective, near_the_estimates(likelihood)
    gradient = differences(lambda u: -objective.evaluate(u, Compute.DEVIANCE).deviance / 2, at)
    for detail in Compute:
        np.testing.assert_allclose(objective.evaluate(at, detail).score, gradient, 1e-6, 1e-6)
    optimum = objective.evaluate(likelihood.solution.params, Compute.DEVIANCE)
    assert optimum.deviance == pytest.approx(likelihood.deviance)
    assert np.abs(optimum.score).max() < 1e-5 * np.abs(gradient).max()


@every_example
def test_the_observed_information_is_minus_the_derivative_of_the_score(name):
    # That of the unpenalised likelihood: a penalised objective may approximate its own.
    likelihood = likelihood_of(name)
    problem, at = likelihood.solution.problem, near_the_estimates(likelihood)
    hessian = differences(lambda u: problem.evaluate(u, Compute.SCORE).score, at)
    information = problem.evaluate(at, Compute.OBSERVED).information.whole()
    np.testing.assert_allclose(information, -hessian, 1e-6, 1e-5)


@every_example
def test_the_scores_of_the_rows_add_up_to_the_score(name):
    if "sandwich" in fitted(name)._model.unsupported:
        pytest.skip("its rows are not independent, and have no scores")
    likelihood = likelihood_of(name)
    at, problem = near_the_estimates(likelihood), likelihood.solution.problem
    solution = replace(likelihood.solution, params=at)
    moved = type(likelihood)(likelihood.training, solution, likelihood.dispersion)

    def total(block):
        designs, derivatives, _ = moved.row_scores(block)
        parts = zip(designs, derivatives, strict=True)
        return np.concatenate([design.transpose_times(scores) for design, scores in parts])

    found = problem.parametrisation.pullback(sum(problem.blocks.each(total)))
    found -= problem.penalty(at)[1]
    np.testing.assert_allclose(found, problem.evaluate(at, Compute.SCORE).score, 1e-8, 1e-8)


def dense(jacobian, eta, value):
    matrix = np.zeros((len(eta), *value.shape))
    for output, predictor, derivative in jacobian:
        matrix[predictor, output] += derivative
    return matrix


@every_example
def test_the_jacobian_of_each_output(name):
    fit = fitted(name)
    parameters = fit._model.parameters
    # In rising order, as an ordinal model's thresholds must be.
    linear = np.random.default_rng(1).uniform(0.1, 1, (len(parameters.labels), 20)).cumsum(axis=0)
    eta = np.vstack([linear, *(np.full(20, fit.coef[a]) for a in parameters.ancillary)])
    direction = np.random.default_rng(0).normal(size=eta.shape)
    for scale, output in fit._model.predictor.scales.items():

        def evaluate(at, output=output):
            """The output's own form of `eta`, and its value there."""
            return (own := output.at_limits(at, {})), output.value(own)

        def jacobian(at, output=output):
            return dense(output.jacobian(*evaluate(at)), at, evaluate(at)[1])

        wanted = differences(lambda at: evaluate(at)[1], eta)
        np.testing.assert_allclose(jacobian(eta), wanted, 1e-6, 1e-8, err_msg=scale)
        second = dense(output.jacobian_derivative(*evaluate(eta), direction), eta, wanted[0])
        wanted = (jacobian(eta + STEP * direction) - jacobian(eta - STEP * direction)) / (2 * STEP)
        np.testing.assert_allclose(second, wanted, 1e-5, 1e-7, err_msg=scale)
