"""`explain` for the tests of `Fit.test`, `Fit.anova` and `om.compare`.

A table keeps only the few facts that its explanation needs, and never the fit or its data.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oddsmith.core.parameters import Parameters
from oddsmith.explain.vocabulary import figure, series, signed_sum
from oddsmith.inference.anova_table import AnovaTable
from oddsmith.inference.distributions import upper_point
from oddsmith.inference.hypotheses import Hypothesis
from oddsmith.inference.significance import Method
from oddsmith.inference.terms import Terms
from oddsmith.results import text
from oddsmith.results.explanation import Equation, Explanation
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

Row = Mapping[str, Any]
LEVEL = 0.05
MOST_EXPLAINED = 30
_RESTRICTIONS = "the number of independent restrictions that the null hypothesis makes"


def verdict(p_value: float) -> str:
    """What a p-value is, and what follows from it."""
    chance = (
        f"The p-value is {text.p_value(p_value)}: the chance of a statistic at least this extreme "
        "if the null hypothesis is true."
    )
    if p_value < LEVEL:
        return f"{chance} So the null hypothesis is rejected at the 5% level."
    return f"{chance} So it is not rejected at the 5% level, which does not show that it is true."


class Procedure(NamedTuple):
    """How a test between two nested models is made."""

    method: Method
    # None where the family fixes it.
    dispersion: float | None
    robust: str | None
    penalised: bool
    # What becomes of a negative binomial's estimated θ.
    theta: str = ""
    clustered: bool = False

    @classmethod
    def of(cls, fit: FittedModel, method: Method) -> Procedure:
        record, family = fit.record, fit.family
        dispersion = fit.dispersion if family.estimates_dispersion else None
        held = family.name == "negative_binomial" and bool(family.extra_parameters)
        theta = " θ is held at its estimate." * (held and method.statistic != "wald")
        robust = str(record.robust) if record.robust else None
        clustered = fit.degrees_of_freedom.of_wald_test < math.inf
        return cls(method, dispersion, robust, record.method == "firth", theta, clustered)

    @property
    def is_f(self) -> bool:
        return self.method.df_resid < math.inf

    def statistic(self) -> Iterator[str]:
        """What the statistic measures."""
        kind = self.method.statistic
        measured = "deviance less Firth's penalty" if self.penalised else "deviance"
        said = {
            "lr": "The test fits the model with and without the null hypothesis, and takes the "
            f"rise in {measured} that the hypothesis causes.",
            "wald": "The Wald test needs no second fit. It takes the squared distance of the "
            "estimates from the null hypothesis, in standard errors"
            + (f" that are {self.robust}." if self.robust else "."),
            "score": "The score test fits the model under the null hypothesis, and takes the "
            "squared slope of the log-likelihood there, relative to its variance.",
        }[kind]
        if kind == "lr" and self.dispersion is None:
            penalised = "penalised " * self.penalised
            said += f" That is twice the fall in {penalised}log-likelihood: the likelihood-ratio "
            said += "statistic."
        divisors = ["the dispersion"] * (kind == "lr" and self.dispersion is not None)
        if divisors := ["its df"] * self.is_f + divisors:
            said += f" That is divided by {' and by '.join(divisors)}{' to give F' * self.is_f}."
        if self.clustered:
            said += " With several df it is also scaled down, as Hotelling's T² is."
        yield said + self.theta

    def working(self, row: Row, deviance: float | None = None) -> Iterator[str]:
        """The arithmetic, given the larger model's deviance if it is known."""
        if self.method.statistic != "lr" or self.penalised or not math.isfinite(row["statistic"]):
            return
        divisors = [row["df"]] * self.is_f + [self.dispersion] * (self.dispersion is not None)
        rise = row["statistic"] * math.prod(divisors)
        said = f"The deviance rises by {figure(rise)}"
        if deviance is not None:
            said += f", from {figure(deviance, 6)} to {figure(deviance + rise, 6)}"
        if divisors:
            quotient = " / ".join(map(figure, [rise, *divisors]))
            said += f", and {quotient} = {figure(row['statistic'])}"
        yield f"{said}."

    def freedom(self, count: str) -> str:
        """Where the degrees of freedom come from, given words for the count of restrictions."""
        second = f" The second is the residual df, {self.method.df_resid:,}."
        if self.clustered:
            second = " The second says how well the clusters estimate the covariance of these."
        return f"The {'first ' * self.is_f}df is {_RESTRICTIONS}: {count}.{second * self.is_f}"

    def result(self, row: Row) -> str | None:
        """The statistic beside its reference distribution, if there is one."""
        if math.isnan(row["p_value"]):
            return None
        df, df_resid = int(row["df"]), self.method.df_resid
        if self.clustered:
            df_resid = row["df_dispersion" if "df_dispersion" in row else "df_resid"]
        law = f"F on {df:,} and {text.degrees(df_resid)} df" if self.is_f else f"χ² on {df:,} df"
        point = figure(upper_point(LEVEL, df, df_resid))
        value = figure(row["statistic"])
        return f"The statistic, {value}, is set against {law}, whose upper 5% point is {point}."

    def conclusion(self, row: Row) -> str:
        """The result and what a p-value means."""
        result = self.result(row)
        return f"{result} {verdict(row['p_value'])}" if result else _absence(row)

    def brief_conclusion(self, row: Row) -> str:
        """The same for one test of several."""
        if (result := self.result(row)) is None:
            return _absence(row)
        outcome = "rejected" if row["p_value"] < LEVEL else "not rejected"
        return f"{result} The p-value is {text.p_value(row['p_value'])}: {outcome} at the 5% level."


