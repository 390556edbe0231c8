"""Rows drawn from a fit's data, to which the whole model is fitted again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Numbers, Source, as_column
from oddsmith.data.source import ReadAs
from oddsmith.design.frame.variables import argument_node
from oddsmith.design.prepare import prepare, with_prevalence
from oddsmith.design.training import TrainingData
from oddsmith.formula import column_names
from oddsmith.formula.values import as_factor

# The column that stands for the response where trials are taken one by one.
_EVENT = "_event_"


class TakenRows(Source):
    """Some rows of another source, in any order, with some columns of their own."""

    def __init__(
        self, source: Source, rows: Integers, own: Mapping[str, Column], variables: list[str]
    ) -> None:
        super().__init__([*(name for name in source.names if name not in own), *own])
        self._source, self._rows, self._own, self._variables = source, rows, own, variables
        self.ignores_case, self.merges_case = source.ignores_case, source.merges_case
        self.has_constant_column = source.has_constant_column
        self._read: dict[tuple[str, ReadAs], Column] = {}

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def variable_names(self) -> list[str]:
        return self._variables

    def read(self, name: str, read_as: ReadAs) -> Column:
        if (name := self.resolve(name)) in self._own:
            return self._own[name]
        if (name, read_as) not in self._read:
            self._read[name, read_as] = self._source.read(name, read_as).take(self._rows)
        return self._read[name, read_as]

    def where(self, row: int) -> str:
        return self._source.where(int(self._rows[row]))

    def taken(self, rows: Integers, **own: Floats) -> TakenRows:
        """Some of these rows, with more columns."""
        columns = {name: Numbers(values) for name, values in own.items()}
        return TakenRows(self, rows, columns, self._variables)


@dataclass(frozen=True)
class Resample:
    """What `prepare` needs. Every argument names a column, so it follows the rows."""

    old: TrainingData
    source: TakenRows
    arguments: Mapping[str, object]
    labels: Mapping[str, object]
    # Whether each row is a single trial, whose outcome replaces the formula's response.
    has_single_trials: bool
    # For each row, which copy of its cluster it is in, if clusters were drawn.
    copies: Integers | None = None

    @classmethod
    def of(
        cls, old: TrainingData, rows: Integers, events: Floats | None, is_weighted: bool
    ) -> Resample:
        """These positions among the rows used, once each; or single trials with these outcomes.

        Weights that count observations are left out, since a frequency will stand for them.
        """
        given, source = old.definition, old.source
        positions = rows if old.used_rows is None else old.used_rows[rows]
        own: dict[str, Column] = {} if events is None else {_EVENT: Numbers(events)}
        dropped = {"subset", "frequency", "cluster", *["trials"] * (events is not None)}
        dropped |= set() if is_weighted else {"weights"}

        def as_name(role: str, value: object) -> object:
            if isinstance(value, str) or argument_node(value, source) is not None:
                return value
            own[name := f"_array_{len(own)}_"] = as_column(value, role).take(positions)
            return name

        arguments = {
            role: as_name(role, value) if role in given.nodes else value
            for role, value in given.arguments.items()
            if role not in dropped
        }
        labels = {role: as_name(role, value) for role, value in given.labels.items()}
        if old.clusters is not None:
            own["_cluster_"] = Numbers(old.clusters.codes[rows].astype(float))
            arguments["cluster"] = "_cluster_"
        # `.` must not come to include the columns of what was replaced.
        nodes = [given.formulas[0].response, *map(given.nodes.get, dropped - {"subset"})]
        spent = {source.find(name) for node in nodes if node for name in column_names(node)}
        variables = [name for name in source.variable_names if name not in spent]
        taken = TakenRows(source, positions, own, variables)
        return cls(old, taken, arguments, labels, events is not None)

    def drawn(self, rows: Integers, frequency: Floats, copies: Integers | None = None) -> Resample:
        """Some of these rows, each so often. Copies of a cluster become separate clusters."""
        is_repeated = bool((frequency != 1).any())
        source = self.source.taken(rows, **{"_frequency_": frequency} if is_repeated else {})
        arguments = {**self.arguments, **({"frequency": "_frequency_"} if is_repeated else {})}
        drawn = replace(self, source=source, arguments=arguments, copies=copies)
        return drawn.with_copies_apart(["_cluster_"] * ("cluster" in arguments))

    def with_copies_apart(self, names: Iterable[str]) -> Resample:
        """The same rows, with other labels in these columns for each copy of a cluster."""
        if self.copies is None:
            return self
        own = {}
        for name in names:
            factor = as_factor(self.source.labels(name), name)
            own[self.source.resolve(name)] = factor.codes + self.copies * float(len(factor.levels))
        return replace(self, source=self.source.taken(np.arange(len(self.source)), **own))

    def formula(self, original: str) -> str:
        """The model's formula, for these rows."""
        if not self.has_single_trials:
            return original
        # The first ~ that is outside any quotes.
        quote = ""
        for place, character in enumerate(original):
            if character == "~" and not quote:
                return f"{_EVENT} {original[place:]}"
            if character in "`'\"" and quote in ("", character):
                quote = "" if quote else character
        return original

    @property
    def event(self) -> object:
        return None if self.has_single_trials else self.old.definition.event

    def prepared(self, formula: str, **options: Callable[..., Any]) -> TrainingData:
        """The training data, with levels, knots and centres of their own."""
        old, given = self.old, self.old.definition
        training = prepare(
            formula,
            self.source,
            given.family or old.family,
            self.event,
            self.arguments,
            has_log_link=given.has_log_link,
            others=given.other_formulas,
            labels=self.labels,
            smooths=True,
            recode=given.recode,
            **options,  # type: ignore[arg-type]
        )
        sample = old.spec.case_control
        return with_prevalence(training, sample.prevalence) if sample else training
