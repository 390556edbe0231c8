"""`explain` for log-linear models, and for the tests between them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oddsmith.inference.explanations import Procedure, explain_by_row
from oddsmith.inference.significance import Method
from oddsmith.results.explanation import Explanation
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from oddsmith.models.loglinear.model import LogLinear

LIKELIHOOD_RATIO = Procedure(Method("lr"), dispersion=None, robust=None, penalised=False)


def explain_loglinear(fit: LogLinear) -> Explanation:
    """The structure, and its tests against the saturated model."""
    structure = ": ".join(fit.model.in_words(not fit.counts.present.all()))
    model = [
        "Each cell's count has a Poisson distribution. The logarithm of its mean is a sum of "
        "terms, one for each variable and each association that the model allows.",
        f"The structure is {structure.rstrip('.')}.",
        "poisson.explain() gives the equation, the coefficients and the iterations.",
    ]
    tests = fit.goodness_of_fit().explain().sections
    return Explanation(f"Log-linear model: {fit.formula}", {"Model": model, **tests})


def explain_associations(table: Table) -> Explanation:
    """For a log-linear model's `anova`."""
    hypothesis = (
        "Each row tests the null hypothesis that one association is absent, given the model's "
        "other terms."
    )
    return explain_by_row(LIKELIHOOD_RATIO, hypothesis, table, table.to_dicts())


def explain_all_models(table: Table) -> Explanation:
    """For `compare_all`."""
    hypothesis = (
        "Each row tests the null hypothesis that its model is right. The alternative is the "
        "saturated model, which fits every cell exactly and has a deviance of 0."
    )
    rows = [
        row | {"term": row["model"], "statistic": row["deviance"], "df": row["df_resid"]}
        for row in table.to_dicts()
    ]
    return explain_by_row(LIKELIHOOD_RATIO, hypothesis, table, rows)
