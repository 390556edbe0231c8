"""The result of `om.glm_by`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Factor
from oddsmith.data.columns import label
from oddsmith.design.schema import Schema
from oddsmith.errors import NoSuchNameError, listing, suggest
from oddsmith.execution.threads import computing
from oddsmith.fit import Fit
from oddsmith.inference.multiplicity import adjusted_p_values
from oddsmith.inference.wald import wald_columns
from oddsmith.many.model_data import ModelData, adjustment, adjustment_note
from oddsmith.models.categories.families import Categories
from oddsmith.results import text
from oddsmith.results.result import Result, Summary
from oddsmith.results.table import Table, free_name

_MOST_PRINTED = 30


@dataclass(frozen=True)
class Groups:
    """The `labels` of each group, by column. Group k has the sorted rows from `edges[k]`."""

    labels: Mapping[str, Factor]
    edges: Integers

    def __len__(self) -> int:
        return len(self.edges) - 1

    def rows(self, group: int) -> slice:
        return slice(*self.edges[group : group + 2].tolist())

    @cached_property
    def values(self) -> dict[str, Any]:
        """The labels as numbers, Booleans or text, as they are in the data."""
        return {name: _typed_levels(factor)[factor.codes] for name, factor in self.labels.items()}

    @cached_property
    def positions(self) -> dict[tuple[str, ...], int]:
        columns = ([f.levels[code] for code in f.codes.tolist()] for f in self.labels.values())
        return {key: k for k, key in enumerate(zip(*columns, strict=True))}


def _typed_levels(factor: Factor) -> Any:
    levels = np.array(factor.levels, object)
    if factor.kind == "logical":
        return levels == "True"
    for number_type in (np.int64, np.float64) if factor.kind == "number" else ():
        try:
            return levels.astype(number_type)
        except (ValueError, OverflowError):  # not whole, or a date
            continue
    return levels


def factor_levels(schema: Schema) -> dict[str, Sequence[str]]:
    """The levels of each factor among a model's predictors."""
    return {p.label: p.levels for p in schema.predictors if p.levels}


class GroupEstimates(NamedTuple):
    """What is kept of one group's fit."""

    names: Sequence[str]
    coef: Floats
    se: Floats
    # Those of the t statistics, or infinity.
    df: Floats | float
    deviance: float
    nobs: int
    status: str = "converged"
    note: str = ""
    # The levels of each factor, or None if they are all that the whole data have.
    levels: Mapping[str, Sequence[str]] | None = None

    @classmethod
    def of(cls, fit: Fit) -> GroupEstimates:
        table, schema = fit.table(), fit._model.record.spec.schema
        df = table["df"] if "df" in table.columns else fit.df_test
        numbers = table["estimate"], table["std_error"], df, fit.deviance, fit.nobs
        notes = [f"Aliased: {listing(fit.aliased)}."] * bool(fit.aliased)
        if infinite := table["term"][np.isinf(table["estimate"])].tolist():
            notes.append(f"Infinite: {listing(infinite)}.")
        levels = factor_levels(schema)
        if isinstance(fit.family, Categories):
            levels[fit._model.record.outcome.name] = fit.family.levels
        return cls(table["term"].tolist(), *numbers, fit.status, " ".join(notes), levels)

    @classmethod
    def failed(cls, message: str) -> GroupEstimates:
        blank = np.full(1, np.nan)
        return cls([""], blank, blank, np.inf, np.nan, 0, "failed", message)


