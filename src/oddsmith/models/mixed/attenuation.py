"""The marginal coefficients of a binomial mixed model, which are closer to 0 than its own.

They are the least-false values of the model with no random effects: those that it would estimate
from unlimited data like these, if the mixed model is true.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.interpretation import are_ratios, interpret_terms
from oddsmith.core.model import FittedModel
from oddsmith.design.encoded.blocks import Blocks
from oddsmith.design.encoded.sparse import as_array
from oddsmith.errors import OddsmithError
from oddsmith.inference.distributions import critical_value
from oddsmith.models.mixed.details import MixedDetails
from oddsmith.models.mixed.estimation import MixedSolution
from oddsmith.models.mixed.population_mean import (
    added_variance,
    population_eta,
    variance_loadings,
)
from oddsmith.results.table import Table
from oddsmith.solve.driver import solve


def marginal_coefficients(solution: MixedSolution, details: MixedDetails) -> Floats:
    """The coefficients, above their standard errors by the delta method."""
    fixed, link = solution.fixed, solution.problem.link
    problem, block = fixed.problem, fixed.problem.blocks.merged()
    own, kept = (
        problem.parametrisation,
        slice(None) if fixed.separated is None else ~fixed.separated,
    )
    columns = [rows.columns()[:, kept] for rows in solution.structure]
    variance = np.sum(list(map(added_variance, details.factors, columns)), axis=0)
    conditional = block.eta(own.to_stored(solution.params[: len(own)]))
    eta, by_eta, by_variance = population_eta(link, conditional, variance)
    block = replace(block, y=link.inverse(eta))
    found = solve(replace(problem, blocks=Blocks([block])), fixed.params)
    params = found.params
    rows = problem.family.at(link, block.y, block.eta(own.to_stored(params)))
    success, failure = link.hazards(rows.eta)
    # How the score of each row changes with the link of its true mean.
    change = block.weigh((success + failure) * link.derivative(eta))
    moved = own.information(block.design.gram(change * by_eta)).whole() @ solution.root[: len(own)]
    for factor, values in zip(details.factors, columns, strict=True):
        for loadings, total in zip(
            variance_loadings(factor, values).T[len(own) :], moved.T[len(own) :], strict=True
        ):
            total += own.pullback(block.design.transpose_times(change * by_variance * loadings))
    information = problem.information(block.design.gram(block.weigh(rows.observed()))).whole()
    root = as_array(fixed.to_model) @ np.linalg.solve(information, moved)
    estimates = np.array([fixed.estimates.coef + fixed.to_model @ (params - fixed.params)])
    return np.vstack(
        [estimates, np.where(np.isfinite(estimates), np.linalg.norm(root, axis=1), np.nan)]
    )


def ratio_table(fit: FittedModel, marginal: Floats | None, level: float) -> Table:
    """The result of `MixedFit.marginal_ratios`."""
    ratio = fit.description.scales[0].ratio
    if marginal is None or ratio is None:
        raise OddsmithError(
            "Conditional and marginal ratios are compared for the binomial family, under the logit "
            "or cloglog link. For population averages of this model, use fit.effects()."
        )
    shown = are_ratios(fit.record, interpret_terms(fit.description)) & (
        fit.parameters.terms >= fit.record.has_constant
    )
    columns = {"term": np.array(fit.names, object)[shown]}
    both = {"conditional": np.array([fit.record.estimates.coef, fit.std_errors])}
    both["marginal"] = marginal
    for name, (estimate, std_error) in both.items():
        half_width = critical_value(level, np.inf) * std_error
        for suffix, sign in (("", 0), ("_conf_low", -1), ("_conf_high", 1)):
            columns[name + suffix] = np.exp(estimate + sign * half_width if sign else estimate)[
                shown
            ]
    note = (
        f"The conditional {ratio} compares rows with the same random effects. The marginal one "
        "compares averages over all groups, as a model without random effects does. It is closer "
        "to 1 even with no confounding (non-collapsibility)."
    )
    return Table(
        columns, f"Conditional and marginal {ratio}s, with {100 * level:g}% Wald intervals", [note]
    )