def _absence(row: Row) -> str:
    if row["df"]:
        return "The statistic cannot be worked out for this fit, so there is no test."
    return "The df is 0: the hypothesis restricts nothing, so there is no test."


P_VALUES = (
    "Each p-value is the chance of a statistic at least as extreme if its null hypothesis is true. "
    "Failing to reject one does not show that it is true."
)


def explained_test(table: Table, fit: FittedModel, method: Method, stated: Hypothesis) -> Table:
    """The result of `Fit.test`, able to explain itself."""
    facts = Procedure.of(fit, method), fit.record.parameters, fit.deviance
    return table.explained_by(partial(_test, *facts, stated))


def _test(
    procedure: Procedure,
    parameters: Parameters,
    deviance: float,
    stated: Hypothesis,
    table: Table,
) -> Explanation:
    row, names, terms = table.to_dicts()[0], parameters.names, Terms(parameters.schema)
    equations = [f"β({names[k]}) = 0" for k in stated.zeros]
    for weights, value in zip(stated.rows, stated.values, strict=True):
        left = signed_sum((weights[k], f"β({names[k]})") for k in np.flatnonzero(weights).tolist())
        equations.append(f"{left} = {figure(value, 6)}")
    hypothesis = ["The model has no terms to test."]
    if equations:
        broken = "they do not" if len(equations) == 1 else "at least one of these is false"
        hypothesis = [
            "The null hypothesis is that the true coefficients obey",
            Equation(series(equations)),
            f"The alternative is that {broken}.",
        ]
    used = np.union1d(stated.zeros, np.flatnonzero(stated.rows.any(axis=0)))
    tested = set(parameters.terms[used].tolist()) & set(terms.effects)
    if left_in := sorted({above for t in tested for above in terms.above(t)} - tested):
        labels = series(terms.schema.term_labels[t] for t in left_in)
        hypothesis.append(
            f"The model keeps {labels}, so this is about the effect where the other variables' "
            "columns there are 0, as at a reference level. For an overall effect, use anova()."
        )
    sections = {
        "Hypothesis": hypothesis,
        "Statistic": [*procedure.statistic(), *procedure.working(row, deviance)],
        "Degrees of freedom": [procedure.freedom(f"{row['df']:,}")],
        "Conclusion": [procedure.conclusion(row)],
        "Cautions": table.notes,
    }
    return Explanation(f"{table.title} of {row['term']}", sections)


def explained_anova(table: Table, fit: FittedModel, method: Method, kind: int) -> Table:
    """The result of `Fit.anova`, able to explain itself."""
    return table.explained_by(
        partial(_anova, Procedure.of(fit, method), fit.record.parameters, kind)
    )