class GroupFits(Result):
    """One fit for each group. Iterating gives the groups' labels, and `[label]` a group's `Fit`."""

    def __init__(
        self,
        model: ModelData,
        groups: Groups,
        estimates: Sequence[GroupEstimates],
        levels: Mapping[str, Sequence[str]],
        unlabelled: int,
    ) -> None:
        self._model, self._groups, self._estimates = model, groups, estimates
        self._all_levels, self._unlabelled = levels, unlabelled

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Any]:
        columns = [values.tolist() for values in self._groups.values.values()]
        return iter(columns[0]) if len(columns) == 1 else zip(*columns, strict=True)

    def __getitem__(self, group: Any) -> Fit:
        """The whole fit of a group, made when it is asked for. A failed group raises its error."""
        key = tuple(map(label, group if isinstance(group, tuple) else [group]))
        if (position := self._groups.positions.get(key)) is None:
            known = [", ".join(key) for key in self._groups.positions]
            hint = suggest(", ".join(key), known, "groups")
            raise NoSuchNameError(f"There is no group {group!r}. {hint}")
        return self._model.take(self._groups.rows(position)).fit()

    @computing()
    def table(self, exponentiate: bool = False, level: float = 0.95, adjust: str = "fdr") -> Table:
        """The coefficients of every group, with Wald tests and confidence intervals.

        Args:
            exponentiate: Whether to give ratios, such as odds ratios.
            level: The intervals' coverage.
            adjust: How each term's p-values are adjusted for the number of groups: ``"fdr"``,
                ``"holm"``, ``"bonferroni"``, ``"sidak"`` or ``"none"``.

        Returns:
            The `by` columns, those of `Fit.table`, `adjusted_p`, and the group's `status`. A failed
            group has one row, with no numbers.
        """
        method, estimates = adjustment(adjust), self._estimates
        owner = np.repeat(np.arange(len(self)), [len(own.names) for own in estimates])
        terms = np.array(names := [name for own in estimates for name in own.names], object)
        coef = np.concatenate([own.coef for own in estimates])
        se, df = np.concatenate([own.se for own in estimates]), np.inf
        if any(isinstance(own.df, np.ndarray) or own.df != df for own in estimates):
            df = np.concatenate([np.full(len(own.names), own.df) for own in estimates])
        columns = {"term": terms, **wald_columns(coef, se, df, level, exponentiate)}
        notes = list(self._notes())
        if method:
            numbered = {name: k for k, name in enumerate(dict.fromkeys(names))}
            codes = np.fromiter(map(numbered.get, names), np.intp, len(names))
            columns["adjusted_p"] = adjusted = np.empty(len(terms))
            for rows in np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1]):
                adjusted[rows] = adjusted_p_values(columns["p_value"][rows], method)
            notes.append(adjustment_note(method, "the number of groups, for each term,"))
        columns["status"] = np.array([own.status for own in estimates], object)[owner]
        kind = "Exponentiated coefficients" if exponentiate else "Coefficients"
        title = f"{kind} in each group, with {100 * level:g}% Wald intervals"
        return Table(self._labelled(columns, owner), title, notes)

    def groups(self) -> Table:
        """How each group's fit ended.

        Returns:
            The `by` columns, `nobs`, `deviance`, `status`, and a `note` with any error, any
            infinite or aliased coefficients, and any levels that the group lacks.
        """
        names = "nobs", "deviance", "status"
        columns = {name: [getattr(own, name) for own in self._estimates] for name in names}
        notes = zip(self._estimates, self._missing_levels, strict=True)
        columns["note"] = [f"{own.note} {lacking}".strip() for own, lacking in notes]
        return Table(self._labelled(columns, np.arange(len(self))), "The fit of each group")

    @cached_property
    def _missing_levels(self) -> list[str]:
        """For each group, a sentence on any levels that only other groups have."""
        known: dict[str, dict[str, None]] = {}
        for levels in (self._all_levels, *(own.levels for own in self._estimates)):
            for name, own in (levels or {}).items():
                known.setdefault(name, {}).update(dict.fromkeys(own))
        return [
            " ".join(
                f"No row has {name} = {listing(lacking)}; its first level here is {own[0]}."
                for name, own in estimates.levels.items()
                if (lacking := [level for level in known[name] if level not in own])
            )
            if estimates.levels
            else ""
            for estimates in self._estimates
        ]

    def _labelled(self, columns: dict[str, Any], groups: Integers) -> dict[str, Any]:
        labels = self._groups.values.items()
        return {free_name(name, columns): values[groups] for name, values in labels} | columns

    def _notes(self) -> Iterator[str]:
        statuses = [own.status for own in self._estimates]
        for words, marks in (
            ("The fit failed", [status == "failed" for status in statuses]),
            ("Some estimates are infinite (separation)", [s == "separated" for s in statuses]),
            ("The estimates are on a boundary", [status == "boundary" for status in statuses]),
            ("A factor lacks a level, and may have another reference level,", self._missing_levels),
        ):
            if any(marks):
                found = [", ".join(key) for key in compress(self._groups.positions, marks)]
                yield (
                    f"{words} in {text.count(len(found), 'group')}: {listing(found)}. "
                    "The details are in groups(), or --groups in a command."
                )
        if self._unlabelled:
            yield f"{text.count(self._unlabelled, 'row')} left out for a missing group label."

    def summary(self) -> Summary:
        """What is printed: the count of each status, and the coefficients of the first groups."""
        table, counts = self.table(), Counter(own.status for own in self._estimates)
        hidden = "statistic", "df", "conf_low", "conf_high"
        shown = {name: table[name][:_MOST_PRINTED] for name in table if name not in hidden}
        statuses = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
        facts = [("Groups", f"{len(self):,} of {text.series(self._groups.labels)}: {statuses}")]
        more = f"The first {_MOST_PRINTED} of {len(table):,} rows. table() has them all."
        notes = [more] * (len(table) > _MOST_PRINTED) + list(table.notes)
        return Summary(f"In each group: {self._model.formula}", facts, Table(shown), [], notes)

    def to_dict(self) -> dict[str, Any]:
        """The formula, and the rows of `groups` and of `table`, as plain values."""
        tables = {"groups": self.groups().to_dicts(), "coefficients": self.table().to_dicts()}
        return {"formula": self._model.formula} | tables
