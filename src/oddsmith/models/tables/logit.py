"""The logit model that a log-linear model implies for one of its variables."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.errors import OddsmithError
from oddsmith.formula import quote
from oddsmith.models.fit import Fit
from oddsmith.models.glm import glm
from oddsmith.models.tables.comparing import nested_test
from oddsmith.models.tables.describing import in_a_line
from oddsmith.models.tables.poisson import centred, linear_columns, right_side
from oddsmith.models.tables.structure import Structure
from oddsmith.present import text
from oddsmith.present.result import Result
from oddsmith.present.summary import Summary
from oddsmith.present.table import Table, free_name

if TYPE_CHECKING:
    from oddsmith.models.tables.loglinear import LogLinear


class Logit(Result):
    """A logit model, beside the log-linear model `loglinear` that is equivalent to it.

    A logit model takes the margin of the other variables as given, so `loglinear` has that margin
    even if the model that was asked lacks it. For a response of two levels, `fit` is the logistic
    regression, fitted on its own, and `agrees` says whether the two fits are the same. With more
    levels both are None, and the baseline-category logits are those of `loglinear`.
    """

    def __init__(self, given: LogLinear, response: str, event: object) -> None:
        table, model = given.counts, given.model
        self._given, self._axis = given, table.axes[table.index(response)]
        name = self._axis.name
        self._others = [other for other in table.names if other != name]
        self.loglinear = given.refit(
            Structure.of(table.names, [*model.margins, self._others], model.linear)
        )
        margins = [tuple(n for n in m if n != name) for m in model.margins if name in m]
        used = [other for other in self._others if any(other in margin for margin in margins)]
        right = right_side([*used, *linear_columns(self.loglinear.model)], margins)
        self.formula = f"{quote(name)} ~ {right}"
        self.fit: Fit | None = None
        self.agrees: bool | None = None
        if len(self._axis) == 2:
            self._fit_directly(right, self._axis.event(event))
        elif event is not None:
            raise OddsmithError(
                f"event= is for a response of two levels, and {name!r} has {len(self._axis):,}. "
                "Each is set against the first, which levels= chooses when fitting."
            )

    def _fit_directly(self, right: str, event: int) -> None:
        equivalent, name = self.loglinear, self._axis.name
        table = equivalent.counts.arranged([*self._others, name])
        # Where a structural zero leaves one response possible, there is nothing to explain.
        rows = np.asarray(table.values.sum(axis=-1) > 0)
        cells = rows[..., None] & (np.arange(2) == event)
        columns: dict[str, Any] = table.columns(cells)
        for term, pair in linear_columns(equivalent.model).items():
            scores = dict(pair)
            own, (other, theirs) = scores.pop(name), scores.popitem()
            columns[term] = (own[event] - own[1 - event]) * centred(theirs)[columns[other].codes]
        yes, no = (free_name(word, columns) for word in ("events", "others"))
        columns |= {yes: table.values[rows][:, event], no: table.values[rows][:, 1 - event]}
        self.fit = fit = glm(f"cbind({yes}, {no}) ~ {right}", columns)
        self._event = self._axis.levels[event]
        theirs = np.moveaxis(equivalent.fitted, equivalent.counts.index(name), -1)[rows]
        self._gap = float(np.abs(fit.predict() - theirs[:, event] / theirs.sum(axis=1)).max())
        self.agrees = (
            fit.df_resid == equivalent.df_resid
            and abs(fit.deviance - equivalent.deviance) < 1e-6 * (1 + equivalent.deviance)
            and self._gap < 1e-6
        )

    def table(self, exponentiate: bool = False, level: float = 0.95) -> Table:
        """The coefficients, with Wald intervals."""
        if self.fit is not None:
            return self.fit.table(exponentiate, level)
        whole = self.loglinear.poisson.table(exponentiate, level)
        outcomes, terms, rows = zip(*sorted(self._implied(), key=lambda row: row[0]), strict=True)
        labels = {
            "outcome": [self._axis.levels[k] if k else "all" for k in outcomes],
            "term": terms,
        }
        return Table(labels | {name: whole[name][list(rows)] for name in whole.columns[1:]})

    def _implied(self) -> Iterator[tuple[int, str, int]]:
        """Each coefficient that involves the response: its level, its other parts and its row."""
        table, row = self.loglinear.counts, 0
        schema, own = self.loglinear.poisson.record.recipe.schema, table.index(self._axis.name)
        for term in schema.terms:
            names = {k: schema.predictors[k].names(coded) for k, coded in reversed(term)}
            for picked in product(*(range(len(choices)) for choices in names.values())):
                at = dict(zip(names, picked, strict=True))
                if own in at or max(at, default=0) >= len(table.axes):
                    parts = [names[k][at[k]] for k in sorted(at) if k != own]
                    yield at.get(own, -1) + 1, ":".join(parts) or "Intercept", row
                row += 1

    def _facts(self) -> Iterator[tuple[str, str]]:
        theirs = self.loglinear
        yield (
            "Log-linear",
            f"{theirs.formula}: G2 {text.number(theirs.deviance)} on {theirs.df_resid:,} df",
        )
        if self.fit is not None:
            deviance = self.fit.deviance if self.fit.df_resid else 0.0
            yield "Logit", f"deviance {text.number(deviance)} on {self.fit.df_resid:,} df"
            same = "the same deviance, degrees of freedom and fitted probabilities"
            gap = f"no: the fitted probabilities differ by up to {self._gap:.2g}"
            yield "Agreement", same if self.agrees else gap

    def _notes(self) -> Iterator[str]:
        if self.loglinear is not self._given:
            yield (
                f"A logit model takes the margin {':'.join(self._others)} as given, which "
                f"{self._given.formula} does not, so their estimates may differ. The test of the "
                f"added terms is {in_a_line(nested_test(self._given, self.loglinear))}."
            )
        for term, pair in linear_columns(self.loglinear.model).items():
            other = next(name for name in dict(pair) if name != self._axis.name)
            yield (
                f"The variable {term} is the score of {other} less the mean of its scores, times "
                "the difference between the scores of the two outcomes."
            )
        if self.fit is not None:
            yield from self.fit.summary().notes
        elif self.loglinear.status == "separated":
            yield "Zero cells make some estimates infinite, or leave them undetermined and blank."

    def summary(self) -> Summary:
        """What is printed."""
        name, first = self._axis.name, self._axis.levels[0]
        if self.fit is None:
            outcome, table = f"each level of {name} against {first}", self.table()
        else:
            outcome, table = f"{name} = {self._event}", self.fit.summary().table
        title, facts = f"Logit model: {self.formula}", list(self._facts())
        return Summary(title, [("Outcome", outcome)], table, facts, list(self._notes()))

    def to_dict(self) -> dict[str, Any]:
        """All the results, as plain values."""
        return {
            "formula": self.formula,
            "outcome": self.summary().before[0][1],
            "loglinear": self.loglinear.formula,
            "agrees": self.agrees,
            "deviance": self.loglinear.deviance,
            "df_resid": self.loglinear.df_resid,
            "coefficients": self.table().to_dicts(),
            "notes": list(self._notes()),
        }