def _anova(procedure: Procedure, parameters: Parameters, kind: int, table: Table) -> Explanation:
    terms, copies = Terms(parameters.schema), 1 if parameters.shared else len(parameters.labels)
    labels, rows = terms.schema.term_labels, table.to_dicts()
    statistic = list(procedure.statistic())
    if isinstance(table, AnovaTable):
        statistic = [
            "A term's sum of squares is the fall in the residual sum of squares when it is added, "
            "and its mean square is that over its df. F is the term's mean square over the "
            "residual mean square, which estimates σ². If the term adds nothing, F is about 1."
        ]
    hypothesis = "Each row tests the null hypothesis that one term adds nothing, "
    hypothesis += {
        1: "once the terms above it are in the model. So their order can matter.",
        2: "once all the other terms are in the model, except interactions that contain it.",
        3: "once all the other terms are in the model. Its effect is averaged equally over the "
        "levels of any factor that it interacts with, and taken where any numeric variable that "
        "it interacts with is 0.",
    }[kind]
    sections = {
        "Hypothesis": [f"{hypothesis} The alternative is that it adds something."],
        "Statistic": statistic,
        "Degrees of freedom": [
            procedure.freedom("one for each coefficient that the term adds"),
            "A numeric column adds 1, a factor one less than its levels, and an interaction the "
            "product of those. A term adds more if it stands in for a missing one, and fewer if "
            "cells are empty or columns aliased."
            + f" Here each is added to {copies} linear predictors."
            * (copies > 1),
        ],
        "Conclusions": [P_VALUES],
    }
    for term, row in list(zip(terms.effects, rows, strict=True))[:MOST_EXPLAINED]:
        absent = [term, *terms.above(term)] if kind == 2 else [term]
        others = [t for t in terms.effects if t not in absent and (kind > 1 or t < term)]
        after = f"after {series(labels[t] for t in others)}" if others else "with no other term"
        said = [f"{row['term']}, {after}."]
        if not isinstance(table, AnovaTable):
            said += procedure.working(row)
        elif math.isfinite(row["statistic"]):
            squares = f"({figure(row['sum_sq'])} / {row['df']}) / {figure(row['mean_sq_resid'])}"
            said.append(f"F = {squares}.")
        sections["Conclusions"].append(" ".join([*said, procedure.brief_conclusion(row)]))
    if len(rows) > MOST_EXPLAINED:
        sections["Conclusions"].append(f"The other {len(rows) - MOST_EXPLAINED:,} read alike.")
    return Explanation(table.title, {**sections, "Cautions": table.notes})


class Step(NamedTuple):
    """A test in a comparison, between models that are numbered from 1."""

    smaller: int
    larger: int
    procedure: Procedure
    # Whether the smaller is the Poisson, at the edge of a negative binomial.
    at_edge: bool

    @classmethod
    def of(
        cls, number: int, pair: Sequence[FittedModel], larger: FittedModel, how: Procedure
    ) -> Step:
        """The step to the model of this number, which is the second of the pair."""
        numbers = (number - 1, number) if larger is pair[1] else (number, number - 1)
        if how.theta and how.method.statistic == "lr" and not how.penalised:
            how = how._replace(theta="own")
        return cls(*numbers, how, pair[0].family.name != pair[1].family.name)


def explain_comparison(steps: Sequence[Step], table: Table) -> Explanation:
    """`explain` for the result of `om.compare`."""
    rows = table.to_dicts()
    sections = {
        "Models": [
            *(f"Model {number} is {row['model']}" for number, row in enumerate(rows, 1)),
            "The AIC is −2 log-likelihood plus 2 for each parameter, and the BIC charges log(n) "
            "for each. The lower, the better; they need no nesting, and are not tests.",
        ]
    }
    for smaller, larger, procedure, at_edge in steps:
        row = {**rows[max(smaller, larger) - 1]}
        said = [
            f"Model {smaller} is a special case of model {larger}. The null hypothesis is that it "
            f"is enough, and the alternative that model {larger} is needed."
        ]
        if procedure.theta == "own":
            said.append("The statistic is twice the gain in log-likelihood, each at its own θ.")
        else:
            said += [*procedure.statistic(), *procedure.working(row, rows[larger - 1]["deviance"])]
        said.append(procedure.freedom(f"{row['df']:,.0f}"))
        if at_edge:
            said.append(
                f"The Poisson is the limit θ = ∞, so the statistic, {figure(row['statistic'])}, is "
                f"set against an equal mixture of χ² on {row['df'] - 1:,.0f} and on "
                f"{row['df']:,.0f} df. {verdict(row['p_value'])}"
            )
        else:
            said.append(procedure.conclusion(row))
        sections[f"Model {smaller} against model {larger}"] = said
    return Explanation(table.title, {**sections, "Cautions": table.notes[bool(steps) :]})


def explain_by_row(
    procedure: Procedure, hypothesis: str, table: Table, rows: Sequence[Row] = ()
) -> Explanation:
    """For a table of like tests between nested models, with the conclusions of some `rows`."""
    sections = {
        "Hypothesis": [hypothesis, P_VALUES],
        "Statistic": list(procedure.statistic()),
        "Degrees of freedom": ["The df is the number of coefficients that the alternative adds."],
        "Conclusions": [
            f"{row['term']}. {procedure.brief_conclusion(row)}" for row in rows[:MOST_EXPLAINED]
        ],
    }
    return Explanation(table.title, {**sections, "Cautions": table.notes})
